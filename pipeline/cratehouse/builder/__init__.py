"""What a build needs around its tasks: its options, its shared state, its guards, its summary and its messages."""
