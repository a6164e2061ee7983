"""Turns each input into tables, and decides what has to be read again."""
