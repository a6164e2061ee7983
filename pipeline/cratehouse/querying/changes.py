"""Lists what changed in a warehouse since a given time, from `events` and the `_history` tables."""

from dataclasses import dataclass
from datetime import datetime

from duckdb import DuckDBPyRelation

from cratehouse.common import shipped
from cratehouse.common.database import Connection, scalar
from cratehouse.warehouse.manifest import Manifest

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
    """The releases, advisories, exposure and project findings that changed in a period, for `cratehouse changes`."""

    # The rows of each kind of change, the newest first. The keys are those of `HEADINGS`.
    lists: dict[str, DuckDBPyRelation]
    # The times in this period at which a build was given another list of sources.
    sources_changed_at: list[datetime]
    # A sentence for each reason why the lists may be incomplete or misleading.
    notes: list[str]


def changes_since(db: Connection, manifest: Manifest, since: datetime, event_count: int | None = None) -> Changes:
    """Finds what changed at or after `since`, which is in UTC and has no zone.

    To get the changes of the last build only, also pass `event_count`, the number of rows that it added to `events`. An
    event from git has its commit's time, which may lie before the build that read it.
    """
    lists = {
        name: db.sql(shipped.query(f"changes/{name}"), params={"since": since})
        for name in ("findings", "advisories", "exposed", "unresolvable")
    }
    if event_count is None:
        window = {"since": since, "skipped": 0}
    else:
        window = {"since": datetime.min, "skipped": manifest.row_counts["events"] - event_count}
    events = db.sql(shipped.query("changes/events"), params=window)
    lists["yanks"] = events.filter("event IN ('yanked', 'unyanked')")
    for name, event in (("deletions", "deleted"), ("modifications", "modified"), ("releases", "published")):
        lists[name] = events.filter(f"event = '{event}'").select("observed_at, crate, version")

    notes, sources_changed_at = _notes_on_the_beginning(db, manifest, since), []
    for change in manifest.input_changes:
        if (at := change.at.replace(tzinfo=None)) >= since:
            before, after = (", ".join(names) or "none" for names in (change.before, change.after))
            notes.append(
                f"The {change.option} changed at {at} UTC, from {before} to {after}. {_EFFECTS[change.option]}"
            )
            if change.option == "sources":
                sources_changed_at.append(at)
    if not manifest.row_counts["advisories"]:
        notes.append("No advisories are loaded, so no crate or project was checked for any.")
    notes += manifest.effects_of_failed("advisories", "dump") + manifest.notes_on_unread_projects
    return Changes({name: lists[name] for name in HEADINGS}, sources_changed_at, notes)


def _notes_on_the_beginning(db: Connection, manifest: Manifest, since: datetime) -> list[str]:
    """Says how far back changes are known, if that is later than `since`."""
    first = scalar(db, "SELECT min(valid_from) FROM crates_history")
    if since >= first:
        return []
    if not any(source.events_since for source in manifest.sources):
        return [f"The `_history` tables begin at {first} UTC, so what changed before that may be missing."]
    notes = [f"The `_history` tables begin at {first} UTC, so before that only the events of releases are known."]
    for source in manifest.sources:
        if since < (start := (source.events_since or first).replace(tzinfo=None)):
            notes.append(f"The events of {source.name} begin at {start} UTC, so earlier ones are missing.")
    return notes
