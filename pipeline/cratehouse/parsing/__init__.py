"""Turns bytes into records or rejects. It knows no file and no table."""
