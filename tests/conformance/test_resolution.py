"""Features and lockfiles against the real Cargo: its recorded answers, and fresh ones."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from subprocess import TimeoutExpired

import duckdb
import pyarrow as pa
import pytest

from cargo_oracle import cargo_graph
from cratehouse import connect
from resolution_support import graph_of

# CRATEHOUSE_DRAW picks another sample, and CRATEHOUSE_RELEASES sets its size.
DRAW, RELEASES = os.environ.get("CRATEHOUSE_DRAW", "draw"), int(os.environ.get("CRATEHOUSE_RELEASES", 200))
# Half are releases of crates whose search has to go back on a choice. Cargo cannot be asked for a yanked root.
DRAWN = """
    SELECT crate, version
    FROM versions
    JOIN (SELECT root AS crate FROM internal.searches WHERE (len(passed_over) > 0) = $is_hard) USING (crate)
    JOIN (SELECT crate FROM resolutions WHERE reason_code IS DISTINCT FROM 'search_limit') USING (crate)
    WHERE NOT yanked AND invalid_reason IS NULL
    QUALIFY row_number() OVER (PARTITION BY crate ORDER BY md5(version || $draw)) = 1
    ORDER BY md5(crate || $draw)
    LIMIT $count"""
SOLVED = "FROM asked, resolve(asked.root, asked.vers)"
# What `resolve` does in plain DuckDB where no lockfile is stored, for all the roots in one walk.
WALKED = """
    WITH roots AS (
        SELECT root AS crate, vers AS version, NULL AS invalid_reason, []::VARCHAR[] AS requested, true AS defaults,
            NULL::VARCHAR AS compiler
        FROM asked
    ),
    picks AS (FROM internal.picks)
    FROM internal.walk('roots', 'picks', false)"""
GROUPED = "SELECT root, status, list((crate, version, depth, status, dependencies, is_built)) FROM ({}) GROUP BY ALL"


def cases(path):
    with pa.input_stream(path) as stream:
        return [json.loads(line) for line in stream.read().splitlines()]


def test_features(whole, answers):
    wanted = cases(answers / "features.jsonl")
    with connect(whole.data) as db:
        db.register("asked", pa.Table.from_pylist([case | {"number": number} for number, case in enumerate(wanted)]))
        for macro, column, key in (
            ("enabled_features", "feature", "features"),
            ("enabled_dependencies", "alias", "deps"),
        ):
            call = f"{macro}(crate, version, request, default_features)"
            found = db.execute(f"SELECT number, {column} FROM asked, {call}").fetchall()
            assert set(found) == {(number, name) for number, case in enumerate(wanted) for name in case[key]}


@pytest.mark.parametrize(
    "name",
    [
        *("locks.jsonl", "locks_as_of.jsonl", "locks_failing.jsonl", "graphs_hard.jsonl.zst", "graphs_old.jsonl.zst"),
        *("graphs_features.jsonl.zst", "graphs_rust_version.jsonl.zst"),
    ],
)
def test_every_recorded_lockfile_agrees(request, answers, name):
    wanted, differing = cases(answers / name), []
    with connect(request.getfixturevalue("cache" if "as_of" in name else "whole").data) as db:
        for case in wanted:
            options = [case.get(key) for key in ("features", "default_features", "as_of", "rust_version")]
            rows = db.execute("FROM resolve(?, ?, ?, ?, ?, ?)", [case["crate"], case["version"], *options]).fetchall()
            graph, expected = graph_of(rows), case.get("packages")
            # The older files list packages without their edges.
            if graph and isinstance(expected, list):
                graph, expected = sorted(graph), sorted(expected)
            if graph != expected or rows[0][3] == "approximate":
                differing.append((case["crate"], case["version"]))
    assert wanted
    assert differing == []


def test_only_a_few_searches_stop_at_the_limit(whole):
    counts = dict(whole.rows("SELECT reason_code, count(*) FROM resolutions WHERE status = 'approximate' GROUP BY ALL"))
    assert counts.keys() <= {"search_limit"}
    assert counts.get("search_limit", 0) <= 3


@pytest.mark.parametrize("release", [("solana-farm-client", "1.1.3"), ("test_utils_solana", "0.7.1")])
def test_a_search_of_millions_of_steps_ends_as_cargos_does(whole, reference, release):
    rows = whole.rows("FROM resolve(?, ?)", release)
    assert graph_of(rows) == cargo_graph(reference / "index", *release, timeout=300)


def test_the_tables_hold_what_resolve_gives(whole):
    """Plain DuckDB takes a default version's packages, features and edges from the tables."""
    query = "FROM resolve(?)"
    drawn = whole.column(
        "SELECT crate FROM resolutions WHERE package_count > 50 "
        "QUALIFY row_number() OVER (PARTITION BY reason_code ORDER BY md5(crate)) <= 2"
    )
    with connect(whole.data) as db, duckdb.connect(whole.data / "warehouse.duckdb", read_only=True) as plain:
        for crate in drawn:
            assert db.execute(query, [crate]).fetchall() == plain.execute(query, [crate]).fetchall()
    assert len(drawn) > 10


def test_four_threads_get_the_connections_rows_from_their_cursors(whole):
    crates = whole.column("SELECT crate FROM crates ORDER BY md5(crate || ?) LIMIT 200", [DRAW])

    def rows(db, some):
        return [db.execute("FROM resolve(?, with_defaults := false)", [crate]).fetchall() for crate in some]

    with connect(whole.data) as db, ThreadPoolExecutor(4) as pool:
        shares = [crates[start::4] for start in range(4)]
        assert list(pool.map(lambda some: rows(db.cursor(), some), shares)) == [rows(db, some) for some in shares]


def test_fresh_releases_against_cargo(whole, reference):
    hard, easy = (whole.rows(DRAWN, {"draw": DRAW, "is_hard": each, "count": RELEASES // 2}) for each in (True, False))
    check_against_cargo(whole, reference, hard + easy)


def check_against_cargo(whole, reference, drawn):
    """Both engines of `resolve` are asked. Whichever makes a promise must agree with Cargo."""
    cargos = {}

    def ask_cargo(release):
        # Cargo's search has no limit, and for a few releases it does not end within minutes.
        with suppress(TimeoutExpired):
            cargos[release[0]] = cargo_graph(reference / "index", *release)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(ask_cargo, drawn))
    releases = [release for release in drawn if release[0] in cargos]
    print(f"Cargo answered for {len(releases)} of {len(drawn)} releases.")
    assert len(releases) >= 0.98 * len(drawn)
    verdicts = {SOLVED: Counter(), WALKED: Counter()}
    with connect(whole.data) as db:
        db.execute(
            "CREATE TEMP TABLE asked AS SELECT unnest(?) AS root, unnest(?) AS vers", [*zip(*releases, strict=True)]
        )
        for query, counts in verdicts.items():
            for crate, status, rows in db.execute(GROUPED.format(query)).fetchall():
                counts[status, graph_of(rows) == cargos[crate]] += 1
            print(counts)
            assert counts.total() == len(releases)
            assert counts["exact", False] == counts["unresolvable", False] == 0
    assert verdicts[SOLVED]["exact", True] + verdicts[SOLVED]["unresolvable", True] >= 0.998 * len(releases)
