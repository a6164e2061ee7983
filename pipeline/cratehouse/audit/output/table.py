"""An audit as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from cratehouse.audit.model import (
    UNKNOWN,
    AdvisoryFinding,
    Audit,
    ChecksumMismatch,
    Deleted,
    Finding,
    NotChecked,
    SourceChanged,
    StaleLockfile,
    Suspect,
)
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
_IN_BASE, _CHANGED = "Already in the base", "Added or moved"
_LONGEST_PATH, _MOST_PROJECTS = 12, 8

Entry = Finding | NotChecked


def as_text(audit: Audit) -> str:
    notes = [*map(str, audit.unused_ignores), *audit.notes]
    lines = list(_lines(audit))
    # The total comes last.
    lines[-1:] = [*notes, *lines[-1:]] if len(lines) > 1 else [*lines, *notes]
    return "\n".join(map(printable, [*lines, *audit.out_of_date])).strip("\n")


def _lines(audit: Audit) -> Iterator[str]:
    readable = {state.project: state for state in audit.projects if not state.error}
    places = {name: place for place, name in enumerate(readable)}
    # An entry that several projects share stands under the first of them.
    shared: dict[tuple[object, ...], list[Entry]] = defaultdict(list)
    for key, heading in _SECTIONS.items():
        for entry in getattr(audit, key):
            if not isinstance(entry, NotChecked) or entry.is_news:
                shared[
                    _IN_BASE if getattr(entry, "in_base", False) and key != "ignored" else heading, *_identity(entry)
                ].append(entry)
    sections: dict[str, dict[object, list[str]]] = defaultdict(
        lambda: {each: [] for each in (*_SECTIONS.values(), _IN_BASE, _CHANGED)}
    )
    counts: dict[str, int] = defaultdict(int)
    for (title, *_), entries in shared.items():
        entries.sort(key=lambda each: places[each.project])
        sections[entries[0].project][title] += _entry(entries, is_brief=title == _IN_BASE)
        for entry in entries:
            counts[entry.project] += 1
    for change in audit.changes:
        sections[change.project][_CHANGED].append(str(change))

    basis = f"Advisories: {audit.advisory_count:,}. Snapshot: {audit.snapshot}."
    for project, state in readable.items():
        name = project + ("" if state.locked else " (no lockfile, so solved as Cargo would today)")
        if project not in sections:
            found = f"{counts[project]:,} shown above" if counts[project] else "no findings"
            yield f"{name}: {found}. Packages: {state.package_count:,}." + f" {basis}" * (len(readable) == 1)
            continue
        yield from (f"== {name} ==", "") if len(audit.projects) > 1 or not state.locked else ()
        for title, lines in sections[project].items():
            yield from (str(title), *(f"  {line}" for line in lines), "") if lines else ()
    if sections or len(readable) > 1:
        projects = f"Projects: {len(readable):,}. " * (len(readable) > 1)
        headings = [*_SECTIONS.values(), *[_IN_BASE] * bool(audit.base)]
        totals = " ".join(f"{heading}: {sum(key[0] == heading for key in shared):,}." for heading in headings)
        yield f"{projects}Packages: {audit.package_count:,}. {basis} {totals}"


def _identity(entry: Entry) -> tuple[object, ...]:
    if isinstance(entry, NotChecked):
        return entry.crate, entry.version, entry.reason
    own = entry.project if isinstance(entry, StaleLockfile | ChecksumMismatch | SourceChanged) else None
    return (
        entry.crate,
        entry.version,
        entry.kind,
        entry.advisory,
        entry.ignored_by,
        entry.denied_by,
        entry.scope == "unused",
        own,
    )


def _entry(entries: list[Entry], is_brief: bool) -> list[str]:
    entry, title = entries[0], f"{entries[0].crate} {entries[0].version}".rstrip()
    also = f"  (also in {_listed(entries[1:])})" * (len(entries) > 1)
    if isinstance(entry, NotChecked):
        return [f"{title}  {entry.reason}{also}"]
    if entry.ignored_by or is_brief:
        reason = f": {entry.ignore_reason}" if entry.ignore_reason else ""
        by = f"  by {entry.ignored_by}{reason}" if entry.ignored_by else ""
        return [f"{title}  {entry.advisory or entry.kind}{by}{also}"]
    details: dict[str, str | None] = {}
    if isinstance(entry, AdvisoryFinding):
        is_vulnerability = entry.kind == "vulnerability"
        kinds = ", ".join([entry.kind] * (not is_vulnerability) + ["malicious"] * entry.malicious)
        title += f"  {entry.advisory}{f' ({kinds})' * bool(kinds)}  {entry.title}"
        details = {
            "severity": (entry.severity or "not scored" * is_vulnerability)
            + f" ({entry.score})" * (entry.score is not None),
            "cve": ", ".join(alias for alias in entry.aliases if alias.startswith("CVE-")),
            "patched": " or ".join(entry.patched) or "no version" * (entry.kind != "unreadable_advisory"),
            "url": entry.url,
        }
    elif isinstance(entry, Deleted):
        title += f"  seen gone on {entry.removed_at:%Y-%m-%d}"
    elif isinstance(entry, ChecksumMismatch):
        details = {"lockfile": entry.lockfile_checksum, "index": entry.index_checksum}
    elif isinstance(entry, Suspect):
        title += f"  suspect: a new release that adds the new crate {' and '.join(entry.dependencies)}"
    elif isinstance(entry, StaleLockfile):
        title += f"  the lockfile is out of date: {entry.reason}"
    elif isinstance(entry, SourceChanged):
        title += "  source_changed: it comes from another source than in the base"
        details = {"base": entry.base_source or "a path", "now": entry.source or "a path"}
    elif entry.kind == "unknown_release":
        title += f"  unknown_release: {UNKNOWN}"
    path = entry.path
    if len(path) > _LONGEST_PATH:
        path = [*path[: _LONGEST_PATH // 2], f"({len(path) - _LONGEST_PATH:,} more)", *path[-_LONGEST_PATH // 2 :]]
    # The other projects are listed by their scope and fix.
    others = defaultdict(list)
    for each in entries[1:]:
        assert isinstance(each, Finding)
        others["" if (each.scope, each.fix) == (entry.scope, entry.fix) else f" ({each.scope}) {each.fix}"].append(each)
    details |= {"denied by": entry.denied_by, "scope": entry.scope, "path": " -> ".join(path), "fix": str(entry.fix)}
    lines = [*details.items(), *(("also in", _listed(some) + how) for how, some in sorted(others.items()))]
    return [title, *(f"  {label:<9} {value}" for label, value in lines if value)]


def _listed(entries: list[Entry] | list[Finding]) -> str:
    more = len(entries) - _MOST_PROJECTS
    return ", ".join(each.project for each in entries[:_MOST_PROJECTS]) + f" and {more:,} more" * (more > 0)
