"""Writes a warehouse back in its input formats."""
