"""Parses what a `Cargo.toml` says about dependencies, features and its workspace."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from cratehouse.parsing import toml_file
from cratehouse.parsing.rust_version import RustVersion, parse_rust_version
from cratehouse.parsing.toml_file import Invalid

_KINDS = {"dependencies": "normal", "dev-dependencies": "dev", "build-dependencies": "build"}
_KINDS_OF_A_TARGET = ("dependencies", "build-dependencies", "dev-dependencies")


class Place(NamedTuple):
    """Where a requirement is written: the folder of a manifest, a table of it, and a key of that table."""

    folder: str
    table: tuple[str, ...]
    key: str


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
    # Which one: `git+URL?branch=NAME` as in a lockfile, or a registry's address or name.
    source: str | None = None
    place: Place | None = None


class OwnManifest(msgspec.Struct, frozen=True):
    """A package's manifest, with what it inherits from its workspace filled in."""

    name: str
    version: str
    declarations: list[Declaration]
    features: dict[str, list[str]] = {}
    folder: str = ""
    rust_version: str | None = None
    edition: str = "2015"
    links: str | None = None
    # Whether it was made up to explain a lockfile, because the real one cannot be read.
    is_guessed: bool = False


@dataclass(frozen=True)
class Workspace:
    """A project's manifests and Cargo configuration, as far as they decide what Cargo locks."""

    folder: str = ""
    members: list[OwnManifest] = field(default_factory=list)
    # Packages at paths that are not members. Cargo leaves out their dev-dependencies and unused features.
    others: list[OwnManifest] = field(default_factory=list)
    # The entries of `[patch.crates-io]` and of `[replace]`.
    patches: list[Declaration] = field(default_factory=list)
    replacements: list[Declaration] = field(default_factory=list)
    resolver: str = "1"
    # Whether Cargo tries the releases first that the members' Rust versions can build.
    prefers_compatible_rust: bool = False
    # The folder that `cargo vendor` fills. Its releases are read only where there is no lockfile.
    vendored: str | None = None
    vendored_releases: list[tuple[str, str]] = field(default_factory=list)
    # Whether the manifest of every member was read.
    is_whole: bool = False
    # The Rust version that `rust-toolchain.toml` names. It is read only where Cargo would ask the compiler for one.
    toolchain: str | None = None
    # Cargo hides a younger release unless it is locked. By a registry's address, or under the empty text for any other.
    min_publish_ages: dict[str, timedelta] = field(default_factory=dict)

    @property
    def needs_a_compilers_version(self) -> bool:
        """Whether Cargo prefers the releases that the installed `rustc` can build."""
        return self.prefers_compatible_rust and not self.rust_version

    @property
    def oldest_rust(self) -> RustVersion | None:
        """The oldest Rust that must be able to build the workspace: its `rust-version`, or else its toolchain.

        To rustup, the toolchain `1.80` is the last release of 1.80.
        """
        is_partial = self.toolchain and self.toolchain.count(".") == 1
        return parse_rust_version(self.rust_version or (f"{self.toolchain}.999" if is_partial else self.toolchain))

    @property
    def rust_version(self) -> str | None:
        """The oldest `rust-version` that a member declares."""
        declared = [member.rust_version for member in self.members if member.rust_version]
        return min(declared, key=lambda text: parse_rust_version(text) or (), default=None)


class _Inherited(msgspec.Struct):
    workspace: Literal[True]


class _Dependency(msgspec.Struct):
    version: str | None = None
    package: str | None = None
    path: str | None = None
    git: str | None = None
    branch: str | None = None
    tag: str | None = None
    rev: str | None = None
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
    resolver: Literal["1", "2", "3"] | None = None
    workspace: str | None = None


class _Workspace(msgspec.Struct):
    members: list[str] = []
    exclude: list[str] = []
    resolver: Literal["1", "2", "3"] | None = None
    package: dict[str, Any] = {}
    dependencies: dict[str, str | _Dependency] = {}


class _Document(msgspec.Struct):
    package: _Package | None = None
    # The name that `package` had at first.
    project: _Package | None = None
    workspace: _Workspace | None = None
    features: dict[str, list[str]] = {}
    target: dict[str, dict[str, Any]] = {}
    patch: dict[str, dict[str, Any]] = {}
    replace: dict[str, str | _Dependency] = {}


