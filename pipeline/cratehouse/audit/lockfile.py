"""Reads a `Cargo.lock` of version 1 to 4 as a graph of packages."""

import tomllib
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import webencodings

from cratehouse.common.errors import CratehouseError

_VERSIONS = range(1, 5)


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
    checksums: dict[Package, str]

    def paths(self) -> dict[Package, list[Package]]:
        """For each package, a shortest chain that leads to it from one of the project's own."""
        needed = {package for each in self.dependencies.values() for package in each}
        local = [package for package in self.dependencies if package.source is None]
        tops = [package for package in self.dependencies if package not in needed]
        paths: dict[Package, list[Package]] = {}
        # Dev-dependencies can put members in a cycle, which no top package leads to.
        for starts in (tops, local, list(self.dependencies)):
            pending = deque(package for package in starts if package not in paths)
            paths |= {package: [package] for package in pending}
            while pending:
                parent = pending.popleft()
                for package in self.dependencies[parent]:
                    if package not in paths:
                        paths[package] = [*paths[parent], package]
                        pending.append(package)
        return paths


class _Entry(msgspec.Struct):
    name: str
    version: str
    source: str | None = None
    checksum: str | None = None
    dependencies: list[str] = []
    replace: str | None = None


class _Document(msgspec.Struct):
    package: list[_Entry] = []
    # Version 1 keeps checksums in `metadata`, and before Cargo 1.22 it kept the project itself in `root`.
    root: _Entry | None = None
    metadata: dict[str, str] = {}


def read_lockfile(path: Path) -> Lockfile:
    document = _parse(path)
    entries: dict[Package, _Entry] = {}
    by_name = defaultdict(list)
    for entry in [*document.package, *filter(None, [document.root])]:
        package = Package(entry.name, entry.version, entry.source)
        if package in entries:
            raise _unreadable(path, f"it lists {package} twice")
        entries[package] = entry
        by_name[package.crate].append(package)
    if not entries:
        raise _unreadable(path, "it lists no package")

    dependencies, checksums = {}, {}
    for package, entry in sorted(entries.items(), key=lambda item: (*item[0][:2], item[0].source or "")):
        named = [entry.replace] if entry.replace else entry.dependencies
        dependencies[package] = [_find(path, package, text, by_name) for text in named]
        checksum = entry.checksum or document.metadata.get(f"checksum {package} ({package.source})")
        if checksum and checksum != "<none>":
            checksums[package] = checksum
    return Lockfile(dependencies, checksums)


def _parse(path: Path) -> _Document:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CratehouseError(f"Cannot read {path}: {error.strerror}. Give the path of a Cargo.lock.") from None
    try:
        fields: dict[str, Any] = tomllib.loads(webencodings.decode(content, "utf-8", "strict")[0])
        if (version := fields.get("version", 1)) not in _VERSIONS:
            raise CratehouseError(
                f"{path} has lockfile version {version!r}, and this Cratehouse reads 1 to {_VERSIONS[-1]}. "
                "Upgrade Cratehouse."
            )
        return msgspec.convert(fields, _Document)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise _unreadable(path, str(error)) from None


def _find(path: Path, dependent: Package, text: str, by_name: dict[str, list[Package]]) -> Package:
    """`text` is `name`, `name version` or `name version (source)`: as much as tells the packages apart."""
    name, version, source = [*text.split(" ", 2), "", ""][:3]
    found = [package for package in by_name.get(name, ()) if version in ("", package.version)]
    if source:
        # A git source ends in its commit where the package is listed, and not where it is referred to.
        wanted = source.strip("()").partition("#")[0]
        found = [package for package in found if (package.source or "").partition("#")[0] == wanted]
    elif len(found) > 1 and version:
        found = [package for package in found if package.source is None]
    if len(found) != 1:
        problem = "matches several packages" if found else "is not listed"
        raise _unreadable(path, f"{dependent} depends on `{text}`, which {problem}")
    return found[0]


def _unreadable(path: Path, cause: str) -> CratehouseError:
    return CratehouseError(f"{path} is not a valid Cargo.lock: {cause}. `cargo generate-lockfile` writes one.")
