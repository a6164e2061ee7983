"""Shows an audit as text for a terminal. This module groups the entries, and `table.txt.jinja` lays them out."""

from collections import Counter, defaultdict

from cratehouse.audit.model import UNKNOWN, Audit, ChecksumMismatch, Finding, NotChecked, SourceChanged, StaleLockfile
from cratehouse.common.templates import render

Entry = Finding | NotChecked


def as_text(audit: Audit) -> str:
    """Lists each project's findings. One that several projects share is listed once, under the first of them."""
    projects = [state for state in audit.projects if not state.error]
    places = {state.project: place for place, state in enumerate(projects)}
    entries: list[Entry] = [*audit.open_findings(), *audit.ignored, *(gap for gap in audit.not_checked if gap.is_news)]
    shared: dict[tuple[object, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        shared[_section(entry), *_identity(entry)].append(entry)
    # By project and section, the groups of entries that are listed as one.
    sections: dict[str, dict[object, list[list[Entry]]]] = defaultdict(lambda: defaultdict(list))
    for (section, *_), group in shared.items():
        group.sort(key=lambda entry: places[entry.project])
        sections[group[0].project][section].append(group)
    return render(
        "audit/output/table.txt.jinja",
        audit=audit,
        projects=projects,
        sections=sections,
        counts=Counter(entry.project for entry in entries),
        totals=Counter(section for section, *_ in shared),
        by_fix=_by_fix,
        unknown=UNKNOWN,
    )


def _section(entry: Entry) -> str:
    if isinstance(entry, NotChecked):
        return "not_checked"
    return "in_base" if entry.in_base and not entry.ignored_by else entry.list_name


def _identity(entry: Entry) -> tuple[object, ...]:
    """Returns a key for a finding. Findings of several projects that have the same key are printed as one."""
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


def _by_fix(first: Finding, others: list[Finding]) -> list[tuple[str, list[Finding]]]:
    """Groups `others`, which are the finding `first` as it occurs in other projects, by their scope and fix.

    The scope is how a project uses the package, such as `dev`. Each group comes with a label that states both, which is
    empty if they equal those of `first`.
    """
    groups = defaultdict(list)
    for finding in others:
        is_same = (finding.scope, finding.fix) == (first.scope, first.fix)
        groups["" if is_same else f" ({finding.scope}) {finding.fix}"].append(finding)
    return sorted(groups.items())
