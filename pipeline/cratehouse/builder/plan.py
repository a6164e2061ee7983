"""What a build knows before its first stage: its settings, its sources, and what it may take from the last build."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

from cratehouse.builder import fingerprints
from cratehouse.builder.options import BuildOptions, memory_bytes
from cratehouse.builder.repair import repaired
from cratehouse.common.parallel import RunAll, threaded
from cratehouse.ingest.index.registries import declared_urls
from cratehouse.sources import open_sources
from cratehouse.sources.base import Source
from cratehouse.warehouse import recovery
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Settings, Snapshot
from cratehouse.warehouse.staging import Staging


@dataclass(frozen=True)
class Plan:
    options: BuildOptions
    data: DataFolder
    now: datetime
    settings: Settings
    sources: list[Source]
    staging: Staging
    run_all: RunAll
    code_fingerprint: str
    models_folder: Path | None
    models_fingerprint: str
    # The snapshot that readers see now, or a sound copy of it if it was damaged.
    published: Snapshot | None
    was_damaged: bool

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
            self.was_damaged or self.has_changed("models", self.models_fingerprint) or self.settings != self.remembered
        )

    def has_changed(self, option: str, fingerprint: str) -> bool:
        return not self.reusable or self.reusable.manifest.inputs.get(option) != fingerprint


def make_plan(options: BuildOptions, run_all: RunAll | None) -> Plan:
    """Needs the writer lock."""
    data = options.folder
    found = recovery.recover(data, options.accept_history_loss)
    settings = options.settings(found.manifest.settings if found else {})
    # A Dask batch of a failed build may still be running. It cannot reach a folder with a new name.
    scratch = data.scratch / uuid4().hex[:12]
    staging = Staging(scratch / "snapshot", scratch / "work", memory_bytes(settings.get("memory")))
    staging.work.mkdir(parents=True)
    published = found and repaired(data, found, scratch / "repaired", options.accept_history_loss)
    models_folder = data.root / settings["models"] if "models" in settings else None
    return Plan(
        options=options,
        data=data,
        now=datetime.now(UTC).replace(microsecond=0),
        settings=settings,
        sources=open_sources(settings.get("sources", []), settings.get("crates", []), data),
        staging=staging,
        run_all=run_all or partial(threaded, workers=staging.workers),
        code_fingerprint=fingerprints.of_code(),
        models_folder=models_folder,
        models_fingerprint=fingerprints.of_models(models_folder),
        published=published,
        was_damaged=published is not found,
    )
