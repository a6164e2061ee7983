"""The task of a build that resolves every crate's lockfile, and finds those that a refresh must solve again."""
