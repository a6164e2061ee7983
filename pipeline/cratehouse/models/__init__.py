"""Reads the SQL models, builds them in dependency order and checks the result."""
