"""A build, as a sequence of stages. `--direct` calls them in a loop, and the flow makes a task of each."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from cratehouse import fingerprints, schema
from cratehouse.advisories.loading import Advisories
from cratehouse.dump.loading import Dump
from cratehouse.engine import qualified, scalar
from cratehouse.errors import CratehouseError
from cratehouse.layout import part_path
from cratehouse.loading import Earlier, Loader
from cratehouse.manifest import Manifest, Settings
from cratehouse.modelling.checks import check_tables
from cratehouse.modelling.runner import Runner, all_models
from cratehouse.publishing import retention, snapshots
from cratehouse.request import Request, advisories_of, dropped, dump_of, memory_bytes
from cratehouse.resolution.batches import resolve_crates
from cratehouse.resolution.tables import RESOLVED
from cratehouse.side_inputs import SideInput
from cratehouse.sources import open_sources
from cratehouse.staging import RunAll, Staging, threaded
from cratehouse.summary import Summary, first_rejects
from cratehouse.warehouse import connect

Stage = Callable[[], str]

_SHRINK_SHARE, _SHRINK_COUNT = 0.1, 100


class Build:
    """Each stage returns a line for the log. Only `publish` changes anything that a reader can see."""

    def __init__(self, request: Request, cleanup: ExitStack, run_all: RunAll | None = None) -> None:
        self.started = time.monotonic()
        self.now = datetime.now(UTC).replace(microsecond=0)
        self.request = request
        self.cleanup = cleanup
        self.data = data = request.data
        self.previous = snapshots.recover(data)
        self.before = Manifest.load(self.previous) if self.previous else None
        self.remembered = self.before.settings if self.before else Settings()
        settings = request.settings(self.remembered)
        self.users_models = data.root / settings.models if settings.models else None
        self.manifest = Manifest(snapshots.new_id(data, self.now), self.now, settings, code=fingerprints.of_code())

        self.staging = Staging(data.scratch / "snapshot", data.scratch / "work", memory_bytes(settings.memory))
        cleanup.callback(shutil.rmtree, data.scratch, ignore_errors=True)
        self.staging.work.mkdir(parents=True)
        self.run_all: RunAll = run_all or (lambda function, items: threaded(function, items, self.staging.workers))

        sources = open_sources(settings, data)
        earlier = None
        if self.previous and self.before and [s.name for s in self.before.sources] == [s.name for s in sources]:
            earlier = Earlier(self.previous, self.before)
            self.staging.reusable = self.previous if self.before.code == self.manifest.code else None
        self.loader = Loader(sources, self.staging, earlier)
        known = self.before.inputs if self.before else {}
        self.advisory_input = Advisories(advisories_of(settings), data, self.staging, known)
        self.dump_input = Dump(dump_of(settings), data, self.staging, known)
        self.side_inputs: list[SideInput] = [self.advisory_input, self.dump_input]
        self.manifest.inputs["models"] = fingerprints.of_models(self.users_models)
        self.models_changed = self.manifest.inputs["models"] != known.get("models")
        self.has_news = True
        self.published = False

    def stages(self) -> Iterator[Stage]:
        """Stops early once it is clear that nothing changed."""
        yield self.fetch
        if self.has_news:
            yield from (self.advisories, self.dump, self.read, self.normalize, self.history)
        if self.has_news:
            yield from (self.models, self.resolve, self.views, self.check, self.publish)

    def fetch(self) -> str:
        """Fetch remote sources and find what changed."""
        for side_input in self.side_inputs:
            side_input.survey()
        moved = self.loader.survey()
        self.has_news = bool(moved) or any(each.has_news for each in self.side_inputs) or self._must_publish()
        return f"{len(self.loader.stale):,} changed of {len(self.loader.units):,} files"

    def advisories(self) -> str:
        """Read the RustSec advisories."""
        return self.advisory_input.load()

    def dump(self) -> str:
        """Read the crates.io database dump."""
        return self.dump_input.load()

    def read(self) -> str:
        """Read the changed files, and tell records from rejects."""
        return f"{self.loader.read():,} records"

    def normalize(self) -> str:
        """Turn records into Parquet tables."""
        return f"{self.loader.normalize(self.run_all):,} of {len(self.loader.boundaries):,} partitions written"

    def history(self) -> str:
        """Record what changed since the last snapshot."""
        events = self.loader.record_history(self.previous, self.now.replace(tzinfo=None))
        self.has_news = bool(self.staging.changed) or self._must_publish()
        return f"{events:,} events" if self.loader.earlier else "a new baseline, so no events"

    def models(self) -> str:
        """Build the SQL models that resolution needs."""
        for table in (*schema.LOADED, *(table for each in self.side_inputs for table in each.tables)):
            self.runner.add_table(table)
        return f"{self.runner.build(without=frozenset(table.name for table in RESOLVED))} models"

    def resolve(self) -> str:
        """Resolve each crate's lockfile."""
        return f"{resolve_crates(self.runner, self.loader, self.run_all):,} crates resolved"

    def views(self) -> str:
        """Build the models that read lockfiles, and the user's own."""
        return f"{self.runner.build()} models"

    def check(self) -> str:
        """Check keys, references, rejects and shrinkage."""
        db, entries = self.runner.db, self.runner.entries
        checks = check_tables(db, self.staging, entries, self.runner.partitioned)
        public = [entry.name for entry in entries if entry.kind == "table" and "." not in entry.name]
        self.manifest.row_counts = {name: scalar(db, f"SELECT count(*) FROM {qualified(name)}") for name in public}
        self._refuse_rejects(self.manifest, first_rejects(db))
        self._refuse_shrinkage()
        return f"{checks} checks passed"

    def publish(self) -> str:
        """Replace the catalog, and prune old snapshots."""
        manifest = self.manifest
        manifest.sources, manifest.boundaries = self.loader.states, self.loader.boundaries
        manifest.inputs |= {each.option: each.fingerprint for each in self.side_inputs}
        manifest.entries = self.runner.entries
        self.runner.db.close()
        shutil.rmtree(self.staging.work)
        snapshot = snapshots.publish(self.data, self.staging.snapshot, manifest, self.previous)
        self.published = True
        retention.prune(self.data, snapshot)
        return f"snapshot {manifest.id}"

    def summary(self) -> Summary:
        manifest = self.manifest if self.published or not self.before else self.before
        rejects = []
        if manifest.row_counts["rejects"]:
            with connect(self.data.root) as db:
                rejects = first_rejects(db)
        self._refuse_rejects(manifest, rejects)
        seconds = time.monotonic() - self.started
        return Summary(
            manifest.id,
            self.published,
            seconds,
            manifest.row_counts,
            rejects,
            dropped(self.remembered, manifest.settings),
        )

    @cached_property
    def runner(self) -> Runner:
        db = self.cleanup.enter_context(self.staging.open_database())
        return Runner(db, self.staging, all_models(self.users_models))

    def _must_publish(self) -> bool:
        return not self.staging.reusable or self.models_changed or self.manifest.settings != self.remembered

    def _refuse_rejects(self, manifest: Manifest, first: list[str]) -> None:
        if self.request.strict and first:
            listed = "".join(f"\n  {reject}" for reject in first)
            raise CratehouseError(
                f"--strict allows no reject, and there are {manifest.row_counts['rejects']:,}:{listed}"
            )

    def _refuse_shrinkage(self) -> None:
        if not self.previous or self.request.allow_shrink:
            return
        before, after = (
            pl.read_parquet(part_path(snapshot, "crates"), columns=["crate"], glob=False)
            for snapshot in (self.previous, self.staging.snapshot)
        )
        gone = len(before.join(after, on="crate", how="anti"))
        if gone > _SHRINK_COUNT and gone > _SHRINK_SHARE * len(before):
            raise CratehouseError(
                f"{gone:,} of the warehouse's {len(before):,} crates are gone from the sources, so nothing was "
                "published. If that is right, build again with --allow-shrink."
            )
