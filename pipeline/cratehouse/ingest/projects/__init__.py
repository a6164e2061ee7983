"""Finds and reads a team's own Cargo projects, and keeps the history of their audit findings."""
