"""Runs the catalog's resolver for every crate, in batches."""
