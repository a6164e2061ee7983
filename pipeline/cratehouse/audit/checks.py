"""Looks the packages of lockfiles up in the warehouse."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.hazards import Hazards, UnreadableAdvisory
from cratehouse.audit.model import LOCAL, UNKNOWN, AdvisoryFinding, ChecksumMismatch, Deleted, Finding, Fix, Suspect
from cratehouse.common.crates_io import canonical_name
from cratehouse.common.database import Connection
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.advisory import cves_among
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Lockfile, Package, Platform, Published, Resolver
from cratehouse.warehouse.registries import Registries, plain_name

# The ranges are matched afresh, because `affected_versions` holds only the releases that the index has.
_ADVISORIES = """
    SELECT
        locked, version, crate, affected_os, affected_arch,
        len(list_filter(safe, lambda _range: _range.low > version_key)) > 0, reported_on,
        {advisory: advisory, kind: ranges.kind, title: title, aliases: aliases, cvss: cvss, url: url, patched: patched,
            unaffected: unaffected, score: score, severity: severity, malicious: list_contains(categories, 'malicious')}
    FROM (
        SELECT
            unnest($1::TEXT[]) AS locked, unnest($2::TEXT[]) AS version, unnest($3::TEXT[]) AS crate,
            unnest($4::TEXT[]) AS version_key
    )
    JOIN internal.advisory_ranges AS ranges USING (crate)
    JOIN advisories USING (advisory, crate)
    WHERE internal.is_affected(version_key, safe)
    ORDER BY advisory
