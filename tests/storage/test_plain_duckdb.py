"""A DuckDB that has only `httpfs` attaches the catalog at the top of a store."""

import json
import re
from uuid import uuid4

import pytest

from bucket_support import Stored, needs_httpfs
from catalog_support import as_text, full_warehouse, public_sources
from cratehouse.common.database import open_database
from s3_server import plain_duckdb
from support import in_process, release, write_files

pytestmark = needs_httpfs

DESCRIPTIONS = """(
    SELECT view_name AS name, comment FROM duckdb_views() WHERE NOT internal AND schema_name = 'main'
    UNION ALL
    SELECT table_name || '.' || column_name, comment FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main'
    UNION ALL
    SELECT function_name, comment FROM duckdb_functions() WHERE NOT internal AND schema_name = 'main'
)"""


def attaching(address):
    return f"ATTACH '{address}/warehouse.duckdb' AS crates (READ_ONLY); USE crates;\n"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    home = tmp_path_factory.mktemp("full")
    models = {
        "own.sql": "CREATE TABLE own AS SELECT crate, sum(major) AS total FROM versions GROUP BY crate",
        "teams.sql": "SELECT * FROM read_csv('teams.csv') JOIN own USING (crate)",
        "teams.csv": "crate,team\nserde,core\n",
    }
    return full_warehouse(home).build(models=write_files(home / "models", models))


@pytest.mark.parametrize("over_http", [False, True])
def test_every_public_object_and_description_is_as_in_the_local_folder(local, proxy, tmp_path, over_http):
    stored = Stored(f"s3://public/{uuid4().hex}/all crates", tmp_path)
    assert in_process("copy", local.data, stored.data).returncode == 0
    address = stored.data.replace("s3:/", proxy.endpoint).replace(" ", "%20") if over_http else stored.data
    if over_http:
        assert not stored.build(http_url=address + "/", private=True).summary.published
    sources = public_sources(local) | {"descriptions": DESCRIPTIONS}
    queries = {
        name: f"SELECT to_json(list(found ORDER BY found))::VARCHAR AS rows FROM ({as_text(source)}) AS found"
        for name, source in sources.items()
    }
    proxy.take()
    done = plain_duckdb(proxy.endpoint, attaching(address) + ";\n".join(queries.values()))
    assert done.returncode == 0, done.stderr
    assert {"authorization" in request.headers for request in proxy.take()} == {not over_http}
    # The shell of DuckDB 1.5 prints warnings among the results.
    answers = dict(zip(queries, map(json.loads, re.findall(r'{"rows":.*', done.stdout)), strict=True))
    with open_database(local.data / "warehouse.duckdb", read_only=True) as db:
        expected = {name: {"rows": db.execute(query).fetchall()[0][0]} for name, query in queries.items()}
    assert len(expected) > 70
    assert answers == expected


def test_a_reader_during_a_publish_gets_its_own_snapshot_or_an_error(bucket, proxy):
    """The publish comes before each of DuckDB's requests for the catalog in turn, and then before one for a table."""

    def publish_once(request):
        if "duckdb" in request.headers.get("user-agent", ""):
            requests.append(request)
            if len(requests) == moment:
                bucket.load(*(release(f"crate{number}") for number in range(moment + 1)))

    tables = ("crates", "versions", "resolutions", "lockfiles")
    query = "SELECT " + ", ".join(f"(SELECT count(*) FROM {table}) AS {table}" for table in tables)
    bucket.load(release("crate0"))
    moment, requests, outcomes = 0, [], []
    proxy.before = publish_once
    while not requests or requests[moment - 1].path.endswith(".duckdb"):
        moment, requests = moment + 1, []
        done = plain_duckdb(proxy.endpoint, attaching(bucket.data) + query)
        if done.returncode:
            assert "the remote file has changed" in done.stderr
            outcomes.append("error")
        else:
            [count] = set(json.loads(done.stdout).values())
            outcomes.append({moment: "old", moment + 1: "new"}[count])
    assert (outcomes[0], outcomes[-1]) == ("new", "old"), outcomes
