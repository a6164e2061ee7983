"""Tells Prefect which tables a build changed, so that other deployments can be triggered by them."""

import re

from prefect.events import emit_event

from cratehouse.models.lineage import Lineage
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest

# Prefect refuses an event with more than 100 related resources, and adds some of its own.
_MOST_INPUTS = 80


def asset_key(data: DataFolder, table: str) -> str:
    """It has no host's name, because any worker of a pool may build the same folder."""
    return "cratehouse:/" + re.sub(r"[^\w/.-]", "_", f"{data.root}/{table}")


def emit_materializations(data: DataFolder, manifest: Manifest, tables: list[str]) -> None:
    """These are the events of Prefect's `@materialize`, which would add a task run for each table."""
    lineage, descriptions = Lineage(manifest), {entry.name: entry.description for entry in manifest.entries}
    for table in tables:
        inputs = lineage.tables_read(table)[:_MOST_INPUTS]
        emit_event(
            "prefect.asset.materialization.succeeded",
            resource={
                "prefect.resource.id": asset_key(data, table),
                "prefect.resource.name": table,
                "prefect.asset.description": descriptions[table],
            },
            related=[
                *({"prefect.resource.id": asset_key(data, each), "prefect.resource.role": "asset"} for each in inputs),
                {"prefect.resource.id": "cratehouse", "prefect.resource.role": "asset-materialized-by"},
            ],
            payload={"snapshot": manifest.id, "rows": manifest.row_counts[table]},
        )
