"""The pipeline: a Prefect flow whose tasks turn the index into Parquet tables, build the SQL models and publish.

Every task writes into the unpublished snapshot of its `Run`, and returns only what the next ones need to know. No
reader sees anything before `publish`.
"""

# Prefect reads its settings when it is imported, so `orchestration`, which sets ours, is imported before it.
from cratehouse.orchestration import FLOW_NAME, run_logs

# isort: split
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from cratehouse.builder.build import run_locked
from cratehouse.builder.failed_inputs import complete_inputs
from cratehouse.builder.guards import refuse_lost_crates, refuse_rejects
from cratehouse.builder.options import BuildOptions, with_each_option_as_a_parameter
from cratehouse.builder.publishing import manifest_of, publish_staged
from cratehouse.builder.run import Run
from cratehouse.builder.summarizing import first_rejects
from cratehouse.builder.summary import Summary
from cratehouse.common.database import scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL, is_remote
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.ingest.advisories.table import write_advisories
from cratehouse.ingest.index.history import record_events
from cratehouse.ingest.index.listing import ListedUnits, list_changes
from cratehouse.ingest.index.naming import Naming, name_crates, rename_in_dump
from cratehouse.ingest.index.normalizing import normalize_records, require_releases
from cratehouse.ingest.index.reading import ReadRecords, read_changes
from cratehouse.ingest.index.unchanged_units import remember_units
from cratehouse.ingest.inputs import SideInput
from cratehouse.ingest.projects.locations import fetch_commit
from cratehouse.ingest.projects.needs import needs_of
from cratehouse.ingest.projects.trees import Commit
from cratehouse.models.history import History
from cratehouse.models.last_good import restore_failed_models
from cratehouse.models.runner import ModelFailed, Runner
from cratehouse.models.sql_files import our_models
from cratehouse.orchestration.assets import materialize_changed_tables
from cratehouse.orchestration.cluster import on_cluster
from cratehouse.orchestration.guarded_flow import guarded_flow
from cratehouse.orchestration.outcome import record_failure, record_summary
from cratehouse.orchestration.tasks import Makers, Staged, side_by_side, task
from cratehouse.resolution import Partitions, expect_roots, install_macros, resolve_crates
from cratehouse.warehouse import catalog
from cratehouse.warehouse.schema.advisories import ADVISORY_TABLES
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from cratehouse.warehouse.schema.history import HISTORIES, TEST_RESULTS
from cratehouse.warehouse.schema.index import EVENTS, NORMALIZED, REMOVED_VERSIONS
from cratehouse.warehouse.schema.projects import PROJECT_TABLES
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.schema.table import Table

__all__ = ["build"]


@guarded_flow(FLOW_NAME)
@with_each_option_as_a_parameter
def build(options: BuildOptions) -> Summary:
    """Make the warehouse equal to its sources. The parameters are the options of `cratehouse build`."""
    try:
        with run_logs.forwarded():
            summary = run_build(options)
    except Exception as error:
        record_failure(error, options)
        raise
    record_summary(summary, options.folder)
    return summary


def run_build(options: BuildOptions) -> Summary:
    """Runs the pipeline once. `build --direct` calls this outside the flow, where each task is a plain call."""
    return run_locked(pipeline, options)


def pipeline(run: Run) -> None:
    """Runs the tasks of a build in their order."""
    published = refresh_data_folder(run)
    if run.working_copy:
        published = upload(run, wait_for=published)
    materialize_changed_tables(run, wait_for=published)


def refresh_data_folder(run: Run) -> str | None:
    """Builds and publishes a snapshot, and returns the last task's result. It ends early if nothing has changed."""
    made = Makers()
    listed = fetch_all_inputs(run, made)
    if not (listed.has_changed or run.has_news()):
        return None
    with on_cluster(run), run.staging.open_database() as db:
        runner = Runner(db, run.staging)
        records = read_index(run, listed)
        naming = find_registries(run, listed, records)
        made.add(match_advisories(run, runner, naming, wait_for=made.of(["internal.advisory_records"])))
        made.add(match_dump(run, runner, naming, wait_for=made.of(["crate_metadata"])))
        made.add(normalize(run, runner, listed, records, naming, wait_for=made.of(["version_metadata"])))
        made.add(find_events(run, runner, listed, naming, wait_for=made.of(EVENTS.made_from)))
        if run.has_news():
            build_all_models(run, runner, made)
    # A model that fails as it did in the last build is no news.
    if run.has_news():
        return publish(run, runner, naming, wait_for=made.take_unread())
    if run.staging.reusable:
        remember_units(run.data, run.staging.reusable, listed.units)
    return None


