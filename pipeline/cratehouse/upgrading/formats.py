"""The columns and tables that earlier releases of Cratehouse did not write, and how an upgrade fills them in.

A column that is added to a table of `warehouse/schema/` needs a line in `NEW_COLUMNS`, and a new table one in
`NEW_TABLES`. The solver's tables and the SQL models need none, because they are worked out again. A `_history` table
needs none, because it begins by itself.
"""

from collections.abc import Callable
from datetime import UTC
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from cratehouse.common.locations import OFFICIAL, advisory_databases
from cratehouse.ingest.advisories.table import write_advisories
from cratehouse.ingest.index.names import plain
from cratehouse.ingest.index.registries import registry_rows
from cratehouse.models.row_tests import key_and_reference_tests
from cratehouse.parsing.advisory import database_of, id_of_unreadable
from cratehouse.parsing.severity import rate
from cratehouse.warehouse import deliveries, integrity
from cratehouse.warehouse.layout import DataFolder, part_path, parts
from cratehouse.warehouse.manifest import BuildFailure, Entry, Manifest, Part, Snapshot
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.advisories import ADVISORIES, ADVISORY_RECORDS
from cratehouse.warehouse.schema.history import TEST_RESULTS
from cratehouse.warehouse.schema.index import VERSIONS
from cratehouse.warehouse.schema.projects import PROJECTS


def _registries(old: Snapshot) -> pl.DataFrame:
    return registry_rows(old.manifest.sources, {OFFICIAL: old.manifest.row_counts["crates"]})


def _checks(old: Snapshot) -> pl.DataFrame:
    """Makes the rows of `test_results` for an old snapshot that lacks it: a pass for each key and each reference.

    Earlier releases of Cratehouse ran those tests, and published a snapshot only if all passed.
    """
    tables = (entry for entry in old.manifest.entries if entry.kind == "table")
    tests = (test for entry in tables for test in key_and_reference_tests(entry.name, entry.key, entry.references))
    return pl.DataFrame([test.result(0) for test in tests], TEST_RESULTS.columns, orient="row")


def _advisory_records(old: Snapshot) -> pl.DataFrame:
    """The rows of `internal.advisory_records`. Earlier releases read one database, in RustSec's format."""
    locations = advisory_databases(old.manifest.settings)
    if not locations or not parts(old.path, ADVISORIES.name):
        return ADVISORY_RECORDS.empty()
    rows = ADVISORIES.read(old.path)
    new = {name: NEW_COLUMNS[f"advisories.{name}"] for name in ADVISORIES.columns if name not in rows.columns}
    return rows.with_columns(**new, source=pl.lit(locations[0]), path="advisory", modified_at=None)


def _no_rows(table: str) -> Callable[[Snapshot], pl.DataFrame]:
    """Returns a function that makes the table with no rows, for an old snapshot from before its input was supported."""
    return lambda old: TABLES[table].empty()


# Format 1 took every source for crates.io, and followed no dependency that names a registry.
NEW_COLUMNS: dict[str, pl.Expr] = {
    "versions.registry": pl.lit(OFFICIAL),
    "internal.sources.registry": pl.lit(OFFICIAL),
    "dependencies.dependency_registry": pl.when(pl.col("registry").is_null()).then(pl.lit(OFFICIAL)),
    "advisories.score": pl.col("cvss").map_elements(lambda vector: rate(vector)[0], pl.Float64),
    "advisories.severity": pl.col("cvss").map_elements(lambda vector: rate(vector)[1], pl.String),
    "advisories.database": pl.col("advisory").map_elements(database_of, pl.String),
    "advisories.flaw": pl.col("advisory"),
    "internal.unreadable_advisories.advisory": pl.struct("path", "raw").map_elements(
        lambda row: id_of_unreadable(row["path"], row["raw"]), pl.String
    ),
}
NEW_TABLES: dict[str, Callable[[Snapshot], pl.DataFrame]] = {
    "registries": _registries,
    "internal.advisory_records": _advisory_records,
    "test_results": _checks,
    "projects": _no_rows("projects"),
    "project_packages": _no_rows("project_packages"),
    "project_edges": _no_rows("project_edges"),
    "project_findings": _no_rows("project_findings"),
    "project_events": _no_rows("project_events"),
    # The next build reads the projects, without which no plan can be made.
    "project_plans": _no_rows("project_plans"),
}

