"""Makes a sound copy of a damaged snapshot for a build to start from. The snapshot itself is not touched."""

import shutil
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.warehouse import integrity, snapshots
from cratehouse.warehouse.integrity import Damage
from cratehouse.warehouse.layout import DataFolder, new_part, part_path, parts, table_folder
from cratehouse.warehouse.manifest import Entry, Manifest, Snapshot
from cratehouse.warehouse.recovery import HOW_TO_ACCEPT_LOSS
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.schema.index import RECORDS, UNITS


def repaired(
    data: DataFolder, snapshot: Snapshot, copy: Path, accept_loss: bool, unwanted: Container[str]
) -> tuple[Snapshot, dict[int, str]]:
    """Returns `snapshot` if it is undamaged, and otherwise a repaired copy of it, made of hard links in `copy`.

    The second result has the checksum of each lost file of `internal.records` (the raw index lines), by the file's
    number. The build has to reconstruct those files. Lost history is an error unless `accept_loss` is set, or its
    table is among the `unwanted` ones that `--reset` drops. The rows of an incremental model count as history.
    """
    manifest = snapshot.manifest
    damage = {(found.table, found.number): found for found in integrity.find_damage(snapshot, "modified")}
    listed = {entry.name: entry.parts for entry in manifest.entries}
    has_strays = any(len(parts(snapshot.path, table)) > len(files) for table, files in listed.items())
    if not damage and not has_strays and Manifest.has_both_copies(snapshot.path):
        return snapshot, {}

    older = [folder for folder in reversed(snapshots.retained(data)) if folder.name < manifest.id]
    lost = []
    for table, files in listed.items():
        for number, part in enumerate(files):
            sound: Path | None = part_path(snapshot.path, table, number)
            if damaged := damage.get((table, number)):
                others = (path for folder in older for path in parts(folder, table))
                sound = next((path for path in others if integrity.is_intact(path, part)), None)
                if sound:
                    log.warning(f"{damaged}. It is restored from {sound}.")
                else:
                    lost.append(damaged)
            if sound:
                new_part(copy, table, number).hardlink_to(sound)

    histories = {entry.name: entry for entry in manifest.entries if entry.accumulates or entry.name in HISTORIES}
    lost_records = {}
    for damaged in lost:
        is_log = damaged.table in TABLES and TABLES[damaged.table].is_history
        if (is_log or damaged.table in histories) and not (accept_loss or damaged.table in unwanted):
            raise CratehouseError(
                f"{damaged}. It is a part of `{damaged.table}`, which cannot be rebuilt, and no older snapshot holds "
                f"it. {HOW_TO_ACCEPT_LOSS}"
            )
        if is_log:
            _give_up_part(damaged, older, copy)
        elif damaged.table in histories:
            _go_back(damaged, histories[damaged.table], older, copy)
        else:
            log.warning(f"{damaged}. All tables are built again.")
        if damaged.table == RECORDS.name:
            RECORDS.write(RECORDS.empty(), copy, damaged.number)
            lost_records[damaged.number] = listed[RECORDS.name][damaged.number].sha256

    if lost_records and accept_loss:
        # With no list of sources to compare, the build is a new baseline, and needs no earlier records.
        manifest, lost_records = replace(manifest, sources=[]), {}
    if not parts(copy, UNITS.name):
        # A build finds the units that are gone by comparing with the last ones. No real fingerprint is empty.
        named = RECORDS.scan(copy).select("source", "unit").unique().with_columns(fingerprint=pl.lit(""))
        UNITS.write(named.collect(), copy)
    # Without a fingerprint of the code, the build reuses nothing, and so publishes a sound snapshot.
    return Snapshot(copy, replace(manifest, code="")), lost_records


def _go_back(damage: Damage, table: Entry, older: list[Path], copy: Path) -> None:
    """Replaces a damaged history or incremental model in `copy` by the whole table from the newest `older` snapshot.

    Its rows move between its Parquet files from build to build, so files of different snapshots cannot be mixed. Rows
    from a time when the model had another key may repeat today's, and are not taken.
    """
    for path in older:
        with suppress(CratehouseError):
            entries = Manifest.load(path).entries
            files = [part for old in entries if (old.name, old.key) == (table.name, table.key) for part in old.parts]
            if files and all(integrity.is_intact(path / part.file, part) for part in files):
                shutil.rmtree(table_folder(copy, damage.table), ignore_errors=True)
                for number, part in enumerate(files):
                    new_part(copy, damage.table, number).hardlink_to(path / part.file)
                log.warning(f"{damage}. `{damage.table}` goes on from {path.name}, and what came after is lost.")
                return
    after = (
        "only the query can give them again"
        if table.is_incremental
        else "those that still stand begin again with this build"
    )
    log.warning(f"{damage}. Its rows are lost, and {after}.")


def _give_up_part(damage: Damage, older: list[Path], copy: Path) -> None:
    """Replaces a lost Parquet file of a table of events by that file's rows in an older snapshot, or else by none."""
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
