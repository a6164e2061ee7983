"""A `Cargo.lock` of version 1 to 4, as a graph of packages."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing import toml_file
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


@dataclass(frozen=True)
class Lockfile:
    dependencies: dict[Package, list[Package]]
    checksums: dict[Package, str] = field(default_factory=dict)
    # The line of the file on which each package is named.
    lines: dict[Package, int] = field(default_factory=dict)
    # References to no listed package, as a bad merge leaves them. Cargo passes over them, and locks them anew.
    unlisted: list[tuple[Package, str]] = field(default_factory=list)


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


class _Document(msgspec.Struct):
    package: list[_Entry] = []
    # Version 1 keeps checksums in `metadata`, and before Cargo 1.22 it kept the project itself in `root`.
    root: _Entry | None = None
    metadata: dict[str, str] = {}


def parse_lockfile(content: bytes, name: str) -> Lockfile:
    """`name` is what an error calls the file."""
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
    # An empty workspace has a lockfile with nothing but its version. Any other file without a package is a mistake.
    if not entries and ("version" not in fields or fields.keys() - {"version", "package", "patch", "metadata"}):
        raise Invalid("it lists no package")

    lockfile = Lockfile({}, lines=_lines(text, list(entries)))
    for package in sorted(entries, key=lambda each: (each.crate, each.version, each.source or "")):
        entry = entries[package]
        lockfile.dependencies[package] = children = []
        for reference in dict.fromkeys([entry.replace] if entry.replace else entry.dependencies):
            found = _find(reference, named)
            children += found
            if not found:
                lockfile.unlisted.append((package, reference))
        checksum = entry.checksum or document.metadata.get(f"checksum {package} ({package.source})")
        if checksum and checksum != "<none>":
            lockfile.checksums[package] = checksum
    return lockfile


def _find(reference: str, named: dict[tuple[str, str], list[Package]]) -> list[Package]:
    """A reference is `name`, `name version` or `name version (source)`. After a bad merge it may fit several."""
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
    """Cargo compares addresses in a canonical form, and versions 1 and 2 leave `?branch=master` out of references."""
    address, _, query = source.partition("#")[0].partition("?")
    return f"{address.rstrip('/').removesuffix('.git').lower()}?{'' if query == 'branch=master' else query}"


def _lines(text: str, packages: list[Package]) -> dict[Package, int]:
    """`packages` are in the order of the file."""
    places: dict[str, list[int]] = defaultdict(list)
    parts, line = _NAME_LINE.split(f"\n{text}"), 0
    for before, name in zip(parts[::2], parts[1::2], strict=False):
        line += before.count("\n") + 1
        places[name].append(line)
    return {package: places[package.crate].pop(0) for package in packages if places[package.crate]}
