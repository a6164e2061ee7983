"""Ages are measured by the clock. A stamp that a wrong clock left in the future tells nothing of an age."""

from datetime import UTC, datetime, timedelta

# The clocks of two machines differ a little, and each build within one second adds a second to a snapshot's stamp.
_TOLERANCE = timedelta(minutes=10)


def is_in_the_future(time: datetime) -> bool:
    return time > datetime.now(UTC) + _TOLERANCE
