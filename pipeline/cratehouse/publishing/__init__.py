"""Makes a staged snapshot the one that readers see, and retires old ones."""
