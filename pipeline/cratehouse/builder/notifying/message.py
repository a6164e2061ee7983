"""The text of a message. It is plain text, which Apprise escapes for a service that takes HTML or Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cratehouse.common.database import Connection, records
from cratehouse.common.terminal import printable

_MOST_LISTED = 15
_LONGEST_LINE = 400

_EVENTS = """
    SELECT
        event, news.project, news.crate, news.version, news.kind, news.advisory, title, advisories.severity,
        scope, ignored, fix.kind AS fix_kind, fix.summary AS fix_summary
    FROM (FROM project_events LIMIT $count OFFSET $start) AS news
    LEFT JOIN advisories ON advisories.advisory = news.advisory
    LEFT JOIN project_findings AS open
        ON (open.project, open.crate, open.version, open.kind) = (news.project, news.crate, news.version, news.kind)
        AND open.advisory IS NOT DISTINCT FROM news.advisory
    ORDER BY
        coalesce(ignored, false), news.kind <> 'vulnerability', coalesce(advisories.score, 6.95) DESC,
        news.project, news.crate, news.version, news.advisory
"""


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    # One of Apprise's types: `success`, `warning` or `failure`.
    type: str


def read_events(db: Connection, start: int, end: int) -> list[dict[str, Any]]:
    """The rows of `project_events` from `start` up to `end`, the worst first."""
    return records(db, _EVENTS, {"start": start, "count": end - start})


def compose(events: Sequence[dict[str, Any]], failures: Sequence[str], unread: Sequence[str]) -> Message:
    opened, closed = ([each for each in events if each["event"] == event] for event in ("opened", "closed"))
    counts = [f"{len(some):,} {word}" for some, word in ((opened, "opened"), (closed, "closed")) if some]
    parts = [f"findings: {', '.join(counts)}"] * bool(counts)
    if failures:
        parts.insert(0, "a build failed" if len(failures) == 1 else f"{len(failures):,} builds failed")
    sections = {
        "Failed": [[failure] for failure in reversed(failures)],
        "Opened": [_entry(each) for each in opened],
        "Closed": [_entry(each)[:1] for each in closed],
        "Could not be read": [[project] for project in unread],
    }
    body = "\n\n".join("\n".join(_section(heading, entries)) for heading, entries in sections.items() if entries)
    return Message(
        f"Cratehouse: {'; '.join(parts)}", body, "failure" if failures else "warning" if opened else "success"
    )


def _section(heading: str, entries: list[list[str]]) -> Iterator[str]:
    yield f"{heading}:"
    for first, *more in entries[:_MOST_LISTED]:
        yield f"- {_line(first)}"
        yield from (f"  {_line(line)}" for line in more)
    if len(entries) > _MOST_LISTED:
        yield f"And {len(entries) - _MOST_LISTED:,} more."


def _entry(event: dict[str, Any]) -> list[str]:
    is_vulnerability = event["kind"] == "vulnerability"
    level = (event["severity"] or "not scored") if is_vulnerability else event["kind"]
    notes = ", ".join(filter(None, [level, event["scope"], event["ignored"] and "ignored"]))
    about = " ".join(filter(None, [event["advisory"], event["title"]]))
    lines = [f"{event['project']}: {event['crate']} {event['version']} ({notes}) {about}".rstrip()]
    return [*lines, f"Fix ({event['fix_kind']}): {event['fix_summary']}"] if event["fix_kind"] else lines


def _line(text: str) -> str:
    text = printable(text.replace("\n", " "))
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
