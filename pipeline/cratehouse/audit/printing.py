"""An audit as text for a terminal, or as JSON."""

import json
from collections.abc import Iterator

import msgspec

from cratehouse.audit.findings import AdvisoryFinding, Audit, Finding
from cratehouse.common.terminal import printable


def as_json(audit: Audit) -> str:
    return json.dumps(msgspec.to_builtins(audit), indent=2)


def as_text(audit: Audit) -> str:
    sections = [
        ("Vulnerabilities", [_advisory(each) for each in audit.vulnerabilities]),
        ("Warnings", [_advisory(each) for each in audit.warnings]),
        ("Yanked", [_entry(each, "") for each in audit.yanked]),
        ("Deleted", [_entry(each, f"seen gone on {each.removed_at:%Y-%m-%d}") for each in audit.deleted]),
        (
            "Checksum mismatches",
            [
                _entry(each, "", lockfile=each.lockfile_checksum, index=each.index_checksum)
                for each in audit.checksum_mismatches
            ],
        ),
        ("Not checked", [[f"{each.crate} {each.version}  {each.reason}"] for each in audit.not_checked]),
    ]
    return "\n".join(map(printable, _lines(audit, sections)))


def _lines(audit: Audit, sections: list[tuple[str, list[list[str]]]]) -> Iterator[str]:
    for heading, entries in sections:
        if entries:
            yield heading
            yield from (f"  {line}" for entry in entries for line in entry)
            yield ""
    yield f"Packages: {audit.package_count:,}. Advisories: {audit.advisory_count:,}. Snapshot: {audit.snapshot}."
    yield " ".join(f"{heading}: {len(entries):,}." for heading, entries in sections)


def _advisory(finding: AdvisoryFinding) -> list[str]:
    kind = "" if finding.kind == "vulnerability" else f" ({finding.kind})"
    return _entry(
        finding,
        f"{finding.advisory}{kind}  {finding.title}",
        patched=" or ".join(finding.patched) or "no version",
        upgrade=finding.fixed_version,
        url=finding.url,
    )


def _entry(finding: Finding, remark: str, **details: str | None) -> list[str]:
    details["path"] = " -> ".join(finding.path)
    return [
        f"{finding.crate} {finding.version}  {remark}".rstrip(),
        *(f"  {label:<9} {value}" for label, value in details.items() if value),
    ]
