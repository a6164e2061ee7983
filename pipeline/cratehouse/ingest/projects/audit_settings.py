"""Finds a project's settings for cargo-audit and cargo-deny where those tools find them."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.trees import Tree
from cratehouse.parsing.audit_settings import AuditSettings, parse_audit_settings
from cratehouse.parsing.toml_file import Invalid

_DENY_FILES = ("deny.toml", ".deny.toml", ".cargo/deny.toml", ".config/deny.toml")


def audit_settings(tree: Tree, root: str, start: str) -> Iterator[AuditSettings]:
    """`start` is the folder that was named, which may be a member's. Each tool reads the first file it finds."""
    own = [posixpath.join(folder, ".cargo/audit.toml") for folder in (start, root)]
    yield from _first(tree, root, [*own, *([posixpath.join(tree.cargo_home, "audit.toml")] if tree.cargo_home else [])])
    upwards = (str(folder) for each in (start, root) for folder in (PurePosixPath(each), *PurePosixPath(each).parents))
    yield from _first(tree, root, (posixpath.join(folder, name) for folder in upwards for name in _DENY_FILES))


def _first(tree: Tree, root: str, paths: Iterable[str]) -> list[AuditSettings]:
    for path in paths:
        if (content := tree.read(path)) is not None:
            is_shared = posixpath.dirname(path) == tree.cargo_home
            try:
                return [
                    parse_audit_settings(
                        content, path if is_shared else posixpath.relpath(path, root), tree.show(path), is_shared
                    )
                ]
            except Invalid as cause:
                raise CratehouseError(
                    f"The ignore list or another setting in {tree.show(path)} cannot be read: {cause}."
                ) from None
    return []
