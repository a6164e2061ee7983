"""Puts releases from the warehouse, and a project's own packages, into the kernel's arrays."""
