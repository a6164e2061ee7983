"""Writes a warehouse, or a part of it, to files: an index, sidecars, a lockfile, a DuckDB file or a query's result."""
