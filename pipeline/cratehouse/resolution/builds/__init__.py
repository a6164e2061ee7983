"""A lockfile together with its manifests: what one target's build compiles, and each package's scope."""
