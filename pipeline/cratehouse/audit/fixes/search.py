"""Has the solver find the nearest lockfile without some releases, and the requirements to raise for it."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from cratehouse.audit.fixes.commands import Commands, Raises, Trial
from cratehouse.audit.fixes.harms import Drawback, Harm, Harms
from cratehouse.audit.fixes.unwanted import Unwanted
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.parsing.manifest import Place
from cratehouse.resolution import Edge, Failure, Package, Rewritten, Solution, Steering

# The harms that a search puts up with.
Accepted = Collection[Harm] | type[Harm]


class Way(NamedTuple):
    """A lockfile that reaches the goals of a search, and the requirements that must be raised for it."""

    raises: Raises
    target: Solution


class Searcher:
    """What all searches in one project share. Many of them ask the solver the same, so each answer is kept."""

    def __init__(self, locked: Locked, hazards: Hazards) -> None:
        self.locked, self.hazards, self.harms = locked, hazards, Harms(locked, hazards)
        self.commands = Commands(locked, self.harms)
        self.solve = cache(lambda steering: locked.updater.search(locked.start, steering))

    @cached_property
    def relaxed(self) -> frozenset[Rewritten]:
        """The project's own requirements, each without its upper bound."""
        return frozenset(map(Rewritten.at_least, self.harms.own_edges))


