"""What a build reports when it ends."""

from dataclasses import dataclass

from cratehouse.common.errors import CratehouseError
from cratehouse.common.templates import render
from cratehouse.common.text_tables import aligned


@dataclass(frozen=True)
class ProjectNews:
    """What a build found out about the user's own Cargo projects, which `--projects` names."""

    # How many events of each kind this build added to `project_events`.
    opened: int
    closed: int
    unwatched: int
    # Why each project could not be read, by its name.
    unread: dict[str, str]
    # A few lines on the projects that a search has found and that have never been read. They fail no run.
    never_read: list[str]


@dataclass(frozen=True)
class Summary:
    """What a build reports when it ends. The flow returns it, and the command prints it."""

    snapshot: str
    published: bool
    seconds: float
    row_counts: dict[str, int]
    first_rejects: list[str]
    dropped: list[str]
    # The registry that each source was taken for.
    registries: dict[str, str]
    projects: ProjectNews | None
    # For each part that failed while the rest was refreshed, such as `model owners`, a sentence with the cause.
    failures: dict[str, str]
    # The public tables whose files differ from those of the snapshot before, and how many rows `events` gained.
    changed_tables: list[str]
    new_events: int
    # How many `changed files` were read, how many `crates` resolved and how many `projects` audited.
    work: dict[str, int]

    def __str__(self) -> str:
        return render("builder/summary.txt.jinja", count_lines=count_lines, **vars(self))


class PartlyFailed(CratehouseError):
    """Some inputs, projects, models or tests failed, as `summary.failures` says, and all else was refreshed."""

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def project_part(name: str) -> str:
    """The key of a project in `Summary.failures`."""
    return f"project {name}"


def count_lines(row_counts: dict[str, int]) -> list[str]:
    """One indented line for each table, with its number of rows."""
    return aligned((["", table, f"{count:,}"] for table, count in row_counts.items()), right_aligned=[2])
