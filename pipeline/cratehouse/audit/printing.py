"""An audit as text for a terminal, or as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from cratehouse.audit.checks import LOCAL
from cratehouse.audit.findings import AdvisoryFinding, Audit, ChecksumMismatch, Deleted, Finding, NotChecked
from cratehouse.common.terminal import printable

_SECTIONS = {
    "vulnerabilities": "Vulnerabilities",
    "warnings": "Warnings",
    "yanked": "Yanked",
    "deleted": "Deleted",
    "checksum_mismatches": "Checksum mismatches",
    "ignored": "Ignored",
    "not_checked": "Not checked",
}
_LONGEST_PATH = 12

Sections = dict[str, list[Finding | NotChecked]]


def as_json(audit: Audit) -> str:
    return json.dumps(msgspec.to_builtins(audit), indent=2)


def as_text(audit: Audit) -> str:
    text = "\n".join(map(printable, _lines(audit))).strip("\n")
    return "\n".join(filter(None, [text, audit.stale_advisories]))


def _lines(audit: Audit) -> Iterator[str]:
    sections: dict[str, Sections] = defaultdict(lambda: {heading: [] for heading in _SECTIONS.values()})
    for key, heading in _SECTIONS.items():
        for entry in getattr(audit, key):
            # A project's own packages are no news.
            if not (isinstance(entry, NotChecked) and entry.reason == LOCAL):
                sections[entry.project][heading].append(entry)
    basis = f"Advisories: {audit.advisory_count:,}. Snapshot: {audit.snapshot}."
    readable = [state for state in audit.projects if not state.error]
    for state in sorted(readable, key=lambda each: each.project not in sections):
        name = state.project + ("" if state.locked else " (no lockfile, so solved as Cargo would today)")
        if state.project not in sections:
            yield f"{name}: no findings. Packages: {state.package_count:,}. {basis}"
            continue
        if len(audit.projects) > 1 or not state.locked:
            yield from (f"== {name} ==", "")
        for heading, entries in sections[state.project].items():
            if entries:
                yield from (heading, *(f"  {line}" for entry in entries for line in _entry(entry)), "")
        yield f"Packages: {state.package_count:,}. {basis}"
        yield " ".join(f"{heading}: {len(entries):,}." for heading, entries in sections[state.project].items())
        yield ""


def _entry(entry: Finding | NotChecked) -> list[str]:
    title = f"{entry.crate} {entry.version}".rstrip()
    if isinstance(entry, NotChecked):
        return [f"{title}  {entry.reason}"]
    if entry.ignored_by:
        reason = f": {entry.ignore_reason}" if entry.ignore_reason else ""
        return [f"{title}  {entry.advisory or entry.kind}  by {entry.ignored_by}{reason}"]
    details: dict[str, str | None] = {}
    if isinstance(entry, AdvisoryFinding):
        is_vulnerability = entry.kind == "vulnerability"
        title += f"  {entry.advisory}{'' if is_vulnerability else f' ({entry.kind})'}  {entry.title}"
        details = {
            "severity": f"{entry.severity} ({entry.score})" if entry.severity else "not scored" * is_vulnerability,
            "cve": ", ".join(alias for alias in entry.aliases if alias.startswith("CVE-")),
            "patched": " or ".join(entry.patched) or "no version",
            "url": entry.url,
        }
    elif isinstance(entry, Deleted):
        title += f"  seen gone on {entry.removed_at:%Y-%m-%d}"
    elif isinstance(entry, ChecksumMismatch):
        details = {"lockfile": entry.lockfile_checksum, "index": entry.index_checksum}
    path = entry.path
    if len(path) > _LONGEST_PATH:
        path = [*path[: _LONGEST_PATH // 2], f"({len(path) - _LONGEST_PATH:,} more)", *path[-_LONGEST_PATH // 2 :]]
    fix = f"{entry.fix.kind}{'' if entry.fix.certain else ' (not certain)'}: {entry.fix.summary}"
    details |= {"scope": entry.scope, "path": " -> ".join(path), "fix": fix}
    return [title, *(f"  {label:<9} {value}" for label, value in details.items() if value)]
