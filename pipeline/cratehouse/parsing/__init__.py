"""Parses index records, advisories and Cargo's TOML files from bytes. It opens no file and knows no table."""
