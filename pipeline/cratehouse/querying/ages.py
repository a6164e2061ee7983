"""How old the index and the advisories of an open warehouse are, and how far back it knows its projects."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cratehouse.common.clock import is_in_the_future
from cratehouse.common.database import Connection
from cratehouse.common.terminal import time_and_age
from cratehouse.querying.provenance import manifest_of
from cratehouse.warehouse import last_build
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.stale_inputs import stale_inputs

_NOT_WORTH_A_REMARK = timedelta(days=1)
_FAILED_DATABASES = "SELECT good_at FROM internal.stale_inputs WHERE option = 'advisories'"
_BEGINNINGS = """
    SELECT min(known_since), max(known_since)
    FROM (SELECT min(valid_from) AS known_since FROM project_packages_history GROUP BY project)
"""


@dataclass(frozen=True)
class Ages:
    # None if it is not known. For the advisories it is that of the database which was read longest ago, or never.
    index_read_at: datetime | None
    advisories_read_at: datetime | None
    # Sentences, where an age is over a day or the last read failed.
    remarks: list[str]

    def refusal(self, max_age: timedelta) -> str | None:
        """Why an answer cannot be trusted, if an input is older than `max_age`."""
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


def ages_of(db: Connection, data: Path | None) -> Ages:
    folder, manifest = DataFolder.at(data), manifest_of(db, data)
    read_at, outcome = last_build.last_read(folder, manifest), last_build.last_ended(folder)
    remarks = [each for each in [manifest.clock_trouble] if each]
    has_failed = bool(outcome and outcome.error and not outcome.has_read)
    if has_failed:
        remarks.append("The last build failed, and refreshed nothing. `cratehouse status` has the cause.")
    stale = stale_inputs(db).get("advisories")
    if read_at and (has_failed or datetime.now(UTC) - read_at > _NOT_WORTH_A_REMARK):
        inputs = (
            "The index was" if stale or not manifest.row_counts["advisories"] else "The index and the advisories were"
        )
        remarks.append(f"{inputs} last read on {time_and_age(read_at)}.")
    times = [read_at, *(time and time.replace(tzinfo=UTC) for (time,) in db.execute(_FAILED_DATABASES).fetchall())]
    known = [each for each in times if each and not is_in_the_future(each)]
    return Ages(read_at, min(known) if known == times else None, [*remarks, *filter(None, [stale])])


def since_when_projects_are_known(db: Connection) -> str:
    """A sentence for a reader of `ever_locked`, whose answer may have no row to hold its `known_since`."""
    [(first, last)] = db.execute(_BEGINNINGS).fetchall()
    if not first:
        return "`ever_locked` knows the lockfile of no project. Watch some with `cratehouse build --projects`."
    later = f", and one of them only since {last} UTC" if last != first else ""
    return f"`ever_locked` knows the projects' lockfiles only since {first} UTC{later}. No row does not mean never."
