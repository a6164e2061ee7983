"""Reads the SQL models, ours and the user's, builds them in dependency order and tests their rows."""
