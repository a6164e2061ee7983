"""Finds the projects in a folder or a commit, and reads their files."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.ingest.projects.audit_settings import audit_settings
from cratehouse.ingest.projects.trees import Disk, Tree
from cratehouse.ingest.projects.workspace import WorkspaceReader
from cratehouse.parsing.audit_settings import AuditSettings
from cratehouse.parsing.lockfile import Lockfile, parse_lockfile
from cratehouse.parsing.manifest import Workspace

# The marks of cargo-generate, Cookiecutter and their like. TOML has no such place for `{{` or `{%`, except in a text.
_PLACEHOLDER = re.compile(rb"\{\{.*\}\}|\{%.*%\}")
_NAME_WITH_PLACEHOLDER = re.compile(rb"""^\s*name\s*=\s*["'][^"'\n]*[{$<]""", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Project:
    """A Cargo workspace or package, with its lockfile, manifests and audit settings as far as they could be read."""

    name: str
    # Its lockfile, or its manifest if it has none.
    path: str
    lockfile: Lockfile | None = None
    workspace: Workspace = field(default_factory=Workspace)
    settings: list[AuditSettings] = field(default_factory=list)
    # Why it could not be read.
    error: str | None = None
    # What the search that found it passed over, each with the reason. Only the first project of a search has them.
    passed_over: list[str] = field(default_factory=list)
    # The absolute path at which its lockfile lies, or at which Cargo would write one.
    lockfile_path: str = ""
    # Why its manifests or Cargo's configuration could not be read, where its lockfile could.
    workspace_error: str | None = None
    # Its folder, relative to the one that was searched. None for a project that was named.
    found_at: str | None = None

    @property
    def depends_on_the_date(self) -> bool:
        """Whether an audit can differ from day to day, because of an ignore that expires or a minimum publish age."""
        expires = any(ignore.expiry is not None for file in self.settings for ignore in file.ignores)
        return expires or any(self.workspace.min_publish_ages.values())


def read_lockfile(path: Path) -> Lockfile:
    return _lockfile(Disk(str(Path.cwd())), str(path.absolute()))


def projects_at_all(paths: Sequence[Path], excluded: Sequence[str] = (), disk: Disk | None = None) -> list[Project]:
    """Returns the projects at all of these paths. A project that several of them lead to counts once.

    Without any path, that is the project of the nearest `Cargo.toml` or `Cargo.lock` in the current folder or above it.
    """
    disk, names = disk or Disk(str(Path.cwd())), set[str]()
    projects: dict[str, Project] = {}
    for path in paths or [_nearest_project_file()]:
        location = posixpath.normpath(path.absolute())
        try:
            found = projects_at(disk, path, excluded)
        except CratehouseError as error:
            found = [Project(last_part(location), disk.show(location), error=str(error))]
        for project in (project for project in found if project.path not in projects):
            projects[project.path] = with_distinct_name(project, location, names)
    return list(projects.values())


def _nearest_project_file() -> Path:
    files = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("Cargo.toml", "Cargo.lock"))
    return next(filter(Path.exists, files), Path("Cargo.lock"))


def projects_at(disk: Disk, path: Path, excluded: Sequence[str] = ()) -> list[Project]:
    """Returns the project of a lockfile or of a manifest, or all the projects in a folder."""
    place = posixpath.normpath(path.absolute())
    if path.is_dir():
        return projects_in(disk, place, posixpath.basename(place), excluded)
    folder, file = posixpath.split(place)
    reader = WorkspaceReader(disk)
    if file not in ("Cargo.toml", "Cargo.lock") or not path.exists():
        return [read_project(reader, folder, posixpath.basename(folder) if file == "Cargo.lock" else file, file)]
    root = _root_of(reader, folder)
    project = read_project(reader, root, posixpath.basename(root), start=folder)
    return [replace(project, passed_over=_ignored_lockfile(disk, folder, project) if file == "Cargo.lock" else [])]


