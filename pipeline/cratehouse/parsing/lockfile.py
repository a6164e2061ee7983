"""Parses a `Cargo.lock` of version 1 to 4 into a graph of packages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances, parents_of
from cratehouse.parsing import toml_file
from cratehouse.parsing.manifest import Declaration
from cratehouse.parsing.toml_file import Invalid

_VERSIONS = range(1, 5)
_NAME_LINE = re.compile(r"""\n[ \t]*["']?name["']?[ \t]*=[ \t]*["'](.*?)["']""")


class Package(NamedTuple):
    crate: str
    version: str
    # None for a package that lies in the workspace, or at a path.
    source: str | None

    def __str__(self) -> str:
        return f"{self.crate} {self.version}"

    @property
    def is_published(self) -> bool:
        """Whether the package comes from a registry, and not from git or a path."""
        return self.source is not None and not self.source.startswith(("git+", "path+"))

    def sort_key(self) -> tuple[str, str, str]:
        return self.crate, self.version, self.source or ""


@dataclass(frozen=True, eq=False)
class Lockfile:
    """A graph of locked packages: a parsed `Cargo.lock`, or one that the solver made."""

    dependencies: dict[Package, list[Package]]
    checksums: dict[Package, str] = field(default_factory=dict)
    # The line of the file on which each package is named.
    lines: dict[Package, int] = field(default_factory=dict)
    # References to no listed package, as a bad merge leaves them. Cargo passes over them, and locks them anew.
    unlisted: list[tuple[Package, str]] = field(default_factory=list)
    # The patches that nothing uses.
    unused_patches: list[Package] = field(default_factory=list)
    # The packages that a `[replace]` puts in the place of a release. Edges lead to them, and the release is left out.
    replacements: list[Package] = field(default_factory=list)
    # The version of the file's format. None for one that has what we do not write, such as a `[replace]`.
    format: int | None = None
    # How the warehouse spells the crate of each package that has one. A `Resolver` fills this in.
    crates: dict[Package, str] = field(default_factory=dict)
    # A file does not hold these two: the features that are on, and the packages that satisfy each declaration.
    features: dict[Package, list[str]] = field(default_factory=dict)
    links: dict[Package, dict[Declaration, list[Package]]] = field(default_factory=dict)
    # Why the solver's answer may not be Cargo's: it left out a dependency that is in no registry of the warehouse.
    doubt: str | None = None

    @cached_property
    def parents(self) -> dict[Package, list[Package]]:
        return parents_of(self.dependencies)

    def packages_of(self, crate: str) -> list[Package]:
        return self._by_crate.get(crate, [])

    @cached_property
    def _by_crate(self) -> dict[str, list[Package]]:
        packages = defaultdict(list)
        for package, crate in self.crates.items():
            packages[crate].append(package)
        return packages

    def above(self, packages: Iterable[Package]) -> Set[Package]:
        """Returns these packages, and all that depend on them directly or indirectly."""
        return distances(packages, self.parents).keys()

    def below(self, packages: Iterable[Package]) -> Set[Package]:
        """Returns these packages, and all that they depend on directly or indirectly."""
        return distances(packages, self.dependencies).keys()


class _Entry(msgspec.Struct):
    name: str
    version: str
    source: str | None = None
    checksum: str | None = None
    dependencies: list[str] = []
    replace: str | None = None

    @property
    def package(self) -> Package:
        return Package(self.name, self.version, self.source)


class _Patches(msgspec.Struct):
    unused: list[_Entry] = []


class _Document(msgspec.Struct):
    package: list[_Entry] = []
    patch: _Patches = msgspec.field(default_factory=_Patches)
    # Version 1 keeps checksums in `metadata`, and before Cargo 1.22 it kept the project itself in `root`.
    root: _Entry | None = None
    metadata: dict[str, str] = {}


@cache
def compatible_range(version: str) -> tuple[str, ...]:
    """Returns the numbers that semver-compatible versions share: 1 for 1.2.3, 0.2 for 0.2.3, and 0.0.3 for 0.0.3.

    A lockfile holds at most one release of a crate with the same result.
    """
    numbers = re.split("[-+]", version)[0].split(".")
    return tuple(numbers[: 1 if numbers[0] != "0" else 2 if numbers[1:2] != ["0"] else 3])


def is_same_source(one: str, other: str) -> bool:
    """Whether two `source` values name the same registry or git reference, whatever commit they are locked to."""
    return _loosely(one) == _loosely(other)


