"""Makes a plan's changes in a project's files: all of them, or none."""

import os
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cratehouse.audit.fixes.trials import Trial
from cratehouse.audit.model import Plan
from cratehouse.common import signals
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replace_together
from cratehouse.exporting.cargo_lock import HEADER, cargo_lock, lockfile_version
from cratehouse.ingest.projects.search import Project
from cratehouse.ingest.projects.trees import Disk
from cratehouse.parsing.manifest import Place


def write_plan(disk: Disk, project: Project, plan: Plan, trial: Trial) -> None:
    """Notes the files in `plan`. `disk` is what read the project.

    Raises `CratehouseError`, and changes nothing, where we cannot vouch that Cargo would write the same.
    """
    if reason := plan.doubt or _obstacle(project, trial):
        raise CratehouseError(f"{project.path} was not written. {reason} Run the plan's commands with Cargo instead.")

    def refuse_changed_files() -> None:
        workspace = project.workspace
        folders = {workspace.folder, *(each.folder for each in (*workspace.members, *workspace.others))}
        for file in (*sorted(f"{folder}/Cargo.toml" for folder in folders), project.lockfile_path):
            if disk.has_changed(file):
                raise CratehouseError(
                    f"{disk.show(file)} has changed since it was read, so nothing was written. Try again."
                )

    refuse_changed_files()
    # The lockfile comes last. If the power fails in between, Cargo brings it in line with the manifests.
    path, texts = Path(project.lockfile_path), dict[Path, str]()
    for place, req in trial.raises.items():
        manifest = Path(place.folder) / "Cargo.toml"
        texts[manifest] = _edited(texts.get(manifest) or _text(manifest), manifest, place, req)
    texts[path] = _lockfile_text(project, trial, _text(path) if project.lockfile else HEADER)
    for file in filter(Path.exists, texts):
        _refuse_another_users(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with signals.held_back(*signals.STOPPING):
        replace_together({file: text.encode() for file, text in texts.items()}, refuse_changed_files)
        plan.written, plan.written_files = True, [disk.show(str(file)) for file in texts]


def _refuse_another_users(file: Path) -> None:
    """Only root can give a new file to another user, or to a group that it is not in."""
    found, groups = file.stat(), {os.getegid(), *os.getgroups()}
    if os.geteuid() and not (found.st_uid == os.geteuid() and found.st_gid in groups and os.access(file, os.W_OK)):
        raise CratehouseError(f"{file} is read-only for you, or would lose its owner or group, so nothing was written.")


def _obstacle(project: Project, trial: Trial) -> str | None:
    lockfile, workspace = trial.lockfile, project.workspace
    if not workspace.is_whole or Path(project.lockfile_path).name != "Cargo.lock":
        return "It is not the lockfile of a workspace whose manifests can all be read."
    if lockfile.replacements or (project.lockfile and not project.lockfile.format):
        return "It has a `[replace]`, or entries of an early Cargo."
    for patch in workspace.patches:
        if patch.crate not in {
            each.crate for each in (*lockfile.dependencies, *lockfile.unused_patches) if not each.is_published
        }:
            return f"The patch of {patch.crate} is not locked yet."
    checksums = trial.resolver.with_checksums(lockfile).checksums
    for package, crate in lockfile.crates.items():
        if package.source != trial.resolver.source_of(crate) or "://" not in (package.source or ""):
            return f"{package} comes from an address that the warehouse does not know."
        if package not in checksums:
            return f"The index has no checksum for {package}."
    return None


def _lockfile_text(project: Project, trial: Trial, before: str) -> str:
    """The file keeps its version, its opening comments and its line endings, so that it differs only by the plan."""
    lockfile, old = trial.resolver.with_checksums(trial.lockfile), project.lockfile
    if old and set(old.unused_patches) == set(lockfile.unused_patches):
        lockfile = replace(lockfile, unused_patches=old.unused_patches)
    mark = "\ufeff" * before.startswith("\ufeff")
    comments = takewhile(lambda line: line.startswith("#"), before.removeprefix(mark).splitlines())
    version = (old and old.format) or lockfile_version(project.workspace.rust_version)
    text = mark + cargo_lock(trial.resolver, lockfile, version, "".join(f"{line}\n" for line in comments))
    return text.replace("\n", "\r\n") if "\r\n" in before else text


def _edited(text: str, path: Path, place: Place, req: str) -> str:
    mark = "\ufeff" * text.startswith("\ufeff")
    try:
        table: Any = (document := tomlkit.parse(text.removeprefix(mark)))
        for key in place.table:
            table = table[key]
        table, key = (table, place.key) if isinstance(table[place.key], str) else (table[place.key], "version")
        table[key] = tomlkit.string(req, literal=bool(re.match("'", table[key].as_string())))
    except (TOMLKitError, KeyError) as error:
        raise CratehouseError(f"{path} cannot be edited, so nothing was written: {error}") from None
    return mark + tomlkit.dumps(document)


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise CratehouseError(f"{path} is not UTF-8, as Cargo needs it to be. Nothing was written.") from None