"""
_LOWER_BOUND = re.compile(r"(?:^|,)\s*(?:>=|[=^~])?\s*(\d[^,\s]*)")
_IN_FORCE = "SELECT crate, upper(advisory), upper(flaw) FROM advisories WHERE NOT withdrawn AND registry IS NULL"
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
    # The ids, in capitals, of which an ignore needs only one, and the CVEs, of which it needs all.
    ids: frozenset[str] = frozenset()
    cves: frozenset[str] = frozenset()
    reported_on: date | None = None
    # What to do where no other release is known to help, so that none is searched for.
    advice: Fix | None = None

    @property
    def is_hostile(self) -> bool:
        """Malware and tampering harm whoever builds the project, so no option narrows them away."""
        return self.shape in (Deleted, ChecksumMismatch) or bool(self.fields.get("malicious"))

    def concerns(self, platform: Platform) -> bool:
        return platform.os in (self.os or [platform.os]) and platform.arch in (self.arch or [platform.arch])


class Checks:
    def __init__(self, db: Connection, resolver: Resolver, hazards: Hazards) -> None:
        self.db, self.resolver, self.hazards, self._registries = db, resolver, hazards, Registries(db).urls
        # By a crate's canonical name: each of its spellings in `advisories`, with the flaw of each record.
        self._advised: dict[str, dict[str, dict[str, str]]] = {}
        for crate, advisory, flaw in db.execute(_IN_FORCE).fetchall():
            self._advised.setdefault(canonical_name(plain_name(crate)), {}).setdefault(crate, {})[advisory] = flaw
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
            (crate, version, advised, key)
            for crate, version in new
            for advised in self._advised.get(self._name_on_crates_io(crate), ())
            if (key := self.resolver.version_key(version))
        ]:
            rows = self.db.execute(_ADVISORIES, [*map(list, zip(*asked, strict=True))]).fetchall()
            for crate, version, advised, os, arch, has_later_fix, reported_on, fields in rows:
                advisory, aliases = fields["advisory"], fields["aliases"]
                affected = self.hazards.affected[crate].get(advisory, frozenset())
                ids = _ids_of(advisory, aliases, self._advised[self._name_on_crates_io(crate)][advised])
                self._advisories[crate, version].append(
                    Problem(
                        AdvisoryFinding,
                        fields,
                        affected,
                        os,
                        arch,
                        has_later_fix,
                        ids,
                        cves_among(aliases),
                        reported_on,
                    )
                )
        if absent := [crate for crate, _ in new - found.keys()]:
            self._removed |= {
                (crate, version): time for crate, version, time in self.db.execute(_REMOVED, [absent]).fetchall()
            }

    def problems(self, lockfile: Lockfile, package: Package) -> Iterator[Problem]:
        if not (crate := lockfile.crates.get(package)):
            return
        key, checksum = (crate, package.version), lockfile.checksums.get(package)
        yield from self._advisories.get(key, ())
        yield from (_never_read(each) for each in self._unreadable(crate) if not each.has_copy)
        release = self._published.get(key)
        if release and release.yanked:
            yield Problem(Finding, plain_fields("yanked"))
        if names := self.hazards.suspect_dependencies(*key) if release else []:
            yield Problem(Suspect, plain_fields("suspect", dependencies=names))
        if not release and key in self._removed:
            yield Problem(Deleted, plain_fields("deleted", removed_at=self._removed[key]))
        elif not release and self.resolver.registry_of(crate) in self._registries:
            yield Problem(Finding, plain_fields("unknown_release"), advice=_REFRESH)
        if release and release.checksum and checksum and release.checksum.lower() != checksum.lower():
            fields = plain_fields("checksum_mismatch", lockfile_checksum=checksum, index_checksum=release.checksum)
            yield Problem(ChecksumMismatch, fields)

    def gaps(self, lockfile: Lockfile, package: Package, is_fork: bool) -> Iterator[str]:
        """Why some check could not be made."""
        if not (crate := lockfile.crates.get(package)):
            is_git = (package.source or "").startswith("git+")
            at_path = "a fork at a path, in the place of the registry's crate" if is_fork else LOCAL
            yield "from another registry" if package.is_published else "from git" if is_git else at_path
            return
        for file in (each for each in self._unreadable(crate) if each.has_copy):
            yield f"its advisory {file.path} could not be read, so the last good copy was used"
        for file in (each for each in self._unreadable(crate) if not each.has_copy):
            yield f"its advisory {file.path} could not be read"
        if not (release := self._published.get((crate, package.version))):
            if (crate, package.version) not in self._removed:
                has_registry = self.resolver.registry_of(crate) in self._registries
                yield UNKNOWN if has_registry else f"{UNKNOWN}, as the warehouse lacks its registry"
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

    def _name_on_crates_io(self, crate: str) -> str:
        """An advisory is about no other registry's crate, and for such a crate this is empty."""
        return canonical_name(plain_name(crate)) if self.resolver.registry_of(crate) == OFFICIAL else ""

    def _unreadable(self, crate: str) -> list[UnreadableAdvisory]:
        return self.hazards.unreadable.get(self._name_on_crates_io(crate), []) if self.hazards.unreadable else []


def _ids_of(advisory: str, aliases: list[str], flaws: dict[str, str]) -> frozenset[str]:
    """The ids that stand for all of a flaw and for no other. `flaws` has the flaw of each record about the crate."""
    own = {record for record, flaw in flaws.items() if flaw == advisory.upper()}
    if len(cves_among(aliases)) > 1:
        return frozenset(own)
    return frozenset(own | set(map(str.upper, aliases)).difference(flaws.values()))


def _never_read(file: UnreadableAdvisory) -> Problem:
    fields = plain_fields(
        "unreadable_advisory", advisory=file.advisory, title=f"{file.path} cannot be read: {file.reason}"
    )
    fields |= {"aliases": [], "patched": [], "unaffected": [], "malicious": False}
    fields |= dict.fromkeys(("cvss", "url", "fixed_version"))
    return Problem(AdvisoryFinding, fields, ids=frozenset([file.advisory.upper()]), advice=_READ_THE_ADVISORY)


def plain_fields(kind: str, **fields: object) -> dict[str, Any]:
    return {"kind": kind, "advisory": None, "score": None, "severity": None} | fields
