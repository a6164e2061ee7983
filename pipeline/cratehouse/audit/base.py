"""Compares an audit with the commit that a change started from, as a pull request needs it."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from cratehouse.audit.checks import Problem, plain_fields
from cratehouse.audit.model import Finding, Fix, SourceChanged
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.registries import registry_at
from cratehouse.ingest.projects.search import Project, read_project
from cratehouse.ingest.projects.trees import Commit
from cratehouse.ingest.projects.workspace import WorkspaceReader
from cratehouse.parsing.lockfile import Package, is_same_source
from cratehouse.sources.repository import Repository

_REVIEW = Fix(kind="unknown", summary="Read the code at the new source, or go back to the old one.", certain=False)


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
    """A package that moves to another version and keeps its advisory is no news, but a second copy of the crate is."""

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


def source_changes(before: Sequence[Package], now: Sequence[Package]) -> dict[Package, list[Problem]]:
    """The packages whose crate the base had too, but only from other sources."""
    sources: dict[str, list[str | None]] = defaultdict(list)
    for package in before:
        sources[package.crate].append(package.source)
    found = {}
    for package in now:
        if (old := sources.get(package.crate)) and not any(_is_same(each, package.source) for each in old):
            source, base_source = (each and credentials.redact(each) for each in (package.source, old[0]))
            fields = plain_fields("source_changed", source=source, base_source=base_source)
            found[package] = [Problem(SourceChanged, fields, advice=_REVIEW)]
    return found


def _is_same(one: str | None, other: str | None) -> bool:
    """A new commit of a git source is no new source, but another branch, tag or `rev` is."""
    if not (one and other):
        return one == other
    if one.startswith("git+") or other.startswith("git+"):
        return is_same_source(one, other)
    return registry_at(one) == registry_at(other)


def _commit(top: Path, base: str) -> Commit:
    repository = Repository(top / ".git")
    if base.startswith("-") or not (commit := repository.commit(base)):
        raise CratehouseError(f"{top} has no commit `{base}`. In CI, fetch the base branch first.")
    # A shallow clone may not reach the commit where the two parted.
    parted = repository.attempt("merge-base", commit, "HEAD").stdout.decode().strip()
    return Commit(base, repository, parted or commit)
