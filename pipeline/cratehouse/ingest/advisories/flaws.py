"""Finds the advisories that describe the same security problem (a "flaw"), so that it is reported once.

Advisories are grouped only if they are about the same crate, are not withdrawn, and can only be duplicates. Two RustSec
advisories are never grouped, because RustSec often splits one GitHub advisory into several that each have their own
version ranges.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from cratehouse.common.frames import query_frames
from cratehouse.parsing.advisory import cves_among
from cratehouse.parsing.severity import SEVERITIES

_Row = dict[str, Any]
_ORDER = ("rustsec", "github", "malicious-packages")


@dataclass(frozen=True, eq=False)
class _Record:
    """An advisory's row for one crate, with the ids by which its duplicates are found."""

    row: _Row
    # Its own id and its aliases, in capitals.
    ids: frozenset[str]
    cves: frozenset[str]

    @classmethod
    def of(cls, row: _Row) -> "_Record":
        ids = frozenset(map(str.upper, [row["advisory"], *row["aliases"]]))
        return cls(row, ids, cves_among(ids))


def with_flaws(records: pl.DataFrame) -> pl.DataFrame:
    """Adds the column `flaw`, which holds the same advisory id for all advisories about one security problem.

    `records` has one row for each advisory and crate. The advisory whose id is chosen also gains the aliases of its
    duplicates, and their worst severity unless RustSec has rated it.
    """
    numbered = records.with_row_index("position")
    comparable = numbered.filter(~pl.col("withdrawn"), pl.col("registry").is_null())
    rows = comparable.select("position", "advisory", "crate", "database", "aliases").to_dicts()
    by_crate: dict[str, list[_Record]] = defaultdict(list)
    for row in sorted(rows, key=_precedence):
        by_crate[row["crate"]].append(_Record.of(row))
    # The aliases of a record that RustSec has split are also those of the other parts, so it shares none.
    pairs = [
        (first.row["position"], duplicate.row["position"], len(duplicate.cves) < 2 or duplicate.cves == first.cves)
        for of_a_crate in by_crate.values()
        for first, duplicates in _flaws(of_a_crate)
        for duplicate in duplicates
    ]
    if not pairs:
        return records.with_columns(flaw="advisory")
    merged = query_frames(
        "advisories/merge_duplicates",
        {"of_rustsec": [row["position"] for row in rows if _is_rustsecs(row)], "severities": list(SEVERITIES)},
        records=numbered,
        pairs=pl.DataFrame(pairs, ["original", "duplicate", "shares_aliases"], orient="row").with_row_index("rank"),
    )
    return records.with_columns(merged.get_columns())


def _flaws(records: list[_Record]) -> Iterator[tuple[_Record, list[_Record]]]:
    """Groups one crate's advisories by the security problem that they describe.

    For each group it yields the advisory that represents it (one from RustSec, if there is one), and its duplicates.
    """
    of_rustsec = [record for record in records if _is_rustsecs(record.row)]
    others = [record for record in records if not _is_rustsecs(record.row)]
    taken: set[_Record] = set()
    for first in of_rustsec:
        duplicates = _duplicates(first, others) + [record for record in others if _is_split(record, first, of_rustsec)]
        taken.update(duplicates)
        yield first, duplicates
    while others := [record for record in others if record not in taken]:
        duplicates = _duplicates(others[0], others[1:])
        taken.update([others[0], *duplicates])
        yield others[0], duplicates


def _duplicates(first: _Record, others: list[_Record]) -> list[_Record]:
    """Returns the advisories among `others` that describe the same security problem as `first`.

    They must share an id or alias with `first`, directly or through each other. A CVE stands for one problem, so
    advisories with different CVEs are not duplicates. Where no common CVE settles it, a candidate is also left out if
    its database has another candidate that shares no id with it, since either of the two could be the duplicate.
    """
    found, ids, cves = list[_Record](), set(first.ids), first.cves
    while linked := [record for record in others if record not in found and not ids.isdisjoint(record.ids)]:
        has_one_cve = len(cves.union(*(record.cves for record in linked))) <= 1
        new = [
            record
            for record in linked
            if (record.cves and record.cves == cves)
            or (
                (has_one_cve or (len(cves) == 1 and not record.cves))
                and not any(_are_told_apart(record, rival) for rival in [*linked, *found])
            )
        ]
        if not new:
            break
        found += new
        ids, cves = ids.union(*(record.ids for record in new)), cves.union(*(record.cves for record in new))
    return found


def _are_told_apart(one: _Record, other: _Record) -> bool:
    """Whether two advisories come from the same database and share no id, so that it takes them for two problems."""
    return one.row["database"] == other.row["database"] and one.ids.isdisjoint(other.ids)


def _is_split(record: _Record, part: _Record, of_rustsec: list[_Record]) -> bool:
    """Whether RustSec has split `record`, an advisory with several CVEs, into narrower ones, of which `part` is one."""
    parts = [other_part for other_part in of_rustsec if other_part.cves and other_part.cves < record.cves]
    return part in parts and record.cves == frozenset().union(*(other_part.cves for other_part in parts))


def _is_placeholder(row: _Row) -> bool:
    """Whether an advisory's id has the number 0000, which an advisory carries until it is given its real number.

    RustSec's OSV export still holds an advisory under such an id.
    """
    return "0000" in row["advisory"].split("-")[1:3] and row["database"] != "github"


def _is_rustsecs(row: _Row) -> bool:
    return row["database"] == "rustsec" and not _is_placeholder(row)


def _precedence(row: _Row) -> tuple[int, bool, str]:
    place = _ORDER.index(row["database"]) if row["database"] in _ORDER else len(_ORDER)
    return place, _is_placeholder(row), row["advisory"]
