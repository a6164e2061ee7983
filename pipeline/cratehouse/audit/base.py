"""Compares an audit with the commit that a change started from, as a pull request needs it."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cratehouse.audit.model import Finding
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project, read_project
from cratehouse.ingest.projects.trees import Commit
from cratehouse.ingest.projects.workspace import WorkspaceReader
from cratehouse.sources.repository import Repository


def projects_at_base(projects: Iterable[Project], base: str) -> dict[Project, Project]:
    """Each project as it was where HEAD and `base` parted. One that did not exist there, or was broken, is left out."""
    readers, found = dict[Path, WorkspaceReader](), dict[Project, Project]()
    for project in (each for each in projects if not each.error):
        folder = Path(project.workspace.folder)
        if not (top := next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)):
            raise CratehouseError(f"--base needs a git repository, and {project.path} is in none.")
        if top not in readers:
            readers[top] = WorkspaceReader(_commit(top, base))
        place = posixpath.normpath(posixpath.join("/", folder.relative_to(top)))
        if {"Cargo.toml", "Cargo.lock"} & {*readers[top].tree.entries(place)[1]}:
            file = posixpath.basename(project.path)
            earlier = read_project(
                readers[top], place, project.name, None if file in ("Cargo.toml", "Cargo.lock") else file
            )
            found |= {} if earlier.error else {project: earlier}
    return found


def mark_those_in_base(findings: Sequence[Finding], earlier: Sequence[Finding]) -> None:
    """An advisory that a package takes along to another version is not new. One of a second copy of it is."""

    def exact(finding: Finding) -> tuple[str | None, ...]:
        return finding.crate, finding.kind, finding.advisory, finding.version

    # What was ignored or in no build did not count then.
    before = {exact(each) for each in earlier if not each.ignored_by and (each.scope != "unused" or each.is_hostile)}
    left = Counter(key[:3] for key in before - set(map(exact, findings)))
    for finding in findings:
        key = exact(finding)
        has_moved = key not in before and left[key[:3]] > 0 and bool(finding.advisory) and not finding.is_hostile
        left[key[:3]] -= has_moved
        finding.in_base = key in before or has_moved or (finding.scope == "unused" and key in map(exact, earlier))


def _commit(top: Path, base: str) -> Commit:
    repository = Repository(top / ".git")
    if base.startswith("-") or not (commit := repository.commit(base)):
        raise CratehouseError(f"{top} has no commit `{base}`. In CI, fetch the base branch first.")
    # A shallow clone may not reach the commit where the two parted.
    parted = repository.attempt("merge-base", commit, "HEAD").stdout.decode().strip()
    return Commit(base, repository, parted or commit)
