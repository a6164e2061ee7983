"""Reasons to refuse a snapshot whose tables are sound."""

from pathlib import Path

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import VERSIONS

_SHRINK_SHARE = 0.1
# So many may always go. crates.io deletes spam in batches, while an advisory is withdrawn and not deleted.
_FEW_CRATES, _FEW_ADVISORIES = 100, 1


def refuse_rejects(count: int, first: list[str]) -> None:
    if count:
        listed = "".join(f"\n  {reject}" for reject in first)
        raise CratehouseError(f"--strict allows no reject, and there are {count:,}:{listed}")


def refuse_lost_crates(published: Path, staged: Path) -> None:
    before, after = _crates(published), _crates(staged)
    gone = len(before.join(after, on="crate", how="anti"))
    if gone > _FEW_CRATES and gone > _SHRINK_SHARE * len(before):
        raise CratehouseError(
            f"{gone:,} of the warehouse's {len(before):,} crates are gone from the sources, so nothing was "
            "published. If that is right, build again with --allow-shrink."
        )


def refuse_lost_advisories(old: pl.DataFrame, new: pl.DataFrame, locations: str) -> None:
    before, after = (each.select("advisory").unique() for each in (old, new))
    gone = len(before.join(after, on="advisory", how="anti"))
    if gone > _FEW_ADVISORIES and gone > _SHRINK_SHARE * len(before):
        raise CratehouseError(
            f"{gone:,} of the warehouse's {len(before):,} advisories are gone from --advisories, or cannot be read, "
            f"in {locations}. If that is right, build again with --allow-shrink."
        )


def _crates(snapshot: Path) -> pl.DataFrame:
    """The repaired copy of a damaged snapshot may lack `crates`, or some parts of `versions`."""
    files = parts(snapshot, "crates") or parts(snapshot, "versions")
    return pl.scan_parquet(files, glob=False).select("crate").unique().collect() if files else VERSIONS.empty()
