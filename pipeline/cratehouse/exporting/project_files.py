"""Writes a project's new lockfile and raised requirements: all of them, or none."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cratehouse.common import signals
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replace_together
from cratehouse.exporting.cargo_lock import HEADER, cargo_lock, lockfile_version
from cratehouse.ingest.projects.search import Project
from cratehouse.ingest.projects.trees import Disk
from cratehouse.parsing.manifest import Place
from cratehouse.resolution import Lockfile, Resolver


def write_project(
    disk: Disk,
    resolver: Resolver,
    project: Project,
    lockfile: Lockfile,
    raises: Mapping[Place, str],
    doubt: str | None,
    written: list[str],
) -> None:
    """Writes the lockfile and the manifests, and adds their names to `written` before any signal can interrupt.

    `disk` is the reader that read the project, and knows whether a file has changed since. Raises `CratehouseError`,
    and changes nothing, unless we are sure that Cargo would write the same.
    """
    if reason := doubt or _obstacle(resolver, project, lockfile):
        raise CratehouseError(f"{project.path} was not written. {reason} Run the plan's commands with Cargo instead.")

    def refuse_changed_files() -> None:
        workspace = project.workspace
        folders = {workspace.folder, *(package.folder for package in (*workspace.members, *workspace.others))}
        for file in (*sorted(f"{folder}/Cargo.toml" for folder in folders), project.lockfile_path):
            if disk.has_changed(file):
                raise CratehouseError(
                    f"{disk.show(file)} has changed since it was read, so nothing was written. Try again."
                )

    refuse_changed_files()
    # The lockfile comes last. If the power fails in between, Cargo brings it in line with the manifests.
    path, texts = Path(project.lockfile_path), dict[Path, str]()
    for place, req in raises.items():
        manifest = Path(place.folder) / "Cargo.toml"
        texts[manifest] = _edited(texts.get(manifest) or _text(manifest), manifest, place, req)
    texts[path] = _lockfile_text(resolver, project, lockfile, _text(path) if project.lockfile else HEADER)
    for file in filter(Path.exists, texts):
        _refuse_another_users(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with signals.held_back(*signals.STOPPING):
        replace_together({file: text.encode() for file, text in texts.items()}, refuse_changed_files)
        written += [disk.show(str(file)) for file in texts]


def _refuse_another_users(file: Path) -> None:
    """Raises an error if the file is read-only, or if replacing it would change its owner or group.

    Only root can give a new file to another user, or to a group that it is not in.
    """
    found, groups = file.stat(), {os.getegid(), *os.getgroups()}
    if os.geteuid() and not (found.st_uid == os.geteuid() and found.st_gid in groups and os.access(file, os.W_OK)):
        raise CratehouseError(f"{file} is read-only for you, or would lose its owner or group, so nothing was written.")


def _obstacle(resolver: Resolver, project: Project, lockfile: Lockfile) -> str | None:
    """Returns why we cannot write this lockfile exactly as Cargo would, or None if we can."""
    workspace = project.workspace
    if not workspace.is_whole or Path(project.lockfile_path).name != "Cargo.lock":
        return "It is not the lockfile of a workspace whose manifests can all be read."
    if lockfile.replacements or (project.lockfile and not project.lockfile.format):
        return "It has a `[replace]`, or entries of an early Cargo."
    for patch in workspace.patches:
        if patch.crate not in {
            each.crate for each in (*lockfile.dependencies, *lockfile.unused_patches) if not each.is_published
        }:
            return f"The patch of {patch.crate} is not locked yet."
    checksums = resolver.with_checksums(lockfile).checksums
    for package, crate in lockfile.crates.items():
        if package.source != resolver.source_of(crate) or "://" not in (package.source or ""):
            return f"{package} comes from an address that the warehouse does not know."
        if package not in checksums:
            return f"The index has no checksum for {package}."
    return None


def _lockfile_text(resolver: Resolver, project: Project, lockfile: Lockfile, before: str) -> str:
    """Returns the new text of `Cargo.lock`, which keeps the version, comments and line endings of `before`."""
    lockfile, old = resolver.with_checksums(lockfile), project.lockfile
    if old and set(old.unused_patches) == set(lockfile.unused_patches):
        lockfile = replace(lockfile, unused_patches=old.unused_patches)
    mark = _byte_order_mark(before)
    comments = takewhile(lambda line: line.startswith("#"), before.removeprefix(mark).splitlines())
    version = (old and old.format) or lockfile_version(project.workspace.rust_version)
    text = mark + cargo_lock(resolver, lockfile, version, "".join(f"{line}\n" for line in comments))
    return text.replace("\n", "\r\n") if "\r\n" in before else text


def _edited(text: str, path: Path, place: Place, req: str) -> str:
    mark = _byte_order_mark(text)
    try:
        table: Any = (document := tomlkit.parse(text.removeprefix(mark)))
        for key in place.table:
            table = table[key]
        table, key = (table, place.key) if isinstance(table[place.key], str) else (table[place.key], "version")
        table[key] = tomlkit.string(req, literal=table[key].as_string().startswith("'"))
    except (TOMLKitError, KeyError) as error:
        raise CratehouseError(f"{path} cannot be edited, so nothing was written: {error}") from None
    return mark + tomlkit.dumps(document)


def _byte_order_mark(text: str) -> str:
    return "\ufeff" if text.startswith("\ufeff") else ""


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise CratehouseError(f"{path} is not UTF-8, as Cargo needs it to be. Nothing was written.") from None
