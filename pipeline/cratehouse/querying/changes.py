"""What happened since a time, from the events and the `_history` tables."""

from dataclasses import dataclass
from datetime import datetime

from duckdb import DuckDBPyRelation

from cratehouse.common.database import Connection, literal, scalar
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.stale_inputs import notes_on_unread_projects, stale_inputs

_EVENTS = "SELECT observed_at, {} FROM new_events WHERE event IN ({}) ORDER BY observed_at DESC, crate, version"
# A history gets a new row when any of its values changes. A row is news only if no like row ended as it began.
_QUERIES = {
    "findings": """
        SELECT observed_at, event, project, crate, version, kind, advisory
        FROM project_events
        WHERE observed_at >= {since}
        ORDER BY observed_at DESC, project, crate, version, kind, advisory""",
    "advisories": """
        SELECT valid_from AS observed_at, advisory, new.crate, new.kind, severity, title
        FROM (FROM advisories_history WHERE {is_new} AND NOT withdrawn) AS new
        ANTI JOIN advisories_history AS old
            ON old.advisory = new.advisory AND old.valid_to = new.valid_from AND NOT old.withdrawn
        LEFT JOIN advisories USING (advisory, crate)
        WHERE flaw IS NULL OR flaw = advisory
        ORDER BY observed_at DESC, advisory, new.crate""",
    "exposed": """
        SELECT valid_from AS observed_at, root AS crate, advisory, string_agg(package, ', ' ORDER BY package) AS through
        FROM (SELECT *, crate || ' ' || version AS package FROM exposure_history WHERE {is_new}) AS new
        ANTI JOIN (
            SELECT root, unnest([advisory, flaw]) AS advisory, valid_from, valid_to
            FROM exposure_history
            LEFT JOIN advisories USING (advisory, crate)
            WHERE valid_to >= {since} OR valid_to IS NULL
        ) AS old
            ON old.root = new.root AND old.advisory = new.advisory
            AND old.valid_from < new.valid_from AND coalesce(old.valid_to, 'infinity') >= new.valid_from
        GROUP BY valid_from, root, advisory
        ORDER BY observed_at DESC, root, advisory""",
    "unresolvable": """
        SELECT valid_from AS observed_at, crate, version, reason_code
        FROM (FROM resolutions_history WHERE {is_new} AND status = 'unresolvable') AS new
        ANTI JOIN resolutions_history AS old
            ON old.crate = new.crate AND old.valid_to = new.valid_from AND old.status = 'unresolvable'
        ORDER BY observed_at DESC, crate""",
    "deletions": _EVENTS.format("crate, version", "'deleted'"),
    "modifications": _EVENTS.format("crate, version", "'modified'"),
    "yanks": _EVENTS.format("event, crate, version", "'yanked', 'unyanked'"),
    "releases": _EVENTS.format("crate, version", "'published'"),
}
HEADINGS = {
    "findings": "Findings of your projects",
    "advisories": "New advisories",
    "exposed": "Crates that became exposed",
    "unresolvable": "Crates that became unresolvable",
    "deletions": "Deleted releases",
    "modifications": "Modified releases",
    "yanks": "Yanks",
    "releases": "New releases",
}
_EFFECTS = {
    "sources": "That build recorded no releases, yanks or deletions, and its other changes may be due to that.",
    "advisories": "So an advisory, or a crate's exposure, may be new only to this warehouse.",
}


@dataclass(frozen=True)
class Changes:
    # By the keys of `HEADINGS`, each with its newest row first.
    lists: dict[str, DuckDBPyRelation]
    # When the list of sources changed, since the time that was asked for.
    sources_changed_at: list[datetime]
    # A sentence for each reason why the lists may be incomplete or misleading.
    notes: list[str]


def changes_since(db: Connection, manifest: Manifest, since: datetime, event_count: int | None = None) -> Changes:
    """`since` is in UTC, without a zone.

    An event from git has its commit's time, which may lie before the build that read it. So the changes of one build
    are asked for with `event_count`, the number of rows that it added to `events`.
    """
    time = f"TIMESTAMP {literal(since)}"
    # What the first build saw was there before, and is no change.
    first = scalar(db, "SELECT min(valid_from) FROM crates_history")
    is_new = f"valid_from >= {time} AND valid_from > TIMESTAMP {literal(first)}"
    events = (
        f"WHERE observed_at >= {time}"
        if event_count is None
        else f"OFFSET {manifest.row_counts['events'] - event_count}"
    )
    lists = {
        name: db.sql(f"WITH new_events AS (FROM events {events}) {query.format(since=time, is_new=is_new)}")
        for name, query in _QUERIES.items()
    }

    notes, sources_changed_at = [], []
    if since < first:
        notes.append(f"The `_history` tables begin at {first} UTC, so what changed before that may be missing.")
    for change in manifest.input_changes:
        if (at := change.at.replace(tzinfo=None)) >= since:
            before, after = (", ".join(names) or "none" for names in (change.before, change.after))
            notes.append(
                f"The {change.option} changed at {at} UTC, from {before} to {after}. {_EFFECTS[change.option]}"
            )
            sources_changed_at += [at] * (change.option == "sources")
    if not manifest.row_counts["advisories"]:
        notes.append("No advisories are loaded, so no crate or project was checked for any.")
    notes += stale_inputs(db).values()
    notes += notes_on_unread_projects(db)
    return Changes(lists, sources_changed_at, notes)
