"""Turns the numbers with which the solver records a failure into a status, a reason code and a sentence."""

from typing import NamedTuple

from cratehouse.resolution.kernel import candidates, failures
from cratehouse.resolution.store.arrays import Arrays

# The most candidates that are tried for one root. That takes us under a second, in which Ctrl-C has to wait, and it
# takes Cargo about half a minute.
STEP_LIMIT = 4_000_000

_SHORTAGES = {
    candidates.ABSENT: ("absent_crate", "that crate is absent from this index"),
    candidates.NO_MATCH: ("no_match", "no release matches"),
    candidates.TOO_LATE: ("no_match", "no candidate was published by then"),
    candidates.ONLY_YOUNG: ("no_match", "every release that matches is below the minimum publish age"),
    candidates.ONLY_INVALID: ("no_match", "every release that matches is invalid"),
    candidates.ONLY_YANKED: ("yanked", "every release that matches is yanked"),
}


class Verdict(NamedTuple):
    """How a search ended, as the columns of the table `resolutions` say it."""

    status: str
    reason_code: str | None
    reason: str | None


EXACT = Verdict("exact", None, None)


def verdict_of(arrays: Arrays, note: list[int]) -> Verdict:
    """Returns the status, the reason code and a sentence for a search that found no exact lockfile.

    `note` is the list of numbers in which the search recorded why: the cause, the dependency that failed, the releases
    involved, and the chains of dependents that led to them. `kernel/failures.py` gives their order.
    """
    cause, declaration, release, feature, rival_declaration, *paths = note
    path, paths = paths[: paths.index(0)], paths[paths.index(0) + 1 :]
    rival_path, cycle = paths[: paths.index(0)], paths[paths.index(0) + 1 :]

    def title(release: int) -> str:
        return f"{arrays.text_of('crate', release)} {arrays.text_of('version', release)}"

    def needs(owner: int, declaration: int) -> str:
        declared = arrays.declaration(declaration)
        return f"{title(owner)} needs {declared.crate} {declared.req}"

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
        case failures.NO_FIX:
            code, reason = "no_match", "no lockfile does without the forbidden releases"
        case failures.INVALID_ROOT:
            fault = arrays.text_of("invalid_reason", release)
            code, reason = "invalid_root", f"{title(release)} is invalid: {fault}"
        case failures.MISSING_FEATURE:
            lack = f"{title(release)} has no feature `{arrays.text(feature)}`"
            code, reason = "missing_feature", f"{needs(path[0], declaration)}, and {lack}{through(path)}"
        case failures.VERSION_CONFLICT:
            code, reason = "version_conflict", f"version conflict: {collision()}"
        case failures.LINKS_CONFLICT:
            library = arrays.text_of("links", release)
            code, reason = "links_conflict", f"links conflict: {collision()}, which also links `{library}`"
        case failures.CIRCULAR_FEATURE:
            fault = f"has a feature `{arrays.text(feature)}` that enables itself"
            code, reason = "cycle", f"{title(release)} {fault}{through([release, *path])}"
        case failures.CYCLE:
            code, reason = "cycle", f"dependency cycle: {' -> '.join(map(title, [release, *cycle, release]))}"
        case _:
            code, shortage = _SHORTAGES[cause]
            reason = f"{needs(path[0], declaration)}, and {shortage}{through(path)}"
    return Verdict("unresolvable", code, reason)
