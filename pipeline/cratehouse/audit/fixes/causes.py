"""Says why a finding has no fix, and who could change that."""

from bisect import bisect_left

from cratehouse.audit.fixes.harms import Harm
from cratehouse.audit.fixes.search import Search, Searcher
from cratehouse.audit.fixes.unwanted import Unwanted
from cratehouse.audit.model import Fix
from cratehouse.resolution import Failure, Package, Rewritten, Solution, Update


def no_fix(searcher: Searcher, search: Search, unwanted: Unwanted) -> Fix:
    """Returns a `blocked` fix if another release of the package or of a parent would be a way out, or else `none`."""
    start, lacking = searcher.locked.start, unwanted.lacking_patch
    package, own = unwanted.within(start)[0], start.graph.own
    blocker, cause = _obstacle(searcher, search, unwanted, package)
    if not (blocker or lacking):
        cause = f"No later release of {package.crate} is free of it, and no update of a parent removes it."
    lower = unwanted.lower_version and f"{package.crate} {unwanted.lower_version} is free of it, as a downgrade."
    # A parent from git may have a later commit that does without the package.
    parents = (parent for parent in search.steering.moving - {package} if blocker or parent.source)
    return Fix(
        kind="blocked" if blocker else "none",
        summary=" ".join(filter(None, [cause, lacking, lower])),
        blocker=blocker and blocker.crate,
        blocker_version=blocker and blocker.version,
        certain=not (lacking or any(parent in own and own[parent].is_guessed for parent in parents)),
    )


def _obstacle(searcher: Searcher, search: Search, unwanted: Unwanted, package: Package) -> tuple[Package | None, str]:
    """Finds the package that is in the way, with a sentence on why, by giving up one rule after another."""
    graph, resolver, above = searcher.locked.start.graph, searcher.locked.resolver, search.steering.moving
    if solution := search.lockfile(Harm, reqs=searcher.relaxed):
        for drawback in search.refused(solution, [Harm.NEW_FINDING, Harm.NEWER_RUST, Harm.TOO_YOUNG]):
            return drawback.old or drawback.package, f"The way out would do harm: {drawback.text}"
        return package, "A lockfile without it exists, but we found no `cargo update` commands that lead there."

    # The parents give way from the project down, so the one that makes the difference is the nearest that must act.
    parents = list(graph.lockfile.above([package]))[:0:-1]
    edges = [[edge for edge in graph.declared_edges(parent) if edge.child in above] for parent in parents]
    way_out = unwanted.lower_version if unwanted.lowered else None

    def giving_way(count: int) -> Solution | None:
        given = [edge for of_parent in edges[:count] for edge in of_parent if edge.child.is_published]
        reqs = {edge: Rewritten.at_least(edge) for edge in searcher.harms.own_edges}
        reqs |= {edge: Rewritten.at_least(edge, way_out if edge.child == package else None) for edge in given}
        return search.lockfile(Harm, reqs=frozenset(reqs.values()), ignores_features=True)

    is_possible = giving_way(len(parents))
    count = bisect_left(range(len(parents)), True, key=lambda count: bool(giving_way(count))) if is_possible else 0
    if solution := is_possible and giving_way(count):
        # With no parent giving way, the features made the difference.
        for parent, child, need, features in edges[count - 1] if count else graph.edges_into(above):
            new = solution.chosen(parent, need)
            if new and not resolver.matches(need.req, new.version) and count:
                wish = f"{child.crate} {need.req}"
                if parent.is_published:
                    return parent, f"{parent} requires {wish}, and no later release of it lets go."
                return parent, f"{parent} requires {wish}." + " Update it at its source." * bool(parent.source)
            for feature in solution.lacks(new, features) if new and not count else ():
                values = {f"{need.alias}/{feature}", f"{need.alias}?/{feature}"}
                named = graph.own[parent].features.items() if parent in graph.own else ()
                through = "".join(f" in its feature `{name}`" for name, enabled in named if values & {*enabled})
                return parent, f"{new} lacks the feature `{feature}`, which {parent} asks for{through}."
    elif not (way_out or unwanted.fixed_version):
        return None, ""
    refusal = searcher.commands.run(searcher.commands.start, Update(package, way_out or unwanted.fixed_version))
    return package, f"Cargo refuses the update: {refusal}." if isinstance(refusal, Failure) else "No way out fits."
