"""Makes a sound copy of a damaged snapshot for a build to start from. The snapshot itself is not touched."""

import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.ingest.index import lost_records
from cratehouse.warehouse import integrity, snapshots
from cratehouse.warehouse.integrity import Damage
from cratehouse.warehouse.layout import DataFolder, keep_table, new_part, part_path, parts, table_folder
from cratehouse.warehouse.manifest import Manifest, Snapshot
from cratehouse.warehouse.recovery import HOW_TO_ACCEPT_LOSS
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.schema.index import RECORDS, UNITS


def repaired(data: DataFolder, snapshot: Snapshot, copy: Path, accept_loss: bool) -> Snapshot:
    """Returns `snapshot` if nothing is wrong with it, and otherwise a snapshot of hard links in the folder `copy`."""
    manifest = snapshot.manifest
    damage = {(each.table, each.number): each for each in integrity.find_damage(snapshot, "modified")}
    listed = {entry.name: entry.parts for entry in manifest.entries}
    has_strays = any(len(parts(snapshot.path, table)) > len(files) for table, files in listed.items())
    if not damage and not has_strays and Manifest.has_both_copies(snapshot.path):
        return snapshot

    older = [each for each in reversed(snapshots.retained(data)) if each.name < manifest.id]
    lost = []
    for table, files in listed.items():
        for number, part in enumerate(files):
            sound: Path | None = part_path(snapshot.path, table, number)
            if damaged := damage.get((table, number)):
                others = (path for each in older for path in parts(each, table))
                sound = next((path for path in others if integrity.is_intact(path, part)), None)
                if sound:
                    log.warning(f"{damaged}. It is restored from {sound}.")
                else:
                    lost.append(damaged)
            if sound:
                new_part(copy, table, number).hardlink_to(sound)
    if not lost:
        return Snapshot(copy, manifest)

    histories = {*HISTORIES, *(entry.name for entry in manifest.entries if entry.history_key is not None)}
    for each in lost:
        is_log = each.table in TABLES and TABLES[each.table].is_history
        if (is_log or each.table in histories) and not accept_loss:
            raise CratehouseError(
                f"{each}. It is a part of `{each.table}`, which cannot be rebuilt, and no older snapshot holds it. "
                + HOW_TO_ACCEPT_LOSS
            )
        if is_log:
            _give_up_part(each, older, copy)
        elif each.table in histories:
            _go_back(each, older, copy)
        else:
            log.warning(f"{each}. All tables are built again.")
    # Without a code fingerprint, the build reuses nothing.
    return Snapshot(copy, _with_baseline(replace(manifest, code=""), lost, copy, accept_loss))


def _go_back(damage: Damage, older: list[Path], copy: Path) -> None:
    """The rows of a `_history` table move between its parts, so parts of two snapshots cannot be mixed."""
    for path in older:
        with suppress(CratehouseError):
            files = [
                part for entry in Manifest.load(path).entries if entry.name == damage.table for part in entry.parts
            ]
            if files and all(integrity.is_intact(path / part.file, part) for part in files):
                shutil.rmtree(table_folder(copy, damage.table), ignore_errors=True)
                keep_table(path, copy, damage.table)
                log.warning(f"{damage}. `{damage.table}` goes on from {path.name}, and what came after is lost.")
                return
    log.warning(f"{damage}. Its rows are lost, and those that still stand begin again with this build.")


def _give_up_part(damage: Damage, older: list[Path], copy: Path) -> None:
    """An older snapshot may still hold the part as it was before its latest rows were added."""
    table = TABLES[damage.table]
    rows = table.empty()
    for snapshot in older:
        if integrity.is_whole(part_path(snapshot, table.name, damage.number)):
            # A file with a wrong checksum can look whole, and an older snapshot may share that very file.
            shared = damage.path.exists() and damage.path.samefile(part_path(snapshot, table.name, damage.number))
            if not shared:
                rows = table.read(snapshot, damage.number)
                break
    table.write(rows, copy, damage.number)
    log.warning(f"{damage}. {len(rows):,} of its rows were found in an older snapshot, and any others are lost.")


def _with_baseline(manifest: Manifest, lost: list[Damage], copy: Path, accept_loss: bool) -> Manifest:
    """Events are found by comparing with the previous records and units, so those are worked out again."""
    lost_parts = {(each.table, each.number) for each in lost}
    for each in (each for each in lost if each.table == RECORDS.name):
        if lost_parts.isdisjoint((table.name, each.number) for table in lost_records.NEEDED):
            lost_records.rewrite_records(copy, each.number, manifest.sources)
        elif accept_loss:
            return replace(manifest, sources=[])
        else:
            raise CratehouseError(
                f"{each}, and so are the tables made from it. Without it, what changed since the last build cannot be "
                f"added to `events`. {HOW_TO_ACCEPT_LOSS}"
            )
    if any(each.table in (RECORDS.name, UNITS.name) for each in lost):
        known = UNITS.empty() if (UNITS.name, 0) in lost_parts else UNITS.read(copy)
        named = RECORDS.scan(copy).select("source", "unit").unique().with_columns(fingerprint=pl.lit("")).collect()
        UNITS.write(pl.concat([known, named]).unique(["source", "unit"], keep="first"), copy)
    return manifest
