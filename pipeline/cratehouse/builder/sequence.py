"""The order of a build's stages, and what each hands to the next."""

from collections.abc import Callable
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from cratehouse.builder import stages
from cratehouse.builder.failed_inputs import or_last_good, record_stale_inputs
from cratehouse.builder.plan import Plan
from cratehouse.ingest.advisories.rustsec import Advisories
from cratehouse.ingest.dump.archive import Dump
from cratehouse.ingest.index.unchanged_units import remember_units
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.manifest import Manifest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class RunStage(Protocol):
    """Calls a stage and logs its line: directly, or as a Prefect task."""

    def __call__(
        self,
        stage: Callable[Concatenate[Plan, Arguments], tuple[Result, str]],
        plan: Plan,
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result: ...


class Ended(NamedTuple):
    # The manifest of the new snapshot. None if nothing changed.
    manifest: Manifest | None
    # The errors of the remembered inputs that the build went on without.
    failures: list[str]


def run_stages(plan: Plan, run: RunStage) -> Ended:
    """Stops as soon as it is clear that nothing changed."""
    listed = run(stages.fetch, plan)
    advisories = or_last_good(plan, Advisories, lambda: run(stages.advisories, plan))
    dump = or_last_good(plan, Dump, lambda: run(stages.dump, plan))
    inputs = {Advisories.option: advisories, Dump.option: dump}
    failures = [each.failure for each in inputs.values() if each.failure]
    loaded = advisories.written | dump.written | record_stale_inputs(plan, inputs)
    projects = run(stages.projects, plan)
    must_publish = plan.must_publish or plan.has_changed("projects", projects.fingerprint)
    if not (must_publish or listed.has_changed or any(loaded.values())):
        return Ended(None, failures)

    records = run(stages.read, plan, listed)
    named = run(stages.registries, plan, records, loaded)
    normalized = run(stages.normalize, plan, records, named)
    loaded = named.written | records.written | normalized.written | run(stages.history, plan, listed, named, normalized)
    if plan.reusable and not (must_publish or any(loaded.values())):
        remember_units(plan.data, plan.reusable, listed.units)
        return Ended(None, failures)

    with plan.staging.open_database() as db:
        modelled = run(stages.models, plan, db, named, normalized, loaded)
        resolved = run(stages.resolve, plan, db, named, normalized)
        audited = run(stages.findings, plan, db, normalized, modelled, projects)
        modelled = run(stages.views, plan, db, normalized, modelled, resolved | audited)
        row_counts = run(stages.check, plan, db, modelled)
    manifest = Manifest(
        id=snapshots.new_id(plan.data, plan.now),
        created_at=plan.now,
        settings=plan.settings,
        code=plan.code_fingerprint,
        sources=named.names.sources,
        inputs={"models": plan.models_fingerprint, "projects": projects.fingerprint}
        | {option: each.fingerprint for option, each in inputs.items()},
        boundaries=[each.first for each in normalized.ranges],
        entries=list(modelled.entries),
        row_counts=row_counts,
    )
    return Ended(run(stages.publish, plan, manifest), failures)
