"""Says why a search found no fix: the requirement, `links` value or feature in the way, and whose it is."""

from cratehouse.audit.fixes.holders import Holders
from cratehouse.audit.fixes.search import FixSearch, is_editable
from cratehouse.audit.model import Fix
from cratehouse.resolution import Failure, Package

_REFRESH = "Refresh it with `cratehouse build`."


def no_fix(search: FixSearch, package: Package, lacking: str | None) -> Fix:
    """Explains why no way was found to get the affected `package` out of a lockfile.

    The result has the kind `none` if no later release helps, `blocked` if something prevents the update, or else
    `unknown`. `lacking` is a patched version that the advisory names and the warehouse does not hold.
    """
    holders, refusals = search.holders, search.start.refusals
    refresh = lacking and f"The advisory names {package.crate} {lacking}, which the warehouse lacks. {_REFRESH}"
    if not any(holders.is_free(release, frozenset()) for release in reversed(holders.later(package))):
        return Fix(
            kind="none", summary=refresh or f"No later release of {package.crate} is free of it.", certain=not lacking
        )
    if trouble := next((refusal for refusal in refusals if not isinstance(refusal, Failure)), None):
        return Fix(kind="unknown", summary=f"We could not work it out: {trouble}", certain=False)
    conflicts = (f"Cargo refuses the update: {refusal.reason}." for refusal in refusals if isinstance(refusal, Failure))
    obstacle = next(iter(search.limits.met.values()), None) or search.moved_down or next(conflicts, None)
    highest = next((edge.child for edge in holders.stuck), None) or next(iter(holders.movable), package)
    blocker, cause = _blocker(holders) or (highest, obstacle or _what_holds(holders, highest))
    own = holders.graph.own
    is_guessed = any(own[ancestor].is_guessed for ancestor in holders.above if ancestor in own and ancestor != package)
    summary = " ".join(filter(None, [cause, refresh]))
    return Fix(
        kind="blocked",
        summary=summary,
        blocker=blocker.crate,
        blocker_version=blocker.version,
        certain=not (is_guessed or lacking),
    )


def unsolvable(failure: Failure) -> Fix:
    """Returns the advice for a project whose `Cargo.toml` requirements cannot all be met.

    The advice is marked as not certain if a crate or a release was not found, since it may exist in the registry and be
    missing only from the warehouse.
    """
    summary = f"Correct the manifests first, which have no solution: {failure.reason}."
    return Fix(kind="blocked", summary=summary, certain=failure.code not in ("absent_crate", "no_match"))


def _blocker(holders: Holders) -> tuple[Package, str] | None:
    """Finds the package that blocks the fix and is nearest to the affected one, with a sentence on why."""
    for package, edge in holders.holding.items():
        later, asked = holders.later(package), holders.asked_of(package)
        if any(holders.is_free(release, asked) for release in reversed(later)):
            continue
        for release in (candidate for candidate in later if holders.is_free(candidate, frozenset())):
            lack = f"{package.crate} {release.version} lacks the feature"
            for incoming in holders.incoming[package]:
                for feature in holders.resolver.manifest(release).lacks(incoming.features):
                    return (
                        package,
                        f"{lack} `{feature}`, which {incoming.parent} asks for.",
                    )
        if edge:
            return (
                package,
                f"{package} requires {edge.child.crate} {edge.declaration.req}, and no later release of it lets go.",
            )
    if edge := next((edge for edge in holders.stuck if not is_editable(edge)), None):
        return (
            edge.parent,
            f"{edge.parent} seems to require {edge.child.crate} {edge.declaration.req}. Update it at its source.",
        )
    return None


def _what_holds(holders: Holders, package: Package) -> str:
    """Returns a sentence that explains why `package` cannot be updated.

    It names every requirement on that package, each with the parent that declares it.
    """
    wishes = " and ".join(
        dict.fromkeys(
            f"{edge.parent} requires {package.crate} {edge.declaration.req}" for edge in holders.incoming[package]
        )
    )
    return f"{wishes or f'{package} is locked'}, and no later release that is free of it fits the rest of the project."
