"""The stage of a build that locks every crate, and what a refresh must solve again."""
