"""A `Cargo.toml`: what it says about dependencies, features and its workspace."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from cratehouse.parsing import toml_file
from cratehouse.parsing.toml_file import Invalid

_KINDS = {"dependencies": "normal", "dev-dependencies": "dev", "build-dependencies": "build"}


class Declaration(msgspec.Struct, frozen=True, cache_hash=True):
    """A dependency, as a manifest or the index declares it."""

    crate: str
    alias: str
    req: str = "*"
    kind: str = "normal"
    target: str | None = None
    optional: bool = False
    default_features: bool = True
    features: tuple[str, ...] = ()
    # The folder of a path dependency.
    path: str | None = None
    # Whether it comes from git or from another registry.
    elsewhere: bool = False


@dataclass(frozen=True)
class OwnManifest:
    """A package's manifest, with what it inherits from its workspace filled in."""

    folder: str
    name: str
    version: str
    rust_version: str | None
    edition: str
    links: str | None
    declarations: list[Declaration]
    features: dict[str, list[str]]


class _Inherited(msgspec.Struct):
    workspace: Literal[True]


class _Dependency(msgspec.Struct):
    version: str | None = None
    package: str | None = None
    path: str | None = None
    git: str | None = None
    registry: str | None = None
    registry_index: str | None = msgspec.field(default=None, name="registry-index")
    workspace: bool = False
    optional: bool = False
    features: tuple[str, ...] = ()
    default_features: bool | None = msgspec.field(default=None, name="default-features")
    # The spelling that editions before 2024 also allow.
    old_default_features: bool | None = msgspec.field(default=None, name="default_features")

    @property
    def defaults(self) -> bool | None:
        return self.old_default_features if self.default_features is None else self.default_features


class _Package(msgspec.Struct, rename="kebab"):
    name: str
    version: str | _Inherited = "0.0.0"
    rust_version: str | _Inherited | None = None
    edition: str | _Inherited = "2015"
    links: str | None = None
    resolver: str | None = None
    workspace: str | None = None


class _Workspace(msgspec.Struct):
    members: list[str] = []
    exclude: list[str] = []
    resolver: str | None = None
    package: dict[str, Any] = {}
    dependencies: dict[str, str | _Dependency] = {}


class _Document(msgspec.Struct):
    package: _Package | None = None
    # The name that `package` had at first.
    project: _Package | None = None
    workspace: _Workspace | None = None
    features: dict[str, list[str]] = {}
    target: dict[str, dict[str, Any]] = {}
    patch: dict[str, dict[str, str | _Dependency]] = {}


class ManifestFile:
    """Raises `Invalid`. `folder` is where the file lies: paths in it start there."""

    def __init__(self, content: bytes, folder: str) -> None:
        self.folder = folder
        self._fields = toml_file.parse(toml_file.decode(content))
        self._document = toml_file.convert(self._fields, _Document)
        self.package = self._document.package or self._document.project
        self.workspace = self._document.workspace
        if not (self.package or self.workspace):
            raise Invalid("it has neither a [package] nor a [workspace]")

    def patches(self) -> list[Declaration]:
        patched = self._document.patch.get("crates-io", {})
        return [self._declaration(alias, _detailed(entry)) for alias, entry in patched.items()]

    def own(self, find_root: Callable[[], "ManifestFile | None"]) -> OwnManifest:
        """`find_root` gives the manifest of the package's workspace. It is called only if something is inherited."""
        assert self.package

        def setting(key: str, value: str | _Inherited) -> str:
            if isinstance(value, str):
                return value
            root = find_root()
            if not (root and root.workspace and isinstance(inherited := root.workspace.package.get(key), str)):
                raise Invalid(f"it inherits `{key}`, which no workspace gives")
            return inherited

        rust_version = self.package.rust_version
        return OwnManifest(
            self.folder,
            self.package.name,
            setting("version", self.package.version),
            None if rust_version is None else setting("rust-version", rust_version),
            setting("edition", self.package.edition),
            self.package.links,
            list(self._declarations(find_root)),
            self._document.features,
        )

    def _declarations(self, find_root: Callable[[], "ManifestFile | None"]) -> Iterator[Declaration]:
        for target, tables in [(None, self._fields), *sorted(self._document.target.items())]:
            for key, kind in _KINDS.items():
                table = tables.get(key, tables.get(key.replace("-", "_"), {}))
                for alias, given in sorted(toml_file.convert(table, dict[str, Any]).items()):
                    try:
                        entry = toml_file.convert({"version": given} if isinstance(given, str) else given, _Dependency)
                    except Invalid as cause:
                        raise Invalid(f"in the dependency `{alias}`: {cause}") from None
                    found = _inherit(alias, entry, find_root()) if entry.workspace else self._declaration(alias, entry)
                    yield replace(found, kind=kind, target=target, optional=entry.optional)

    def _declaration(self, alias: str, entry: _Dependency) -> Declaration:
        if not (entry.version or entry.path or entry.git):
            raise Invalid(f"the dependency `{alias}` has no version, path or git repository")
        return Declaration(
            entry.package or alias,
            alias,
            entry.version or "*",
            default_features=entry.defaults is not False,
            features=entry.features,
            path=entry.path and posixpath.normpath(posixpath.join(self.folder, entry.path.replace("\\", "/"))),
            elsewhere=bool(entry.git or entry.registry_index or entry.registry not in (None, "crates-io")),
        )


def _inherit(alias: str, entry: _Dependency, root: ManifestFile | None) -> Declaration:
    """A member can add features to the workspace's dependency, and can turn the defaults on but not off."""
    if not (root and root.workspace and alias in root.workspace.dependencies):
        raise Invalid(f"it inherits the dependency `{alias}`, which no workspace gives")
    shared = root._declaration(alias, _detailed(root.workspace.dependencies[alias]))
    defaults = shared.default_features or bool(entry.defaults)
    return replace(shared, features=shared.features + entry.features, default_features=defaults)


def _detailed(entry: str | _Dependency) -> _Dependency:
    return _Dependency(entry) if isinstance(entry, str) else entry
