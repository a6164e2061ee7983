"""The RustSec advisory database."""
