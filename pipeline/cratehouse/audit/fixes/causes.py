"""Says why a finding has no fix, and who could change that."""

from bisect import bisect_left

from cratehouse.audit.fixes.harms import Harm
from cratehouse.audit.fixes.search import Search, Searcher, relaxed
from cratehouse.audit.fixes.unwanted import Unwanted
from cratehouse.audit.model import Fix
from cratehouse.resolution import Edge, Failure, Graph, Package, Solution, Update


def no_fix(searcher: Searcher, unwanted: Unwanted) -> Fix:
    """Returns a `blocked` fix if another release of the package or of a parent would be a way out, or else `none`."""
    start, search = searcher.locked.start, Search(searcher, [unwanted])
    package, own = unwanted.within(start)[0], start.graph.own
    blocker, cause = _obstacle(searcher, search, unwanted, package)
    lower = unwanted.lower and f"{package.crate} {unwanted.lower} is free of it, as a downgrade."
    guessed = [above for above in search.steering.moving - {package} if above in own and own[above].is_guessed]
    if not blocker:
        cause = f"No later release of {package.crate} is free of it, and no update of a parent removes it."
        # A parent from git may have a later commit that does without it.
        guessed = [above for above in guessed if above.source]
    return Fix(
        kind="blocked" if blocker else "none",
        summary=" ".join(filter(None, [cause if blocker or not unwanted.lacking else None, unwanted.lacking, lower])),
        blocker=blocker and blocker.crate,
        blocker_version=blocker and blocker.version,
        certain=not (guessed or unwanted.lacking),
    )


def _obstacle(searcher: Searcher, search: Search, unwanted: Unwanted, package: Package) -> tuple[Package | None, str]:
    """Finds the package that is in the way, with a sentence on why, by giving up one rule after another."""
    graph, above = searcher.locked.start.graph, search.steering.moving
    if solution := search.lockfile(list(Harm), reqs=searcher.relaxed):
        drawbacks = search.refused(solution, [Harm.NEW_FINDING, Harm.NEWER_RUST, Harm.TOO_YOUNG])
        if drawback := next(iter(drawbacks), None):
            blocker = drawback.package if drawback.harm is Harm.TWO_NAMES else drawback.old or drawback.package
            return blocker, f"The way out would do harm: {drawback.text}"
        return package, "A lockfile without it exists, but we found no `cargo update` commands that lead there."

    # The parents give way from the project down, so the one that makes the difference is the nearest that must act.
    parents = list(graph.lockfile.above([package]))[:0:-1]
    lowest = {package: unwanted.lower} if unwanted.lowered else {}
    edges = {parent: [edge for edge in graph.declared_edges(parent) if edge.child in above] for parent in parents}

    def giving_way(count: int) -> Solution | None:
        reqs = {(edge.parent, edge.declaration): edge for edge in searcher.harms.own_edges}
        given = [edge for parent in parents[:count] for edge in edges[parent] if edge.child.is_published]
        rewritten = {key: relaxed(edge) for key, edge in reqs.items()}
        rewritten |= {(edge.parent, edge.declaration): relaxed(edge, lowest.get(edge.child)) for edge in given}
        return search.lockfile(list(Harm), reqs=frozenset(rewritten.values()), ignores_features=True)

    if giving_way(len(parents)):
        count = bisect_left(range(len(parents)), True, key=lambda count: bool(giving_way(count)))
        solution = giving_way(count)
        assert solution
        if count:
            return _holder(searcher, solution, edges[parents[count - 1]])
        if found := _missing_feature(searcher, solution, graph, above):
            return found
    elif not (unwanted.later or (unwanted.lowered and unwanted.lower)):
        return None, ""
    refusal = searcher.commands.run(searcher.commands.start, Update(package, unwanted.later or unwanted.lower))
    reason = f"Cargo refuses the update: {refusal}" if isinstance(refusal, Failure) else "No way out fits the project"
    return package, f"{reason}."


def _holder(searcher: Searcher, solution: Solution, edges: list[Edge]) -> tuple[Package, str]:
    """Names the one among a parent's requirements that had to give way."""

    def is_met(edge: Edge) -> bool:
        chosen = solution.chosen(edge.parent, edge.declaration)
        return not chosen or searcher.locked.resolver.matches(edge.declaration.req, chosen.version)

    parent, child, declaration, _ = min(edges, key=is_met)
    wish = f"{child.crate} {declaration.req}"
    if parent in searcher.locked.start.lockfile.crates:
        return parent, f"{parent} requires {wish}, and no later release of it lets go."
    return (
        parent,
        f"{parent} seems to require {wish}. Update it at its source."
        if parent.source
        else f"{parent} requires {wish}.",
    )


def _missing_feature(
    searcher: Searcher, solution: Solution, graph: Graph, above: frozenset[Package]
) -> tuple[Package, str] | None:
    """Names a package of the lockfile that asks for a feature which the release in `solution` lacks."""
    resolver = searcher.locked.resolver
    for edge in sorted(
        (edge for edges in graph.edges_into(above).values() for edge in edges), key=lambda e: e[:2] and str(e[:2])
    ):
        new = edge.declaration in graph.links(edge.parent) and solution.chosen(edge.parent, edge.declaration)
        release = new and resolver.release(searcher.locked.updater.crate(new) or "", new.version)
        for feature in resolver.manifest(release).lacks(edge.features) if release else ():
            values = {f"{edge.declaration.alias}{mark}/{feature}" for mark in ("", "?")}
            features = graph.own[edge.parent].features.items() if edge.parent in graph.own else ()
            through = "".join(f" in its feature `{name}`" for name, enabled in features if values & {*enabled})
            return edge.parent, f"{new} lacks the feature `{feature}`, which {edge.parent} asks for{through}."
    return None
