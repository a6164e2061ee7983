"""Finds the records that describe the same flaw, so that a flaw is reported once.

Advisories are joined only if they are about the same crate, are not withdrawn, and can only be duplicates. Two of
RustSec's are never joined, because it often splits one of GitHub's into several that have their own ranges.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from cratehouse.parsing.advisory import cves_among
from cratehouse.parsing.severity import SEVERITIES
from cratehouse.warehouse.schema.advisories import ADVISORIES

_Row = dict[str, Any]
_ORDER = ("rustsec", "github", "malicious-packages")
_RATING = ("cvss", "score", "severity")
# Only these columns become Python objects: those that are only read, and those that may change.
_READ = ("advisory", "crate", "database", "withdrawn", "registry")
_CHANGED = ("aliases", "categories", *_RATING)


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
    """Adds the column `flaw`, which holds the same advisory id for all records that describe one flaw.

    `records` has one row for each advisory and crate.
    """
    rows = records.select(*_READ, *_CHANGED, flaw="advisory").to_dicts()
    by_crate: dict[str, list[_Record]] = defaultdict(list)
    for row in sorted((row for row in rows if not row["withdrawn"] and row["registry"] is None), key=_precedence):
        by_crate[row["crate"]].append(_Record.of(row))
    for of_a_crate in by_crate.values():
        of_rustsec = {record.row["advisory"] for record in of_a_crate if _is_rustsecs(record.row)}
        # A record that RustSec has split goes under the first of the parts.
        for first, duplicates in reversed([*_flaws(of_a_crate)]):
            _join(first, duplicates, of_rustsec)
    changed = pl.DataFrame(rows, {name: ADVISORIES.columns[name] for name in (*_CHANGED, "flaw")})
    return records.with_columns(changed.get_columns())


def _flaws(records: list[_Record]) -> Iterator[tuple[_Record, list[_Record]]]:
    """Groups one crate's advisories by flaw, and yields the one that each flaw is named after with its duplicates."""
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
    """Returns the advisories among `others` that describe the same flaw as `first`.

    They must share an id with it, directly or through each other. A CVE stands for one flaw, so advisories with
    different CVEs stay apart. So do advisories without one, where their database has two that could be meant.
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
    """Whether one database lists both advisories with no id in common, and so takes them for two flaws."""
    return one.row["database"] == other.row["database"] and one.ids.isdisjoint(other.ids)


def _is_split(record: _Record, part: _Record, of_rustsec: list[_Record]) -> bool:
    """Whether RustSec has split an advisory with several CVEs into narrower ones, of which `part` is one."""
    parts = [other_part for other_part in of_rustsec if other_part.cves and other_part.cves < record.cves]
    return part in parts and record.cves == frozenset().union(*(other_part.cves for other_part in parts))


def _join(first: _Record, duplicates: list[_Record], of_rustsec: set[str]) -> None:
    """Points the duplicates' `flaw` at the advisory `first`, and gives it their aliases and their worst rating.

    A rating by RustSec is kept.
    """
    row, rows = first.row, [duplicate.row for duplicate in duplicates]
    for duplicate_row in rows:
        duplicate_row["flaw"] = row["advisory"]
    # The aliases of a record that RustSec has split are also those of the other parts.
    whole = (duplicate.row for duplicate in duplicates if len(duplicate.cves) < 2 or duplicate.cves == first.cves)
    ids = {
        *(duplicate_row["advisory"] for duplicate_row in rows),
        *(alias for duplicate_row in whole for alias in duplicate_row["aliases"]),
    }
    row["aliases"] = row["aliases"] + sorted(name for name in ids - of_rustsec if name.upper() not in first.ids)
    if not (row["advisory"] in of_rustsec and row["severity"]):
        worst = max(
            [row, *rows], key=lambda candidate: (SEVERITIES.get(candidate["severity"], -1), candidate["score"] or 0)
        )
        row |= {name: worst[name] for name in _RATING}
    if any("malicious" in duplicate_row["categories"] for duplicate_row in rows):
        row["categories"] = [*dict.fromkeys([*row["categories"], "malicious"])]


def _is_placeholder(row: _Row) -> bool:
    """Whether an advisory's id has the number 0000, which stands in until it is given a real one.

    RustSec's export has kept such a copy.
    """
    return "0000" in row["advisory"].split("-")[1:3] and row["database"] != "github"


def _is_rustsecs(row: _Row) -> bool:
    return row["database"] == "rustsec" and not _is_placeholder(row)


def _precedence(row: _Row) -> tuple[int, bool, str]:
    place = _ORDER.index(row["database"]) if row["database"] in _ORDER else len(_ORDER)
    return place, _is_placeholder(row), row["advisory"]
