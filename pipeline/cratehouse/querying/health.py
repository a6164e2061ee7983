"""Whether a data folder is being kept current, for a monitor."""

from datetime import UTC, datetime, timedelta

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import time_and_age
from cratehouse.querying.state import State
from cratehouse.warehouse import locks
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder


def require_recent_success(state: State, max_age: timedelta) -> None:
    """A build that finds nothing changed counts as a success. A running one does not count yet."""
    data = DataFolder.at(state.data)
    if outcome := last_outcome(data):
        is_running = not outcome.has_ended and locks.is_building(data)
        if not (outcome.has_ended or is_running):
            # It was killed, unless it has ended just now.
            outcome = last_outcome(data) or outcome
        error, succeeded_at = outcome.error_before if is_running else outcome.error, outcome.last_success
    else:
        # An exported file has no record of builds, and `state/` may have been deleted. The snapshot knows some of it.
        error, succeeded_at = " ".join(state.out_of_date), None
    if error:
        raise CratehouseError(f"The last build failed. {error}")
    if (time := succeeded_at or state.built_at) and datetime.now(UTC) - time > max_age:
        raise CratehouseError(f"No build has succeeded since {time_and_age(time)}, which is longer than --max-age.")