def fetch_all_inputs(run: Run, made: Makers) -> ListedUnits:
    """Fetches the index, the advisories, the dump and the projects side by side. A crawl waits for the projects."""
    with side_by_side() as futures:
        futures += [load_input.submit(run, given) for given in run.inputs]
        futures += [projects := fetch_projects.submit(run)]
        awaited = [projects.result()] if run.crawls_from_projects else []
        # The index is fetched in this thread, where Ctrl-C stops even a long crawl at once.
        listed, errors = fetch_index(run, wait_for=awaited), {}
        made.add(projects.result())
        for given, loading in zip(run.inputs, futures, strict=False):
            try:
                made.add(loading.result())
            except CratehouseError as error:
                errors[given] = error
    complete_inputs(run, errors)
    return listed


def build_all_models(run: Run, runner: Runner, made: Makers) -> None:
    """Builds the lockfiles, the findings, the histories and the SQL models, each model once its inputs are there."""
    # A user's model or an audit may read any view or macro.
    runner.queue(our_models(), needs_all=bool(run.users_models or run.projects.found))
    build_ready_models(run, runner, made)
    made.add(resolve_lockfiles(run, runner, wait_for=made.of(inputs_of(RESOLVED))))
    build_ready_models(run, runner, made)
    made.add(audit_projects(run, runner, wait_for=made.of(inputs_of(PROJECT_TABLES))))
    for history in HISTORIES.values():
        made.add(record_history(run, runner, history, wait_for=made.of(history.made_from)))
    build_ready_models(run, runner, made)
    if run.users_models:
        install_macros(runner.db, Partitions(run.staging.snapshot, run.staging.boundaries))
        with runner.users_models(run.users_models):
            build_ready_models(run, runner, made)
    made.add(check_snapshot(run, runner, wait_for=made.take_unread()))


def build_ready_models(run: Run, runner: Runner, made: Makers) -> None:
    """Runs a task for each SQL model whose inputs are there. A failed model of the user's stops no other."""
    for name in runner.ready():
        with suppress(ModelFailed):
            inputs = runner.behind_our_views(runner.models[name].inputs)
            made.add(build_model(run, runner, name, wait_for=made.of(inputs)))


def inputs_of(tables: Sequence[Table]) -> list[str]:
    """Returns the names of the tables that the given tables are computed from, according to their declarations."""
    return [name for table in tables for name in table.made_from]


@task(fetches=True)
def fetch_index(run: Run) -> ListedUnits:
    """Fetch the remote sources of the index, and find the files that changed."""
    needs = needs_of(run.projects.found) if run.crawls_from_projects else None
    listed = list_changes(
        run.data, run.sources, run.declared_urls, run.staging, needs, run.options.allow_shrink, run.since
    )
    run.work["changed files"] = len(listed.stale)
    return listed


@task("load_{given.option}", fetches=True)
def load_input(run: Run, given: SideInput) -> Staged:
    """Fetch one advisory database or the crates.io database dump, and read it if it has changed."""
    tables = [table.name for table in given.tables]
    if given.has_changed():
        with run.staging.open_database() as db:
            return Staged(tables, given.write_tables(db))
    for table in tables:
        run.staging.keep(table, given.part)
    return Staged(tables, "unchanged")


@task()
def fetch_projects(run: Run) -> Staged:
    """Fetch your own projects, and read their lockfiles and manifests."""
    for url in run.settings.get("projects", []):
        if is_remote(url) and url != OFFICIAL:
            try:
                run.projects.commits[url] = fetch_repository(run, url)
            except CratehouseError as error:
                run.projects.commits[url] = error
    note = "changed" if run.projects.has_changed() else "unchanged"
    return Staged(["projects"], note if run.projects.found else "not given")


@task(fetches=True)
def fetch_repository(run: Run, url: str) -> Commit:
    """Fetch one git repository that holds projects of yours."""
    return fetch_commit(url, run.data)


@task(fetches=True)
def read_index(run: Run, listed: ListedUnits) -> ReadRecords:
    """Read the changed files of the index, and separate the valid records from the rejected lines."""
    return read_changes(run.sources, listed, run.staging, expect_roots)


@task()
def find_registries(run: Run, listed: ListedUnits, records: ReadRecords) -> Naming:
    """Find which registry each source is a copy of, and tell crates of the same name apart."""
    return name_crates(listed, records, run.declared_urls, run.staging)


