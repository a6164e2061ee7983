"""Chooses the database of our own Prefect server. `PREFECT_HOME` is shared with every other Prefect on the machine."""

import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import prefect
from prefect.settings import get_current_settings

from cratehouse.common.terminal import log
from cratehouse.orchestration import FLOW_NAME


def database_settings(home: Path) -> dict[str, str]:
    """A Prefect cannot open a database that a newer one has migrated, so we never share one with another version."""
    shared, own = home / "prefect.db", home / f"cratehouse-prefect-{prefect.__version__}.db"
    url = get_current_settings().server.database.connection_url
    if not (url and url.get_secret_value().endswith(f"///{shared}") and _is_another_versions(shared)):
        return {}
    log.warning(f"{shared} belongs to another Prefect than {prefect.__version__}, so runs are recorded in {own}.")
    # Prefect takes the URL under either name.
    return {f"PREFECT_{part}_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{own}" for part in ("API", "SERVER")}


def _is_another_versions(database: Path) -> bool:
    """An older one that holds only Cratehouse's runs is ours to migrate."""
    scripts = Path(prefect.__file__).parent.glob("server/database/_migrations/versions/sqlite/*.py")
    migrations = b"".join(script.read_bytes() for script in scripts)
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=rw", uri=True)) as db:
        for (revision,) in db.execute("SELECT version_num FROM alembic_version").fetchall():
            if re.search(rb"down_revision\b[^\n]*" + re.escape(revision.encode()), migrations):
                return bool(db.execute("SELECT 1 FROM flow WHERE name <> ? LIMIT 1", [FLOW_NAME]).fetchall())
            return bool(migrations) and revision.encode() not in migrations
    return False
