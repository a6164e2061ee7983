"""Reads an open warehouse for the commands `sql`, `describe`, `status`, `changes` and `resolve`."""