@task()
def match_advisories(run: Run, runner: Runner, naming: Naming) -> Staged:
    """Merge the advisory databases, and match each advisory with its crate."""
    write_advisories(naming.crates, run.staging.snapshot)
    return tested(runner, ADVISORY_TABLES)


@task()
def match_dump(run: Run, runner: Runner, naming: Naming) -> Staged:
    """Give the crates of the database dump the names that they have in the other tables."""
    rename_in_dump(naming.names, run.staging.snapshot)
    return tested(runner, DUMP_TABLES)


@task()
def normalize(run: Run, runner: Runner, listed: ListedUnits, records: ReadRecords, naming: Naming) -> Staged:
    """Turn the records into the Parquet tables of releases, dependencies and features."""
    count = normalize_records(listed, records, naming, run.staging, run.run_all)
    require_releases(run.sources, listed, records, run.staging.snapshot)
    return tested(runner, NORMALIZED, f"{count:,} of {len(run.staging.ranges):,} partitions")


@task()
def find_events(run: Run, runner: Runner, listed: ListedUnits, naming: Naming) -> Staged:
    """Record the releases that were published, yanked, modified or deleted since the last build."""
    count = record_events(run.sources, listed, naming, run.staging, run.now)
    note = f"{count:,} events" if run.staging.baseline or run.since else "a new baseline, so no events"
    return tested(runner, [EVENTS, REMOVED_VERSIONS], note)


@task("{name}")
def build_model(run: Run, runner: Runner, name: str) -> Staged:
    """Build and test one SQL model, ours or yours."""
    runner.build(name)
    return Staged([name])


@task()
def resolve_lockfiles(run: Run, runner: Runner) -> Staged:
    """Resolve each crate's lockfile as Cargo would."""
    run.work["crates"] = resolve_crates(runner.db, run.staging, run.run_all)
    return tested(runner, RESOLVED, f"{run.work['crates']:,} crates resolved")


@task()
def audit_projects(run: Run, runner: Runner) -> Staged:
    """Audit your projects, find a fix for each finding, and record which findings opened or closed."""
    note = run.projects.write_tables(runner.db)
    run.work["projects"] = len(run.projects.found)
    return tested(runner, PROJECT_TABLES, note)


@task("{history.name}")
def record_history(run: Run, runner: Runner, history: Table) -> Staged:
    """Add this build to one of the `_history` tables."""
    History(runner.db, run.staging, history.name).record_table(history)
    return tested(runner, [history])


@task()
def check_snapshot(run: Run, runner: Runner) -> Staged:
    """Check the new snapshot before it is published, and give each failed model its last good rows.

    The build fails if many crates have suddenly vanished, or under --strict if any input was rejected.
    """
    if run.options.strict:
        refuse_rejects(scalar(runner.db, "SELECT count(*) FROM rejects"), first_rejects(runner.db))
    if run.staging.published and not run.options.allow_shrink:
        refuse_lost_crates(run.staging.published.path, run.staging.snapshot)
    restore_failed_models(runner, partial(connect, run.data.root))
    for warning in runner.warnings:
        log.warning(warning)
    TEST_RESULTS.write(pl.DataFrame(runner.results, TEST_RESULTS.columns, orient="row"), run.staging.snapshot)
    passed = sum(result.failing_rows == 0 for result in runner.results)
    staged = tested(runner, [TEST_RESULTS], f"{passed:,} of {len(runner.results):,} tests passed")
    runner.row_counts = catalog.count_rows(runner.db, [*runner.entries.values()])
    return staged


@task()
def publish(run: Run, runner: Runner, naming: Naming) -> str:
    """List the files with their checksums, and replace the catalog."""
    manifest = manifest_of(run, runner, naming.names.sources)
    publish_staged(run, manifest)
    return f"snapshot {manifest.id}"


@task()
def upload(run: Run) -> str:
    """Upload the files that the store lacks, and commit the snapshot there."""
    assert run.working_copy and run.manifest
    return run.working_copy.upload(run.manifest, run.options, run.now)


def tested(runner: Runner, tables: Sequence[Table], note: str = "") -> Staged:
    """Makes tables that a task has just written readable by the SQL models, and tests their keys and references.

    Returns the task's result: the names of the tables, and `note` as the text for the log.
    """
    runner.add_tables(tables)
    return Staged([table.name for table in tables], note)
