"""Puts a note of `kernel.failures` into words."""

from typing import NamedTuple

from cratehouse.resolution.kernel import candidates, failures
from cratehouse.resolution.registry import Registry
from cratehouse.resolution.solver import STEP_LIMIT

_SHORTAGES = {
    candidates.ABSENT: ("absent_crate", "that crate is absent from this index"),
    candidates.NO_MATCH: ("no_match", "no release matches"),
    candidates.TOO_LATE: ("no_match", "no candidate was published by then"),
    candidates.ONLY_INVALID: ("no_match", "every release that matches is invalid"),
    candidates.ONLY_YANKED: ("yanked", "every release that matches is yanked"),
}


class Verdict(NamedTuple):
    status: str
    reason_code: str | None
    reason: str | None


EXACT = Verdict("exact", None, None)


def verdict_of(registry: Registry, note: list[int]) -> Verdict:
    cause, declaration, release, feature, rival_declaration, *paths = note
    path, paths = paths[: paths.index(0)], paths[paths.index(0) + 1 :]
    rival_path, cycle = paths[: paths.index(0)], paths[paths.index(0) + 1 :]

    def title(release: int) -> str:
        return f"{registry.crate(release)} {registry.version(release)}"

    def needs(owner: int, declaration: int) -> str:
        dependency = registry["declaration_dependency"][declaration]
        crate, req = registry["dependency_crate"][dependency], registry["dependency_req"][dependency]
        return f"{title(owner)} needs {registry.name(crate)} {registry.text(req)}"

    def through(path: list[int]) -> str:
        return f" ({' -> '.join(map(title, reversed(path)))})" if len(path) > 1 else ""

    def collision() -> str:
        wish = needs(path[0], declaration) + through(path) if declaration else f"{title(path[0])} is a root"
        if not rival_declaration:
            return f"{wish}, but {title(release)} is a root"
        return f"{wish}, but {needs(rival_path[0], rival_declaration)}{through(rival_path)} and got {title(release)}"

    match cause:
        case failures.SEARCH_LIMIT:
            return Verdict("approximate", "search_limit", f"the search was stopped after {STEP_LIMIT:,} steps")
        case failures.OTHER_REGISTRY:
            reason = f"{needs(release, declaration)}, and it comes from another registry"
            return Verdict("approximate", "other_registry", reason)
        case failures.INVALID_ROOT:
            fault = registry.text(registry["release_invalid_reason"][release])
            code, reason = "invalid_root", f"{title(release)} is invalid: {fault}"
        case failures.MISSING_FEATURE:
            lack = f"{title(release)} has no feature `{registry.text(feature)}`"
            code, reason = "missing_feature", f"{needs(path[0], declaration)}, and {lack}{through(path)}"
        case failures.VERSION_CONFLICT:
            code, reason = "version_conflict", f"version conflict: {collision()}"
        case failures.LINKS_CONFLICT:
            library = registry.text(registry["release_links"][release])
            code, reason = "links_conflict", f"links conflict: {collision()}, which also links `{library}`"
        case failures.CIRCULAR_FEATURE:
            fault = f"has a feature `{registry.text(feature)}` that enables itself"
            code, reason = "cycle", f"{title(release)} {fault}{through([release, *path])}"
        case failures.CYCLE:
            code, reason = "cycle", f"dependency cycle: {' -> '.join(map(title, [release, *cycle, release]))}"
        case _:
            code, shortage = _SHORTAGES[cause]
            reason = f"{needs(path[0], declaration)}, and {shortage}{through(path)}"
    return Verdict("unresolvable", code, reason)
