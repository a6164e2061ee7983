from datetime import UTC, datetime

from cratehouse.builder.options import as_typed
from cratehouse.builder.summary import count_lines
from cratehouse.cli import options
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import printable
from cratehouse.connection import published_snapshot
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest


def status(data: options.Data = None) -> None:
    """Show the sources, the snapshot and its age, row counts, rejects and the last error.

    Example: `cratehouse status --data /srv/cratehouse`
    """
    folder = DataFolder.at(data)
    snapshot, outcome = published_snapshot(folder), last_outcome(folder)
    fields = [("Data folder", str(folder.root))]
    manifest = Manifest.load(snapshot) if snapshot else None
    if manifest:
        fields.append(
            ("Snapshot", f"{manifest.id}, format {manifest.format_version}, built {_age(manifest.created_at)}")
        )
        for source in manifest.sources:
            revision = f" at {source.revision[:12]}" if source.revision else ""
            fields.append(("Source", f"{source.name} ({source.kind}{revision})"))
        fields += [("Option", option) for option in as_typed(manifest.settings | {"sources": []})]
        fields += [("Earlier", each.name) for each in reversed(snapshots.retained(folder)) if each.name < manifest.id]
    if outcome:
        fields.append(("Last build", f"{'did not succeed' if outcome.error else 'succeeded'}, {_age(outcome.time)}"))
        fields += [("Last error", " ".join(outcome.error.split()))] if outcome.error else []
    for label, value in fields:
        print(f"{label:<12} {printable(value)}")
    if not manifest:
        raise CratehouseError("There is no warehouse here yet. Run `cratehouse build`, or pass --data.")
    print("Rows", *map(printable, count_lines(manifest.row_counts)), sep="\n")


def _age(time: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - time).total_seconds()))
    unit, size = next(
        (each for each in (("days", 86400), ("hours", 3600), ("minutes", 60)) if seconds >= 2 * each[1]), ("seconds", 1)
    )
    return f"{time:%Y-%m-%d %H:%M:%S} UTC ({seconds // size} {unit} ago)"
