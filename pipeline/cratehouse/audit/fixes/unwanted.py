"""The releases that a fix must get out of a lockfile."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cratehouse.audit.findings import Row
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked, Use
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Package, Resolver, Solution

_LOWER_BOUND = re.compile(r"(?:^|,)\s*(?:>=|[=^~])?\s*(\d[^,\s]*)")


class Unwanted(NamedTuple):
    """The versions of one crate that have a finding. Its other locked versions are findings of their own."""

    crate: str
    versions: frozenset[str]
    # The packages that may move down.
    lowered: frozenset[Package]
    # Clean versions that the next `cargo update` would leave for an affected one. They are tried last.
    early: frozenset[str] = frozenset()
    # The locked one of `versions`, and those that it could move to.
    ahead: frozenset[str] = frozenset()
    # The best later version that is clean, and the highest lower one, where that is worth naming.
    later: str | None = None
    lower: str | None = None
    # A sentence, if the advisory calls a version patched that the warehouse lacks.
    lacking: str | None = None

    @classmethod
    def of(cls, locked: Locked, hazards: Hazards, use: Use, row: Row) -> "Unwanted":
        """Describes the way out of the finding in a row of `findings.sql`."""
        package, later = use.package, row.get("fixed_version")
        crate = use.lockfile.crates[package]
        affected = hazards.affected[crate].get(row.get("advisory", ""), frozenset())
        others = {copy.version for copy in (*locked.graph.lockfile.packages_of(crate), *locked.start.copies(crate))}
        versions = affected - others | {package.version}
        # Malware must go now, whatever may be published later.
        must_go = row["kind"] in ("deleted", "suspect") or row.get("malicious")
        may_go_down = must_go or not (later or row.get("awaits_a_patch"))
        floor = "" if may_go_down else locked.resolver.version_key(package.version)
        ahead = (release.version for release in locked.resolver.candidates(crate) if release.key > floor)
        lacking = (
            None if must_go else _lacking(locked.resolver, crate, package.version, affected, row.get("patched", []))
        )
        return cls(
            crate,
            versions,
            frozenset([package] if may_go_down else []),
            frozenset(row.get("early_versions", ())),
            versions.intersection([package.version, *ahead]),
            later,
            row.get("lower_version") if must_go or not (later or lacking) or row["kind"] == "yanked" else None,
            lacking,
        )

    def is_part_of(self, other: "Unwanted") -> bool:
        """Whether any way out of `other` is one out of this too."""
        return (
            bool(self.ahead)
            and self.ahead <= other.ahead
            and (self.crate, self.lowered, self.early) == (other.crate, other.lowered, other.early)
        )

    def within(self, solution: Solution) -> list[Package]:
        return [package for package in solution.copies(self.crate) if package.version in self.versions]


def lower_bounds(reqs: Iterable[str]) -> list[str]:
    """Lists the versions at which an advisory's ranges begin, each with three numbers."""
    bounds = (bound[1] for bound in map(_LOWER_BOUND.search, reqs) if bound)
    return [bound + ".0" * (2 - bound.partition("-")[0].count(".")) for bound in bounds]


def _lacking(resolver: Resolver, crate: str, version: str, affected: frozenset[str], patched: list[str]) -> str | None:
    """Names the lowest later version that is `patched`, unless the warehouse has it or a clean, compatible later one."""
    key = resolver.version_key
    lowest = min((other for other in lower_bounds(patched) if key(other) > key(version)), key=key, default=None)
    if not lowest or resolver.release(crate, lowest):
        return None
    clean = (release for release in resolver.candidates(crate) if release.version not in affected)
    if any(each.key > key(lowest) and compatible_range(each.version) == compatible_range(lowest) for each in clean):
        return None
    return f"The advisory names {crate} {lowest}, which the warehouse lacks. Refresh it with `cratehouse build`."
