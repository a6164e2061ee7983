"""Finds the manifests that belong to a project: its workspace's members, and the packages at paths."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.trees import Tree
from cratehouse.parsing.manifest import Declaration, ManifestFile, OwnManifest
from cratehouse.parsing.toml_file import Invalid


@dataclass(frozen=True)
class Workspace:
    members: list[OwnManifest] = field(default_factory=list)
    # Packages at paths that are not members. Cargo leaves out their dev-dependencies and unused features.
    others: list[OwnManifest] = field(default_factory=list)
    patches: list[Declaration] = field(default_factory=list)
    resolver: str = "1"

    @property
    def rust_version(self) -> str | None:
        """The version that Cargo prefers releases for, which it does from resolver 3 on."""
        declared = [member.rust_version for member in self.members if member.rust_version]
        if self.resolver in ("1", "2") or not declared:
            return None
        return min(declared, key=lambda text: [number.zfill(9) for number in text.split(".")])


class Manifests:
    """Reads each `Cargo.toml` of a tree once."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._files: dict[str, ManifestFile | None] = {}

    def workspace(self, folder: str) -> Workspace:
        """Empty if `folder` has no manifest."""
        if not (top := self._file(folder)):
            return Workspace()
        pending = [folder] if top.package else []
        for pattern in top.workspace.members if top.workspace else ():
            pending += (each for each in self.tree.glob(folder, pattern) if not _is_excluded(top, each))
        listed = set(pending)
        with self._blaming(folder):
            patches = top.patches()
        members: dict[str, OwnManifest] = {}
        others: dict[str, OwnManifest] = {}
        # A member's path dependency inside the workspace's folder is a member too.
        outside = [patch.path for patch in patches if patch.path]
        for place in pending:
            if place in members:
                continue
            is_inside = top.workspace and _is_below(place, folder) and not _is_excluded(top, place)
            if place not in listed and not is_inside:
                outside.append(place)
            elif own := self._own(place):
                members[place] = own
                pending += (each.path for each in own.declarations if each.path)
        for place in outside:
            if place not in members and place not in others and (own := self._own(place)):
                others[place] = own
                outside += (each.path for each in own.declarations if each.path and each.kind != "dev")
        edition = members[folder].edition if folder in members else ""
        resolver = (top.workspace and top.workspace.resolver) or (top.package and top.package.resolver)
        by_edition = "3" if edition >= "2024" else "2" if edition >= "2021" else "1"
        return Workspace(list(members.values()), list(others.values()), patches, resolver or by_edition)

    def root_of(self, folder: str) -> ManifestFile | None:
        """The manifest of the workspace that the package in `folder` belongs to."""
        file = self._file(folder)
        if not file or file.workspace:
            return file
        if file.package and file.package.workspace:
            return self._file(posixpath.normpath(posixpath.join(folder, file.package.workspace)))
        for above in PurePosixPath(folder).parents:
            if (found := self._file(str(above))) and found.workspace and not _is_excluded(found, folder):
                return found
        return None

    def _own(self, folder: str) -> OwnManifest | None:
        file = self._file(folder)
        with self._blaming(folder):
            return file.own(lambda: self.root_of(folder)) if file and file.package else None

    def _file(self, folder: str) -> ManifestFile | None:
        if folder not in self._files:
            content = self.tree.read(posixpath.join(folder, "Cargo.toml"))
            with self._blaming(folder):
                self._files[folder] = None if content is None else ManifestFile(content, folder)
        return self._files[folder]

    @contextmanager
    def _blaming(self, folder: str) -> Iterator[None]:
        try:
            yield
        except Invalid as cause:
            path = self.tree.show(posixpath.join(folder, "Cargo.toml"))
            raise CratehouseError(f"{path} is not a valid manifest: {cause}.") from None


def _is_excluded(root: ManifestFile, folder: str) -> bool:
    """A member that is named without a pattern stays one."""

    def is_below_any(paths: list[str]) -> bool:
        return any(_is_below(folder, posixpath.normpath(posixpath.join(root.folder, path))) for path in paths)

    return bool(root.workspace and is_below_any(root.workspace.exclude) and not is_below_any(root.workspace.members))


def _is_below(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)