def parse_lockfile(content: bytes, name: str) -> Lockfile:
    """Parses a `Cargo.lock`. An error calls the file `name`."""
    try:
        text = toml_file.decode(content)
        fields = toml_file.parse(text)
        if (version := fields.get("version", 1)) not in _VERSIONS:
            raise CratehouseError(
                f"{name} has lockfile version {version!r}, and this Cratehouse reads 1 to {_VERSIONS[-1]}. "
                "Upgrade Cratehouse."
            )
        return _graph(fields, text)
    except Invalid as cause:
        raise CratehouseError(
            f"{name} is not a valid Cargo.lock: {cause}. `cargo generate-lockfile` writes one."
        ) from None


def _graph(fields: dict[str, Any], text: str) -> Lockfile:
    document = toml_file.convert(fields, _Document)
    entries: dict[Package, _Entry] = {}
    # By name, and by name and version.
    named: dict[tuple[str, str], list[Package]] = defaultdict(list)
    for entry in [*filter(None, [document.root]), *document.package]:
        if (package := entry.package) in entries:
            raise Invalid(f"it lists {package} twice")
        entries[package] = entry
        named[package.crate, ""].append(package)
        named[package.crate, package.version].append(package)
    # A lockfile that was cut off after its version must not pass for a clean one.
    if not entries:
        raise Invalid("it lists no package")

    replaced = {
        package: found[0]
        for package, entry in entries.items()
        if entry.replace and (found := _find(entry.replace, named))
    }
    lockfile = Lockfile(
        {},
        lines=_lines(text, list(entries)),
        unused_patches=[entry.package for entry in document.patch.unused],
        replacements=list(replaced.values()),
        format=None if replaced else _format(fields, document),
    )
    for package in sorted(entries.keys() - replaced.keys(), key=Package.sort_key):
        entry = entries[package]
        lockfile.dependencies[package] = children = list[Package]()
        for reference in entry.dependencies:
            found = [replaced.get(child, child) for child in _find(reference, named)]
            children += (child for child in found if child not in children and child not in replaced)
            if not found:
                lockfile.unlisted.append((package, reference))
        checksum = entry.checksum or document.metadata.get(f"checksum {package} ({package.source})")
        if checksum and checksum != "<none>":
            lockfile.checksums[package] = checksum
    return lockfile


def _format(fields: dict[str, Any], document: _Document) -> int | None:
    """Returns the version of a lockfile's format, or None if it has parts that we cannot write.

    Before version 3 a lockfile does not state its version.
    """
    if document.root or not all(key.startswith("checksum ") for key in document.metadata):
        return None
    return int(fields.get("version", 1 if document.metadata else 2))


def _find(reference: str, named: dict[tuple[str, str], list[Package]]) -> list[Package]:
    """Returns the packages that a `name`, `name version` or `name version (source)` in `dependencies` refers to.

    After a bad merge there may be several, or none.
    """
    name, version, source = [*reference.split(" ", 2), "", ""][:3]
    found = named.get((name, version), [])
    if source:
        # A git source ends in its commit where the package is listed, and not where it is referred to.
        wanted = source.strip("()").partition("#")[0]
        exact = [package for package in found if (package.source or "").partition("#")[0] == wanted]
        return exact or [package for package in found if _loosely(package.source or "") == _loosely(wanted)]
    if len(found) > 1 and version:
        return [package for package in found if package.source is None] or found
    return found


def _loosely(source: str) -> str:
    """Returns a `source` in the form in which Cargo compares it: without the commit, `.git` or capitals.

    Lockfiles of versions 1 and 2 also leave `?branch=master` out of references.
    """
    address, _, query = source.partition("#")[0].partition("?")
    return f"{address.rstrip('/').removesuffix('.git').lower()}?{'' if query == 'branch=master' else unquote(query)}"


def _lines(text: str, packages: list[Package]) -> dict[Package, int]:
    """Returns the number of the line that names each package. `packages` are in the order of the file."""
    places: dict[str, list[int]] = defaultdict(list)
    parts, line = _NAME_LINE.split(f"\n{text}"), 0
    for before, name in zip(parts[::2], parts[1::2], strict=False):
        line += before.count("\n") + 1
        places[name].append(line)
    return {package: places[package.crate].pop(0) for package in packages if places[package.crate]}
