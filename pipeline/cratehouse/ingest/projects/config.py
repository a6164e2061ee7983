"""Joins the `.cargo/config.toml` files that apply to a folder. As in Cargo, the nearest one wins."""

import posixpath
from dataclasses import dataclass, field
from datetime import timedelta

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.projects.trees import Tree, upwards
from cratehouse.parsing.cargo_config import CargoConfig, parse_config
from cratehouse.parsing.manifest import Declaration, parse_patches
from cratehouse.parsing.toolchain import parse_toolchain


@dataclass
class Config:
    """The settings of all the `.cargo/config.toml` files that apply to one folder."""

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
    # The minimum publish age by a registry's address, or under the empty text for any other registry.
    min_publish_ages: dict[str, timedelta] = field(default_factory=dict)


def config_for(tree: Tree, folder: str) -> Config:
    joined, replacements, directories = Config(), dict[str, str](), dict[str, str]()
    ages, young_releases = dict[str, timedelta](), "deny"
    for above in reversed(upwards(folder)):
        # Cargo prefers the older name where both exist.
        paths = (posixpath.join(above, ".cargo", name) for name in ("config", "config.toml"))
        for path, config in next(filter(None, (_with_included(tree, file, ()) for file in paths)), []):
            # A path starts at the folder above the one that holds the file.
            start = posixpath.dirname(posixpath.dirname(path))
            setting = config.resolver.incompatible_rust_versions
            joined.incompatible_rust_versions = setting or joined.incompatible_rust_versions
            joined.registries |= {
                name: registry.index for name, registry in config.registries.items() if registry.index
            }
            with tree.blaming(path, "configuration of Cargo"):
                joined.patches |= parse_patches(config.patch, start)
                ages |= config.min_publish_ages()
            young_releases = config.resolver.incompatible_publish_age or young_releases
            if config.resolver.lockfile_path:
                joined.lockfile = posixpath.normpath(posixpath.join(start, config.resolver.lockfile_path))
            for name, source in config.source.items():
                if source.replace_with:
                    replacements[name] = source.replace_with
                if source.directory:
                    directories[name] = posixpath.join(start, source.directory)
    name = "crates-io"
    while name in replacements:
        name = replacements.pop(name)
    joined.vendored = directories.get(name)
    if young_releases == "deny":
        addresses = joined.registries | {"crates-io": OFFICIAL}
        joined.min_publish_ages = {addresses.get(name, name): age for name, age in ages.items()}
    return joined


def toolchain_for(tree: Tree, folder: str) -> str | None:
    """Returns the Rust version in the toolchain file that rustup would use in `folder`, or None.

    rustup itself is never run, because a project's toolchain file can name code to run.
    """
    for path in (
        posixpath.join(above, name) for above in upwards(folder) for name in ("rust-toolchain", "rust-toolchain.toml")
    ):
        if (content := tree.read(path)) is not None:
            with tree.blaming(path, "toolchain file"):
                return parse_toolchain(content)
    return None


def _with_included(tree: Tree, path: str, including: tuple[str, ...]) -> list[tuple[str, CargoConfig]]:
    """Returns the configuration files that `path` includes, and last that file itself, whose settings win.

    The list is empty if there is no such file.
    """
    if path in including or (content := tree.read(path)) is None:
        return []
    with tree.blaming(path, "configuration of Cargo"):
        config = parse_config(content)
    found = []
    for include in config.include:
        entry = {"path": include} if isinstance(include, str) else include
        included_path = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry["path"]))
        found += (more := _with_included(tree, included_path, (*including, path)))
        if not (more or entry.get("optional")):
            raise CratehouseError(f"{tree.show(path)} includes {tree.show(included_path)}, which cannot be read.")
    return [*found, (path, config)]
