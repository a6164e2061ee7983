"""The stages of a build. Each takes what earlier ones returned, and returns its own result and a line for the log.

They all write into the staged snapshot. Only `publish` changes anything that a reader can see.
"""

import dataclasses
import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from cratehouse.audit.tables import write_tables
from cratehouse.builder.guards import refuse_lost_advisories, refuse_lost_crates, refuse_rejects
from cratehouse.builder.options import min_age_days
from cratehouse.builder.plan import Plan
from cratehouse.builder.summary import first_rejects
from cratehouse.common.database import Connection, scalar
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.ingest.advisories.databases import Database, published_records, read_database
from cratehouse.ingest.advisories.table import write_advisories
from cratehouse.ingest.dump.archive import Dump
from cratehouse.ingest.index.history import record_history
from cratehouse.ingest.index.listing import Listed, list_changes
from cratehouse.ingest.index.naming import Named, name_crates
from cratehouse.ingest.index.normalizing import Normalized, changed_crates, normalize_records
from cratehouse.ingest.index.reading import Read, read_changes
from cratehouse.ingest.optional_input import Loaded, load
from cratehouse.ingest.projects.history import published_rows, waits_on_time
from cratehouse.ingest.projects.locations import ReadProjects, read_projects
from cratehouse.models.checks import check_tables
from cratehouse.models.last_good import settle
from cratehouse.models.our_history import record_our_history
from cratehouse.models.row_tests import Result
from cratehouse.models.runner import Modelled, Runner
from cratehouse.models.sql_files import our_models
from cratehouse.models.target import Target
from cratehouse.models.trial import Trial
from cratehouse.models.unused_macros import only_for_readers
from cratehouse.resolution import Partitions, expect_roots, install_macros, resolve_crates
from cratehouse.warehouse import catalog, integrity, publishing
from cratehouse.warehouse.manifest import Entry, Failure, Manifest
from cratehouse.warehouse.schema.history import TEST_RESULTS
from cratehouse.warehouse.schema.projects import PROJECTS
from cratehouse.warehouse.staging import Written, whole_table


def fetch(plan: Plan) -> tuple[Listed, str]:
    """Fetch remote sources and find the files that changed."""
    listed = list_changes(plan.data, plan.sources, plan.declared_urls, plan.comparable, reuse=bool(plan.reusable))
    return listed, f"{len(listed.stale):,} changed of {len(listed.units):,} files"


def advisories(plan: Plan, location: str | None) -> tuple[Database | None, str]:
    """Read one advisory database."""
    if not location:
        return None, "not given"
    database = read_database(location, plan.data, plan.reusable)
    if not database.records:
        return database, "unchanged"
    if not plan.allow_shrink:
        refuse_lost_advisories(published_records(plan.published, location).readable, database.records.rows, location)
    return database, f"{database.records.rows['advisory'].n_unique():,} advisories"


def dump(plan: Plan) -> tuple[Loaded, str]:
    """Read the crates.io database dump."""
    return load(Dump, Dump.location_in(plan.settings), plan.data, plan.staging, plan.reusable)


def projects(plan: Plan) -> tuple[ReadProjects, str]:
    """Fetch and read your own projects."""
    named, excluded = plan.settings.get("projects", []), plan.settings.get("exclude", [])
    found = read_projects(named, excluded, plan.data, published_rows(PROJECTS, plan.published))
    if waits_on_time(plan.published) or any(each.depends_on_the_date for each in found.locations):
        found = dataclasses.replace(found, fingerprint=f"{found.fingerprint} {plan.now:%Y-%m-%d}")
    return found, f"{len(found.locations):,} projects" if found.locations else "not given"


def read(plan: Plan, listed: Listed) -> tuple[Read, str]:
    """Read the changed files, and tell records from rejects."""
    records = read_changes(listed, plan.staging, expect_roots)
    return records, f"{records.contents['records'].sum():,} records"


def registries(plan: Plan, records: Read, loaded: Written) -> tuple[Named, str]:
    """Find which registry each source is a copy of, and tell crates of the same name apart."""
    named = name_crates(records, plan.declared_urls, plan.staging, loaded)
    written = named.written | write_advisories(named.crates, plan.staging.snapshot, plan.reusable)
    names = dict.fromkeys(source.registry for source in named.names.sources)
    return dataclasses.replace(named, written=written), ", ".join(names)


def normalize(plan: Plan, records: Read, named: Named) -> tuple[Normalized, str]:
    """Turn records into Parquet tables."""
    normalized = normalize_records(records, named, plan.staging, plan.run_all)
    return normalized, f"{len(normalized.written['versions']):,} of {len(normalized.ranges):,} partitions written"


def history(plan: Plan, listed: Listed, named: Named, normalized: Normalized) -> tuple[Written, str]:
    """Record what changed since the last snapshot."""
    written, count = record_history(listed, named, normalized.changes, plan.published, plan.staging.snapshot, plan.now)
    return written, f"{count:,} events" if plan.comparable else "a new baseline, so no events"


