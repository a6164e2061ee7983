"""The order of a build's stages, and what each hands to the next."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeVar

from cratehouse.builder import stages
from cratehouse.builder.plan import Plan
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.manifest import Manifest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class RunStage(Protocol):
    """Calls a stage and logs its line: directly, or as a Prefect task."""

    def __call__(
        self, stage: Callable[Arguments, tuple[Result, str]], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result: ...


def run_stages(plan: Plan, run: RunStage) -> Manifest | None:
    """Returns the manifest of the new snapshot. Stops with None as soon as it is clear that nothing changed."""
    listed = run(stages.fetch, plan)
    advisories = run(stages.advisories, plan)
    dump = run(stages.dump, plan)
    loaded = advisories.written | dump.written
    if not (plan.must_publish or listed.has_changed or any(loaded.values())):
        return None

    records = run(stages.read, plan, listed)
    normalized = run(stages.normalize, plan, records, dump)
    loaded |= records.written | normalized.written | run(stages.history, plan, listed, normalized)
    if not (plan.must_publish or any(loaded.values())):
        return None

    with plan.staging.open_database() as db:
        modelled = run(stages.models, plan, db, normalized, loaded)
        resolved = run(stages.resolve, plan, db, normalized)
        modelled = run(stages.views, plan, db, normalized, modelled, resolved)
        row_counts = run(stages.check, plan, db, modelled)
    manifest = Manifest(
        id=snapshots.new_id(plan.data, plan.now),
        created_at=plan.now,
        settings=plan.settings,
        code=plan.code_fingerprint,
        sources=records.states,
        inputs={"models": plan.models_fingerprint, "advisories": advisories.fingerprint, "dump": dump.fingerprint},
        boundaries=[each.first for each in normalized.ranges],
        entries=list(modelled.entries),
        row_counts=row_counts,
    )
    return run(stages.publish, plan, manifest)
