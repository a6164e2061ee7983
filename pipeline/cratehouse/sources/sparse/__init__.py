"""A sparse registry, crawled over HTTP."""
