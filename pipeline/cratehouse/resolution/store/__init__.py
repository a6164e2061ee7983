"""Loads releases from the warehouse, and a project's own packages, into the arrays that the solver searches."""
