"""What an audit reports. The JSON output is these structures."""

from datetime import datetime

import msgspec


class Finding(msgspec.Struct):
    crate: str
    version: str
    # From one of the project's own packages to this one, each as `name version`.
    path: list[str]


class AdvisoryFinding(Finding):
    advisory: str
    kind: str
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


class Audit(msgspec.Struct):
    snapshot: str
    advisory_count: int
    package_count: int
    vulnerabilities: list[AdvisoryFinding] = []
    # The informational advisories.
    warnings: list[AdvisoryFinding] = []
    yanked: list[Finding] = []
    deleted: list[Deleted] = []
    checksum_mismatches: list[ChecksumMismatch] = []
    not_checked: list[NotChecked] = []
