"""Saves the distinct dependencies and features found in parsing, so that the dependency solver need not find them."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.arrow_files import map_arrow, write_arrow
from cratehouse.common.dictionaries import Array, dictionary_of
from cratehouse.parsing.releases import Releases, Shared
from cratehouse.warehouse.schema.index import KEY

_COLUMNS = {
    "dependencies": [
        *("alias", "dependency", "req", "kind", "optional"),
        *("default_features", "features", "target", "dependency_registry"),
    ],
    "features": ["feature", "enables"],
}


def hand_over(releases: Releases, work: Path, part: int) -> None:
    lists = releases.versions.select(KEY).to_arrow()
    for table, rows in {"dependencies": _without_dev(releases.dependencies), "features": releases.features}.items():
        write_arrow(rows.distinct.select(_COLUMNS[table]).to_arrow(), _path(work, table, part))
        offsets = np.append(0, np.cumsum(np.bincount(rows.releases, minlength=len(lists))))
        lists = lists.append_column(table, pa.LargeListArray.from_arrays(offsets, rows.places.astype(np.int32)))
    write_arrow(lists, _path(work, "releases", part))


def handed_over(work: Path, parts: Collection[int], wanted: pa.Table) -> list[tuple[pa.Table, Array, Array]] | None:
    """Loads the dependencies and the features of the `wanted` releases from the files that parsing saved in `work`.

    `wanted` numbers the releases in its column `release`. `parts` are the numbers of the ranges of crate names that
    hold them. Returns None unless this build has parsed every crate in those ranges.
    """
    if not all(_path(work, "releases", part).exists() for part in parts):
        return None
    return [_rows(work, parts, table, wanted) for table in _COLUMNS]


def _rows(work: Path, parts: Collection[int], table: str, wanted: pa.Table) -> tuple[pa.Table, Array, Array]:
    """Loads the saved `dependencies` or `features` of the `wanted` releases, with equal rows stored once.

    Returns the distinct rows and two arrays. For each row of the full table, these give the number of its release and
    its index among the distinct rows.
    """
    distinct, lists = list[pa.Table](), []
    for part in parts:
        numbers = pl.DataFrame(map_arrow(_path(work, "releases", part)).select([*KEY, table]))
        lists.append(numbers.with_columns(pl.col(table) + sum(map(len, distinct))))
        distinct.append(map_arrow(_path(work, table, part)))
    found = pl.DataFrame(wanted).join(pl.concat(lists), on=KEY, maintain_order="left")
    found = found.select("release", table).explode(table)
    used, places = dictionary_of(found[table])
    return pa.concat_tables(distinct).take(used.to_numpy()), found["release"].to_numpy(), places.to_numpy()


def _without_dev(rows: Shared) -> Shared:
    """Leaves out the dev-dependencies, which Cargo never resolves for a release in a registry."""
    is_kept = (rows.distinct["kind"] != "dev").to_numpy()
    kept = is_kept[rows.places]
    return Shared(rows.distinct.filter(is_kept), rows.releases[kept], (np.cumsum(is_kept) - 1)[rows.places[kept]])


def _path(work: Path, table: str, part: int) -> Path:
    return work / "numbered" / f"{part}-{table}.arrow"
