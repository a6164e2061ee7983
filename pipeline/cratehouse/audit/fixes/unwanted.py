"""The releases that a fix must get out of a lockfile."""

from typing import NamedTuple

from cratehouse.audit.findings import Row
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked
from cratehouse.resolution import Package, Solution


class Unwanted(NamedTuple):
    """The versions of one crate that have a finding. Its other locked versions are findings of their own."""

    crate: str
    versions: frozenset[str]
    # The packages that may move down.
    lowered: frozenset[Package]
    # `findings.sql` describes these.
    early_versions: frozenset[str] = frozenset()
    fixed_version: str | None = None
    lower_version: str | None = None
    lacking_patch: str | None = None

    @classmethod
    def of(cls, locked: Locked, hazards: Hazards, package: Package, row: Row) -> "Unwanted":
        """Describes the way out of a package's finding, which is a row of `findings.sql`."""
        crate = row["known_as"]
        affected = hazards.affected[crate].get(row.get("advisory", ""), frozenset())
        others = {copy.version for copy in (*locked.graph.lockfile.packages_of(crate), *locked.start.copies(crate))}
        lowered, early = frozenset([package] * row["may_go_down"]), frozenset(row.get("early_versions", ()))
        return cls(crate, affected - others | {package.version}, lowered, early, *map(row.get, cls._fields[4:]))

    def within(self, solution: Solution) -> list[Package]:
        return [package for package in solution.copies(self.crate) if package.version in self.versions]
