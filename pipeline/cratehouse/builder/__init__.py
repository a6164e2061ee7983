"""A build: its options, its stages, their order and its summary."""
