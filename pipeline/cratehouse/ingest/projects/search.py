"""Finds the projects in a folder or a commit, and reads their files."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from cratehouse.common.errors import CratehouseError
from cratehouse.common.garbage import collection_paused
from cratehouse.common.terminal import log
from cratehouse.ingest.projects.trees import IGNORE_FILES, Disk, Tree
from cratehouse.ingest.projects.workspace import Manifests, Workspace
from cratehouse.parsing.ignores import Ignore, parse_ignores
from cratehouse.parsing.lockfile import Lockfile, parse_lockfile
from cratehouse.parsing.toml_file import Invalid


@dataclass(frozen=True, eq=False)
class Project:
    name: str
    # Its lockfile, or its manifest if it has none.
    path: str
    lockfile: Lockfile | None = None
    workspace: Workspace = field(default_factory=Workspace)
    ignores: list[Ignore] = field(default_factory=list)
    # Why it could not be read.
    error: str | None = None


def read_lockfile(path: Path) -> Lockfile:
    return _lockfile(Disk(str(Path.cwd())), str(path.absolute()))


def projects_at_all(paths: list[Path]) -> list[Project]:
    """A project that several of the paths lead to counts once."""
    disk, names = Disk(str(Path.cwd())), set[str]()
    projects: dict[str, Project] = {}
    for path in paths:
        location = posixpath.normpath(path.absolute())
        try:
            found = projects_at(disk, path)
        except CratehouseError as error:
            found = [Project(last_part(location), disk.show(location), error=str(error))]
        for project in (each for each in found if each.path not in projects):
            projects[project.path] = with_distinct_name(project, location, names)
    return list(projects.values())


def projects_at(disk: Disk, path: Path) -> list[Project]:
    """`path` is a lockfile or a folder."""
    place = posixpath.normpath(path.absolute())
    if path.is_dir():
        return projects_in(disk, place, posixpath.basename(place))
    folder, file = posixpath.split(place)
    return [_read(Manifests(disk), folder, file, posixpath.basename(folder) if file == "Cargo.lock" else file)]


@collection_paused()
def projects_in(tree: Tree, top: str, top_name: str) -> list[Project]:
    """Each lockfile, and each manifest that belongs to no other project."""
    manifests, found = Manifests(tree), dict(tree.search(top))

    def read(folder: str, file: str | None) -> Project:
        is_below = folder != top and PurePosixPath(folder).is_relative_to(top)
        return _read(manifests, folder, file, posixpath.relpath(folder, top) if is_below else top_name)

    projects = {folder: read(folder, "Cargo.lock") for folder, files in found.items() if "Cargo.lock" in files}
    for folder in (folder for folder, files in found.items() if "Cargo.toml" in files):
        if folder in projects or any(_is_part(folder, *other) for other in projects.items()):
            continue
        # The folder that was named may be a member of a workspace further up.
        with suppress(CratehouseError):
            root = manifests.root_of(folder)
            if root and any(member.folder == folder for member in manifests.workspace(root.folder).members):
                folder = root.folder
        projects[folder] = read(folder, "Cargo.lock" if "Cargo.lock" in tree.entries(folder)[1] else None)
    if not projects:
        raise CratehouseError(f"{tree.show(top).rstrip('#')} holds no Cargo.lock and no Cargo.toml.")
    return [projects[folder] for folder in sorted(projects)]


def with_distinct_name(project: Project, location: str, taken: set[str]) -> Project:
    """A name that another project has gets the last part of `location` before it, or else gives way to the path."""
    names = (project.name, f"{last_part(location)}/{project.name}", project.path, f"{location} {project.path}")
    name = next(name for name in names if name not in taken and name != f"{project.name}/{project.name}")
    taken.add(name)
    return replace(project, name=name)


def last_part(location: str) -> str:
    path = location.rstrip("/").removesuffix("/Cargo.lock").removesuffix(".git").rstrip("/")
    return path.replace(":", "/").rpartition("/")[2]


def _is_part(folder: str, other_folder: str, other: Project) -> bool:
    if not folder.startswith(other_folder.rstrip("/") + "/"):
        return any(member.folder == folder for member in other.workspace.members)
    # Where the other's manifests could not be read, whatever lies below it may be a member.
    packages = other.workspace.members + other.workspace.others
    return not packages or any(package.folder == folder for package in packages)


def _read(manifests: Manifests, folder: str, lockfile_name: str | None, name: str) -> Project:
    tree, path = manifests.tree, posixpath.join(folder, lockfile_name or "Cargo.toml")
    project = Project(name.encode(errors="backslashreplace").decode(), tree.show(path))
    try:
        lockfile = _lockfile(tree, path) if lockfile_name else None
        project = replace(project, lockfile=lockfile, ignores=list(_ignores(tree, folder)))
    except CratehouseError as error:
        return replace(project, error=str(error))
    try:
        return replace(project, workspace=manifests.workspace(folder))
    except CratehouseError as error:
        if not lockfile:
            return replace(project, error=str(error))
        log.warning(f"{error} So every package of {project.name} counts as `normal`, and its fixes are not certain.")
        return project


def _lockfile(tree: Tree, path: str) -> Lockfile:
    if (content := tree.read(path)) is None:
        raise CratehouseError(f"Cannot read {tree.show(path)}: there is no such file. Give the path of a Cargo.lock.")
    return parse_lockfile(content, tree.show(path))


def _ignores(tree: Tree, folder: str) -> Iterator[Ignore]:
    for name in IGNORE_FILES:
        path = posixpath.join(folder, name)
        try:
            yield from parse_ignores(tree.read(path) or b"", name)
        except Invalid as cause:
            raise CratehouseError(f"The ignore list in {tree.show(path)} cannot be read: {cause}.") from None
