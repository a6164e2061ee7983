"""Lists the crates that the user's projects take from each registry, so that a crawl can start from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.manifest import Declaration, Workspace
from cratehouse.sources.crossing import ProjectNeeds


def needs_of(projects: Collection[Project]) -> ProjectNeeds:
    """Returns the crates that the projects lock or declare, by registry. Packages from git or a path are left out.

    The manifests count beside a lockfile too, because a stale lockfile lacks some of what Cargo would lock.
    """
    crates, checksums = defaultdict[str, set[str]](set), set[str]()
    for project in projects:
        for declaration in _declarations(project.workspace):
            if registry := _registry_of(declaration):
                crates[registry].add(declaration.crate)
        if not (lockfile := project.lockfile):
            continue
        for package in lockfile.dependencies:
            if package.source and package.is_published:
                crates[registry := registry_at(package.source)].add(package.crate)
                if registry == OFFICIAL and package in lockfile.checksums:
                    checksums.add(lockfile.checksums[package].lower())
    return ProjectNeeds(dict(crates), checksums, [project.error for project in projects if project.error])


def _declarations(workspace: Workspace) -> Iterator[Declaration]:
    """Yields the dependencies and the patches that Cargo would resolve for a workspace."""
    yield from (*workspace.patches, *workspace.replacements)
    # A private package is often declared as one of crates.io, and then supplied by a patch.
    patched = {patch.crate for patch in workspace.patches}
    of_members = [declaration for member in workspace.members for declaration in member.declarations]
    of_others = [each for other in workspace.others for each in other.declarations if each.kind != "dev"]
    for declaration in (*of_members, *of_others):
        if not (declaration.crate in patched and _registry_of(declaration) == OFFICIAL):
            yield declaration


def _registry_of(declaration: Declaration) -> str | None:
    """Returns the registry that a dependency comes from, or None if it comes from git or a path."""
    source = declaration.source or ""
    if declaration.path or source.startswith("git+"):
        return None
    return registry_at(source) if declaration.elsewhere else OFFICIAL
