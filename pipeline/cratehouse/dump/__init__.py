"""Reads the crates.io database dump."""
