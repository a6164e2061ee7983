"""Reads projects as they were at the commit that their branch started from."""

import posixpath
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project, read_project
from cratehouse.ingest.projects.trees import Commit
from cratehouse.ingest.projects.workspace import WorkspaceReader
from cratehouse.sources.repository import Repository


def projects_at_base(projects: Iterable[Project], base: str) -> dict[Project, Project]:
    """Maps each project to itself as it was at the merge base of HEAD and `base`.

    A project that did not exist at that commit, or could not be read there, is left out.
    """
    reader_of, found = cache(lambda top: WorkspaceReader(_commit(top, base))), {}
    for project in (project for project in projects if not project.error):
        folder = Path(project.workspace.folder)
        if not (top := next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)):
            raise CratehouseError(f"--base needs a git repository, and {project.path} is in none.")
        place = posixpath.normpath(posixpath.join("/", folder.relative_to(top)))
        if {"Cargo.toml", "Cargo.lock"} & {*reader_of(top).tree.entries(place)[1]}:
            file = posixpath.basename(project.path)
            earlier = read_project(
                reader_of(top), place, project.name, None if file in ("Cargo.toml", "Cargo.lock") else file
            )
            if not earlier.error:
                found[project] = earlier
    return found


def _commit(top: Path, base: str) -> Commit:
    """Opens the merge base of HEAD and `base` in the repository whose root is `top`."""
    repository = Repository(top / ".git")
    if base.startswith("-") or not (commit := repository.commit(base)):
        raise CratehouseError(f"{top} has no commit `{base}`. In CI, fetch the base branch first.")
    # A shallow clone may not reach the commit where the two parted.
    parted = repository.attempt("merge-base", commit, "HEAD").stdout.decode().strip()
    return Commit(base, repository, parted or commit)
