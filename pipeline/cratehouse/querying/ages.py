"""Tells how old the index and the advisories of a warehouse are, and since when it has watched its projects."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cratehouse.common import shipped
from cratehouse.common.clock import is_in_the_future
from cratehouse.common.database import Connection
from cratehouse.common.terminal import time_and_age
from cratehouse.querying.provenance import ended_build, manifest_of
from cratehouse.warehouse import last_build
from cratehouse.warehouse.layout import NamedData

_NOT_WORTH_A_REMARK = timedelta(days=1)


@dataclass(frozen=True)
class Ages:
    """The times at which a build last read the index and the advisories."""

    # None if the time is not known.
    index_read_at: datetime | None
    # The time of the advisory database that was read longest ago. None if any of them has no known time.
    advisories_read_at: datetime | None
    # Warnings for the user, if an input is over a day old or its last read failed.
    remarks: list[str]
    # The one of those warnings that is about advisory databases which could not be read.
    stale_advisories: str | None

    def refusal(self, max_age: timedelta) -> str | None:
        """Returns an error message if the index or the advisories are older than `max_age`, or of unknown age."""
        for name, time in (("the index", self.index_read_at), ("the advisories", self.advisories_read_at)):
            if not time:
                return (
                    f"No successful read of all of {name} is known, so --max-age cannot be met. Run `cratehouse build`."
                )
            if datetime.now(UTC) - time > max_age:
                when = time_and_age(time)
                return (
                    f"A build last read {name} on {when}, which is longer ago than --max-age. Run `cratehouse build`."
                )
        return None


def ages_of(db: Connection, data: NamedData) -> Ages:
    """Finds when the index and the advisories of an open warehouse were last read."""
    manifest, outcome = manifest_of(db, data), ended_build(data)
    read_at = last_build.last_read(outcome, manifest)
    remarks = [manifest.clock_trouble] if manifest.clock_trouble else []
    has_failed = bool(outcome and outcome.error and not outcome.has_read)
    if has_failed:
        remarks.append("The last build failed, and refreshed nothing. `cratehouse status` has the cause.")
    stale = " ".join(manifest.effects_of_failed("advisories")) or None
    if read_at and (has_failed or datetime.now(UTC) - read_at > _NOT_WORTH_A_REMARK):
        inputs = (
            "The index was" if stale or not manifest.row_counts["advisories"] else "The index and the advisories were"
        )
        remarks.append(f"{inputs} last read on {time_and_age(read_at)}.")
    times = [read_at, *(failure.good_at for failure in manifest.failures if failure.kind == "advisories")]
    known = [time for time in times if time and not is_in_the_future(time)]
    return Ages(read_at, min(known) if known == times else None, [*remarks, *filter(None, [stale])], stale)


def since_when_projects_are_known(db: Connection) -> str:
    """Returns a sentence that says how far back the macro `ever_locked` can see.

    The macro has a column `known_since` for this, but an answer without rows cannot show it.
    """
    [(first, last)] = db.execute(shipped.query("ages/projects_known_since")).fetchall()
    if not first:
        return "`ever_locked` knows the lockfile of no project. Watch some with `cratehouse build --projects`."
    later = f", and one of them only since {last} UTC" if last != first else ""
    return f"`ever_locked` knows the projects' lockfiles only since {first} UTC{later}. No row does not mean never."
