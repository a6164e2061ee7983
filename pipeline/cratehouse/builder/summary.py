"""What a build reports when it ends."""

from dataclasses import dataclass, field

from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError

_SHOWN_REJECTS = 5


@dataclass(frozen=True)
class ProjectNews:
    # How many findings this build opened and closed.
    opened: int
    closed: int
    # Each project that could not be read, with the cause.
    unread: list[str]


@dataclass(frozen=True)
class Summary:
    snapshot: str
    published: bool
    seconds: float
    row_counts: dict[str, int]
    first_rejects: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    # The registry that each source was taken for.
    registries: dict[str, str] = field(default_factory=dict)
    projects: ProjectNews | None = None

    def __str__(self) -> str:
        if self.published:
            lines = [f"Published snapshot {self.snapshot} in {self.seconds:.1f} s."]
        else:
            lines = [f"Nothing changed. Snapshot {self.snapshot} stays current."]
        lines += count_lines(self.row_counts)
        lines += [f"{source} was taken for {registry}." for source, registry in self.registries.items()]
        if news := self.projects:
            lines += [f"Findings of projects: {news.opened:,} opened, {news.closed:,} closed."]
            lines += [f"  Not read: {project}" for project in news.unread]
        if rejects := self.row_counts["rejects"]:
            lines += [f"{rejects:,} rejected. See them all with: cratehouse sql 'FROM rejects'"]
            lines += [f"  {reject}" for reject in self.first_rejects]
        if self.dropped:
            lines += [f"Dropped from the remembered settings: {', '.join(self.dropped)}"]
        return "\n".join(lines)


class PartlyFailed(CratehouseError):
    """A remembered input could not be read, and everything else was refreshed."""

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def count_lines(row_counts: dict[str, int]) -> list[str]:
    width = max(map(len, row_counts))
    return [f"  {table:{width}}  {count:>12,}" for table, count in row_counts.items()]


def first_rejects(db: Connection) -> list[str]:
    rows = db.execute(f"SELECT path, line, reason FROM rejects LIMIT {_SHOWN_REJECTS}").fetchall()
    return [f"{path} line {line}: {reason}" for path, line, reason in rows]


def project_news(db: Connection, events_before: int) -> ProjectNews | None:
    """None where no project is watched."""
    if not scalar(db, "SELECT count(*) FROM projects"):
        return None
    query = "SELECT event, count(*) FROM (FROM project_events OFFSET ?) GROUP BY event"
    counts = dict(db.execute(query, [events_before]).fetchall())
    return ProjectNews(counts.get("opened", 0), counts.get("closed", 0), unread_projects(db))


def unread_projects(db: Connection) -> list[str]:
    rows = db.execute("SELECT project, error FROM projects WHERE error IS NOT NULL").fetchall()
    return [f"{project}: {error}" for project, error in rows]
