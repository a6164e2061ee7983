"""Finds the least harmful fix for one finding, and describes it."""

import posixpath
import shlex
from collections.abc import Iterator
from itertools import product

from cratehouse.audit.fixes.causes import no_fix
from cratehouse.audit.fixes.commands import Raises, Trial
from cratehouse.audit.fixes.harms import Harm
from cratehouse.audit.fixes.search import Search, Searcher
from cratehouse.audit.fixes.unwanted import Unwanted
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked
from cratehouse.audit.model import Change, Fix
from cratehouse.common.errors import CratehouseError
from cratehouse.resolution import Edge, Failure, Solution

# From the best fix to the worst: whether it needs a newer Rust, raises a requirement, and brings another advisory.
_WAYS = list(product([[], [Harm.NEWER_RUST]], [False, True], [[], [Harm.NEW_FINDING]]))
# A fix for a project on a very old Rust can bring in a hundred packages that need a newer one.
_MOST_NAMED = 3


class Fixer(Searcher):
    """Finds the fixes for the findings of one project."""

    def __init__(self, locked: Locked, hazards: Hazards) -> None:
        super().__init__(locked, hazards)
        self._found: list[Trial] = []

    def refresh(self) -> Fix:
        """Returns the fix of a stale lockfile."""
        if not isinstance(failure := self.locked.trouble, Failure):
            return self.described(self.commands.start)
        # A crate or a release that was not found may be missing only from the warehouse.
        summary = f"Correct the manifests first, which have no solution: {failure}."
        return Fix(kind="blocked", summary=summary, certain=failure.code not in ("absent_crate", "no_match"))

    def fix(self, unwanted: Unwanted) -> Fix:
        """Returns the fix that gets the `unwanted` releases out of the lockfile, or the reason that there is none."""
        if isinstance(self.locked.trouble, Failure) or not unwanted.within(self.locked.start):
            return self.refresh()
        search = Search(self, [unwanted])
        try:
            for rust, edits, findings in _WAYS:
                accepted = rust + findings
                if trial := search.trial(accepted, search.raised(accepted) if edits else search.as_written(accepted)):
                    self._found.append(trial)
                    return self.described(trial, unwanted.lacking_patch if edits else None)
            for rust, edits, findings in _WAYS:
                accepted = [*rust, *findings, Harm.TOO_YOUNG]
                solution = search.lockfile(accepted, reqs=self.relaxed if edits else frozenset())
                if solution and (young := search.refused(solution, rust + findings)):
                    return Fix(kind="wait", summary=" ".join(["Wait.", *(drawback.text for drawback in young)]))
            return no_fix(self, search, unwanted)
        except CratehouseError as error:
            return Fix(kind="unknown", summary=f"We could not work it out: {error}", certain=False)

    def borrowed(self, unwanted: Unwanted) -> Fix | None:
        """Returns the fix of another finding, if that also removes the `unwanted` releases.

        For example, downgrading a hijacked crate also removes the malicious crate that it brought in.
        """
        return next((self.described(trial) for trial in self._found if not unwanted.within(trial.solution)), None)

    def described(self, trial: Trial, remark: str | None = None) -> Fix:
        """Describes the manifest edits and Cargo commands of `trial` as a `Fix` for the user."""
        changes = sorted(self.changes(trial.raises).values(), key=lambda change: (change.package, change.dependency))
        summary = " && ".join(map(shlex.join, trial.commands))
        if changes:
            raised = " and ".join(dict.fromkeys(f"{change.dependency} to {change.version}" for change in changes))
            files = " and ".join(dict.fromkeys(change.file or "Cargo.toml" for change in changes))
            is_plain = summary == "cargo update --workspace"
            summary = f"Raise {raised} in {files}" + ("" if is_plain else f", then: {summary}")
        notes = " ".join(filter(None, [*self.notes(trial.solution), remark]))
        return Fix(
            kind="manifest" if changes else "update",
            summary=f"{summary}  # {notes}" if notes else summary,
            commands=list(map(list, trial.commands)),
            dependency=changes[0].dependency if changes else None,
            version=changes[0].version if changes else None,
            changes=changes,
            certain=not self.locked.updater.doubt(self.locked.start.lockfile, trial.solution),
        )

    def notes(self, solution: Solution) -> Iterator[str]:
        """Yields what the user should know about a change, such as that it is a downgrade or needs a newer Rust."""
        start = self.locked.start
        drawbacks = sorted(self.harms.of(solution), key=lambda drawback: drawback.harm.value)
        newer = [drawback for drawback in drawbacks if drawback.harm is Harm.NEWER_RUST]
        newer.sort(key=lambda drawback: (drawback.release and drawback.release.rust_version) or (), reverse=True)
        yield from (drawback.text for drawback in drawbacks[: len(drawbacks) - len(newer)] + newer[:_MOST_NAMED])
        if len(newer) > _MOST_NAMED:
            yield f"In all, {len(newer)} of the new packages need a newer Rust."
        added = {package.crate for package in solution.without(start)}
        for crate in sorted(
            {start.lockfile.crates[edge.child] for edge in self.harms.own_edges if edge.child.crate in added}
        ):
            if len(copies := solution.copies(crate)) > len(start.copies(crate)):
                versions = " and ".join(copy.version for copy in copies)
                times = "twice" if len(copies) == 2 else f"{len(copies)} times"
                yield f"The project would hold its direct dependency {crate} {times}: {versions}."
        if self.locked.project.workspace.vendored:
            yield "The crates are vendored: update with the source replacement off, and then run `cargo vendor`."

    def changes(self, raises: Raises) -> dict[Edge, Change]:
        """Describes each raised requirement with its package, its manifest file and its TOML table."""
        changes, seen = {}, set()
        for edge in self.harms.own_edges if raises else ():
            if (place := edge.place) in raises and place not in seen:
                seen.add(place)
                path = posixpath.join(place.folder, "Cargo.toml")
                file = edge.declaration.place and posixpath.relpath(path, self.locked.project.workspace.folder)
                # As in the table's header, such as `target.'cfg(unix)'.dependencies`.
                keys = (key if key.replace("-", "").replace("_", "").isalnum() else f"'{key}'" for key in place.table)
                changes[edge] = Change(edge.parent.crate, edge.child.crate, raises[place], file, ".".join(keys) or None)
        return changes
