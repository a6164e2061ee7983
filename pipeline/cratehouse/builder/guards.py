"""Reasons to refuse a snapshot although its tables pass their tests."""

from pathlib import Path

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import VERSIONS

# Without `--allow-shrink`, this share of the crates may go, and always this many: crates.io deletes spam in batches.
_MOST_GONE, _FEW_CRATES = 0.1, 100


def refuse_rejects(count: int, first: list[str]) -> None:
    if count:
        listed = "".join(f"\n  {reject}" for reject in first)
        raise CratehouseError(f"--strict allows no reject, and there are {count:,}:{listed}")


def refuse_lost_crates(published: Path, staged: Path) -> None:
    before, after = _crates(published), _crates(staged)
    gone = len(before.join(after, on="crate", how="anti"))
    if gone > max(_FEW_CRATES, _MOST_GONE * len(before)):
        raise CratehouseError(
            f"{gone:,} of the warehouse's {len(before):,} crates are gone from the sources, so nothing was "
            "published. If that is right, build again with --allow-shrink."
        )


def _crates(snapshot: Path) -> pl.DataFrame:
    """Returns the crate names of a snapshot, from `crates` or, if damage has taken that table, from `versions`."""
    files = parts(snapshot, "crates") or parts(snapshot, "versions")
    return pl.scan_parquet(files, glob=False).select("crate").unique().collect() if files else VERSIONS.empty()
