"""Makes `advisories` of the records of all databases, and finds those that are about the same flaw.

Records that are aliases of each other and name the same crate are one flaw. RustSec's own are never merged, because it
often splits what GitHub reports at once into several advisories with ranges of their own.
"""

from collections import defaultdict
from typing import Any

import polars as pl

from cratehouse.parsing.severity import SEVERITIES
from cratehouse.warehouse.schema.advisories import ADVISORIES

_Row = dict[str, Any]

_ORDER = ("rustsec", "github", "malicious-packages")
# Texts that the merging does not read stay out of Python.
_READ = ("advisory", "crate", "database", "withdrawn", "registry")
_MERGED = ("aliases", "categories", "cvss", "score", "severity")


def merged(records: pl.DataFrame) -> pl.DataFrame:
    """Of several copies of a record, that in RustSec's format counts, or else the latest."""
    copy = pl.struct("source", "path")
    latest = records.sort("modified_at", descending=True, maintain_order=True)
    chosen = latest.filter(copy == copy.first().over("advisory")).sort("advisory", "crate")
    family_of = _families(records.select("advisory", "aliases").rows())
    rows = chosen.select(*_READ, *_MERGED).to_dicts()
    families: dict[int, list[_Row]] = defaultdict(list)
    for row in rows:
        families[id(family_of[row["advisory"]])].append(row)
    results: dict[tuple[str, str], _Row] = {}
    for members in families.values():
        members.sort(key=_precedence)
        results |= _flaws(members, family_of[members[0]["advisory"]])
    columns = {name: ADVISORIES.columns[name] for name in (*_MERGED, "flaw")}
    changed = pl.DataFrame([results[row["advisory"], row["crate"]] for row in rows], columns)
    return ADVISORIES.conform(chosen.with_columns(changed.get_columns()))


def _families(records: list[tuple[str, list[str]]]) -> dict[str, set[str]]:
    """For each id, the one set of all the ids that are its aliases, directly or through others."""
    family_of: dict[str, set[str]] = {}
    for advisory, aliases in records:
        for alias in (advisory, *aliases):
            smaller, larger = sorted((family_of.setdefault(each, {each}) for each in (advisory, alias)), key=len)
            if smaller is not larger:
                larger |= smaller
                family_of |= dict.fromkeys(smaller, larger)
    return family_of


def _flaws(members: list[_Row], ids: set[str]) -> dict[tuple[str, str], _Row]:
    """The record that a flaw is named after also gets what the others know."""
    firsts = {row["crate"]: row for row in reversed(members)}
    in_force = [row for row in members if _is_in_force(row)]
    of_rustsec = {row["advisory"] for row in members if _stands_alone(row)}
    # The worst score comes first, and any score before a mere word.
    in_force.sort(key=lambda row: (row["score"] is None, -(row["score"] or SEVERITIES.get(row["severity"], -1))))
    results = {}
    for row in members:
        first = row if _stands_alone(row) or row["registry"] else firsts[row["crate"]]
        result = results[row["advisory"], row["crate"]] = row | {"flaw": first["advisory"]}
        if first is not row or len(ids) == 1:
            continue
        apart = of_rustsec if _stands_alone(row) else set()
        others = [each for each in in_force if each["advisory"] not in apart]
        result["aliases"] = row["aliases"] + sorted(ids - apart - {row["advisory"], *row["aliases"]})
        if row["score"] is None and others and others[0]["severity"]:
            result |= {name: others[0][name] for name in ("cvss", "score", "severity")}
        if any("malicious" in each["categories"] and each["crate"] == row["crate"] for each in others):
            result["categories"] = [*dict.fromkeys([*row["categories"], "malicious"])]
    return results


def _is_in_force(row: _Row) -> bool:
    return not row["withdrawn"] and row["registry"] is None


def _is_placeholder(row: _Row) -> bool:
    """An advisory has the number 0000 until it is given one. RustSec's export has kept such a copy."""
    return "0000" in row["advisory"].split("-")[1:3] and row["database"] != "github"


def _stands_alone(row: _Row) -> bool:
    return row["database"] == "rustsec" and _is_in_force(row) and not _is_placeholder(row)


def _precedence(row: _Row) -> tuple[bool, int, bool, str]:
    place = _ORDER.index(row["database"]) if row["database"] in _ORDER else len(_ORDER)
    return not _is_in_force(row), place, _is_placeholder(row), row["advisory"]
