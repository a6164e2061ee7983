"""Looks the packages of lockfiles up in the warehouse."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.model import AdvisoryFinding, ChecksumMismatch, Deleted, Finding, Suspect
from cratehouse.common.database import Connection
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Lockfile, Package, Platform, Published, Resolver

# The ranges are matched afresh, because `affected_versions` holds only the releases that the index has.
_ADVISORIES = """
    SELECT
        crate, version, affected_os, affected_arch, len(list_filter(safe, lambda _range: _range.low > version_key)) > 0,
        {advisory: advisory, kind: ranges.kind, title: title, aliases: aliases, cvss: cvss, url: url, patched: patched,
            unaffected: unaffected, score: score, severity: severity, malicious: list_contains(categories, 'malicious')}
    FROM (SELECT unnest($1::TEXT[]) AS crate, unnest($2::TEXT[]) AS version, unnest($3::TEXT[]) AS version_key)
    JOIN internal.advisory_ranges AS ranges USING (crate)
    JOIN advisories USING (advisory, crate)
    WHERE internal.is_affected(version_key, safe)
    ORDER BY advisory
"""
LOCAL = "a path or workspace package"

_LOWER_BOUND = re.compile(r"(?:^|,)\s*(?:>=|[=^~])?\s*(\d[^,\s]*)")
_ADVISED = "SELECT DISTINCT crate FROM advisories"
_REMOVED = "SELECT crate, version, max(removed_at) FROM removed_versions WHERE crate IN ? GROUP BY ALL"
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
    # Whether the advisory calls any later version safe, be it published or not.
    has_later_fix: bool = False

    @property
    def is_hostile(self) -> bool:
        """Malware and tampering harm whoever builds the project, so no option narrows them away."""
        return self.shape in (Deleted, ChecksumMismatch) or bool(self.fields.get("malicious"))

    def concerns(self, platform: Platform) -> bool:
        return platform.os in (self.os or [platform.os]) and platform.arch in (self.arch or [platform.arch])


class Checks:
    def __init__(self, db: Connection, resolver: Resolver, hazards: Hazards) -> None:
        self._db, self.resolver, self.hazards = db, resolver, hazards
        self._advised = {crate for (crate,) in db.execute(_ADVISED).fetchall()}
        self._unreadable: dict[str, str] = dict(db.execute(_UNREADABLE).fetchall())
        self._published: dict[tuple[str, str], Published | None] = {}
        self._advisories: dict[tuple[str, str], list[Problem]] = defaultdict(list)
        self._removed: dict[tuple[str, str], datetime] = {}

    def look_up(self, lockfiles: Iterable[Lockfile]) -> None:
        """Only packages of lockfiles that were looked up may be asked about."""
        new = {(crate, package.version) for each in lockfiles for package, crate in each.crates.items()}
        new.difference_update([each for each in new if each in self._published])
        found = self.resolver.published(new)
        self._published |= dict.fromkeys(new) | found
        if asked := [
            (*each, key) for each in new if each[0] in self._advised and (key := self.resolver.version_key(each[1]))
        ]:
            for crate, version, os, arch, has_later_fix, fields in self._db.execute(
                _ADVISORIES, [*map(list, zip(*asked, strict=True))]
            ).fetchall():
                affected = self.hazards.affected[crate].get(fields["advisory"], frozenset())
                self._advisories[crate, version].append(
                    Problem(AdvisoryFinding, fields, affected, os, arch, has_later_fix)
                )
        if absent := [crate for crate, _ in new - found.keys()]:
            self._removed |= {
                (crate, version): time for crate, version, time in self._db.execute(_REMOVED, [absent]).fetchall()
            }

    def problems(self, lockfile: Lockfile, package: Package) -> Iterator[Problem]:
        if not (crate := lockfile.crates.get(package)):
            return
        key, checksum = (crate, package.version), lockfile.checksums.get(package)
        yield from self._advisories.get(key, ())
        release = self._published.get(key)
        if release and release.yanked:
            yield Problem(Finding, _plain("yanked"))
        if names := self.hazards.suspect_dependencies(*key) if release else []:
            yield Problem(Suspect, _plain("suspect", dependencies=names))
        if not release and key in self._removed:
            yield Problem(Deleted, _plain("deleted", removed_at=self._removed[key]))
        if release and release.checksum and checksum and release.checksum.lower() != checksum.lower():
            fields = _plain("checksum_mismatch", lockfile_checksum=checksum, index_checksum=release.checksum)
            yield Problem(ChecksumMismatch, fields)

    def gaps(self, lockfile: Lockfile, package: Package, is_fork: bool) -> Iterator[str]:
        """Why some check could not be made."""
        if not (crate := lockfile.crates.get(package)):
            is_git = (package.source or "").startswith("git+")
            at_path = "a fork at a path, in the place of the registry's crate" if is_fork else LOCAL
            yield "from another registry" if package.is_published else "from git" if is_git else at_path
            return
        if crate in self._unreadable:
            yield f"its advisory {self._unreadable[crate]} could not be read"
        if not (release := self._published.get((crate, package.version))):
            if (crate, package.version) not in self._removed:
                yield "not in the warehouse, so checked against advisories only"
        elif not (release.checksum and package in lockfile.checksums):
            yield f"the {'lockfile' if release.checksum else 'index'} has no checksum to compare"

    def unwanted(self, problem: Problem, package: Package, crate: str, lockfiles: Iterable[Lockfile]) -> Unwanted:
        """What a fix must get out of the lockfile. Unlike `problems`, this needs all the releases of the crate."""
        resolver, key, versions = (
            self.resolver,
            self.resolver.version_key(package.version),
            problem.versions | {package.version},
        )
        others = frozenset(each.version for lockfile in lockfiles for each in lockfile.packages_of(crate)) - {
            package.version
        }
        stable = [each for each in resolver.candidates(crate) if not each.is_prerelease]
        last_affected = {each.compatible_range: each.key for each in stable if each.version in versions}
        early = (
            each.version
            for each in stable
            if key < each.key < last_affected.get(each.compatible_range, "") and each.version not in versions
            if not any(resolver.matches(req, each.version) for req in problem.fields.get("patched", ()))
        )
        has_later = problem.has_later_fix or any(each.key > key and each.version not in versions for each in stable)
        # Malware must go now, whatever may be published later.
        must_go = problem.shape in (Deleted, Suspect) or problem.fields.get("malicious")
        return Unwanted(crate, versions, others, key if has_later and not must_go else "", frozenset(early))

    def lacking(self, problem: Problem, unwanted: Unwanted) -> str | None:
        """The lowest later version that the advisory calls patched, if the warehouse has nothing to show for it."""
        resolver, named = self.resolver, (_LOWER_BOUND.search(each) for each in problem.fields.get("patched", ()))
        versions = (each[1] + ".0" * (2 - each[1].partition("-")[0].count(".")) for each in named if each)
        later = [each for each in versions if unwanted.floor and resolver.version_key(each) > unwanted.floor]
        if not (lowest := min(later, key=resolver.version_key, default=None)):
            return None
        alike = (
            each
            for each in resolver.candidates(unwanted.crate)
            if compatible_range(each.version) == compatible_range(lowest)
        )
        is_known = any(each.key >= resolver.version_key(lowest) for each in alike) or resolver.has_release(
            unwanted.crate, lowest
        )
        return None if is_known else lowest

    def details(self, problem: Problem, unwanted: Unwanted, package: Package) -> dict[str, Any]:
        """The fields of its finding."""
        if problem.shape is not AdvisoryFinding:
            return problem.fields
        key = self.resolver.version_key(package.version)
        # Only a pre-release is pointed to a pre-release: `>= 0.8.6, < 0.9.0` holds 0.9.0-alpha, seldom patched.
        later = [
            each
            for each in self.resolver.candidates(unwanted.crate)
            if each.key > key and each.version not in unwanted.versions and not (each.is_prerelease and "~" in key)
        ]
        return problem.fields | {
            "fixed_version": next((each.version for each in unwanted.best_first(later, key, self.hazards)), None)
        }


def _plain(kind: str, **fields: object) -> dict[str, Any]:
    return {"kind": kind, "advisory": None, "score": None, "severity": None} | fields
