"""What all tasks of one build share: its settings, its inputs, and the snapshot that they write."""

from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

import duckdb
import polars as pl

from cratehouse.audit.tables import WatchedProjects
from cratehouse.builder.options import BuildOptions, memory_bytes, min_age_days, start_of_events
from cratehouse.builder.repair import repaired
from cratehouse.builder.working_copy import WorkingCopy
from cratehouse.common import shipped
from cratehouse.common.clock import is_in_the_future
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL, SAMPLE, SAMPLE_IN_MANIFEST, advisory_databases
from cratehouse.common.parallel import RunAll, threaded
from cratehouse.common.terminal import log
from cratehouse.ingest.advisories.databases import AdvisoryDatabase
from cratehouse.ingest.dump.archive import Dump
from cratehouse.ingest.index.past import require_commits
from cratehouse.ingest.index.registries import declared_urls
from cratehouse.ingest.inputs import SideInput
from cratehouse.models.folder import fingerprint_of, read_users_models, sql_files_in
from cratehouse.models.resetting import refuse_unknown_models, tables_to_reset
from cratehouse.models.sql_files import Model, our_models
from cratehouse.sources import open_sources
from cratehouse.upgrading.tables import described, with_todays_tables
from cratehouse.warehouse import last_build, recovery
from cratehouse.warehouse.manifest import Kind, Manifest
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.staging import Staging


class Run:
    """The state that the tasks of one build share: its settings, its inputs and the snapshot that they write.

    Create it only while holding the data folder's lock, because it first deletes what a killed build left.
    """

    def __init__(self, options: BuildOptions, working_copy: WorkingCopy | None = None) -> None:
        """`working_copy` connects the data folder with its store, if `--data` is a URL."""
        self.options, self.data, self.working_copy = options, options.folder, working_copy
        # A Dask batch of a failed build may still be running. It cannot reach a folder with a new name.
        scratch, lost_records = self.data.scratch / uuid4().hex[:12], dict[int, str]()
        reset = options.reset or []
        if published := recovery.recover(self.data, options.accept_history_loss):
            published = described(published)
            unwanted = tables_to_reset(reset, published.manifest.entries)
            published, lost_records = repaired(
                self.data, published, scratch / "repaired", options.accept_history_loss, unwanted
            )
            if published.manifest.is_outdated:
                published = with_todays_tables(published, scratch / "upgraded")
        # The manifest of the published snapshot. `publish` sets `manifest` to that of the new one.
        self.before = self.manifest = published.manifest if published else None
        self.remembered = {name: value for name, value in self.before.settings.items() if value} if self.before else {}
        self.settings = settings = options.settings(self.remembered)
        # Later builds pass over `--since`, so that a schedule can keep it, and no event is ever recorded twice.
        self.since = None if self.before else start_of_events(options.since)
        named = settings.get("sources") or [_default_source(options, self.before)]
        self.sources = open_sources(named, settings.get("crates", []), self.data, self.since)
        if self.since:
            require_commits(self.sources)
        elif options.since:
            log.info("--since has no effect, because it applies only to the first build of a warehouse.")
        names, self.code = [source.name for source in self.sources], _fingerprint_of_code()
        self.declared_urls = declared_urls(settings.get("registries", []), names)

        memory = memory_bytes(settings.get("memory"))
        self.staging = staging = Staging(scratch / "snapshot", published, memory=memory, sources=names, code=self.code)
        staging.lost_records |= lost_records
        staging.reset_tables = tables_to_reset(reset, staging.published_entries.values())
        if self.before:
            outcome = last_build.last_outcome(self.data)
            staging.last_read_at = last_build.last_read(outcome, self.before) or self.before.created_at
        # When the build began, by the clock. After a clock that was ahead, the snapshot's own time is later.
        self.now = datetime.now(UTC).replace(microsecond=0) if is_in_the_future(staging.stamp) else staging.stamp
        # Runs the batches of `normalize` and `resolve_lockfiles`: in threads, unless a Dask cluster takes over.
        self.run_all: RunAll = partial(threaded, workers=staging.workers)

        self.inputs: list[SideInput] = [
            AdvisoryDatabase(self.data, staging, settings, part, options.allow_shrink)
            for part in range(len(advisory_databases(settings)))
        ]
        if dump := settings.get("dump"):
            self.inputs.append(Dump(self.data, staging, dump))
        self.projects = WatchedProjects(self.data, staging, settings, min_age_days(settings.get("min_age")), self.now)
        self.users_models = self._read_users_models(settings["models"]) if "models" in settings else []
        if reset:
            refuse_unknown_models(reset, self.users_models, staging.published_entries.values(), _kinds_of_ours())
        staging.fingerprints["models"] = fingerprint_of(self.users_models)
        # How much work the tasks had to do, for the summary.
        self.work: dict[str, int] = {}
        # The public tables whose files `publish` has changed.
        self.changed_tables: list[str] = []

    @property
    def crawls_from_projects(self) -> bool:
        """Whether the build has both a sparse registry and projects, from whose dependencies that is crawled."""
        return "projects" in self.settings and any(source.kind == "sparse" for source in self.sources)

    def has_news(self) -> bool:
        """Whether a new snapshot must be published, because the settings or the tables written so far have changed."""
        return self.settings != self.remembered or self.staging.has_news()

    def _read_users_models(self, location: str) -> list[Model]:
        """Reads the user's SQL models from the folder of `--models`.

        If the last build used the same folder and it is now gone, each of its models fails and keeps its earlier rows.
        """
        folder, entries = self.data.root / location, self.staging.published_entries.values()
        paths = {entry.file: folder / entry.file for entry in entries if entry.file}
        if folder.is_dir():
            paths = sql_files_in(folder)
        elif not (paths and self.remembered.get("models") == location):
            raise CratehouseError(f"The models folder {folder} does not exist. Check the path given to --models.")
        return read_users_models(paths, _kinds_of_ours(), entries, self.staging.reset_tables)


def _kinds_of_ours() -> dict[str, Kind]:
    """Maps the name of each table, view and macro that Cratehouse ships to its kind."""
    tables: dict[str, Kind] = dict.fromkeys(TABLES, "table")
    return tables | {model.name: model.kind for model in our_models()}


def _fingerprint_of_code() -> str:
    """A hash of everything that turns input into our tables: the package, its SQL, DuckDB and Polars."""
    digest = shipped.digest(shipped.PACKAGE.rglob("*.py"), shipped.SQL.rglob("*.sql"))
    return f"{digest} duckdb {duckdb.__version__} polars {pl.__version__}"


def _default_source(options: BuildOptions, published: Manifest | None) -> str:
    """Chooses the index to read when neither this build nor the last one names any: the folder `raw`, or the sample.

    The packaged sample is never chosen for a warehouse that was built from other data. That is an error instead.
    """
    data = options.folder
    if data.has_raw:
        return data.portable(str(data.raw))
    before = [source.name for source in published.sources] if published else []
    if before == [SAMPLE_IN_MANIFEST] or options.starts_with_the_sample:
        log.info(f"No source was named and {data.raw} holds nothing, so this build reads the sample in the package.")
        return SAMPLE_IN_MANIFEST
    if data.url:
        lack = f"and {data.url} remembers none. If it"
    else:
        lack = f"{data.root} remembers none, and {data.raw} holds nothing. If the folder"
    raise CratehouseError(
        f"No source is named, {lack} held a warehouse, restore it. Otherwise name a source, as in "
        f"`cratehouse build {OFFICIAL}`, or `{SAMPLE}` for the sample in the package."
    )
