"""Tells people about a build that opened or closed findings, or that failed."""
