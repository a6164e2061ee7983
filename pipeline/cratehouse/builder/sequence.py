"""The order of a build's stages, and what each hands to the next."""

from collections.abc import Callable
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from cratehouse.builder import stages
from cratehouse.builder.failed_inputs import load_advisories, or_last_good, record_stale_inputs
from cratehouse.builder.plan import Plan
from cratehouse.ingest.dump.archive import Dump
from cratehouse.ingest.index.unchanged_units import remember_units
from cratehouse.models.folder import fingerprint_of
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.manifest import Failure, Manifest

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
    # What the build went on without, as in `Summary.failures`.
    failures: dict[str, str]


def run_stages(plan: Plan, run: RunStage) -> Ended:
    """Stops as soon as it is clear that nothing changed."""
    listed = run(stages.fetch, plan)
    advisories, unread = load_advisories(plan, lambda location: run(stages.advisories, plan, location))
    dump = or_last_good(plan, Dump, lambda: run(stages.dump, plan))
    inputs = {"advisories": advisories, Dump.option: dump}
    loaded = advisories.written | dump.written | record_stale_inputs(plan, unread, dump)
    projects = run(stages.projects, plan)
    failures = {f"--{option}": each.failure for option, each in inputs.items() if each.failure} | projects.failures
    must_publish = plan.must_publish or plan.has_changed("projects", projects.fingerprint)
    # A failed model is tried again, because the cause may have been outside it, such as a lack of memory.
    failed = _by_name(plan.published.manifest.failures if plan.published else [])
    if not (must_publish or failed or listed.has_changed or any(loaded.values())):
        return Ended(None, failures)

    records = run(stages.read, plan, listed)
    named = run(stages.registries, plan, records, loaded)
    normalized = run(stages.normalize, plan, records, named)
    loaded = named.written | records.written | normalized.written | run(stages.history, plan, listed, named, normalized)
    unchanged = None if must_publish or any(loaded.values()) else plan.reusable
    if unchanged:
        remember_units(plan.data, unchanged, listed.units)
        if not failed:
            return Ended(None, failures)

    with plan.staging.open_database() as db:
        modelled = run(stages.models, plan, db, named, normalized, loaded)
        resolved = run(stages.resolve, plan, db, named, normalized)
        audited = run(stages.findings, plan, db, named, normalized, projects)
        modelled = run(stages.views, plan, db, normalized, modelled, resolved | audited)
        modelled = run(stages.past, plan, db, normalized, modelled)
        checks = run(stages.check, plan, db, modelled)
        contents = run(stages.yours, plan, db, normalized, modelled, checks)
    failures |= _by_name(contents.failures)
    if unchanged and _by_name(contents.failures).keys() == failed.keys():
        return Ended(None, failures)
    manifest = Manifest(
        id=snapshots.new_id(plan.data, plan.stamp),
        created_at=plan.stamp,
        settings=plan.settings,
        code=plan.code_fingerprint,
        sources=named.names.sources,
        inputs={"models": fingerprint_of(plan.users_files), "projects": projects.fingerprint}
        | {option: each.fingerprint for option, each in inputs.items()},
        boundaries=[each.first for each in normalized.ranges],
        entries=contents.entries,
        failures=contents.failures,
        input_changes=plan.input_changes,
        row_counts=contents.row_counts,
        read_at=plan.now,
    )
    return Ended(run(stages.publish, plan, manifest), failures)


def _by_name(failures: list[Failure]) -> dict[str, str]:
    return {f"{each.kind} {each.name}": str(each) for each in failures}
