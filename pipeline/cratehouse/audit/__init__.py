"""Checks projects against the warehouse: what is wrong with each, what reaches it, and what fixes it."""
