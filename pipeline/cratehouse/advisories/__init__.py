"""Reads the RustSec advisory database."""
