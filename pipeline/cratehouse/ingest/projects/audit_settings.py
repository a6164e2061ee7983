"""Finds a project's settings for cargo-audit and cargo-deny where those tools find them."""

import posixpath

from cratehouse.ingest.projects.trees import Tree, upwards
from cratehouse.parsing.audit_settings import AuditSettings, parse_audit_settings

_DENY_FILES = ("deny.toml", ".deny.toml", ".cargo/deny.toml", ".config/deny.toml")


def audit_settings(tree: Tree, root: str, start: str) -> list[AuditSettings]:
    """Returns the first `audit.toml` and the first `deny.toml` that their tools would find for a project.

    `root` is the workspace's root. `start` is the folder that the user named, which may be that of a workspace member.
    """
    paths = [posixpath.join(folder, ".cargo/audit.toml") for folder in (start, root)]
    if tree.cargo_home:
        paths.append(posixpath.join(tree.cargo_home, "audit.toml"))
    deny_paths = [posixpath.join(folder, name) for folder in upwards(start) + upwards(root) for name in _DENY_FILES]
    return _first(tree, root, paths) + _first(tree, root, deny_paths)


def _first(tree: Tree, root: str, paths: list[str]) -> list[AuditSettings]:
    """Returns a list with the settings in the first of `paths` that exists, or an empty list."""
    for path in paths:
        if (content := tree.read(path)) is not None:
            is_shared = posixpath.dirname(path) == tree.cargo_home
            origin = path if is_shared else posixpath.relpath(path, root)
            with tree.blaming(path, "file of audit settings"):
                return [parse_audit_settings(content, origin, tree.show(path), is_shared)]
    return []
