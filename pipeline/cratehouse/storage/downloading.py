"""Puts a snapshot's files into a new folder of a data folder, and gets only those that the data folder lacks."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import cores, threaded
from cratehouse.common.terminal import progress
from cratehouse.storage.client import TRANSFERS
from cratehouse.warehouse import integrity, snapshots
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest, Part


def link_known_files(data: DataFolder, manifest: Manifest, target: Path) -> list[Part]:
    """Links into `target` those files of `manifest` that a snapshot of the data folder holds intact.

    Returns the other files, each content once.
    """
    known: dict[str, Path] = {}
    for snapshot in snapshots.retained(data):
        with suppress(CratehouseError):
            known |= {part.sha256: snapshot / part.file for part in Manifest.load(snapshot).parts}

    def is_linked(part: Part) -> bool:
        if is_known := part.sha256 in known and integrity.is_intact(known[part.sha256], part):
            (target / part.file).hardlink_to(known[part.sha256])
        return is_known

    for folder in {(target / part.file).parent for part in manifest.parts}:
        folder.mkdir(parents=True, exist_ok=True)
    distinct = [same[0] for same in _by_content(manifest)]
    return [part for part, linked in zip(distinct, threaded(is_linked, distinct, cores()), strict=True) if not linked]


def complete(manifest: Manifest, target: Path, missing: list[Part], get: Callable[[Part, Path], None]) -> None:
    """Has `get` write each `missing` file into `target`, and gives all files the times that the manifest lists.

    With those times a build does not compute their checksums again. `get` may leave out a file that is lost.
    """
    with progress("files fetched", len(missing)) as advance:
        for _ in threaded(lambda part: get(part, target / part.file), missing, TRANSFERS):
            advance(1)
    for same in _by_content(manifest):
        if (first := target / same[0].file).exists():
            for part in same[1:]:
                shutil.copyfile(first, target / part.file)
            for part in same:
                os.utime(target / part.file, ns=(part.modified_ns, part.modified_ns))


def _by_content(manifest: Manifest) -> list[list[Part]]:
    """Groups a snapshot's files by their checksum. The empty files of one table are all alike."""
    groups = defaultdict(list)
    for part in manifest.parts:
        groups[part.sha256].append(part)
    return list(groups.values())
