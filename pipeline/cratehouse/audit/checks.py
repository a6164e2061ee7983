"""Looks the packages of lockfiles up in the warehouse."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from cratehouse.audit.findings import AdvisoryFinding, ChecksumMismatch, Deleted, Finding
from cratehouse.audit.fixes.holders import Unwanted, best_first
from cratehouse.audit.identity import is_published
from cratehouse.audit.published import listed
from cratehouse.audit.releases import Releases
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.severity import rate

# The ranges are matched afresh, because `affected_versions` holds only the releases that the index has.
_ADVISORIES = """
    SELECT
        crate, version, affected_os, affected_arch,
        {{advisory: advisory, kind: ranges.kind, title: title, aliases: aliases, cvss: cvss, url: url,
            patched: patched, unaffected: unaffected}}
    FROM (SELECT unnest([{crates}]) AS crate, unnest([{versions}]) AS version, unnest([{keys}]) AS version_key)
    JOIN internal.advisory_ranges AS ranges USING (crate)
    JOIN advisories USING (advisory, crate)
    WHERE internal.is_affected(version_key, safe)
    ORDER BY advisory
"""
LOCAL = "a path or workspace package"

_ADVISED = "SELECT DISTINCT crate FROM advisories"
_REMOVED = "SELECT crate, version, max(removed_at) FROM removed_versions WHERE crate IN ({crates}) GROUP BY ALL"
_UNREADABLE = "SELECT crate, min(path) FROM internal.unreadable_advisories GROUP BY crate"


class Problem(NamedTuple):
    """What is wrong with a release, in whichever project."""

    shape: type[Finding]
    fields: dict[str, Any]
    # The crate's versions that have the same problem.
    versions: frozenset[str] = frozenset()
    # The operating systems and the architectures that it is limited to.
    os: Sequence[str] = ()
    arch: Sequence[str] = ()


class Checks:
    def __init__(self, releases: Releases, locked: Iterable[tuple[str, str]]) -> None:
        """`locked` has the crate and the version of each package that will be asked about."""
        self.releases, self.published, db = releases, releases.published, releases.db
        valid = sorted({(crate, version, key) for crate, version in locked if (key := self.published.key(version))})
        advised = {crate for (crate,) in db.execute(_ADVISED).fetchall()}
        asked = [row for row in valid if row[0] in advised]
        crates, versions, keys = (", ".join(listed([row[at]]) for row in asked) or listed([]) for at in range(3))
        self._advisories: dict[tuple[str, str], list[Problem]] = defaultdict(list)
        query = _ADVISORIES.format(crates=crates, versions=versions, keys=keys)
        for crate, version, os, arch, fields in db.execute(query).fetchall():
            affected = releases.affected.get(fields["advisory"], frozenset())
            fields["score"], fields["severity"] = rate(fields["cvss"])
            self._advisories[crate, version].append(Problem(AdvisoryFinding, fields, affected, os, arch))
        absent = {crate for crate, version, _ in valid if not self.published.record(crate, version)}
        removed = db.execute(_REMOVED.format(crates=listed(absent))).fetchall() if absent else []
        self._removed: dict[tuple[str, str], datetime] = {(crate, version): time for crate, version, time in removed}
        self.unreadable: dict[str, str] = dict(db.execute(_UNREADABLE).fetchall())

    def problems(self, crate: str, version: str, checksum: str | None) -> Iterator[Problem]:
        yield from self._advisories.get((crate, version), ())
        release = self.published.record(crate, version)
        if release and release.yanked:
            yield Problem(Finding, _plain("yanked"))
        if not release and (crate, version) in self._removed:
            yield Problem(Deleted, _plain("deleted", removed_at=self._removed[crate, version]))
        if release and release.checksum and checksum and release.checksum.lower() != checksum.lower():
            fields = _plain("checksum_mismatch", lockfile_checksum=checksum, index_checksum=release.checksum)
            yield Problem(ChecksumMismatch, fields)

    def gaps(self, package: Package, crate: str | None, checksum: str | None) -> Iterator[str]:
        """Why some check could not be made. `crate` is the package's in the warehouse."""
        if crate is None:
            is_git = (package.source or "").startswith("git+")
            yield "from another registry" if is_published(package) else "from git" if is_git else LOCAL
            return
        if crate in self.unreadable:
            yield f"its advisory {self.unreadable[crate]} could not be read"
        if not (release := self.published.record(crate, package.version)):
            if (crate, package.version) not in self._removed:
                yield "not in the warehouse, so checked against advisories only"
        elif not (release.checksum and checksum):
            yield f"the {'lockfile' if release.checksum else 'index'} has no checksum to compare"

    def details(self, problem: Problem, crate: str, version: str) -> dict[str, Any]:
        """The fields of its finding. This needs all the releases of the crate, which `problems` does not."""
        if problem.shape is AdvisoryFinding and "fixed_version" not in problem.fields:
            problem.fields["fixed_version"] = self._fixed_version(Unwanted(crate, problem.versions), version)
        return problem.fields

    def _fixed_version(self, unwanted: Unwanted, version: str) -> str | None:
        """Only a pre-release is pointed to a pre-release: `>= 0.8.6, < 0.9.0` holds 0.9.0-alpha, seldom patched."""
        key = self.published.key(version) or ""
        later = [
            each
            for each in self.releases.candidates(unwanted.crate)
            if each.key > key and each.version not in unwanted.versions
            if not each.is_prerelease or "~" not in key
        ]
        return next((each.version for each in best_first(self.releases, later, key, unwanted)), None)


def _plain(kind: str, **fields: object) -> dict[str, Any]:
    return {"kind": kind, "advisory": None, "score": None, "severity": None} | fields
