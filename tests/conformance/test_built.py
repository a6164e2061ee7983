"""`is_built` on the whole index, against `cargo tree -e normal,build`: its recorded answers, and fresh ones."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from cargo_project import CargoProject
from cratehouse import connect
from cratehouse.resolution import this_machine
from support import needs_cargo

DRAW, RELEASES = os.environ.get("CRATEHOUSE_DRAW", "draw"), int(os.environ.get("CRATEHOUSE_RELEASES", 200))
# Cargo cannot be asked for a yanked root, and builds nothing of one without a solution.
DRAWN = """
    WITH drawn AS (
        SELECT crate AS root, version AS vers
        FROM versions
        WHERE NOT yanked AND invalid_reason IS NULL
        QUALIFY row_number() OVER (PARTITION BY crate ORDER BY md5(version || $draw)) = 1
        ORDER BY md5(crate || $draw)
        LIMIT 2 * $count
    )
    SELECT root, vers, list(crate || ' ' || version) FILTER (is_built), count(*)
    FROM drawn, resolve(root, vers, target := $target)
    WHERE status = 'exact'
    GROUP BY root, vers
    ORDER BY md5(root || $draw)
    LIMIT $count"""
# What `resolve` does in plain DuckDB where no lockfile is stored, for all the roots in one walk.
WALKED = """(
    WITH roots AS (
        SELECT root AS crate, vers AS version, NULL AS invalid_reason, []::VARCHAR[] AS requested, true AS defaults,
            NULL::VARCHAR AS compiler
        FROM asked
    ),
    picks AS (FROM internal.picks)
    FROM internal.walk('roots', 'picks', true) WHERE status = 'exact')"""


@pytest.mark.parametrize(
    ("rows", "least_share"),
    [("lockfiles JOIN asked USING (root)", 1), ("asked, resolve(root, vers)", 1), (WALKED, 0.8)],
    ids=["stored", "solved", "walked"],
)
def test_the_recorded_builds_agree(whole, answers, rows, least_share):
    with pa.input_stream(answers / "built.jsonl.zst") as stream:
        cases = [json.loads(line) for line in stream.read().splitlines()]
    wanted = {case["crate"]: set(case["packages"]) for case in cases}
    with connect(whole.data) as db:
        db.register("asked", pa.Table.from_pylist([{"root": case["crate"], "vers": case["version"]} for case in cases]))
        query = f"SELECT root, list(crate || ' ' || version) FROM {rows} WHERE is_built GROUP BY root"
        found = dict(db.execute(query).fetchall())
    assert len(found) >= least_share * len(cases) > 0
    assert [root for root, packages in found.items() if set(packages) != wanted[root]] == []


@needs_cargo
def test_fresh_releases_are_built_for_this_machine_as_in_cargo(whole, reference, tmp_path):
    target = this_machine().triple
    drawn = whole.rows(DRAWN, {"draw": DRAW, "count": RELEASES, "target": target})

    def differs(case):
        root, version, built, _ = case
        project = CargoProject(tmp_path / root, reference / "index").depending_on(root, version)
        return set(built) != project.built(target)

    with ThreadPoolExecutor(2) as pool:
        assert [case[:2] for case, is_wrong in zip(drawn, pool.map(differs, drawn), strict=True) if is_wrong] == []
    assert len(drawn) == RELEASES
    assert sum(len(built) < locked for _, _, built, locked in drawn) > RELEASES / 4
