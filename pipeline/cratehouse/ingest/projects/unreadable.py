"""Sums up the projects that a search has found and that cannot be read. A repository may hold hundreds as fixtures."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from cratehouse.ingest.projects.search import Project

_MOST_NAMED, _MOST_PATTERNS = 3, 5


def sum_up(projects: Sequence[Project]) -> list[str]:
    """Returns the first few errors of the projects that a search has found, and how to leave all of those out."""
    found = [(PurePosixPath(project.found_at).parts, project.error) for project in projects if project.found_at]
    errors = [error for _, error in found if error]
    if not errors:
        return []
    readable = [folder for folder, error in found if not error]
    in_use = {folder[:depth] for folder in readable for depth in range(len(folder) + 1)}
    # The widest folder above each that holds no readable project, unless that makes too many.
    folders = {
        next((folder[:depth] for depth in range(1, len(folder)) if folder[:depth] not in in_use), folder)
        for folder, error in found
        if error
    }
    while len(folders) > _MOST_PATTERNS and (depth := max(map(len, folders)) - 1):
        folders = {folder[:depth] for folder in folders}
    patterns = (re.sub(r"[\\*?\[]| $", r"\\\g<0>", "/" + "/".join(folder)) for folder in sorted(folders))
    options = shlex.join(word for pattern in patterns for word in ("--exclude", pattern))
    lost = sum(any(folder[: len(above)] == above for above in folders) for folder in readable)
    rest = len(errors) - _MOST_NAMED
    more = f"{rest:,} more of the projects that the search found cannot be read. " if rest > 0 else ""
    which = "that project" if len(errors) == 1 else f"all {len(errors):,}"
    also = f", and {lost:,} that can be read" if lost else ""
    return [*errors[:_MOST_NAMED], f"{more}To leave out {which}{also}: {options}"]
