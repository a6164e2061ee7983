"""The text of a message. It is plain text, which Apprise escapes for a service that takes HTML or Markdown."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cratehouse.common.database import Connection, records
from cratehouse.common.terminal import printable
from cratehouse.warehouse.deliveries import News

_MOST_LISTED = 15
_MOST_LINES_OF_A_FAILURE = 6
_LONGEST_LINE = 400
_EVENT_NAMES = ("opened", "closed", "unwatched")
# The start of a mention, such as `@everyone`, Slack's `<!channel>` or Google Chat's `<users/all>`. The `@` before a
# version, as in `cargo update -p time@0.1.45`, must stay as it is to be copied. Discord's ids have at least 17 digits.
_MENTION = re.compile(r"@(?!\d{1,9}\.\d)|<(?=!|users/|at[ >])")

_EVENTS = """
    SELECT
        event, news.project, news.crate, news.version, news.kind, news.advisory, title, advisories.severity,
        scope, ignored, fix.kind AS fix_kind, fix.summary AS fix_summary,
        plans.closes, plans.remains, plans.changes, plans.notes
    FROM (SELECT *, row_number() OVER () - 1 AS place FROM project_events) AS news
    SEMI JOIN (SELECT unnest($ranges::BIGINT[][]) AS span) ON place >= span[1] AND place < span[2]
    LEFT JOIN advisories ON advisories.advisory = news.advisory
        AND internal.canonical_name(advisories.crate) = internal.canonical_name(news.crate)
    LEFT JOIN project_findings AS open
        ON (open.project, open.crate, open.version, open.kind) = (news.project, news.crate, news.version, news.kind)
        AND open.advisory IS NOT DISTINCT FROM news.advisory
    LEFT JOIN project_plans AS plans ON plans.project = news.project
    ORDER BY
        internal.worst_first(news.kind, news.advisory, advisories.severity, advisories.score, scope, ignored),
        news.project, news.crate, news.version, news.advisory
"""


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    # One of Apprise's types: `success`, `warning` or `failure`.
    type: str


def read_events(db: Connection, ranges: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """The rows of `project_events` in these ranges, the worst first."""
    return records(db, _EVENTS, {"ranges": [list(each) for each in ranges]})


def compose(events: Sequence[dict[str, Any]], news: News, delayed_since: datetime | None) -> Iterator[Message]:
    """Ever shorter messages with the same news. The last holds only the counts, and none of the user's text."""
    opened, closed, unwatched = ([each for each in events if each["event"] == event] for event in _EVENT_NAMES)
    counts = [
        f"{len(some):,} {name}" for name, some in zip(_EVENT_NAMES, (opened, closed, unwatched), strict=True) if some
    ]
    parts = [
        _counted(len(news.failures), "a build failed", "builds failed"),
        counts and f"findings: {', '.join(counts)}",
        _counted(len(news.unread), "a project could not be read", "projects could not be read"),
    ]
    title = f"Cratehouse: {'; '.join(str(part) for part in parts if part)}"
    type = "failure" if news.failures else "warning" if opened or unwatched or news.unread else "success"
    sections = {
        "Failed": [failure.split("\n")[:_MOST_LINES_OF_A_FAILURE] for failure in reversed(news.failures)],
        "Plan": list({each["project"]: _plan(each) for each in opened if each.get("closes")}.values()),
        "Opened": [_entry(each) for each in opened],
        "No longer watched, and not fixed": [_entry(each)[:1] for each in unwatched],
        "Closed": [_entry(each)[:1] for each in closed],
        "Could not be read": [[project] for project in news.unread],
    }
    preface = [f"This news has waited since {delayed_since:%Y-%m-%d %H:%M} UTC."] if delayed_since else []
    for most in range(_MOST_LISTED, 0, -1):
        lists = ("\n".join(_section(heading, entries, most)) for heading, entries in sections.items() if entries)
        yield Message(title, "\n\n".join([*preface, *lists]), type)
    yield Message(title, "\n\n".join([*preface, "See `cratehouse status` and the table project_events."]), type)


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {several}" if count > 1 else one * count


def _section(heading: str, entries: list[list[str]], most: int) -> Iterator[str]:
    yield f"{heading}:"
    for first, *more in entries[:most]:
        yield f"- {_line(first)}"
        yield from (f"  {_line(line)}" for line in more)
    if len(entries) > most:
        yield f"And {len(entries) - most:,} more."


def _plan(event: dict[str, Any]) -> list[str]:
    """The plan of the event's project."""
    moves = [
        f"{each['crate']} {each['from']} -> {each['to']}" for each in event["changes"] if each["from"] and each["to"]
    ]
    headline = f"`cratehouse fix --write` closes {event['closes']:,} of {event['closes'] + event['remains']:,} findings"
    return [f"{event['project']}: {headline}", *filter(None, [", ".join(moves), " ".join(event["notes"])])]


def _entry(event: dict[str, Any]) -> list[str]:
    is_vulnerability = event["kind"] == "vulnerability"
    level = (event["severity"] or "not scored") if is_vulnerability else event["kind"]
    notes = ", ".join(filter(None, [level, event["scope"], event["ignored"] and "ignored"]))
    about = " ".join(filter(None, [event["advisory"], event["title"]]))
    lines = [f"{event['project']}: {event['crate']} {event['version']} ({notes}) {about}".rstrip()]
    return [*lines, f"Fix ({event['fix_kind']}): {event['fix_summary']}"] if event["fix_kind"] else lines


def _line(text: str) -> str:
    # A space of no width leaves the text as it looks, and no service takes it for a mention.
    text = _MENTION.sub("\\g<0>\u200b", printable(text.replace("\n", " ")))
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
