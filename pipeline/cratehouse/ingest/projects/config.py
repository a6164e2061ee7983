"""Joins the `.cargo/config.toml` files that apply to a folder. As in Cargo, the nearest one wins."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import PurePosixPath

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.projects.trees import Tree
from cratehouse.parsing.cargo_config import CargoConfig, parse_config
from cratehouse.parsing.manifest import Declaration, parse_patches
from cratehouse.parsing.toml_file import Invalid
from cratehouse.parsing.toolchain import parse_toolchain


@dataclass
class Config:
    # `fallback` or `allow`. None leaves it to the workspace's resolver.
    incompatible_rust_versions: str | None = None
    # The address of each registry's index, by its name.
    registries: dict[str, str] = field(default_factory=dict)
    # By the source that they patch, and their key there.
    patches: dict[tuple[str, str], Declaration] = field(default_factory=dict)
    # The folder of unpacked crates that stands in for crates.io.
    vendored: str | None = None
    # Where the lockfile lies, if not beside the workspace's manifest.
    lockfile: str | None = None
    # As in `Workspace`.
    min_publish_ages: dict[str, timedelta] = field(default_factory=dict)


def config_for(tree: Tree, folder: str) -> Config:
    joined, replacements, directories = Config(), dict[str, str](), dict[str, str]()
    ages, young_releases = dict[str, timedelta](), "deny"
    for above in map(str, reversed([PurePosixPath(folder), *PurePosixPath(folder).parents])):
        # Cargo prefers the older name where both exist.
        paths = (posixpath.join(above, ".cargo", name) for name in ("config", "config.toml"))
        for path, config in next(filter(None, (_with_included(tree, each, ()) for each in paths)), []):
            # A path starts at the folder above the one that holds the file.
            start = posixpath.dirname(posixpath.dirname(path))
            setting = config.resolver.incompatible_rust_versions
            joined.incompatible_rust_versions = setting or joined.incompatible_rust_versions
            joined.registries |= {name: each.index for name, each in config.registries.items() if each.index}
            with _blaming(tree, path):
                joined.patches |= parse_patches(config.patch, start)
                ages |= config.min_publish_ages()
            young_releases = config.resolver.incompatible_publish_age or young_releases
            if config.resolver.lockfile_path:
                joined.lockfile = posixpath.normpath(posixpath.join(start, config.resolver.lockfile_path))
            for name, source in config.source.items():
                replacements |= {name: source.replace_with} if source.replace_with else {}
                directories |= {name: posixpath.join(start, source.directory)} if source.directory else {}
    name = "crates-io"
    while name in replacements:
        name = replacements.pop(name)
    joined.vendored = directories.get(name)
    if young_releases == "deny":
        addresses = joined.registries | {"crates-io": OFFICIAL}
        joined.min_publish_ages = {addresses.get(name, name): age for name, age in ages.items()}
    return joined


def toolchain_for(tree: Tree, folder: str) -> str | None:
    """The Rust version of the file that rustup would take. Only the file is read: a toolchain is the project's code."""
    above = (PurePosixPath(folder), *PurePosixPath(folder).parents)
    for path in (str(each / name) for each in above for name in ("rust-toolchain", "rust-toolchain.toml")):
        if (content := tree.read(path)) is not None:
            with _blaming(tree, path, "toolchain file"):
                return parse_toolchain(content)
    return None


def _with_included(tree: Tree, path: str, including: tuple[str, ...]) -> list[tuple[str, CargoConfig]]:
    """The file comes last, because it wins. The list is empty if there is no such file."""
    if path in including or (content := tree.read(path)) is None:
        return []
    with _blaming(tree, path):
        config = parse_config(content)
    found = []
    for each in config.include:
        entry = {"path": each} if isinstance(each, str) else each
        other = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry["path"]))
        found += (more := _with_included(tree, other, (*including, path)))
        if not (more or entry.get("optional")):
            raise CratehouseError(f"{tree.show(path)} includes {tree.show(other)}, which cannot be read.")
    return [*found, (path, config)]


@contextmanager
def _blaming(tree: Tree, path: str, what: str = "configuration of Cargo") -> Iterator[None]:
    try:
        yield
    except Invalid as cause:
        raise CratehouseError(f"{tree.show(path)} is not a valid {what}: {cause}.") from None
