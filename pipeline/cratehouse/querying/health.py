"""Checks that builds keep a warehouse current, for `status --max-age`."""

from datetime import UTC, datetime, timedelta

from cratehouse.common.clock import is_in_the_future
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import time_and_age
from cratehouse.querying.provenance import ended_build
from cratehouse.querying.state import Status


def require_recent_success(state: Status, max_age: timedelta) -> None:
    """Raises an error if the last build failed, or if none has succeeded within `max_age`.

    A build that finds nothing changed counts as a success. A running one does not count yet. A snapshot or a
    build that is dated in the future is an error too.
    """
    outcome = ended_build(state.data)
    # An exported file has no record of builds, and `state/` may have been deleted. The snapshot knows some of it.
    if error := (outcome and outcome.error) or " ".join(state.out_of_date):
        raise CratehouseError(f"The last build failed. {error}")
    if state.clock_trouble:
        raise CratehouseError(state.clock_trouble)
    time = outcome.time if outcome else state.built_at
    if time and is_in_the_future(time):
        raise CratehouseError(
            f"The last build is dated {time_and_age(time)}, so its age is not known. Check the clock."
        )
    if time and datetime.now(UTC) - time > max_age:
        raise CratehouseError(f"No build has succeeded since {time_and_age(time)}, which is longer than --max-age.")