def projects_in(tree: Tree, top: str, top_name: str, excluded: Sequence[str] = ()) -> list[Project]:
    """Returns the projects in the folder `top` and below it, with the one at the top first.

    A project is a workspace, or a package or a lockfile that belongs to no workspace.
    """
    reader, exclusions, passed_over = WorkspaceReader(tree), GitIgnoreSpec.from_lines(excluded), list[str]()
    projects: dict[str, Project] = {}
    for folder, files in tree.search(top):
        has_lockfile, has_manifest = "Cargo.lock" in files, "Cargo.toml" in files
        own_files = (
            posixpath.relpath(posixpath.join(folder, name), top) for name in {"Cargo.lock", "Cargo.toml"} & {*files}
        )
        if not (has_lockfile or has_manifest) or any(map(exclusions.match_file, own_files)):
            continue
        if not has_lockfile and _is_template(reader, folder, files):
            passed_over.append(f"{tree.show(folder)} (a template)")
            continue
        root = _root_of(reader, folder)
        if root not in projects:
            is_below = root != top and PurePosixPath(root).is_relative_to(top)
            start = top if folder == top else root
            found_at = posixpath.relpath(root, top) if is_below else None
            projects[root] = replace(read_project(reader, root, found_at or top_name, start=start), found_at=found_at)
        if has_lockfile:
            passed_over += _ignored_lockfile(tree, folder, projects[root])

    workspaces = [project.workspace for project in projects.values()]
    forks = {
        declaration.path for workspace in workspaces for declaration in (*workspace.patches, *workspace.replacements)
    }
    at_paths = {manifest.folder for workspace in workspaces for manifest in workspace.others}
    # Where a manifest beside a lockfile could not be read, whatever lies below it may be a member.
    unknown = [
        folder for folder, project in projects.items() if not (project.workspace.members or project.workspace.others)
    ]
    # A workspace may keep its lockfile in a folder beside its own.
    lockfiles = {project.lockfile_path for project in projects.values() if project.workspace.members}
    kept = []
    for folder, project in sorted(projects.items(), key=lambda item: (item[1].name != top_name, item[0])):
        if folder in forks and folder in at_paths and folder != top:
            passed_over.append(f"{tree.show(folder)} (a fork that a patch names)")
        elif folder in unknown and project.lockfile_path in lockfiles:
            continue
        elif project.path.endswith("Cargo.lock") or not (
            folder in at_paths or any(map(PurePosixPath(folder).parent.is_relative_to, set(unknown) - {folder}))
        ):
            kept.append(project)
    if not kept:
        raise CratehouseError(f"{tree.show(top).rstrip('#')} holds no Cargo.lock and no Cargo.toml of a project.")
    return [replace(kept[0], passed_over=passed_over), *kept[1:]]


def read_project(
    reader: WorkspaceReader, folder: str, name: str, lockfile_name: str | None = None, start: str | None = None
) -> Project:
    """Reads the project whose workspace has its root in `folder`. A failure is recorded in the result.

    `start` is the folder that the user named, which may be that of a workspace member.
    """
    tree = reader.tree
    path = posixpath.join(folder, lockfile_name or "Cargo.lock")
    # A configuration that cannot be read is reported with the workspace.
    with suppress(CratehouseError):
        path = path if lockfile_name else reader.lockfile_of(folder)
    is_locked = lockfile_name or "Cargo.lock" in tree.entries(posixpath.dirname(path))[1]
    shown = tree.show(path if is_locked else posixpath.join(folder, "Cargo.toml"))
    project = Project(
        name.encode(errors="backslashreplace").decode(), shown, None, Workspace(folder), lockfile_path=path
    )
    try:
        lockfile = _lockfile(tree, path) if is_locked else None
        project = replace(project, lockfile=lockfile, settings=audit_settings(tree, folder, start or folder))
    except CratehouseError as error:
        return replace(project, error=str(error))
    try:
        workspace = reader.workspace(folder)
        if workspace.vendored and not lockfile:
            workspace = replace(workspace, vendored_releases=reader.vendored_releases(workspace.vendored))
        return replace(project, workspace=workspace)
    except CratehouseError as error:
        if not lockfile:
            return replace(project, error=str(error))
        log.warning(f"{error} So every package of {project.name} counts as `normal`, and its fixes are not certain.")
        return replace(project, workspace_error=str(error))


def with_distinct_name(project: Project, location: str, taken: set[str]) -> Project:
    """Returns the project under a name that is not `taken` yet, and adds that name to `taken`.

    A name that is taken gets the last part of `location` before it. If that is taken too, the project's path is used.
    """
    names = (project.name, f"{last_part(location)}/{project.name}", project.path, f"{location} {project.path}")
    name = next(name for name in names if name not in taken and name != f"{project.name}/{project.name}")
    taken.add(name)
    return replace(project, name=name)


def last_part(location: str) -> str:
    """Returns the name of the folder or repository at a path or URL, without `.git` or a manifest's file name."""
    path = re.sub(r"/Cargo\.(lock|toml)$", "", location.rstrip("/")).removesuffix(".git").rstrip("/")
    return path.replace(":", "/").rpartition("/")[2]


def _root_of(reader: WorkspaceReader, folder: str) -> str:
    """Returns the root of the workspace that `folder` belongs to, or `folder` if a manifest cannot be read.

    That failure is reported later, when the project is read.
    """
    with suppress(CratehouseError):
        return reader.root_of(folder)
    return folder


def _is_template(reader: WorkspaceReader, folder: str, files: list[str]) -> bool:
    with suppress(CratehouseError):
        content = reader.tree.read(posixpath.join(folder, "Cargo.toml")) or b""
        if "cargo-generate.toml" in files or _NAME_WITH_PLACEHOLDER.search(content):
            return True
        if _PLACEHOLDER.search(content):
            try:
                reader.root_of(folder)
            except CratehouseError:
                return True
    return False


def _ignored_lockfile(tree: Tree, folder: str, project: Project) -> list[str]:
    """Returns a note that Cargo ignores the `Cargo.lock` in `folder`, or no note if it is the project's lockfile."""
    path = posixpath.join(folder, "Cargo.lock")
    return [] if path == project.lockfile_path else [f"{tree.show(path)} (Cargo takes the workspace's lockfile)"]


def _lockfile(tree: Tree, path: str) -> Lockfile:
    if (content := tree.read(path)) is None:
        raise CratehouseError(f"Cannot read {tree.show(path)}: there is no such file. Give the path of a Cargo.lock.")
    return parse_lockfile(content, tree.show(path))
