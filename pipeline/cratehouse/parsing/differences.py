"""Compares the index lines of releases before and after a change.

crates.io rewrites lines in bulk, so lines in its spelling are compared without parsing them.
"""

import polars as pl

from cratehouse.parsing.canonical import is_canonical
from cratehouse.parsing.record import differ_beyond_yanked, meaning

# What counts in a canonical line: each dependency, each feature, the plain fields, and an unknown schema version.
_PART = r'\{"name":"[^"]*","req":[^}]*\}|"[^"]*":\[[^\]{]*\]|"(?:name|vers|cksum|links|rust_version)":"[^"]*"|"v":[3-9]'


def modified(before: pl.Series, after: pl.Series) -> pl.Series:
    """Returns, for each pair of index lines, whether the release changed by more than a yank or a new spelling."""
    old, new = pl.col("before"), pl.col("after")
    old_time, new_time = (line.str.extract(r',"pubtime":"([^"]*)"') for line in (old, new))
    surely_same = (old == new) | (
        pl.lit(is_canonical(before) & is_canonical(after))
        & (old.str.extract_all(_PART).list.sort() == new.str.extract_all(_PART).list.sort())
        & (old_time.is_null() | old_time.eq_missing(new_time))
    )
    pairs = pl.DataFrame({"before": before, "after": after})
    others = pairs.select(~surely_same).to_series().arg_true()
    differing = pl.Series([differ_beyond_yanked(*pair) for pair in pairs[others].iter_rows()], dtype=pl.Boolean)
    return pl.repeat(False, len(pairs), eager=True).scatter(others, differing)


def yanked(lines: pl.Series) -> pl.Series:
    others = (~is_canonical(lines)).arg_true()
    parsed = pl.Series([meaning(line)["yanked"] for line in lines[others]], dtype=pl.Boolean)
    return lines.str.contains('},"yanked":true', literal=True).scatter(others, parsed)
