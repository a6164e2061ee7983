"""Chooses the database of our own Prefect server. `PREFECT_HOME` is shared with every other Prefect on the machine."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import prefect
from prefect.settings import get_current_settings

from cratehouse.common.terminal import log


def database_settings(home: Path) -> dict[str, str]:
    """Prefect cannot open a database that a newer Prefect has migrated, so that one is left alone."""
    shared, own = home / "prefect.db", home / f"cratehouse-prefect-{prefect.__version__}.db"
    url = get_current_settings().server.database.connection_url
    if not (url and url.get_secret_value().endswith(f"///{shared}") and _has_unknown_migration(shared)):
        return {}
    log.warning(f"A newer Prefect than {prefect.__version__} has migrated {shared}, so runs are recorded in {own}.")
    # Prefect takes the URL under either name.
    return {f"PREFECT_{part}_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{own}" for part in ("API", "SERVER")}


def _has_unknown_migration(database: Path) -> bool:
    scripts = list(Path(prefect.__file__).parent.glob("server/database/_migrations/versions/sqlite/*.py"))
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=rw", uri=True)) as db:
        for (revision,) in db.execute("SELECT version_num FROM alembic_version"):
            return bool(scripts) and not any(revision.encode() in script.read_bytes() for script in scripts)
    return False
