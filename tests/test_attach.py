"""The warehouse on a connection of the user's own, and in dbt."""

import os
import re
import subprocess
import sys

import duckdb
import pytest

import cratehouse
from cratehouse.common import shipped
from manual import DOCS, read
from resolution_support import REGISTRY
from support import Warehouse, in_process, write_files

pytestmark = pytest.mark.slow

# The walk in SQL would give other rows for the first.
QUERIES = (
    "FROM resolve('capped', with_defaults := false)",
    "FROM dependents('leaf') ORDER BY ALL",
    "FROM duplicate_packages",
)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("attach") / "data").load(*REGISTRY)


def test_names_need_no_prefix_and_the_users_tables_change_no_answer(registry):
    expected = list(map(registry.rows, QUERIES))
    with duckdb.connect() as db:
        cratehouse.attach(db, registry.data, alias="my index")
        for name in ("crates", "versions", "dependencies", "lockfiles"):
            db.execute(f"CREATE TABLE {name} AS SELECT 'mine' AS note")
        cratehouse.attach(db, registry.data, alias="my index")
        for each in (db, db.cursor()):
            assert [each.execute(query).fetchall() for query in QUERIES] == expected
            assert each.execute("FROM crates").fetchall() == [("mine",)]
        assert db.execute('SELECT count(*) FROM "my index".versions').fetchall() == [(len(REGISTRY),)]
        with pytest.raises(duckdb.Error, match="read-only"):
            db.execute('CREATE TABLE "my index".notes AS SELECT 1')
    assert all(expected)


def test_the_setting_that_the_manual_gives_serves_a_plain_attach(registry):
    [setting] = re.findall(r"`(SET search_path.*?)`", read(DOCS / "models.md"))
    with duckdb.connect() as db:
        db.execute(f"ATTACH '{registry.data}/warehouse.duckdb' AS x (READ_ONLY); {setting}")
        assert db.execute(QUERIES[1]).fetchall() == registry.rows(QUERIES[1])
        assert db.execute("SELECT crate FROM resolve('leaf')").fetchall() == [("leaf",)]


def test_an_alias_that_is_taken_is_refused(registry):
    with duckdb.connect() as db, pytest.raises(cratehouse.CratehouseError, match="Cannot attach"):
        cratehouse.attach(db, registry.data, alias="memory")


@pytest.mark.skipif("CRATEHOUSE_DBT" not in os.environ, reason="needs a folder in which dbt-duckdb is installed")
@pytest.mark.parametrize("is_in_a_store", [False, True])
def test_dbt_builds_models_that_resolve(registry, tmp_path, is_in_a_store):
    data = (tmp_path / "store").as_uri() if is_in_a_store else registry.data
    if is_in_a_store:
        assert in_process("copy", registry.data, data).returncode == 0
    profile = f"""
        shop:
          target: local
          outputs:
            local:
              type: duckdb
              path: shop.duckdb
              threads: 2
              settings: {{memory_limit: 1GB, search_path: main}}
              plugins:
                - module: cratehouse.dbt
                  config: {{data: "{data}"}}
    """
    project = (
        "name: shop\nprofile: shop\nmodels: {shop: {+materialized: table}}\nflags: {send_anonymous_usage_stats: false}"
    )
    models = {"models/locked.sql": QUERIES[0], "models/users.sql": QUERIES[1], "models/crates.sql": "SELECT 1 AS own"}
    models["models/under_cte.sql"] = f"WITH crates AS (SELECT 1) {QUERIES[1]}"
    write_files(tmp_path, {"profiles.yml": profile, "dbt_project.yml": project} | models)
    command = [sys.executable, "-m", "dbt.cli.main", "build", "--no-version-check"]
    path = os.pathsep.join([os.environ["CRATEHOUSE_DBT"], str(shipped.PACKAGE.parent)])
    environment = os.environ | {"DO_NOT_TRACK": "1", "PYTHONPATH": path}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        assert [db.execute(f"FROM {name}").fetchall() for name in ("locked", "users", "under_cte")] == list(
            map(registry.rows, [*QUERIES[:2], QUERIES[1]])
        )
