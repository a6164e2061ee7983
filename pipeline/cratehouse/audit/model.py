"""What an audit reports, and which findings fail it. The JSON output is these structures."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import msgspec

from cratehouse.parsing.severity import SEVERITIES

LOCAL, UNKNOWN = "a path or workspace package", "not in the warehouse, so checked against advisories only"
# The kinds that fail an audit unless their severity is too low.
VULNERABILITIES = ("vulnerability", "unreadable_advisory")


class Change(msgspec.Struct, frozen=True):
    """A requirement to raise, for the project's own `package`."""

    package: str
    dependency: str
    version: str
    # Where it is written, from the project's folder. None where the manifest could not be read.
    file: str | None = None
    table: str | None = None


class Fix(msgspec.Struct, kw_only=True):
    # `update`, `manifest`, `wait`, `blocked` or `none`, or `unknown` where we could not work it out.
    kind: str
    summary: str
    # To run in order, after any `changes`.
    commands: list[list[str]] = []
    # The first of `changes`.
    dependency: str | None = None
    version: str | None = None
    changes: list[Change] = []
    blocker: str | None = None
    blocker_version: str | None = None
    # False where a requirement had to be guessed, or the warehouse lacks a part of the lockfile.
    certain: bool = True

    def __str__(self) -> str:
        return f"{self.kind}{'' if self.certain else ' (not certain)'}: {self.summary}"


class Finding(msgspec.Struct):
    crate: str
    version: str
    # From one of the project's own packages to this one, each as `name version`.
    path: list[str]
    project: str
    scope: str
    # As in `project_findings`, or `source_changed`.
    kind: str
    advisory: str | None
    score: float | None
    severity: str | None
    fix: Fix
    # The line of the lockfile that names the package.
    line: int | None
    # The option or the file that ignores the finding, and the reason given there.
    ignored_by: str | None
    ignore_reason: str | None
    # With `--base`: whether the project had it before the change.
    in_base: bool = False
    # The file of cargo-audit or cargo-deny that makes a warning fail the audit.
    denied_by: str | None = None

    @property
    def is_hostile(self) -> bool:
        """Malware and tampering harm whoever builds the project."""
        return isinstance(self, Deleted | ChecksumMismatch) or (isinstance(self, AdvisoryFinding) and self.malicious)

    @property
    def least_score(self) -> float | None:
        """GitHub may give a severity and no score."""
        return self.score if self.score is not None else SEVERITIES.get(self.severity or "")


class AdvisoryFinding(Finding, kw_only=True):
    title: str
    aliases: list[str]
    cvss: str | None
    url: str | None
    patched: list[str]
    unaffected: list[str]
    fixed_version: str | None
    malicious: bool


class Deleted(Finding, kw_only=True):
    removed_at: datetime


class ChecksumMismatch(Finding, kw_only=True):
    lockfile_checksum: str
    index_checksum: str


class Suspect(Finding, kw_only=True):
    # The new crates that the release adds.
    dependencies: list[str]


class SourceChanged(Finding, kw_only=True):
    """A package at a path has no source."""

    source: str | None
    base_source: str | None


class StaleLockfile(Finding, kw_only=True):
    """Its package is the project's first."""

    reason: str


class Move(msgspec.Struct, rename={"old": "from", "new": "to"}):
    """A package that is added has no `from`, and one that is removed no `to`."""

    crate: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.crate} {self.old} -> {self.new}"
        return f"{self.crate} {self.new} is added" if self.new else f"{self.crate} {self.old} is removed"


class PackageChange(Move):
    project: str
    source: str | None = None

    def __str__(self) -> str:
        if self.old == self.new:
            return f"{self.crate} {self.new} now comes from {self.source or 'a path'}"
        return super().__str__()


class UnusedIgnore(msgspec.Struct, frozen=True):
    ignore: str
    origin: str
    # Whether the file makes that fail the audit.
    denied: bool = False

    def __str__(self) -> str:
        return (
            f"{self.origin} ignores {self.ignore}, which matches nothing." + " It denies unused ignores." * self.denied
        )


