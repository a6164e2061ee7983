"""Errors, the DuckDB session, terminal output, and the few facts about crates.io that every layer needs."""