class ManifestFile:
    """One parsed `Cargo.toml`. Making or reading it raises `Invalid` where Cargo would refuse the file.

    `folder` is where the file lies, and its relative paths start there.
    """

    def __init__(self, content: bytes, folder: str) -> None:
        self.folder = folder
        self._fields = toml_file.parse(toml_file.decode(content))
        self._document = toml_file.convert(self._fields, _Document)
        self.package = self._document.package or self._document.project
        self.workspace = self._document.workspace
        if not (self.package or self.workspace):
            raise Invalid("it has neither a [package] nor a [workspace]")

    def patches(self) -> dict[tuple[str, str], Declaration]:
        return parse_patches(self._document.patch, self.folder)

    def replacements(self) -> list[Declaration]:
        """Returns the entries of `[replace]`, whose keys are like `leaf:1.0.0`, `leaf@1.0.0` or `URL#leaf:1.0.0`."""
        return [
            _declaration(re.split("[:@]", spec.rpartition("#")[2])[0], entry, self.folder)
            for spec, entry in self._document.replace.items()
        ]

    def own(self, find_root: Callable[[], "ManifestFile | None"]) -> OwnManifest:
        """Returns the package's manifest, with what it inherits from its workspace filled in.

        `find_root` gives the workspace's manifest. It is called only if something is inherited.
        """
        assert self.package

        def setting(key: str, value: str | _Inherited) -> str:
            if isinstance(value, str):
                return value
            root = find_root()
            if not (root and root.workspace and isinstance(inherited := root.workspace.package.get(key), str)):
                raise Invalid(f"it inherits `{key}`, which no workspace gives")
            return inherited

        given = self.package.rust_version
        rust_version = None if given is None else setting("rust-version", given)
        if rust_version is not None and not parse_rust_version(rust_version):
            raise Invalid(f"`{rust_version}` is no rust-version. Write it like 1.70")
        edition = setting("edition", self.package.edition)
        return OwnManifest(
            self.package.name,
            setting("version", self.package.version),
            list(self._declarations(find_root, edition)),
            self._document.features,
            self.folder,
            rust_version,
            edition,
            self.package.links,
        )

    def _declarations(self, find_root: Callable[[], "ManifestFile | None"], edition: str) -> Iterator[Declaration]:
        for target, tables in [(None, self._fields), *sorted(self._document.target.items())]:
            for name in _KINDS if target is None else _KINDS_OF_A_TARGET:
                key = name if name in tables else name.replace("-", "_")
                for alias, given in sorted(toml_file.convert(tables.get(key, {}), dict[str, Any]).items()):
                    entry = _entry(alias, given)
                    place = Place(self.folder, (key,) if target is None else ("target", target, key), alias)
                    found = (
                        _inherit(alias, entry, find_root(), edition)
                        if entry.workspace
                        else _declaration(alias, entry, self.folder)
                    )
                    yield replace(
                        found, kind=_KINDS[name], target=target, optional=entry.optional, place=found.place or place
                    )


def parse_patches(tables: dict[str, dict[str, Any]], folder: str) -> dict[tuple[str, str], Declaration]:
    """Parses `[patch]` tables, keyed by the patched source and the entry's name. Their paths start at `folder`."""
    return {
        (source, alias): _declaration(alias, _entry(alias, given), folder)
        for source, table in tables.items()
        for alias, given in table.items()
    }


def _entry(alias: str, given: Any) -> _Dependency:
    try:
        return toml_file.convert({"version": given} if isinstance(given, str) else given, _Dependency)
    except Invalid as cause:
        raise Invalid(f"in the dependency `{alias}`: {cause}") from None


def _declaration(alias: str, given: str | _Dependency, folder: str) -> Declaration:
    entry = _Dependency(given) if isinstance(given, str) else given
    if entry.version is None and entry.path is None and entry.git is None:
        raise Invalid(f"the dependency `{alias}` has no version, path or git repository")
    reference = "".join(f"?{key}={value}" for key in ("branch", "tag", "rev") if (value := getattr(entry, key)))
    registry = entry.registry_index or (None if entry.registry == "crates-io" else entry.registry)
    # With a path, the registry matters only once the package is published.
    source = None if entry.path is not None else f"git+{entry.git}{reference}" if entry.git else registry
    return Declaration(
        entry.package or alias,
        alias,
        "*" if entry.version is None else entry.version,
        default_features=entry.defaults is not False,
        features=entry.features,
        path=None if entry.path is None else posixpath.normpath(posixpath.join(folder, entry.path.replace("\\", "/"))),
        elsewhere=bool(source),
        source=source,
    )


def _inherit(alias: str, entry: _Dependency, root: ManifestFile | None, edition: str) -> Declaration:
    """Returns a dependency with `workspace = true`, joined with the workspace's entry for it.

    A member can add features and turn the defaults on. From edition 2024 on it can also turn them off.
    """
    if not (root and root.workspace and alias in root.workspace.dependencies):
        raise Invalid(f"it inherits the dependency `{alias}`, which no workspace gives")
    shared = _declaration(alias, root.workspace.dependencies[alias], root.folder)
    overrides = entry.defaults or (entry.defaults is False and edition >= "2024")
    return replace(
        shared,
        features=shared.features + entry.features,
        default_features=bool(entry.defaults) if overrides else shared.default_features,
        place=Place(root.folder, ("workspace", "dependencies"), alias),
    )
