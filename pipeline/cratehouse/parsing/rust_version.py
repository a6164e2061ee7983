"""Parses a `rust-version`, such as `1.70`. The macro `rust_version_key` does the same in SQL."""

import re

RustVersion = tuple[int, int, int]


def parse_rust_version(text: str | None) -> RustVersion | None:
    """Returns the three numbers of a `rust-version`, or None if Cargo would refuse it. Missing numbers are zero."""
    if not re.fullmatch(r" *(0|[1-9][0-9]{0,19})(\.(0|[1-9][0-9]{0,19})){0,2} *", text or ""):
        return None
    major, minor, patch, *_ = map(int, f"{text}.0.0".split("."))
    return major, minor, patch
