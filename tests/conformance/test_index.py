import csv
import json

import pyarrow as pa

from cratehouse import connect
from support import Warehouse, differing_tables


def test_totals(whole, answers):
    census = json.loads((answers / "census.json").read_text())["totals"]
    counts = whole.summary.row_counts
    implicit = whole.value("SELECT count_if(implicit) FROM features")
    assert (
        counts["crates"],
        counts["versions"],
        counts["dependencies"],
        counts["features"] - implicit,
        implicit,
    ) == tuple(
        census[name] for name in ("crates", "version_lines", "dependency_rows", "feature_rows", "implicit_feature_rows")
    )
    assert counts["rejects"] == 0


def test_the_folder_gives_the_same_tables_as_the_archive(whole, reference, tmp_path):
    folder = Warehouse(tmp_path).build(reference / "index", advisories=reference / "advisory-db")
    assert differing_tables(folder, whole) == []


def test_invalid_releases(whole, answers):
    with (answers / "invalid_lines.tsv").open() as file:
        expected = {
            (row["crate"], row["version"]) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        }
    assert set(whole.rows("SELECT crate, version FROM versions WHERE invalid_reason IS NOT NULL")) == expected


def test_requirements(whole, answers):
    lines = pa.input_stream(answers / "requirements.tsv.zst").read().decode().splitlines()[1:]
    with connect(whole.data) as db:
        found = db.execute(
            "SELECT concat(dependency, '\t', req, '\t', match_count, '\t', best_version) FROM requirements"
        ).fetchall()
    assert {line for (line,) in found} ^ set(lines) == set()


def test_cargo_cache(cache):
    assert cache.rows("SELECT count(DISTINCT crate), count(*), count(published_at) FROM versions") == [
        (456, 19637, 19637)
    ]
