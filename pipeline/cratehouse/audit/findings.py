"""What an audit reports. The JSON output is these structures."""

from datetime import datetime

import msgspec


class Change(msgspec.Struct, frozen=True, order=True):
    """A requirement to raise, in the manifest of the project's own `package`."""

    package: str
    dependency: str
    version: str


class Fix(msgspec.Struct, kw_only=True):
    # `update`, `manifest`, `blocked` or `none`.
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


class Finding(msgspec.Struct):
    crate: str
    version: str
    # From one of the project's own packages to this one, each as `name version`.
    path: list[str]
    project: str
    scope: str
    # An advisory's kind, or `yanked`, `deleted` or `checksum_mismatch`.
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

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts the worst first. A vulnerability without a score stands between the high and the medium ones."""
        is_vulnerability = self.kind == "vulnerability"
        score = self.score if self.score is not None else 6.95 * is_vulnerability
        scope = ("normal", "build", "dev").index(self.scope)
        return not is_vulnerability, -score, scope, self.crate, self.version, self.advisory or "", self.project


class AdvisoryFinding(Finding):
    title: str
    aliases: list[str]
    cvss: str | None
    url: str | None
    patched: list[str]
    unaffected: list[str]
    fixed_version: str | None


class Deleted(Finding):
    removed_at: datetime


class ChecksumMismatch(Finding):
    lockfile_checksum: str
    index_checksum: str


class NotChecked(msgspec.Struct):
    crate: str
    version: str
    source: str | None
    reason: str
    project: str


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
    # The informational advisories.
    warnings: list[Finding] = []
    yanked: list[Finding] = []
    deleted: list[Finding] = []
    checksum_mismatches: list[Finding] = []
    not_checked: list[NotChecked] = []
    ignored: list[Finding] = []
    projects: list[ProjectState] = []
    # A sentence, if the last build could not refresh the advisories.
    stale_advisories: str | None = None

    def add(self, finding: Finding) -> None:
        lists = {
            "vulnerability": self.vulnerabilities,
            "yanked": self.yanked,
            "deleted": self.deleted,
            "checksum_mismatch": self.checksum_mismatches,
        }
        (self.ignored if finding.ignored_by else lists.get(finding.kind, self.warnings)).append(finding)

    def open_findings(self) -> list[Finding]:
        return [*self.vulnerabilities, *self.warnings, *self.yanked, *self.deleted, *self.checksum_mismatches]
