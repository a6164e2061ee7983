"""Looks the packages of a lockfile up in the warehouse."""

from typing import Any

from cratehouse.audit.findings import AdvisoryFinding, Audit, ChecksumMismatch, Deleted, Finding, NotChecked
from cratehouse.audit.lockfile import Lockfile, Package
from cratehouse.common import crates_io, credentials
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError

_LOCKED = """
    CREATE TEMP TABLE locked AS
    SELECT number, crate, version, semver_key(version) AS version_key
    FROM (
        SELECT unnest(range($count)) AS number, unnest($crates::TEXT[]) AS crate, unnest($versions::TEXT[]) AS version
    )
"""
_RELEASES = """
    CREATE TEMP TABLE releases AS
    SELECT crate, version, version_key, checksum, yanked, invalid_reason
    FROM versions
    SEMI JOIN locked USING (crate)
"""
# The ranges are matched afresh, because `affected_versions` holds only the releases that the index has.
_ADVISORIES = """
    SELECT
        number, advisory, ranges.kind, title, aliases, cvss, url, patched, unaffected,
        (
            SELECT internal.lowest_fix(locked.version_key, later.version, later.version_key)
            FROM releases AS later
            WHERE later.crate = locked.crate AND internal.is_candidate(invalid_reason, yanked)
                AND NOT internal.is_affected(later.version_key, safe)
        )
    FROM locked
    JOIN internal.advisory_ranges AS ranges USING (crate)
    JOIN advisories USING (advisory)
    WHERE internal.is_affected(locked.version_key, safe)
    ORDER BY number, advisory
"""
_STATES = """
    SELECT number, releases.version IS NOT NULL, yanked, checksum, removed_at, unreadable
    FROM locked
    LEFT JOIN releases USING (crate, version)
    LEFT JOIN (SELECT crate, version, max(removed_at) AS removed_at FROM removed_versions GROUP BY crate, version)
        USING (crate, version)
    LEFT JOIN (SELECT crate, min(path) AS unreadable FROM internal.unreadable_advisories GROUP BY crate) USING (crate)
    ORDER BY number
"""


def audit_lockfile(db: Connection, lockfile: Lockfile) -> Audit:
    advisory_count = scalar(db, "SELECT count(*) FROM advisories")
    if not advisory_count:
        raise CratehouseError(
            "The warehouse has no advisories, so nothing was checked. Run `cratehouse build --advisories PATH|URL`."
        )
    audit = Audit(scalar(db, "SELECT internal.snapshot_id()"), advisory_count, len(lockfile.dependencies))
    packages = []
    for package in lockfile.dependencies:
        if package.source and crates_io.is_official(package.source):
            packages.append(package)
        else:
            audit.not_checked.append(_not_checked(package, _origin(package.source)))
    _stage(db, packages)
    paths = lockfile.paths()

    def place(number: int) -> tuple[str, str, list[str]]:
        package = packages[number]
        return package.crate, package.version, [str(step) for step in paths[package]]

    details: list[Any]
    for number, *details in db.execute(_ADVISORIES).fetchall():
        finding = AdvisoryFinding(*place(number), *details)
        (audit.vulnerabilities if finding.kind == "vulnerability" else audit.warnings).append(finding)
    for number, known, yanked, checksum, removed_at, unreadable in db.execute(_STATES).fetchall():
        package = packages[number]
        locked_checksum = lockfile.checksums.get(package)
        gaps = [f"its advisory {unreadable} could not be read"] if unreadable else []
        if yanked:
            audit.yanked.append(Finding(*place(number)))
        if not known and removed_at:
            audit.deleted.append(Deleted(*place(number), removed_at))
        elif not known:
            gaps.append("not in the warehouse, so checked against advisories only")
        elif not (checksum and locked_checksum):
            gaps.append(f"the {'lockfile' if checksum else 'index'} has no checksum to compare")
        elif checksum.lower() != locked_checksum.lower():
            audit.checksum_mismatches.append(ChecksumMismatch(*place(number), locked_checksum, checksum))
        audit.not_checked += [_not_checked(package, "; ".join(gaps))] if gaps else []
    return audit


def _stage(db: Connection, packages: list[Package]) -> None:
    crates, versions = [package.crate for package in packages], [package.version for package in packages]
    db.execute(_LOCKED, {"count": len(packages), "crates": crates, "versions": versions})
    for crate, version in db.execute("SELECT crate, version FROM locked WHERE version_key IS NULL").fetchall():
        raise CratehouseError(f"The lockfile gives {crate} the version `{version}`, which Cargo would refuse.")
    db.execute(_RELEASES)


def _origin(source: str | None) -> str:
    if source is None or source.startswith("path+"):
        return "a path or workspace package"
    return "from git" if source.startswith("git+") else "from another registry"


def _not_checked(package: Package, reason: str) -> NotChecked:
    return NotChecked(package.crate, package.version, package.source and credentials.redact(package.source), reason)