class Search:
    """Searches for a way to a lockfile that has none of the releases in `goals`."""

    def __init__(self, searcher: Searcher, goals: Sequence[Unwanted]) -> None:
        self._searcher, self._goals, locked = searcher, goals, searcher.locked
        self._resolver, start = locked.resolver, locked.start
        unwanted = [package for goal in goals for package in goal.within(start)]
        above = frozenset(start.lockfile.above(unwanted))
        crates = filter(None, map(locked.updater.crate, above))
        poor = [
            *((goal.crate, goal.early_versions) for goal in goals),
            *((c, searcher.hazards.vulnerable[c]) for c in crates),
        ]
        self.steering = Steering(
            forbidden=self._resolver.numbers(goal[:2] for goal in goals).union(start.numbers_of(unwanted)),
            moving=above,
            lowered=frozenset(
                package
                for goal in goals
                for package in goal.lowered
                if package in start and locked.updater.crate(package)
            ),
            shunned=self._resolver.numbers(poor),
        )

    def trial(self, accepted: Accepted, way: Way | None) -> Trial | None:
        """Returns the project after the commands that lead along `way`, or None if they do not reach the goals."""
        commands = self._searcher.commands
        if not way or isinstance(trial := commands.raised(way.raises), Failure):
            return None
        # Another advisory is put up with only in those crates that cannot do without.
        target, forbidden = way.target, self.steering.forbidden
        brought = [drawback for drawback in self._searcher.harms.of(target) if drawback.harm is Harm.NEW_FINDING]
        for drawback in brought if len(brought) > 1 else ():
            more = forbidden | self._searcher.harms.alike(drawback)
            if better := self.lockfile(accepted, reqs=commands.reqs(way.raises), forbidden=more):
                target, forbidden = better, more
        # A command gains nothing against a harm that the target has too, or against a newer Rust that is needed anyway.
        unavoidable = {(drawback.harm, drawback.package.crate) for drawback in self._searcher.harms.of(target)}

        def wrong_in(solution: Solution) -> set[Package]:
            refused = self.refused(solution, {Harm.NEWER_RUST}.intersection(accepted))
            avoidable = (each.package for each in refused if (each.harm, each.package.crate) not in unavoidable)
            return self._wrong(solution, accepted).union(avoidable)

        trial = commands.towards(trial, target, wrong_in)
        return None if self._wrong(trial.solution, accepted) else trial

    def as_written(self, accepted: Accepted, raises: Mapping[Place, str] = {}) -> Way | None:
        """Returns the way to the goals under the project's requirements, of which only those in `raises` change."""
        target = self.lockfile(accepted, reqs=self._searcher.commands.reqs(raises))
        return Way(raises, target) if target else None

    def lockfile(self, accepted: Accepted, **changes: object) -> Solution | None:
        """Returns the nearest lockfile that does no other harm, or None. `changes` are fields of `Steering`.

        Few crates have a harmful release, so they are ruled out only once a lockfile has brought one in.
        """
        pending, harms = [self.steering._replace(**changes)], self._searcher.harms  # type: ignore[arg-type]
        while pending:
            solution = self._searcher.solve(steering := pending.pop())
            refused = self.refused(solution, accepted) if solution else []
            kinds = {drawback.harm for drawback in refused}
            if solution and not refused:
                return solution
            if Harm.NEWER_RUST in kinds and not steering.requires_rust:
                pending.append(steering._replace(requires_rust=True))
            elif solution and Harm.TWO_NAMES not in kinds:
                ways = [*harms.replaceable(refused, solution), set().union(*map(harms.alike, refused))]
                pending += (steering._replace(forbidden=steering.forbidden | more) for more in ways)
        return None

    def raised(self, accepted: Accepted, keeps_operators: bool = False) -> Way | None:
        """Returns a way to the goals that raises some of the project's requirements, each of which is needed.

        With `keeps_operators`, `~1.2` becomes `~2.0.0` and not `2.0.0`.
        """
        relaxed, moving, key = self._searcher.relaxed, self.steering.moving, self._resolver.version_key
        raised = self._outgrown(target := self.lockfile(accepted, reqs=relaxed))
        if others := {edge.child for edge in raised} - moving:
            # These had to go along, and so took their highest release. A requirement is raised as little as it can be.
            raised = self._outgrown(target := self.lockfile(accepted, reqs=relaxed, moving=moving | others))
        if not (target and raised):
            return None
        # Requirements that share a package now share one afterwards.
        versions = {edge.child: version for edge, version in sorted(raised.items(), key=lambda item: key(item[1]))}
        raises = {}
        for edge in raised:
            operator = keeps_operators and re.match(r"[=~^](?=[^,]*$)", edge.declaration.req.strip())
            raises[edge.place] = (operator[0] if operator else "") + versions[edge.child].partition("+")[0]
        way = Way(raises, target) if {*raised.values()} == {*versions.values()} else self.as_written(accepted, raises)
        while way and len(way.raises) > 1:
            fewer = ({place: req for place, req in way.raises.items() if place != spared} for spared in way.raises)
            if not (enough := next(filter(None, (self.as_written(accepted, each) for each in fewer)), None)):
                break
            way = enough
        return way

    def refused(self, solution: Solution, accepted: Accepted) -> list[Drawback]:
        return [
            drawback
            for drawback in self._searcher.harms.of(solution)
            if drawback.harm not in accepted and not (drawback.harm is Harm.DOWNGRADE and self._may_go_down(drawback))
        ]

    def _may_go_down(self, drawback: Drawback) -> bool:
        if not (old := drawback.old) or old in self.steering.lowered:
            return True
        # Outside its compatible range, a lower version is another package that something new has brought.
        is_other = compatible_range(old.version) != compatible_range(drawback.package.version)
        return is_other and old not in self.steering.moving

    def _wrong(self, solution: Solution, accepted: Accepted) -> set[Package]:
        unwanted = (package for goal in self._goals for package in goal.within(solution))
        return {*unwanted, *(drawback.package for drawback in self.refused(solution, accepted))}

    def _outgrown(self, solution: Solution | None) -> dict[Edge, str]:
        """Returns the version that `solution` has for each of the project's requirements that does not allow it."""
        if not solution:
            return {}
        chosen = ((edge, solution.chosen(edge.parent, edge.declaration)) for edge in self._searcher.harms.own_edges)
        return {
            edge: new.version
            for edge, new in chosen
            if new and new != edge.child and not self._resolver.matches(edge.declaration.req, new.version)
        }
