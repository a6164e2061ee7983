"""Reads a workspace as Cargo does: its members, the packages at paths, its patches and its configuration."""

import dataclasses
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.ingest.projects.config import Config, config_for, toolchain_for
from cratehouse.ingest.projects.trees import Tree
from cratehouse.parsing.manifest import Declaration, ManifestFile, OwnManifest, Workspace
from cratehouse.parsing.toml_file import Invalid


class WorkspaceReader:
    """Reads each `Cargo.toml` of a tree once."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._files: dict[str, ManifestFile | None] = {}
        self._configs: dict[str, Config] = {}
        self._workspaces: dict[str, Workspace] = {}

    def root_of(self, folder: str) -> str:
        """The root of the workspace that the package in `folder` belongs to, or that keeps its lockfile there."""
        if not self._file(folder):
            roots = (self.root_of(str(each)) for each in PurePosixPath(folder).parents if self._file(str(each)))
            return next((each for each in roots if posixpath.dirname(self.lockfile_of(each)) == folder), folder)
        root = self._claiming(folder)
        if (
            root
            and root.folder != folder
            and any(each.folder == folder for each in self.workspace(root.folder).members)
        ):
            return root.folder
        return folder

    def lockfile_of(self, folder: str) -> str:
        """Where Cargo keeps the lockfile of the workspace whose root is `folder`."""
        has_manifest = "Cargo.toml" in self.tree.entries(folder)[1]
        return (has_manifest and self._config(folder).lockfile) or posixpath.join(folder, "Cargo.lock")

    def workspace(self, folder: str) -> Workspace:
        """`folder` is a root. The workspace is empty if it has no manifest."""
        if folder not in self._workspaces:
            top = self._file(folder)
            self._workspaces[folder] = self._read(top, self._config(folder)) if top else Workspace(folder)
        return self._workspaces[folder]

    def vendored_releases(self, folder: str) -> list[tuple[str, str]]:
        """The name and version of each crate that `cargo vendor` put there."""
        packages = (self._own(posixpath.join(folder, name)) for name in sorted(self.tree.entries(folder)[0]))
        return [(each.name, each.version) for each in packages if each]

    def _read(self, top: ManifestFile, config: Config) -> Workspace:
        folder, patterns = top.folder, top.workspace.members if top.workspace else []
        with self._blaming(folder):
            patches, replacements = top.patches() | config.patches, top.replacements()

        def own(place: str) -> OwnManifest | None:
            found = self._own(place)
            return found and replace(
                found, declarations=[_redirected(each, patches, config) for each in found.declarations]
            )

        listed = [
            each for pattern in patterns for each in self.tree.glob(folder, pattern) if not _is_excluded(top, each)
        ]
        members, others = dict[str, OwnManifest](), dict[str, OwnManifest]()
        outside = [each.path for each in (*patches.values(), *replacements) if each.path]
        # Cargo takes each member before those that it depends on by path, and the root's own package last.
        pending = [folder, *reversed(listed)]
        while pending:
            if (place := pending.pop()) in members:
                continue
            # A member's path dependency is a member too, if it lies in the workspace or names it as its own.
            if not (place == folder or place in listed or (top.workspace and self._claiming(place) is top)):
                outside.append(place)
            elif manifest := own(place):
                members[place] = manifest
                # A path that only a patch gives makes no member.
                declared = self._own(place) or manifest
                pending += reversed([each.path for each in declared.declarations if each.path])
        for place in outside:
            if place not in members and place not in others and (manifest := own(place)):
                others[place] = manifest
                outside += (each.path for each in manifest.declarations if each.path and each.kind != "dev")

        edition = members[folder].edition if folder in members else ""
        by_edition = "3" if edition >= "2024" else "2" if edition >= "2021" else "1"
        resolver = (top.workspace and top.workspace.resolver) or (top.package and top.package.resolver) or by_edition
        named = (self.tree.glob(folder, pattern) for pattern in patterns if set(pattern).isdisjoint("*?["))
        workspace = Workspace(
            folder,
            list(members.values()),
            list(others.values()),
            [each for (source, _), each in sorted(patches.items(), key=lambda item: item[0]) if _is_crates_io(source)],
            replacements,
            resolver,
            prefers_compatible_rust=(config.incompatible_rust_versions or ("fallback" if resolver > "2" else ""))
            == "fallback",
            vendored=config.vendored,
            is_whole=bool(members) and all(place in members for [place] in named),
            min_publish_ages=config.min_publish_ages,
        )
        toolchain = toolchain_for(self.tree, folder) if workspace.needs_a_compilers_version else None
        return dataclasses.replace(workspace, toolchain=toolchain)

    def _claiming(self, folder: str) -> ManifestFile | None:
        """The manifest of the workspace that the package in `folder` takes for its own."""
        file = self._file(folder)
        if not file or file.workspace:
            return file
        if file.package and file.package.workspace is not None:
            return self._file(posixpath.normpath(posixpath.join(folder, file.package.workspace)))
        for above in PurePosixPath(folder).parents:
            if (found := self._file(str(above))) and found.workspace and not _is_excluded(found, folder):
                return found
        return None

    def _own(self, folder: str) -> OwnManifest | None:
        file = self._file(folder)
        with self._blaming(folder):
            return file.own(lambda: self._claiming(folder)) if file and file.package else None

    def _file(self, folder: str) -> ManifestFile | None:
        if folder not in self._files:
            content = self.tree.read(posixpath.join(folder, "Cargo.toml"))
            with self._blaming(folder):
                self._files[folder] = None if content is None else ManifestFile(content, folder)
        return self._files[folder]

    def _config(self, folder: str) -> Config:
        if folder not in self._configs:
            self._configs[folder] = config_for(self.tree, folder)
        return self._configs[folder]

    @contextmanager
    def _blaming(self, folder: str) -> Iterator[None]:
        try:
            yield
        except Invalid as cause:
            path = self.tree.show(posixpath.join(folder, "Cargo.toml"))
            raise CratehouseError(f"{path} is not a valid manifest: {cause}.") from None


def _redirected(declaration: Declaration, patches: dict[tuple[str, str], Declaration], config: Config) -> Declaration:
    """Gives a named registry its address, and applies a patch of git or of it. The solver applies the others."""
    if not (source := declaration.source):
        return declaration
    address = config.registries.get(source, source)
    for (patched, _), patch in patches.items():
        if patch.crate == declaration.crate and registry_at(config.registries.get(patched, patched)) == registry_at(
            address
        ):
            return replace(declaration, path=patch.path, source=patch.source, elsewhere=patch.elsewhere)
    return replace(declaration, source=address)


def _is_crates_io(source: str) -> bool:
    return source == "crates-io" or registry_at(source) == OFFICIAL


def _is_excluded(root: ManifestFile, folder: str) -> bool:
    """A member that is named without a pattern stays one."""

    def is_below_any(paths: list[str]) -> bool:
        places = (posixpath.normpath(posixpath.join(root.folder, path)) for path in paths)
        return any(map(PurePosixPath(folder).is_relative_to, places))

    return bool(root.workspace and is_below_any(root.workspace.exclude) and not is_below_any(root.workspace.members))
