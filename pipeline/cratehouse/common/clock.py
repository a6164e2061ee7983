"""Detects a timestamp that a wrong clock left in the future, from which no age can be worked out."""

from datetime import UTC, datetime, timedelta

# The clocks of two machines differ a little, and each build within one second adds a second to a snapshot's stamp.
_TOLERANCE = timedelta(minutes=10)


def is_in_the_future(time: datetime) -> bool:
    """Tells whether a time lies further ahead than two correct clocks can differ."""
    return time > datetime.now(UTC) + _TOLERANCE
