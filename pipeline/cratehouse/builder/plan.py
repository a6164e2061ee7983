"""What a build knows before its first stage: its settings, its sources, and what it may take from the last build."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

from cratehouse.builder import fingerprints
from cratehouse.builder.options import BuildOptions, kept_for, memory_bytes
from cratehouse.builder.own_models import read_folder
from cratehouse.builder.repair import repaired
from cratehouse.common.clock import is_in_the_future
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL, SAMPLE, SAMPLE_IN_MANIFEST, advisory_databases
from cratehouse.common.parallel import RunAll, threaded
from cratehouse.common.terminal import log
from cratehouse.ingest.index.registries import declared_urls
from cratehouse.models.folder import UsersFile, fingerprint_of
from cratehouse.models.target import time_after
from cratehouse.sources import open_sources
from cratehouse.sources.base import Source
from cratehouse.upgrading.tables import described, with_todays_tables
from cratehouse.warehouse import recovery
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import InputChange, Settings, Snapshot
from cratehouse.warehouse.staging import Staging


@dataclass(frozen=True)
class Plan:
    data: DataFolder
    # When the build began, by the clock.
    now: datetime
    # The time of its snapshot and its `_history` rows, which is later than the last snapshot's whatever the clock says.
    stamp: datetime
    settings: Settings
    sources: list[Source]
    staging: Staging
    run_all: RunAll
    code_fingerprint: str
    users_files: list[UsersFile]
    # The snapshot that readers see now, or a copy of it that is sound and has today's tables.
    published: Snapshot | None
    was_damaged: bool
    strict: bool
    allow_shrink: bool
    keep: timedelta

    @property
    def remembered(self) -> Settings:
        return (
            {name: value for name, value in self.published.manifest.settings.items() if value} if self.published else {}
        )

    @property
    def declared_urls(self) -> dict[str, str]:
        return declared_urls(self.settings.get("registries", []), [source.name for source in self.sources])

    @property
    def comparable(self) -> Snapshot | None:
        """The published snapshot, if it has the same list of sources. Only then is a difference from it an event."""
        names = [source.name for source in self.sources]
        is_same = self.published and [source.name for source in self.published.manifest.sources] == names
        return self.published if is_same else None

    @property
    def reusable(self) -> Snapshot | None:
        """The comparable snapshot, if the same code made it. The new snapshot shares its unchanged files."""
        return self.comparable if self.comparable and self.comparable.manifest.code == self.code_fingerprint else None

    @property
    def must_publish(self) -> bool:
        """Whether a new snapshot is due even if no input changed."""
        return (
            self.was_damaged
            or self.has_changed("models", fingerprint_of(self.users_files))
            or self.settings != self.remembered
        )

    @property
    def input_changes(self) -> list[InputChange]:
        """The earlier ones, and this build's."""
        if not self.published:
            return []
        manifest = self.published.manifest
        sources = ([source.name for source in each] for each in (manifest.sources, self.sources))
        advisories = map(advisory_databases, (self.remembered, self.settings))
        compared = (InputChange(self.stamp, "sources", *sources), InputChange(self.stamp, "advisories", *advisories))
        return manifest.input_changes + [each for each in compared if each.before != each.after]

    def has_changed(self, option: str, fingerprint: str) -> bool:
        return not self.reusable or self.reusable.manifest.inputs.get(option) != fingerprint


def make_plan(options: BuildOptions, run_all: RunAll | None) -> Plan:
    """Needs the writer lock."""
    data = options.folder
    found = recovery.recover(data, options.accept_history_loss)
    settings = options.settings(found.manifest.settings if found else {})
    sources = settings.get("sources") or [_default_source(options, found)]
    # A Dask batch of a failed build may still be running. It cannot reach a folder with a new name.
    scratch = data.scratch / uuid4().hex[:12]
    staging = Staging(scratch / "snapshot", scratch / "work", memory_bytes(settings.get("memory")))
    staging.work.mkdir(parents=True)
    found = found and described(found)
    published = found and repaired(data, found, scratch / "repaired", options.accept_history_loss)
    if published and published.manifest.is_outdated:
        published = with_todays_tables(published, scratch / "upgraded")
    stamp = time_after(published.manifest if published else None)
    return Plan(
        data=data,
        now=datetime.now(UTC).replace(microsecond=0) if is_in_the_future(stamp) else stamp,
        stamp=stamp,
        settings=settings,
        sources=open_sources(sources, settings.get("crates", []), data),
        staging=staging,
        run_all=run_all or partial(threaded, workers=staging.workers),
        code_fingerprint=fingerprints.of_code(),
        users_files=read_folder(data, settings.get("models"), published),
        published=published,
        was_damaged=published is not found,
        strict=options.strict,
        allow_shrink=options.allow_shrink,
        keep=kept_for(settings.get("keep")),
    )


def _default_source(options: BuildOptions, published: Snapshot | None) -> str:
    """The source of a build for which none is named or remembered. The sample never replaces anything else."""
    data = options.folder
    if data.has_raw:
        return data.portable(str(data.raw))
    before = [source.name for source in published.manifest.sources] if published else []
    if before == [SAMPLE_IN_MANIFEST] or options.starts_with_the_sample:
        log.info(f"No source was named and {data.raw} holds nothing, so this build reads the sample in the package.")
        return SAMPLE_IN_MANIFEST
    raise CratehouseError(
        f"No source is named, {data.root} remembers none, and {data.raw} holds nothing. If the folder held a "
        f"warehouse, restore it. Otherwise name a source, as in `cratehouse build {OFFICIAL}`, or `{SAMPLE}` for the "
        "sample in the package."
    )
