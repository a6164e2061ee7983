"""Runs the solver's search, in Python or compiled by Numba, and reads its results."""
