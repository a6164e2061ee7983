"""Resolves a project again and again: as `cargo update` would, and in search of a fix."""
