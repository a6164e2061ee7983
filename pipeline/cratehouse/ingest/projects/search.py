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

    @property
    def depends_on_the_date(self) -> bool:
        """Whether its settings make an audit differ from day to day."""
        expires = any(each.expiry is not None for file in self.settings for each in file.ignores)
        return expires or any(self.workspace.min_publish_ages.values())


def read_lockfile(path: Path) -> Lockfile:
    return _lockfile(Disk(str(Path.cwd())), str(path.absolute()))


def projects_at_all(paths: Sequence[Path], excluded: Sequence[str] = (), disk: Disk | None = None) -> list[Project]:
    """A project that several of the paths lead to counts once."""
    disk, names = disk or Disk(str(Path.cwd())), set[str]()
    projects: dict[str, Project] = {}
    for path in paths:
        location = posixpath.normpath(path.absolute())
        try:
            found = projects_at(disk, path, excluded)
        except CratehouseError as error:
            found = [Project(last_part(location), disk.show(location), error=str(error))]
        for project in (each for each in found if each.path not in projects):
            projects[project.path] = with_distinct_name(project, location, names)
    return list(projects.values())


def nearest_project_file() -> Path:
    """The manifest that Cargo would take in the current folder. A lockfile that is nearer will do too."""
    files = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("Cargo.toml", "Cargo.lock"))
    return next(filter(Path.exists, files), Path("Cargo.lock"))


def projects_at(disk: Disk, path: Path, excluded: Sequence[str] = ()) -> list[Project]:
    """`path` is a lockfile, a manifest or a folder."""
    place = posixpath.normpath(path.absolute())
    if path.is_dir():
        return projects_in(disk, place, posixpath.basename(place), excluded)
    folder, file = posixpath.split(place)
    if file not in ("Cargo.toml", "Cargo.lock") or not path.exists():
        return [
            read_project(
                WorkspaceReader(disk), folder, posixpath.basename(folder) if file == "Cargo.lock" else file, file
            )
        ]
    reader = WorkspaceReader(disk)
    root = _root_of(reader, folder)
    project = read_project(reader, root, posixpath.basename(root), start=folder)
    return [replace(project, passed_over=_ignored_lockfile(disk, folder, project) if file == "Cargo.lock" else [])]


def projects_in(tree: Tree, top: str, top_name: str, excluded: Sequence[str] = ()) -> list[Project]:
    """Each workspace's root, and each package or lockfile that belongs to none. The project at the top comes first."""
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
            projects[root] = read_project(
                reader, root, posixpath.relpath(root, top) if is_below else top_name, start=start
            )
        passed_over += _ignored_lockfile(tree, folder, projects[root]) if has_lockfile else []

    workspaces = [each.workspace for each in projects.values()]
    forks = {each.path for workspace in workspaces for each in (*workspace.patches, *workspace.replacements)}
    at_paths = {each.folder for workspace in workspaces for each in workspace.others}
    # Where a manifest beside a lockfile could not be read, whatever lies below it may be a member.
    unknown = [folder for folder, each in projects.items() if not (each.workspace.members or each.workspace.others)]
    # A workspace may keep its lockfile in a folder beside its own.
    lockfiles = {each.lockfile_path for each in projects.values() if each.workspace.members}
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
    """`folder` is a workspace's root, and `start` the folder that was named."""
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
        project = replace(project, lockfile=lockfile, settings=list(audit_settings(tree, folder, start or folder)))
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
    """A name that another project has gets the last part of `location` before it, or else gives way to the path."""
    names = (project.name, f"{last_part(location)}/{project.name}", project.path, f"{location} {project.path}")
    name = next(name for name in names if name not in taken and name != f"{project.name}/{project.name}")
    taken.add(name)
    return replace(project, name=name)


def last_part(location: str) -> str:
    path = re.sub(r"/Cargo\.(lock|toml)$", "", location.rstrip("/")).removesuffix(".git").rstrip("/")
    return path.replace(":", "/").rpartition("/")[2]


def _root_of(reader: WorkspaceReader, folder: str) -> str:
    """A manifest that cannot be read is reported when its project is."""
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
    """A note on the lockfile in `folder`, unless it is the project's."""
    path = posixpath.join(folder, "Cargo.lock")
    return [f"{tree.show(path)} (Cargo takes the workspace's lockfile)"] * (path != project.lockfile_path)


def _lockfile(tree: Tree, path: str) -> Lockfile:
    if (content := tree.read(path)) is None:
        raise CratehouseError(f"Cannot read {tree.show(path)}: there is no such file. Give the path of a Cargo.lock.")
    return parse_lockfile(content, tree.show(path))
