"""Reads what `--projects` names: lockfiles, folders and git repositories."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.projects.search import Project, last_part, projects_at, projects_in, with_distinct_name
from cratehouse.ingest.projects.trees import Commit, Disk, Tree
from cratehouse.sources.mirror import Mirror
from cratehouse.sources.repository import Repository
from cratehouse.warehouse.layout import DataFolder


def read_projects(
    locations: Sequence[str],
    excluded: Sequence[str],
    data: DataFolder,
    before: pl.DataFrame,
    commits: Mapping[str, Commit | CratehouseError],
) -> tuple[dict[Project, str], str]:
    """Reads the projects at `locations`, which are the values of `--projects`.

    Returns a map from each project to its location, and one hash of all that was read. `before` is the table `projects`
    of the last build. A project that is listed there keeps its name, because its history is recorded under that name.
    `commits` has what came of `fetch_commit` for each git URL.
    """
    digest, found = hashlib.sha256(), dict[str, tuple[Project, str]]()
    for location in locations:
        try:
            tree, projects = _read(location, excluded, data, commits.get(location))
            digest.update(repr(tree.seen).encode())
        except CratehouseError as error:
            earlier = before.filter(location=location).select("project", "path").rows()
            projects = [
                Project(name, path, error=str(error)) for name, path in earlier or [(last_part(location), location)]
            ]
        for project in projects:
            found.setdefault(project.path, (project, location))
    names = {path: name for name, path in before.select("project", "path").rows() if path in found}
    taken = set(names.values())
    named = {
        replace(project, name=names[path]) if path in names else with_distinct_name(project, location, taken): location
        for path, (project, location) in found.items()
    }
    digest.update(repr([(project.name, project.path, project.error) for project in named]).encode())
    return named, digest.hexdigest()


def fetch_commit(url: str, data: DataFolder) -> Commit:
    """Fetches the newest commit of a git repository's default branch."""
    mirror = Mirror(url, data)
    return Commit(url, mirror, mirror.fetch())


def _read(
    location: str, excluded: Sequence[str], data: DataFolder, commit: Commit | CratehouseError | None
) -> tuple[Tree, list[Project]]:
    path = data.root / location
    if location == OFFICIAL:
        raise CratehouseError(f"`{OFFICIAL}` is a registry. Give --projects a lockfile, a folder or a git repository.")
    if isinstance(commit, CratehouseError):
        raise commit
    if not commit and (path / "HEAD").is_file() and (path / "objects").is_dir():
        if not (head := Repository(path).commit("HEAD")):
            raise CratehouseError(f"{path} has no commit at HEAD.")
        commit = Commit(str(path), Repository(path), head)
    if not commit:
        if not path.exists():
            raise CratehouseError(f"{path} does not exist.")
        return (disk := Disk()), projects_at(disk, path, excluded)
    return commit, projects_in(commit, "/", last_part(location), excluded)
