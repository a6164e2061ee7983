"""Writes a lost part of `internal.records` again from the tables that were made from it.

The lines say what the originals said, though they may be spelled differently. They serve only to find the events of the
build that repairs the damage, which reads every source again.
"""

from pathlib import Path

import polars as pl

from cratehouse.common.database import open_database, read_files
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.index.names import registry_of_source
from cratehouse.warehouse.layout import part_path
from cratehouse.warehouse.manifest import SourceState
from cratehouse.warehouse.schema.index import DEPENDENCIES, FEATURES, RECORDS, UNITS, VERSIONS

NEEDED = (VERSIONS, DEPENDENCIES, FEATURES)

# Merging an object into another leaves out its keys that are null.
_RECORDS = """
    WITH deps AS (
        SELECT crate, version, list(json_merge_patch(
            json_object(
                'name', alias, 'req', req, 'features', features, 'optional', optional,
                'default_features', default_features, 'target', target, 'kind', kind
            ),
            json_object('registry', registry, 'package', nullif(regexp_replace(dependency, '.*/', ''), alias)),
            coalesce(extra, '{}')
        ) ORDER BY position) AS deps
        FROM dependencies
        GROUP BY crate, version
    ),
    tables AS (
        SELECT
            crate,
            version,
            to_json(map_from_entries(list((feature, enables)) FILTER (NOT from_features2))) AS features,
            to_json(map_from_entries(list((feature, enables)) FILTER (from_features2))) AS features2
        FROM features
        WHERE NOT implicit
        GROUP BY crate, version
    )
    SELECT crate, version, index_path AS unit, index_path AS path, json_merge_patch(
        '{}',
        json_object(
            'name', regexp_replace(crate, '.*/', ''), 'vers', version, 'deps', coalesce(deps, []), 'cksum', checksum,
            'features', coalesce(features, '{}'), 'features2', features2, 'yanked', yanked, 'links', links,
            'rust_version', rust_version, 'v', nullif(schema_version, 1)
        ),
        coalesce(extra, '{}')
    )::VARCHAR AS record
    FROM versions
    LEFT JOIN deps USING (crate, version)
    LEFT JOIN tables USING (crate, version)
    ORDER BY crate, version
"""


def rewrite_records(snapshot: Path, part: int, sources: list[SourceState]) -> None:
    with open_database() as db:
        for table in NEEDED:
            db.execute(f"CREATE VIEW {table.name} AS FROM {read_files([part_path(snapshot, table.name, part)])}")
        records = pl.DataFrame(db.sql(_RECORDS).to_arrow_table())
    # The tables do not say which source had a release. It is the last one of its registry that has the crate's file.
    versions = VERSIONS.read(snapshot, part)
    records = records.with_columns(registry=versions["registry"] if "registry" in versions else pl.lit(OFFICIAL))
    units = UNITS.read(snapshot) if part_path(snapshot, UNITS.name).exists() else UNITS.empty()
    units = units.with_columns(registry=registry_of_source(sources)).unique(["registry", "unit"], keep="last")
    any_source = pl.col("registry").replace_strict({state.registry: number for number, state in enumerate(sources)})
    records = records.join(units, on=["registry", "unit"], how="left", maintain_order="left").with_columns(
        pl.col("source").fill_null(any_source),
        size=pl.col("record").str.len_bytes(),
        line=0,
        sidecar=False,
        canonical=False,
        winner=True,
    )
    RECORDS.write(records, snapshot, part)
