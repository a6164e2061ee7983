"""Joins a lockfile with its packages' manifests, to tell what a build compiles and why each package is there."""
