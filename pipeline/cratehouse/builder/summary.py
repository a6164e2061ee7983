"""What a build reports when it ends."""

from dataclasses import dataclass, field

from cratehouse.common.errors import CratehouseError
from cratehouse.common.text_tables import aligned


@dataclass(frozen=True)
class ProjectNews:
    """What a build found out about the watched projects."""

    # How many events of each kind this build added to `project_events`.
    opened: int
    closed: int
    unwatched: int
    # Why each project could not be read, by its name.
    unread: dict[str, str]


@dataclass(frozen=True)
class Summary:
    """What a build reports when it ends. The flow returns it, and the command prints it."""

    snapshot: str
    published: bool
    seconds: float
    row_counts: dict[str, int]
    first_rejects: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    # The registry that each source was taken for.
    registries: dict[str, str] = field(default_factory=dict)
    projects: ProjectNews | None = None
    # For each part that failed while the rest was refreshed, such as `model owners`, a sentence with the cause.
    failures: dict[str, str] = field(default_factory=dict)
    # The public tables whose files differ from those of the snapshot before, and how many rows `events` gained.
    changed_tables: list[str] = field(default_factory=list)
    new_events: int = 0
    # How many `changed files` were read, how many `crates` resolved and how many `projects` audited.
    work: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.published:
            lines = [f"Published snapshot {self.snapshot} in {self.seconds:.1f} s."]
        else:
            lines = [f"Nothing changed. Snapshot {self.snapshot} stays current."]
        lines += count_lines(self.row_counts)
        lines += [f"{source} was taken for {registry}." for source, registry in self.registries.items()]
        if news := self.projects:
            lines += [f"Findings of projects: {news.opened:,} opened, {news.closed:,} closed."]
            if news.unwatched:
                lines += [f"  No longer watched, and not fixed: {news.unwatched:,}"]
            if self.row_counts["projects"] and not self.row_counts["advisories"]:
                lines += ["  Not checked for advisories, because none are loaded. Add --advisories."]
            lines += [f"  Not read: {project}: {error}" for project, error in news.unread.items()]
        if rejects := self.row_counts["rejects"]:
            lines += [f"{rejects:,} rejected. See them all with: cratehouse sql 'FROM rejects'"]
            lines += [f"  {reject}" for reject in self.first_rejects]
        if self.dropped:
            lines += [f"Dropped from the remembered settings: {', '.join(self.dropped)}"]
        return "\n".join(lines)


class PartlyFailed(CratehouseError):
    """A part of the build failed, as `summary.failures` says, and everything else was refreshed."""

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def project_part(name: str) -> str:
    """The key of a project in `Summary.failures`."""
    return f"project {name}"


def count_lines(row_counts: dict[str, int]) -> list[str]:
    """One indented line for each table, with its number of rows."""
    return aligned((["", table, f"{count:,}"] for table, count in row_counts.items()), right_aligned=[2])