class NotChecked(msgspec.Struct):
    crate: str
    version: str
    source: str | None
    reason: str
    project: str

    @property
    def is_news(self) -> bool:
        """Nobody expects a check of the project's own packages, and an unknown release is a finding too."""
        return self.reason not in (LOCAL, UNKNOWN)

    def __str__(self) -> str:
        return f"Not checked in {self.project}: {f'{self.crate} {self.version}'.rstrip()}: {self.reason}."


class ProjectState(msgspec.Struct):
    project: str
    path: str
    package_count: int | None
    locked: bool | None
    error: str | None


class Audit(msgspec.Struct):
    snapshot: str
    advisory_count: int
    package_count: int
    vulnerabilities: list[Finding] = []
    # The informational advisories, and every kind that has no list of its own.
    warnings: list[Finding] = []
    yanked: list[Finding] = []
    deleted: list[Finding] = []
    checksum_mismatches: list[Finding] = []
    not_checked: list[NotChecked] = []
    ignored: list[Finding] = []
    projects: list[ProjectState] = []
    # A sentence, if the last build could not refresh the advisories.
    stale_advisories: str | None = None
    unused_ignores: list[UnusedIgnore] = []
    # What a search passed over, and what we do not check.
    notes: list[str] = []
    # The value of `--base`, and the packages that were added or moved since.
    base: str | None = None
    changes: list[PackageChange] = []
    # When a build last read them. None if that is not known, or if a database has never been read.
    index_read_at: datetime | None = None
    advisories_read_at: datetime | None = None
    # Sentences on their age, where it is over a day or the last read failed.
    out_of_date: list[str] = []
    # Why the audit does not count, if they are older than `--max-age`.
    too_old: str | None = None

    def add(self, finding: Finding) -> None:
        lists = {
            **dict.fromkeys(VULNERABILITIES, self.vulnerabilities),
            "yanked": self.yanked,
            "deleted": self.deleted,
            "checksum_mismatch": self.checksum_mismatches,
        }
        (self.ignored if finding.ignored_by else lists.get(finding.kind, self.warnings)).append(finding)

    def open_findings(self) -> list[Finding]:
        return [*self.vulnerabilities, *self.warnings, *self.yanked, *self.deleted, *self.checksum_mismatches]

    def errors(self) -> list[str]:
        """The reasons for exit code 2."""
        return [*filter(None, [*(each.error for each in self.projects), self.too_old])]


class ManifestChange(msgspec.Struct, rename={"old": "from", "new": "to"}):
    file: str | None
    table: str | None
    dependency: str
    old: str
    new: str


class Plan(msgspec.Struct):
    project: str
    path: str
    changes: list[Move]
    manifest_changes: list[ManifestChange]
    # They arrive at the same lockfile, after the manifests were edited.
    commands: list[list[str]]
    closes: list[Finding]
    remains: list[Finding]
    notes: list[str] = []
    # Why Cargo may arrive at another lockfile.
    doubt: str | None = None
    written: bool = False
    written_files: list[str] = []


class Plans(msgspec.Struct):
    snapshot: str
    projects: list[Plan]
    notes: list[str]


def as_json(result: Audit | Plans) -> str:
    return json.dumps(msgspec.to_builtins(result), indent=2)


@dataclass(frozen=True)
class Policy:
    severity: str = "none"
    # Kinds of findings. As in cargo-audit, `warnings` stands for all that are not vulnerabilities.
    denied: Collection[str] = ()

    def fails(self, finding: Finding) -> bool:
        if finding.ignored_by or finding.in_base:
            return False
        if finding.is_hostile or finding.scope == "unused":
            return finding.is_hostile
        if finding.kind in VULNERABILITIES:
            return finding.severity is None or SEVERITIES[finding.severity] >= SEVERITIES[self.severity]
        return bool(finding.denied_by) or finding.kind in self.denied or "warnings" in self.denied
