"""One module per command: its options and its output. Heavy libraries are imported when a command runs."""
