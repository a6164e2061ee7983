"""Reads a workspace as Cargo does: its members, the packages at paths, its patches and its configuration."""

import dataclasses
import posixpath
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import PurePosixPath

from msgspec.structs import replace

from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.ingest.projects.config import Config, config_for, toolchain_for
from cratehouse.ingest.projects.trees import Tree, upwards
from cratehouse.parsing.manifest import Declaration, ManifestFile, OwnManifest, Workspace


class WorkspaceReader:
    """Reads the Cargo workspaces in a tree of files, and parses each `Cargo.toml` only once."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        # Each takes a folder, and keeps its result.
        self._file = cache(self._parse_manifest)
        self._config = cache(partial(config_for, tree))
        self.workspace = cache(self._read_workspace)

    def root_of(self, folder: str) -> str:
        """Returns the root folder of the workspace that the package in `folder` belongs to, or else `folder`.

        If `folder` has no `Cargo.toml`, this looks for a workspace above it that keeps its lockfile in `folder`.
        """
        if not self._file(folder):
            roots = (self.root_of(above) for above in upwards(folder) if self._file(above))
            return next(
                (candidate for candidate in roots if posixpath.dirname(self.lockfile_of(candidate)) == folder), folder
            )
        root = self._claiming(folder)
        if (
            root
            and root.folder != folder
            and any(member.folder == folder for member in self.workspace(root.folder).members)
        ):
            return root.folder
        return folder

    def lockfile_of(self, folder: str) -> str:
        """Returns the path at which Cargo keeps the lockfile of the workspace whose root is `folder`."""
        has_manifest = "Cargo.toml" in self.tree.entries(folder)[1]
        return (has_manifest and self._config(folder).lockfile) or posixpath.join(folder, "Cargo.lock")

    def vendored_releases(self, folder: str) -> list[tuple[str, str]]:
        """Returns the name and the version of each crate that `cargo vendor` put into `folder`."""
        packages = (self._own(posixpath.join(folder, name)) for name in sorted(self.tree.entries(folder)[0]))
        return [(package.name, package.version) for package in packages if package]

    def _read_workspace(self, folder: str) -> Workspace:
        """Reads the workspace whose root is `folder`. It is empty if there is no manifest."""
        if not (top := self._file(folder)):
            return Workspace(folder)
        config, patterns = self._config(folder), top.workspace.members if top.workspace else []
        with self._blaming(folder):
            patches, replacements = top.patches() | config.patches, top.replacements()

        def own(place: str) -> OwnManifest | None:
            found = self._own(place)
            return found and replace(
                found, declarations=[_redirected(declaration, patches, config) for declaration in found.declarations]
            )

        listed = [
            place for pattern in patterns for place in self.tree.glob(folder, pattern) if not _is_excluded(top, place)
        ]
        members, others = dict[str, OwnManifest](), dict[str, OwnManifest]()
        outside = [declaration.path for declaration in (*patches.values(), *replacements) if declaration.path]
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
                pending += reversed([declaration.path for declaration in declared.declarations if declaration.path])
        for place in outside:
            if place not in members and place not in others and (manifest := own(place)):
                others[place] = manifest
                outside += (
                    declaration.path
                    for declaration in manifest.declarations
                    if declaration.path and declaration.kind != "dev"
                )

        edition = members[folder].edition if folder in members else ""
        by_edition = "3" if edition >= "2024" else "2" if edition >= "2021" else "1"
        resolver = (top.workspace and top.workspace.resolver) or (top.package and top.package.resolver) or by_edition
        named = (self.tree.glob(folder, pattern) for pattern in patterns if set(pattern).isdisjoint("*?["))
        workspace = Workspace(
            folder,
            list(members.values()),
            list(others.values()),
            [
                patch
                for (source, _), patch in sorted(patches.items(), key=lambda item: item[0])
                if _is_crates_io(source)
            ],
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
        """Returns the manifest of the workspace that Cargo would find for the package in `folder`, or None."""
        file = self._file(folder)
        if not file or file.workspace:
            return file
        if file.package and file.package.workspace is not None:
            return self._file(posixpath.normpath(posixpath.join(folder, file.package.workspace)))
        for above in upwards(folder):
            if (found := self._file(above)) and found.workspace and not _is_excluded(found, folder):
                return found
        return None

    def _own(self, folder: str) -> OwnManifest | None:
        file = self._file(folder)
        with self._blaming(folder):
            return file.own(lambda: self._claiming(folder)) if file and file.package else None

    def _parse_manifest(self, folder: str) -> ManifestFile | None:
        content = self.tree.read(posixpath.join(folder, "Cargo.toml"))
        with self._blaming(folder):
            return None if content is None else ManifestFile(content, folder)

    def _blaming(self, folder: str) -> AbstractContextManager[None]:
        return self.tree.blaming(posixpath.join(folder, "Cargo.toml"), "manifest")


def _redirected(declaration: Declaration, patches: dict[tuple[str, str], Declaration], config: Config) -> Declaration:
    """Returns a dependency on git or another registry with its `[patch]` applied, or with the registry's address.

    The solver applies the patches of crates.io itself.
    """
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
    """Whether a workspace's `exclude` covers the folder. As in Cargo, a literal path in `members` overrides it."""

    def is_below_any(paths: list[str]) -> bool:
        places = (posixpath.normpath(posixpath.join(root.folder, path)) for path in paths)
        return any(map(PurePosixPath(folder).is_relative_to, places))

    return bool(root.workspace and is_below_any(root.workspace.exclude) and not is_below_any(root.workspace.members))
