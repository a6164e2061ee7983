"""The results of `audit` and `fix`, and the rule for which findings fail. The JSON output is these structures."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import msgspec

from cratehouse.common.crates_io import canonical_name
from cratehouse.parsing.severity import SEVERITIES

LOCAL, UNKNOWN = "a path or workspace package", "not in the warehouse, so checked against advisories only"
# The kinds that fail an audit unless their severity is too low.
VULNERABILITIES = ("vulnerability", "unreadable_advisory")
_LISTS = {
    **dict.fromkeys(VULNERABILITIES, "vulnerabilities"),
    "yanked": "yanked",
    "deleted": "deleted",
    "checksum_mismatch": "checksum_mismatches",
}


class Change(msgspec.Struct, frozen=True):
    """A requirement to raise in the manifest of `package`, which is one of the project's own."""

    package: str
    dependency: str
    version: str
    # The manifest, relative to the project's folder, and its TOML table. None if the manifest could not be read.
    file: str | None = None
    table: str | None = None


class Fix(msgspec.Struct, kw_only=True):
    """What to do about one finding."""

    # `update`, `manifest`, `wait`, `blocked` or `none`, or `unknown` where we could not work it out.
    kind: str
    summary: str
    # The commands to run, in order, after `changes` were made.
    commands: list[list[str]] = []
    # The dependency and the version of the first of `changes`.
    dependency: str | None = None
    version: str | None = None
    changes: list[Change] = []
    blocker: str | None = None
    blocker_version: str | None = None
    # False where a requirement had to be guessed, or the warehouse lacks a part of the lockfile.
    certain: bool = True

    def __str__(self) -> str:
        return f"{self.kind}{'' if self.certain else ' (not certain)'}: {self.summary}"


class Finding(msgspec.Struct, kw_only=True):
    """One thing that is wrong with one locked package of one project."""

    crate: str
    version: str
    # The chain of dependencies from one of the project's own packages to this one, each as `name version`.
    path: list[str]
    project: str
    scope: str
    # One of the kinds of `project_findings`, or `source_changed`.
    kind: str
    advisory: str | None = None
    score: float | None = None
    severity: str | None = None
    fix: Fix
    # The line of the lockfile that names the package.
    line: int | None = None
    # The option or the file that ignores the finding, and the reason given there.
    ignored_by: str | None = None
    ignore_reason: str | None = None
    # With `--base`: whether the project had it before the change.
    in_base: bool = False
    # The file of cargo-audit or cargo-deny that makes a warning fail the audit.
    denied_by: str | None = None

    @property
    def is_hostile(self) -> bool:
        """Whether this is malware or tampering, which harms anyone who builds the project."""
        return isinstance(self, Deleted | ChecksumMismatch) or (isinstance(self, AdvisoryFinding) and self.malicious)

    @property
    def can_fail(self) -> bool:
        """Whether it can fail an audit. That of a package in no build cannot, unless it is malware or tampering."""
        return self.scope != "unused" or self.is_hostile

    @property
    def ignored(self) -> bool:
        return bool(self.ignored_by)

    def is_among(self, names: Collection[str]) -> bool:
        """Whether one of the values of `fix --only` is its crate, or the id or an alias of its advisory."""
        own = filter(None, [self.crate, self.advisory, *getattr(self, "aliases", ())])
        return not set(map(canonical_name, own)).isdisjoint(map(canonical_name, names))

    @property
    def list_name(self) -> str:
        """The name of the field of the audit's result that lists this finding, such as `ignored` or `warnings`."""
        return "ignored" if self.ignored_by else _LISTS.get(self.kind, "warnings")

    @property
    def least_score(self) -> float | None:
        """The advisory's CVSS score, or else the lowest score that its severity, such as `high`, stands for.

        GitHub may give a severity and no score.
        """
        return self.score if self.score is not None else SEVERITIES.get(self.severity or "")


class AdvisoryFinding(Finding, kw_only=True):
    """A locked package that an advisory affects."""

    title: str
    aliases: list[str] = []
    cvss: str | None = None
    url: str | None = None
    patched: list[str] = []
    unaffected: list[str] = []
    fixed_version: str | None = None
    malicious: bool = False


class Deleted(Finding, kw_only=True):
    """A locked release that has been deleted from its registry."""

    removed_at: datetime


class ChecksumMismatch(Finding, kw_only=True):
    """A locked package whose checksum differs from that in the index."""

    lockfile_checksum: str
    index_checksum: str


class Suspect(Finding, kw_only=True):
    """A recent release that adds a dependency on a brand-new crate."""

    # The new crates that the release adds.
    dependencies: list[str]


