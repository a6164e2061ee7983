"""Finds the records that describe the same flaw, so that a flaw is reported once.

Only records in force about one crate are joined, and only where they can be no more than duplicates. RustSec's own are
never joined with each other, because it often splits what GitHub reports at once into advisories with their own ranges.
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
# Texts that the joining does not read stay out of Python.
_READ = ("advisory", "crate", "database", "withdrawn", "registry")
_CHANGED = ("aliases", "categories", *_RATING)


@dataclass(frozen=True, eq=False)
class _Record:
    row: _Row
    # Its own id and its aliases, in capitals.
    ids: frozenset[str]
    cves: frozenset[str]

    @classmethod
    def of(cls, row: _Row) -> "_Record":
        ids = frozenset(map(str.upper, [row["advisory"], *row["aliases"]]))
        return cls(row, ids, cves_among(ids))


def with_flaws(records: pl.DataFrame) -> pl.DataFrame:
    """Adds the column `flaw` to records that have one row for each advisory and crate."""
    rows = records.select(*_READ, *_CHANGED, flaw="advisory").to_dicts()
    by_crate: dict[str, list[_Record]] = defaultdict(list)
    for row in sorted((each for each in rows if not each["withdrawn"] and each["registry"] is None), key=_precedence):
        by_crate[row["crate"]].append(_Record.of(row))
    for of_a_crate in by_crate.values():
        of_rustsec = {each.row["advisory"] for each in of_a_crate if _is_rustsecs(each.row)}
        # A record that RustSec has split goes under the first of the parts.
        for first, duplicates in reversed([*_flaws(of_a_crate)]):
            _join(first, duplicates, of_rustsec)
    changed = pl.DataFrame(rows, {name: ADVISORIES.columns[name] for name in (*_CHANGED, "flaw")})
    return records.with_columns(changed.get_columns())


def _flaws(records: list[_Record]) -> Iterator[tuple[_Record, list[_Record]]]:
    """The record that each flaw is named after, with its duplicates."""
    of_rustsec = [each for each in records if _is_rustsecs(each.row)]
    others = [each for each in records if not _is_rustsecs(each.row)]
    taken: set[_Record] = set()
    for first in of_rustsec:
        duplicates = _duplicates(first, others) + [each for each in others if _is_split(each, first, of_rustsec)]
        taken.update(duplicates)
        yield first, duplicates
    while others := [each for each in others if each not in taken]:
        duplicates = _duplicates(others[0], others[1:])
        taken.update([others[0], *duplicates])
        yield others[0], duplicates


def _duplicates(first: _Record, others: list[_Record]) -> list[_Record]:
    """The records that share an id with `first`, directly or through each other, and have no flaw of their own.

    A CVE stands for one flaw. Where a record has none, its database must not know a second flaw that could be meant.
    """
    found, ids, cves = list[_Record](), set(first.ids), first.cves
    while linked := [each for each in others if each not in found and not ids.isdisjoint(each.ids)]:
        has_one_cve = len(cves.union(*(each.cves for each in linked))) <= 1
        new = [
            each
            for each in linked
            if (each.cves and each.cves == cves)
            or (
                (has_one_cve or (len(cves) == 1 and not each.cves))
                and not any(_are_told_apart(each, other) for other in [*linked, *found])
            )
        ]
        if not new:
            break
        found += new
        ids, cves = ids.union(*(each.ids for each in new)), cves.union(*(each.cves for each in new))
    return found


def _are_told_apart(one: _Record, other: _Record) -> bool:
    return one.row["database"] == other.row["database"] and one.ids.isdisjoint(other.ids)


def _is_split(record: _Record, part: _Record, of_rustsec: list[_Record]) -> bool:
    """Whether RustSec has an advisory for each of the record's several CVEs, of which `part` is one."""
    parts = [each for each in of_rustsec if each.cves and each.cves < record.cves]
    return part in parts and record.cves == frozenset().union(*(each.cves for each in parts))


def _join(first: _Record, duplicates: list[_Record], of_rustsec: set[str]) -> None:
    """The record that the flaw is named after also gets what its duplicates know."""
    row, rows = first.row, [each.row for each in duplicates]
    for each in rows:
        each["flaw"] = row["advisory"]
    # The aliases of a record that RustSec has split are also those of the other parts.
    whole = (each.row for each in duplicates if len(each.cves) < 2 or each.cves == first.cves)
    ids = {*(each["advisory"] for each in rows), *(alias for each in whole for alias in each["aliases"])}
    row["aliases"] = row["aliases"] + sorted(each for each in ids - of_rustsec if each.upper() not in first.ids)
    if not (row["advisory"] in of_rustsec and row["severity"]):
        worst = max([row, *rows], key=lambda each: (SEVERITIES.get(each["severity"], -1), each["score"] or 0))
        row |= {name: worst[name] for name in _RATING}
    if any("malicious" in each["categories"] for each in rows):
        row["categories"] = [*dict.fromkeys([*row["categories"], "malicious"])]


def _is_placeholder(row: _Row) -> bool:
    """An advisory has the number 0000 until it is given one. RustSec's export has kept such a copy."""
    return "0000" in row["advisory"].split("-")[1:3] and row["database"] != "github"


def _is_rustsecs(row: _Row) -> bool:
    return row["database"] == "rustsec" and not _is_placeholder(row)


def _precedence(row: _Row) -> tuple[int, bool, str]:
    place = _ORDER.index(row["database"]) if row["database"] in _ORDER else len(_ORDER)
    return place, _is_placeholder(row), row["advisory"]
