"""Checks a Cargo.lock against the warehouse."""
