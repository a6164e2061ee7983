"""The crates.io database dump."""