def models(plan: Plan, db: Connection, named: Named, normalized: Normalized, loaded: Written) -> tuple[Modelled, str]:
    """Build the SQL models that need no lockfile."""
    return _build_models(
        plan, db, normalized, Modelled(our_models()), loaded, None if named.renamed else normalized.changes
    )


def _build_models(
    plan: Plan,
    db: Connection,
    normalized: Normalized,
    before: Modelled,
    tables: Written,
    changes: list[Path] | None = None,
) -> tuple[Modelled, str]:
    # A user's model or an audit may call any macro.
    unused = frozenset() if plan.users_files or plan.settings.get("projects") else only_for_readers(before.waiting)
    return Runner(db, plan.staging, normalized.ranges, plan.reusable, changes, unused).build(before, tables)


def resolve(plan: Plan, db: Connection, named: Named, normalized: Normalized) -> tuple[Written, str]:
    """Resolve each crate's lockfile."""
    written, count = resolve_crates(
        db, plan.staging, normalized, None if named.renamed else plan.reusable, plan.run_all
    )
    return written, f"{count:,} crates resolved"


def findings(
    plan: Plan, db: Connection, named: Named, normalized: Normalized, found: ReadProjects
) -> tuple[Written, str]:
    """Audit the projects, find a fix for each finding, and record what opened or closed."""
    staged = Partitions(plan.staging.snapshot, [each.first for each in normalized.ranges])
    may_hold = plan.reusable and not named.renamed
    changed = changed_crates(normalized.changes).to_list() if may_hold and found.locations else None
    min_age = min_age_days(plan.settings.get("min_age"))
    written, count, events = write_tables(db, staged, found, min_age, plan.published, changed, plan.now)
    line = f"{count:,} of {len(found.locations):,} projects audited, {len(events):,} findings changed"
    return written, line if found.locations or len(events) else "no projects"


def views(
    plan: Plan, db: Connection, normalized: Normalized, modelled: Modelled, more: Written
) -> tuple[Modelled, str]:
    """Build the models that read lockfiles or projects."""
    return _build_models(plan, db, normalized, modelled, more)


def past(plan: Plan, db: Connection, normalized: Normalized, modelled: Modelled) -> tuple[Modelled, str]:
    """Add this build to the `_history` tables."""
    written = record_our_history(_target(plan, db), bool(plan.reusable))
    modelled, _ = _build_models(plan, db, normalized, modelled, written)
    return modelled, f"{sum(map(bool, written.values()))} of {len(written)} histories changed"


def check(plan: Plan, db: Connection, modelled: Modelled) -> tuple[list[Result], str]:
    """Check the keys and references of our tables, the rejects and shrinkage."""
    results = check_tables(db, plan.staging, modelled, plan.reusable.path if plan.reusable else None)
    if plan.strict:
        refuse_rejects(scalar(db, "SELECT count(*) FROM rejects"), first_rejects(db))
    if plan.published and not plan.allow_shrink:
        refuse_lost_crates(plan.published.path, plan.staging.snapshot)
    return results, f"{len(results)} checks passed"


class Contents(NamedTuple):
    entries: list[Entry]
    # The user's models and tests that failed.
    failures: list[Failure]
    row_counts: dict[str, int]


def yours(
    plan: Plan, db: Connection, normalized: Normalized, modelled: Modelled, checks: list[Result]
) -> tuple[Contents, str]:
    """Build and test the user's own models. One that fails keeps its last good rows."""
    if plan.users_files:
        install_macros(db, Partitions(plan.staging.snapshot, [each.first for each in normalized.ranges]))
    trial = Trial(_target(plan, db), plan.users_files, [entry.name for entry in modelled.entries]).run()
    theirs, failures = settle(trial, partial(connect, plan.data.root))
    for warning in trial.warnings:
        log.warning(warning)
    TEST_RESULTS.write(pl.DataFrame(checks + trial.results, TEST_RESULTS.columns, orient="row"), plan.staging.snapshot)
    entries = _build_models(plan, db, normalized, modelled, {TEST_RESULTS.name: whole_table(True)})[0].entries + theirs
    row_counts = catalog.count_rows(db, entries)
    passed = sum(result.failing_rows == 0 for result in trial.results)
    line = f"{len(failures)} of {len(plan.users_files)} files failed, {passed} of {len(trial.results)} tests passed"
    return Contents(entries, failures, row_counts), line if plan.users_files else "no models"


def publish(plan: Plan, manifest: Manifest) -> tuple[Manifest, str]:
    """List the files with their checksums, and replace the catalog."""
    shutil.rmtree(plan.staging.work)
    manifest = replace(manifest, entries=integrity.with_parts(manifest.entries, plan.staging.snapshot, plan.published))
    publishing.publish(plan.data, plan.staging.snapshot, manifest, plan.published)
    return manifest, f"snapshot {manifest.id}"


def _target(plan: Plan, db: Connection) -> Target:
    return Target(db, plan.staging.snapshot, plan.staging.work, plan.published, plan.stamp)
