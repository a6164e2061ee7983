"""Turns the files that a build has written into the published snapshot, which is the one that readers see."""

import secrets
import shutil

from cratehouse.builder.run import Run
from cratehouse.common.locations import advisory_databases
from cratehouse.models.runner import Runner
from cratehouse.warehouse import publishing, snapshots
from cratehouse.warehouse.manifest import InputChange, Manifest, SourceState
from cratehouse.warehouse.schema.index import INDEX_TABLES


def manifest_of(run: Run, runner: Runner, sources: list[SourceState]) -> Manifest:
    """Describes the snapshot that this build has written: its settings, inputs, tables and file checksums."""
    staging = run.staging
    # The tables of the index come first, in the summary too.
    entries = ({table.name: runner.entries[table.name] for table in INDEX_TABLES} | runner.entries).values()
    return Manifest(
        id=snapshots.new_id(run.data, staging.stamp),
        created_at=staging.stamp,
        settings=run.settings,
        code=run.code,
        sources=sources,
        inputs=staging.fingerprints,
        boundaries=staging.boundaries,
        entries=staging.with_parts(entries),
        failures=staging.failures,
        input_changes=_input_changes(run),
        row_counts={entry.name: runner.row_counts[entry.name] for entry in entries if entry.name in runner.row_counts},
        read_at=run.now,
        builds=(run.before.ancestry if run.before else "") + secrets.token_hex(4),
    )


def publish_staged(run: Run, manifest: Manifest) -> None:
    """Publishes the snapshot that this build has written. Until then, readers see only the previous one."""
    staging = run.staging
    changed = [table for table in manifest.row_counts if staging.has_changed(table)]
    shutil.rmtree(staging.work)
    publishing.publish(run.data, staging.snapshot, manifest, staging.published)
    run.manifest, run.changed_tables = manifest, changed


def _input_changes(run: Run) -> list[InputChange]:
    """Lists each time that a build, this one included, had other sources or advisory databases than the one before."""
    if not run.before:
        return []
    sources = ([source.name for source in listed] for listed in (run.before.sources, run.sources))
    advisories = map(advisory_databases, (run.remembered, run.settings))
    stamp = run.staging.stamp
    compared = (InputChange(stamp, "sources", *sources), InputChange(stamp, "advisories", *advisories))
    return run.before.input_changes + [change for change in compared if change.before != change.after]
