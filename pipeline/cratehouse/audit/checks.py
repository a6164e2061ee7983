"""Looks up the packages of lockfiles in the warehouse, and finds what is wrong with each."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.hazards import Hazards, UnreadableAdvisory
from cratehouse.audit.model import LOCAL, UNKNOWN, AdvisoryFinding, ChecksumMismatch, Deleted, Finding, Fix, Suspect
from cratehouse.common import shipped
from cratehouse.common.crates_io import canonical_name
from cratehouse.common.database import Connection
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.advisory import cves_among
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Lockfile, Package, Platform, Published, Resolver
from cratehouse.warehouse.registries import plain_name

_LOWER_BOUND = re.compile(r"(?:^|,)\s*(?:>=|[=^~])?\s*(\d[^,\s]*)")
_REMOVED = "SELECT crate, version, max(removed_at) FROM removed_versions WHERE crate IN ? GROUP BY ALL"

_READ_THE_ADVISORY = Fix(
    kind="unknown", summary="Correct the advisory's file and build again, or read it and ignore it.", certain=False
)
_REFRESH = Fix(
    kind="unknown",
    summary="Run `cratehouse build`. If the warehouse still lacks the release, find out where it came from.",
    certain=False,
)


class Problem(NamedTuple):
    """One thing that is wrong with a release. It becomes a `Finding` in each project that locks the release."""

    # The class of its finding, and the values for the fields that do not depend on the project.
    shape: type[Finding]
    fields: dict[str, Any]
    # The crate's versions that have the same problem.
    versions: frozenset[str] = frozenset()
    # The operating systems and the architectures that it is limited to.
    os: Sequence[str] = ()
    arch: Sequence[str] = ()
    # Whether the advisory calls any later version safe, be it published or not.
    has_later_fix: bool = False
    # To ignore it, a user names any one of `ids`, or all of `cves`. Both are in capitals.
    ids: frozenset[str] = frozenset()
    cves: frozenset[str] = frozenset()
    reported_on: date | None = None
    # A fixed piece of advice, where moving to another release is not known to help. No fix is searched for then.
    advice: Fix | None = None

    @property
    def is_hostile(self) -> bool:
        """Whether this is malware or tampering. Options such as `--no-dev` never hide those."""
        return self.shape in (Deleted, ChecksumMismatch) or bool(self.fields.get("malicious"))

    def concerns(self, platform: Platform) -> bool:
        """Tells whether the problem applies to the platform's operating system and architecture."""
        return platform.os in (self.os or [platform.os]) and platform.arch in (self.arch or [platform.arch])


