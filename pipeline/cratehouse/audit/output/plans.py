"""Plans as text for a terminal, or as the Markdown of a pull request."""

import re
import shlex
from collections.abc import Iterator

from cratehouse.audit.model import AdvisoryFinding, Finding, Plan, Plans
from cratehouse.common.advisory_pages import page_of
from cratehouse.common.terminal import printable


def plans_as_text(plans: Plans) -> str:
    lines = [*(line for plan in plans.projects for line in _lines(plan)), *plans.notes]
    return "\n".join(map(printable, lines)).strip("\n")


def plans_as_markdown(plans: Plans) -> str:
    notes = (f"> {_text(note)}\n" for note in plans.notes)
    return "\n".join([*(line for plan in plans.projects for line in _markdown(plan)), *notes]).strip("\n")


def _headline(plan: Plan) -> str:
    if not (plan.closes or plan.remains):
        return "no findings"
    total = len(plan.closes) + len(plan.remains)
    return f"the plan closes {len(plan.closes):,} of {total:,} {'finding' if total == 1 else 'findings'}"


def _notes(plan: Plan) -> list[str]:
    return [*plan.notes, *([f"Not certain. {plan.doubt}"] if plan.doubt else [])]


def _lines(plan: Plan) -> Iterator[str]:
    yield f"{plan.project}: {_headline(plan)}."
    sections = {
        "Manifests": [
            f"{each.file} [{each.table}]  {each.dependency} {each.old} -> {each.new}" for each in plan.manifest_changes
        ],
        "Lockfile": list(map(str, plan.changes)),
        "Commands": list(map(shlex.join, plan.commands)),
        "Notes": _notes(plan),
        "Closes": [_title(each) for each in plan.closes],
        "Remains": [line for each in plan.remains for line in (_title(each), f"  {_why(each)}")],
    }
    for heading, lines in sections.items():
        yield from ("", heading, *(f"  {line}" for line in lines)) if lines else ()
    yield from ("", *(f"Wrote {file}." for file in plan.written_files), "") if plan.written else ("",)


def _markdown(plan: Plan) -> Iterator[str]:
    yield from (f"## {_text(plan.project)}: {_headline(plan)}", "")
    tables = {
        ("Closes", "Package", "What"): [
            [_link(each), _text(f"{each.crate} {each.version}"), _text(_about(each))] for each in plan.closes
        ],
        ("Manifest", "Dependency", "From", "To"): [
            list(map(_text, (f"{each.file} [{each.table}]", each.dependency, each.old, each.new)))
            for each in plan.manifest_changes
        ],
        ("Crate", "From", "To"): [
            list(map(_text, (each.crate, each.old or "(new)", each.new or "(removed)"))) for each in plan.changes
        ],
        ("Remains", "Package", "Why"): [
            [_link(each), _text(f"{each.crate} {each.version}"), _text(_why(each))] for each in plan.remains
        ],
    }
    for header, rows in tables.items():
        yield from (*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), "") if rows else ()
    for note in _notes(plan):
        yield from (f"> {_text(note)}", "")
    if plan.commands:
        # An indented block cannot be ended by anything inside it.
        yield from ("With Cargo:", "", *(f"    {printable(shlex.join(each))}" for each in plan.commands), "")
    if plan.written:
        yield from (f"Wrote {_text(', '.join(plan.written_files))}.", "")


def _title(finding: Finding) -> str:
    return f"{finding.crate} {finding.version}  {finding.advisory or finding.kind}  {_about(finding)}".rstrip()


def _about(finding: Finding) -> str:
    if not isinstance(finding, AdvisoryFinding):
        return ""
    return f"{finding.title} ({finding.severity or finding.kind})"


def _why(finding: Finding) -> str:
    if finding.fix.kind == "update":
        return f"Left out, because it would do harm or does not fit the rest of the plan. Alone: {finding.fix.summary}"
    return f"{finding.fix}" + " (see --manifests)" * (finding.fix.kind == "manifest")


def _link(finding: Finding) -> str:
    name = finding.advisory or finding.kind
    return f"[{name}]({page})" if (page := page_of(name)) else _text(name)


def _text(text: str) -> str:
    """No mark of Markdown or HTML acts, and a space of no width keeps `@name` from notifying anyone."""
    return re.sub(r"@(?!\d)", "@\u200b", re.sub(r"[\\`*_\[\]<>|~&#!:]", r"\\\g<0>", printable(text)))
