"""Runs the kernel, compiled or not, and reads what it found."""