class Checks:
    """Checks locked packages for advisories, yanks, deletions and wrong checksums."""

    def __init__(self, db: Connection, resolver: Resolver, hazards: Hazards) -> None:
        self.db, self.resolver, self.hazards, self._registries = db, resolver, hazards, resolver.registries
        self._published: dict[tuple[str, str], Published | None] = {}
        self._advisories: dict[tuple[str, str], list[Problem]] = defaultdict(list)
        self._removed: dict[tuple[str, str], datetime] = {}

    def look_up(self, lockfiles: Iterable[Lockfile]) -> None:
        """Reads what the warehouse has about these lockfiles' packages. Call it before asking about any of them."""
        new = {(crate, package.version) for lockfile in lockfiles for package, crate in lockfile.crates.items()}
        new = {release for release in new if release not in self._published}
        found = self.resolver.published(new)
        self._published |= dict.fromkeys(new) | found
        if asked := [
            (crate, version, name, key)
            for crate, version in new
            if (name := self._name_on_crates_io(crate)) and (key := self.resolver.version_key(version))
        ]:
            rows = self.db.execute(
                shipped.query("audit/advisories_of_packages"), {"packages": json.dumps(asked)}
            ).fetchall()
            for crate, version, os, arch, has_later_fix, reported_on, own_ids, own_aliases, fields in rows:
                affected = self.hazards.affected[crate].get(fields["advisory"], frozenset())
                cves = cves_among(fields["aliases"])
                # Where a flaw has several CVEs, an alias may stand for only a part of it.
                ids = frozenset(own_ids if len(cves) > 1 else own_ids + own_aliases)
                problem = Problem(AdvisoryFinding, fields, affected, os, arch, has_later_fix, ids, cves, reported_on)
                self._advisories[crate, version].append(problem)
        if absent := [crate for crate, _ in new - found.keys()]:
            self._removed |= {
                (crate, version): time for crate, version, time in self.db.execute(_REMOVED, [absent]).fetchall()
            }

    def problems(self, lockfile: Lockfile, package: Package) -> Iterator[Problem]:
        """Yields everything that is wrong with one package of a lockfile."""
        if not (crate := lockfile.crates.get(package)):
            return
        key, checksum = (crate, package.version), lockfile.checksums.get(package)
        yield from self._advisories.get(key, ())
        yield from (_never_read(file) for file in self._unreadable(crate) if not file.has_copy)
        release = self._published.get(key)
        if release and release.yanked:
            yield Problem(Finding, {"kind": "yanked"})
        if names := self.hazards.suspect_dependencies(*key) if release else []:
            yield Problem(Suspect, {"kind": "suspect", "dependencies": names})
        if not release and key in self._removed:
            yield Problem(Deleted, {"kind": "deleted", "removed_at": self._removed[key]})
        elif not release and self._registries.registry_of(crate) in self._registries.urls:
            yield Problem(Finding, {"kind": "unknown_release"}, advice=_REFRESH)
        if release and release.checksum and checksum and release.checksum.lower() != checksum.lower():
            fields = {"kind": "checksum_mismatch", "lockfile_checksum": checksum, "index_checksum": release.checksum}
            yield Problem(ChecksumMismatch, fields)

    def gaps(self, lockfile: Lockfile, package: Package, is_fork: bool) -> Iterator[str]:
        """Yields a reason for each check that could not be made on a package, such as `from git`."""
        if not (crate := lockfile.crates.get(package)):
            is_git = (package.source or "").startswith("git+")
            at_path = "a fork at a path, in the place of the registry's crate" if is_fork else LOCAL
            yield "from another registry" if package.is_published else "from git" if is_git else at_path
            return
        for file in sorted(self._unreadable(crate), key=lambda file: not file.has_copy):
            outcome = ", so the last good copy was used" if file.has_copy else ""
            yield f"its advisory {file.path} could not be read{outcome}"
        if not (release := self._published.get((crate, package.version))):
            if (crate, package.version) not in self._removed:
                has_registry = self._registries.registry_of(crate) in self._registries.urls
                yield UNKNOWN if has_registry else f"{UNKNOWN}, as the warehouse lacks its registry"
        elif not (release.checksum and package in lockfile.checksums):
            yield f"the {'lockfile' if release.checksum else 'index'} has no checksum to compare"

    def unwanted(self, problem: Problem, package: Package, crate: str, lockfiles: Iterable[Lockfile]) -> Unwanted:
        """Returns the releases of `crate` that a fix must get out of the lockfile to end the problem.

        Unlike `problems`, this loads all the releases of the crate.
        """
        resolver, versions = self.resolver, problem.versions | {package.version}
        key = resolver.version_key(package.version)
        locked = frozenset(copy.version for lockfile in lockfiles for copy in lockfile.packages_of(crate))
        stable = [release for release in resolver.candidates(crate) if not release.is_prerelease]
        last_affected = {release.compatible_range: release.key for release in stable if release.version in versions}
        early = (
            release.version
            for release in stable
            if key < release.key < last_affected.get(release.compatible_range, "") and release.version not in versions
            if not any(resolver.matches(req, release.version) for req in problem.fields.get("patched", ()))
        )
        has_later = problem.has_later_fix or any(
            release.key > key and release.version not in versions for release in stable
        )
        # Malware must go now, whatever may be published later.
        must_go = problem.shape in (Deleted, Suspect) or problem.fields.get("malicious")
        return Unwanted(
            crate, versions, locked - {package.version}, key if has_later and not must_go else "", frozenset(early)
        )

    def lacking(self, problem: Problem, unwanted: Unwanted) -> str | None:
        """Returns the lowest later version that the advisory calls patched, if the warehouse is too old to have it.

        Returns None if the warehouse has that version, or a higher one that is semver-compatible with it.
        """
        resolver, named = self.resolver, (_LOWER_BOUND.search(req) for req in problem.fields.get("patched", ()))
        versions = (bound[1] + ".0" * (2 - bound[1].partition("-")[0].count(".")) for bound in named if bound)
        later = [version for version in versions if unwanted.floor and resolver.version_key(version) > unwanted.floor]
        if not (lowest := min(later, key=resolver.version_key, default=None)):
            return None
        alike = (
            release
            for release in resolver.candidates(unwanted.crate)
            if compatible_range(release.version) == compatible_range(lowest)
        )
        is_known = any(release.key >= resolver.version_key(lowest) for release in alike) or resolver.has_release(
            unwanted.crate, lowest
        )
        return None if is_known else lowest

    def details(self, problem: Problem, unwanted: Unwanted, package: Package) -> dict[str, Any]:
        """Returns the field values for the `Finding` that reports a problem, with `fixed_version` for an advisory."""
        if problem.shape is not AdvisoryFinding:
            return problem.fields
        key = self.resolver.version_key(package.version)
        # A stable version, whose key has a `~`, is never fixed by a pre-release: the patched range
        # `>= 0.8.6, < 0.9.0` holds 0.9.0-alpha, which seldom has the patch.
        later = [
            release
            for release in self.resolver.candidates(unwanted.crate)
            if release.key > key
            and release.version not in unwanted.versions
            and not (release.is_prerelease and "~" in key)
        ]
        return problem.fields | {
            "fixed_version": next((release.version for release in unwanted.best_first(later, key, self.hazards)), None)
        }

    def _name_on_crates_io(self, crate: str) -> str:
        """Returns the canonical name under which advisories list a crate, or `""` if it is not from crates.io."""
        return canonical_name(plain_name(crate)) if self._registries.registry_of(crate) == OFFICIAL else ""

    def _unreadable(self, crate: str) -> list[UnreadableAdvisory]:
        return self.hazards.unreadable.get(self._name_on_crates_io(crate), []) if self.hazards.unreadable else []


def _never_read(file: UnreadableAdvisory) -> Problem:
    """Returns the `Problem` to report for an advisory whose file has never been readable.

    Its affected versions are unknown, so it is reported for every version of its crate.
    """
    fields = {
        "kind": "unreadable_advisory",
        "advisory": file.advisory,
        "title": f"{file.path} cannot be read: {file.reason}",
    }
    return Problem(AdvisoryFinding, fields, ids=frozenset([file.advisory.upper()]), advice=_READ_THE_ADVISORY)