class SourceChanged(Finding, kw_only=True):
    """A package that comes from another source than it did at `--base`. A source of None is a path."""

    source: str | None
    base_source: str | None


class StaleLockfile(Finding, kw_only=True):
    """A lockfile that Cargo would change before it builds. `crate` is one of the project's own packages."""

    reason: str


class Move(msgspec.Struct, rename={"old": "from", "new": "to"}):
    """A change of one package in a lockfile. An added package has no `old`, and a removed one no `new`."""

    crate: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.crate} {self.old} -> {self.new}"
        return f"{self.crate} {self.new} is added" if self.new else f"{self.crate} {self.old} is removed"


class PackageChange(Move):
    """A package that was added to a project's lockfile, or changed in it, since `--base`."""

    project: str
    source: str | None = None

    def __str__(self) -> str:
        if self.old == self.new:
            return f"{self.crate} {self.new} now comes from {self.source or 'a path'}"
        return super().__str__()


class UnusedIgnore(msgspec.Struct, frozen=True):
    """An `--ignore`, or an entry of a settings file, that matches no finding."""

    ignore: str
    origin: str
    # Whether the file makes that fail the audit.
    denied: bool = False

    def __str__(self) -> str:
        sentence = f"{self.origin} ignores {self.ignore}, which matches nothing."
        return f"{sentence} It denies unused ignores." if self.denied else sentence


class NotChecked(msgspec.Struct):
    """A package of a project on which some check could not be made, with the reason."""

    crate: str
    version: str
    source: str | None
    reason: str
    project: str

    @property
    def is_news(self) -> bool:
        """Whether the text output should mention that this package was not checked.

        Nobody expects a check of the project's own packages, and an unknown release is already listed as a finding.
        """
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
    """The result of `cratehouse audit`."""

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
    # Sentences on the folders that the search for projects skipped, and on what we do not check.
    notes: list[str] = []
    # The value of `--base`, and the packages that were added or moved since.
    base: str | None = None
    changes: list[PackageChange] = []
    # When a build last read the index and the advisories. None if unknown, or if a database has never been read.
    index_read_at: datetime | None = None
    advisories_read_at: datetime | None = None
    # Warnings, if the index or the advisories are over a day old or their last read failed.
    out_of_date: list[str] = []
    # An error message, if the index or the advisories are older than `--max-age`.
    too_old: str | None = None
    # The messages with which the command exits with code 2.
    errors: list[str] = []

    def open_findings(self) -> list[Finding]:
        return [*self.vulnerabilities, *self.warnings, *self.yanked, *self.deleted, *self.checksum_mismatches]


class ManifestChange(msgspec.Struct, rename={"old": "from", "new": "to"}):
    file: str | None
    table: str | None
    dependency: str
    old: str
    new: str
    # Whether the new version is not compatible with the locked one, so that the project's code may have to change.
    breaking: bool


class Plan(msgspec.Struct):
    """The changes that `cratehouse fix` proposes for one project, and the findings that they close or leave."""

    project: str
    path: str
    changes: list[Move] = []
    manifest_changes: list[ManifestChange] = []
    # The Cargo commands that give the plan's lockfile. They are run after `manifest_changes` were made.
    commands: list[list[str]] = []
    closes: list[Finding] = []
    # The findings that it closes too, but whose advisory `remains` for another package.
    closes_in_part: list[Finding] = []
    remains: list[Finding] = []
    notes: list[str] = []
    # Why Cargo may write another lockfile than the plan's, if it may.
    doubt: str | None = None
    written: bool = False
    written_files: list[str] = []

    @property
    def closed_count(self) -> int:
        return len(self.closes) + len(self.closes_in_part)


class Plans(msgspec.Struct):
    """The result of `cratehouse fix`."""

    snapshot: str
    projects: list[Plan]
    notes: list[str]


def as_json(result: object) -> str:
    return json.dumps(msgspec.to_builtins(result), indent=2)


@dataclass(frozen=True)
class Policy:
    """The options `--severity` and `--deny`, which decide which findings fail an audit."""

    severity: str = "none"
    # Kinds of findings. As in cargo-audit, `warnings` stands for all that are not vulnerabilities.
    denied: Collection[str] = ()

    def fails(self, finding: Finding) -> bool:
        if finding.ignored_by or finding.in_base or not finding.can_fail:
            return False
        if finding.is_hostile:
            return True
        if finding.kind in VULNERABILITIES:
            return finding.severity is None or SEVERITIES[finding.severity] >= SEVERITIES[self.severity]
        return bool(finding.denied_by) or finding.kind in self.denied or "warnings" in self.denied
