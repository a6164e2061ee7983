from typing import Annotated

import typer

from cratehouse.builder.options import as_typed
from cratehouse.builder.summary import count_lines
from cratehouse.cli import options
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable, time_and_age
from cratehouse.connection import connect, published_snapshot
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.integrity import find_damage
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest, Snapshot
from cratehouse.warehouse.stale_inputs import stale_inputs


def status(
    verify: Annotated[bool, typer.Option("--verify", help="Check the checksum of every file.")] = False,
    data: options.Data = None,
) -> None:
    """Show the sources, the snapshot and its age, row counts, rejects and the last error.

    Example: `cratehouse status --data /srv/cratehouse`
    """
    folder = DataFolder.at(data)
    snapshot, outcome = published_snapshot(folder), last_outcome(folder)
    fields = [("Data folder", str(folder.root))]
    manifest = Manifest.load(snapshot) if snapshot else None
    damage = []
    if snapshot and manifest:
        fields.append(
            ("Snapshot", f"{manifest.id}, format {manifest.format_version}, built {time_and_age(manifest.created_at)}")
        )
        for source in manifest.sources:
            revision = f" at {source.revision[:12]}" if source.revision else ""
            fields.append(("Source", f"{source.name} ({source.kind}{revision})"))
        fields += [("Option", option) for option in as_typed(manifest.settings | {"sources": []})]
        fields += [("Earlier", each.name) for each in reversed(snapshots.retained(folder)) if each.name < manifest.id]
        damage = find_damage(Snapshot(snapshot, manifest), "all" if verify else "none")
        fields += [("Damaged", str(each)) for each in damage]
        fields += [("Out of date", sentence) for sentence in ([] if damage else _stale_inputs(folder))]
    if outcome:
        fields.append(
            ("Last build", f"{'did not succeed' if outcome.error else 'succeeded'}, {time_and_age(outcome.time)}")
        )
        fields += [("Last error", " ".join(outcome.error.split()))] if outcome.error else []
    for label, value in fields:
        print(f"{label:<12} {printable(credentials.redact(value))}")
    if not manifest:
        raise CratehouseError("There is no warehouse here yet. Run `cratehouse build`, or pass --data.")
    print("Rows", *map(printable, count_lines(manifest.row_counts)), sep="\n")
    if damage:
        raise CratehouseError(
            "The snapshot is damaged. Delete any file whose checksum is wrong, and run `cratehouse build` to repair it."
        )
    if verify:
        print(
            f"All {sum(len(entry.parts) for entry in manifest.entries):,} checksums are right."
            if manifest.format_version > 1
            else "All files are whole. Format 1 has no checksums, and the next build adds them."
        )


def _stale_inputs(folder: DataFolder) -> list[str]:
    """`status` also has to work while the catalog cannot be opened."""
    try:
        with connect(folder.root) as db:
            return list(stale_inputs(db).values())
    except CratehouseError as error:
        log.warning(str(error))
        return []
