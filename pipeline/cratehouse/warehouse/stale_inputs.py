"""Tells readers which tables are out of date because their input could not be read."""

from datetime import UTC

from cratehouse.common.database import Connection
from cratehouse.common.terminal import time_and_age


def stale_inputs(db: Connection) -> dict[str, str]:
    """A text for each such option."""
    sentences: dict[str, list[str]] = {}
    for option, time, location in db.execute("SELECT option, good_at, location FROM internal.stale_inputs").fetchall():
        if time:
            when = time_and_age(time.replace(tzinfo=UTC)) + (f" for {location}" if location else "")
            sentence = f"--{option} could not be refreshed. Its tables are from {when}."
        else:
            sentence = f"--{option} {location} has never been read, so nothing is checked against it."
        sentences.setdefault(option, []).append(sentence)
    return {option: " ".join(each) for option, each in sentences.items()}


def unread_projects(db: Connection) -> dict[str, str]:
    """Why each project could not be read, by its name."""
    return dict(db.execute("SELECT project, error FROM projects WHERE error IS NOT NULL").fetchall())


def unread_project(name: str, error: str) -> str:
    return f"The project {name} could not be read, so it was not checked. {error}"


def notes_on_unread_projects(db: Connection) -> list[str]:
    """One sentence that counts them, if there are any."""
    count = len(unread_projects(db))
    return [f"Projects that could not be read, and were not checked: {count:,}."] if count else []