# The first two releases did not mark the user's models. Those follow the last of the shipped ones.
_SHIPPED_IN_FORMAT_1 = """
    advisories advisory_exposure affected_versions broken_by_yanks compatible_range crate_metadata crate_owners crates
    dependencies dependency_paths dependent_versions dependents dependents_by_month dependents_by_version
    dependents_without_defaults duplicate_packages enabled_dependencies enabled_features events exposure
    exposure_by_downloads feature_requests feature_usage feature_values features holdouts lockfile_licenses lockfiles
    lockstep_crates new_crate_adoptions potential_dependents rejects release_cadence release_changes removed_versions
    requirements resolutions resolve rust_version_conflicts rust_version_distribution semver_key semver_matches
    shared_links single_owner_crates transitive_dependents unfixable_exposure version_metadata versions yank_impact
"""
_ADDED_IN_FORMAT_2 = """
    feature_impact lockfile_edges lockfile_holdouts project_changes project_edges project_events project_findings
    project_packages projects registries rust_version_impact rust_version_key shared_names transitive_dependents_at
"""
_PARTITIONED_IN_FORMAT_1 = {
    *("versions", "dependencies", "features", "feature_values", "lockfiles", "resolutions"),
    *(f"internal.{name}" for name in ("records", "duplicates", "crate_summaries", "uses", "needs", "resolution_notes")),
}


def with_users_marked(manifest: Manifest) -> Manifest:
    """Sets `is_users` on the user's models in a manifest of format 1 or 2, which listed them like Cratehouse's own."""
    if manifest.shipped:
        return manifest
    shipped = _SHIPPED_IN_FORMAT_1.split()
    if manifest.format_version == 2:
        shipped += _ADDED_IN_FORMAT_2.split()
    last = max(n for n, entry in enumerate(manifest.entries) if entry.name in shipped)
    return replace(manifest, entries=[replace(entry, is_users=n > last) for n, entry in enumerate(manifest.entries)])


def with_todays_fields(old: Snapshot) -> Manifest:
    """Moves what formats 1 to 3 recorded about the advisories and the dump to where the manifest has it today."""
    manifest = old.manifest
    if manifest.format_version > 3:
        return manifest
    settings, inputs, failures = dict(manifest.settings), dict(manifest.inputs), list(manifest.failures)
    # Formats 1 and 2 remember one database, as a text.
    if isinstance(settings.get("advisories"), str):
        settings["advisories"] = [settings["advisories"]]
    inputs |= {f"advisories {part}": text for part, text in enumerate(inputs.pop("advisories", "").split())}
    for file in parts(old.path, "internal.stale_inputs"):
        for row in pl.read_parquet(file, glob=False).iter_rows(named=True):
            # Format 2 names no location, and neither format names that of the dump.
            named = advisory_databases(settings) if row["option"] == "advisories" else [settings.get("dump", "")]
            good_at = row["good_at"] and row["good_at"].replace(tzinfo=UTC)
            failures += [
                BuildFailure(location, row["option"], "", "", good_at)
                for location in ([row["location"]] if row.get("location") else named)
            ]
    # In format 1, a table named `projects` is a model of the user's.
    for file in parts(old.path, PROJECTS.name) if manifest.format_version > 1 else ():
        unread = pl.read_parquet(file, columns=["project", "error"], glob=False).drop_nulls()
        failures += [BuildFailure(name, "project", "", error) for name, error in unread.rows()]
    return replace(manifest, settings=settings, inputs=inputs, failures=failures)


def with_files_listed(old: Snapshot) -> Manifest:
    """Lists the files of each table in a manifest of format 1, which has no list. Their checksums stay unknown."""

    def listed(entry: Entry) -> Entry:
        if entry.parts or entry.kind != "table":
            return entry
        files = (part_path(Path(), entry.name, number) for number in range(_part_count(old, entry.name)))
        return replace(entry, parts=[Part(str(file), size=0, sha256="", modified_ns=0) for file in files])

    return replace(old.manifest, entries=list(map(listed, old.manifest.entries)))


def rework_advisories(snapshot: Path) -> None:
    """Rebuilds the table `advisories` of a snapshot that an earlier release of Cratehouse wrote.

    Those releases matched only exact crate names, and took some advisories about different problems for duplicates.
    """
    if not (parts(snapshot, ADVISORY_RECORDS.name) and parts(snapshot, VERSIONS.name)):
        return
    # Their records had the `crates.io/` of a namesake before the name.
    ADVISORY_RECORDS.write(ADVISORY_RECORDS.read(snapshot).with_columns(plain("crate", pl.lit(OFFICIAL))), snapshot)
    write_advisories(VERSIONS.scan(snapshot).select("crate", "registry").unique().collect(), snapshot)


def move_files(data: DataFolder) -> None:
    """Moves the record of sent notifications out of `state/`, where earlier releases of Cratehouse kept it.

    The caller must hold the lock that keeps builds out of the data folder.
    """
    if (old := data.state / "notified.json").exists() and not deliveries.path(data).exists():
        old.replace(deliveries.path(data))


def _part_count(old: Snapshot, table: str) -> int:
    if table in _PARTITIONED_IN_FORMAT_1:
        return len(old.manifest.boundaries)
    files, lacks_rows = parts(old.path, table), False
    if files and table in ("events", "removed_versions") and all(map(integrity.is_whole, files)):
        lacks_rows = TABLES[table].scan(old.path).select(pl.len()).collect().item() < old.manifest.row_counts[table]
    return max(1, len(files) + lacks_rows)
