"""Tells Prefect which tables a build changed, so that other deployments can be triggered by them."""

import re
import textwrap

from prefect.assets import Asset, AssetProperties, add_asset_metadata, materialize
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from cratehouse.builder.run import Run
from cratehouse.models.lineage import Lineage

# Prefect refuses an event with more than 100 related resources, and adds some of its own.
_MOST_INPUTS = 80
# Prefect refuses a label of an event that is longer than this.
_LONGEST_DESCRIPTION = 500


def materialize_changed_tables(run: Run, wait_for: object) -> None:
    """Runs a `@materialize` task for each table that the build has published with other files than before."""
    if not (FlowRunContext.get() and run.changed_tables and (manifest := run.manifest)):
        return
    lineage, descriptions = Lineage(manifest), {entry.name: entry.description for entry in manifest.entries}
    place = "/" + run.data.url.replace("://", "/") if run.data.url else run.data.root

    def asset(table: str) -> Asset:
        # The key has no host's name, because any worker of a pool may build the same folder.
        key = "cratehouse:/" + re.sub(r"[^\w/.-]", "_", f"{place}/{table}")
        description = textwrap.shorten(descriptions[table], _LONGEST_DESCRIPTION)
        return Asset(key=key, properties=AssetProperties(name=table, description=description))

    def announce(table: str) -> None:
        # The task takes no argument. Prefect draws edges by `id()`, which a text can share with a freed result.
        @materialize(
            asset(table),
            by="cratehouse",
            asset_deps=[asset(name) for name in lineage.tables_read(table)[:_MOST_INPUTS]],
            task_run_name=lambda: f"asset {table}",
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def materialize_table() -> None:
            """Announce a table of the new snapshot."""
            add_asset_metadata(asset(table), {"snapshot": manifest.id, "rows": manifest.row_counts[table]})

        materialize_table(wait_for=[wait_for])

    for table in run.changed_tables:
        announce(table)
