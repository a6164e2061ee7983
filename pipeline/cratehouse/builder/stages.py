"""The stages of a build. Each takes what earlier ones returned, and returns its own result and a line for the log.

They all write into the staged snapshot. Only `publish` changes anything that a reader can see.
"""

import shutil

from msgspec.structs import replace

from cratehouse.audit.batches import Staged
from cratehouse.audit.tables import write_tables
from cratehouse.builder.guards import refuse_rejects, refuse_shrinkage
from cratehouse.builder.plan import Plan
from cratehouse.builder.summary import first_rejects
from cratehouse.common.database import Connection, qualified, scalar
from cratehouse.ingest.advisories.rustsec import Advisories, advisories_of
from cratehouse.ingest.dump.archive import Dump
from cratehouse.ingest.index.history import record_history
from cratehouse.ingest.index.listing import Listed, list_changes
from cratehouse.ingest.index.naming import Named, name_crates
from cratehouse.ingest.index.normalizing import Normalized, normalize_records
from cratehouse.ingest.index.reading import Read, read_changes
from cratehouse.ingest.optional_input import Loaded, load
from cratehouse.ingest.projects.history import published_rows
from cratehouse.ingest.projects.locations import ReadProjects, read_projects
from cratehouse.models.checks import check_tables
from cratehouse.models.runner import Modelled, Runner, all_models
from cratehouse.resolution.all_crates import resolve_crates
from cratehouse.warehouse import integrity, publishing
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.schema.projects import PROJECTS
from cratehouse.warehouse.staging import Written


def fetch(plan: Plan) -> tuple[Listed, str]:
    """Fetch remote sources and find the files that changed."""
    listed = list_changes(plan.data, plan.sources, plan.declared_urls, plan.comparable, reuse=bool(plan.reusable))
    return listed, f"{len(listed.stale):,} changed of {len(listed.units):,} files"


def advisories(plan: Plan) -> tuple[Loaded, str]:
    """Read the RustSec advisories."""
    return load(Advisories, advisories_of(plan.settings), plan.data, plan.staging, plan.reusable)


def dump(plan: Plan) -> tuple[Loaded, str]:
    """Read the crates.io database dump."""
    return load(Dump, plan.settings.get("dump"), plan.data, plan.staging, plan.reusable)


def projects(plan: Plan) -> tuple[ReadProjects, str]:
    """Fetch and read your own projects."""
    found = read_projects(plan.settings.get("projects", []), plan.data, published_rows(PROJECTS, plan.published))
    return found, f"{len(found.locations):,} projects" if found.locations else "not given"


def read(plan: Plan, listed: Listed) -> tuple[Read, str]:
    """Read the changed files, and tell records from rejects."""
    records = read_changes(listed, plan.staging)
    return records, f"{records.contents['records'].sum():,} records"


def registries(plan: Plan, records: Read, loaded: Written) -> tuple[Named, str]:
    """Find which registry each source is a copy of, and tell crates of the same name apart."""
    named = name_crates(records, plan.declared_urls, plan.staging, loaded)
    return named, ", ".join(dict.fromkeys(source.registry for source in named.names.sources))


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
    runner = Runner(db, plan.staging, normalized.ranges, plan.reusable, None if named.renamed else normalized.changes)
    return runner.build(Modelled(all_models(plan.models_folder)), loaded)


def resolve(plan: Plan, db: Connection, named: Named, normalized: Normalized) -> tuple[Written, str]:
    """Resolve each crate's lockfile."""
    written, count = resolve_crates(
        db, plan.staging, normalized, None if named.renamed else plan.reusable, plan.run_all
    )
    return written, f"{count:,} crates resolved"


def findings(
    plan: Plan, db: Connection, normalized: Normalized, modelled: Modelled, found: ReadProjects
) -> tuple[Written, str]:
    """Audit the projects, find a fix for each finding, and record what opened or closed."""
    staged = Staged(plan.staging, modelled.entries, [each.first for each in normalized.ranges])
    written, events = write_tables(db, staged, found, plan.published, plan.now)
    return written, f"{len(events):,} findings opened or closed" if found.locations else "no projects"


def views(
    plan: Plan, db: Connection, normalized: Normalized, modelled: Modelled, more: Written
) -> tuple[Modelled, str]:
    """Build the models that read lockfiles or projects, and the user's own."""
    return Runner(db, plan.staging, normalized.ranges, plan.reusable).build(modelled, more)


def check(plan: Plan, db: Connection, modelled: Modelled) -> tuple[dict[str, int], str]:
    """Check keys, references, rejects and shrinkage, and count the rows of each public table."""
    checks = check_tables(db, plan.staging, modelled)
    public = [entry.name for entry in modelled.entries if entry.kind == "table" and "." not in entry.name]
    row_counts = {name: scalar(db, f"SELECT count(*) FROM {qualified(name)}") for name in public}
    if plan.options.strict:
        refuse_rejects(row_counts["rejects"], first_rejects(db))
    if plan.published and not plan.options.allow_shrink:
        refuse_shrinkage(plan.published.path, plan.staging.snapshot)
    return row_counts, f"{checks} checks passed"


def publish(plan: Plan, manifest: Manifest) -> tuple[Manifest, str]:
    """List the files with their checksums, and replace the catalog."""
    shutil.rmtree(plan.staging.work)
    manifest = replace(manifest, entries=integrity.with_parts(manifest.entries, plan.staging.snapshot, plan.published))
    publishing.publish(plan.data, plan.staging.snapshot, manifest, plan.published)
    return manifest, f"snapshot {manifest.id}"
