import json
import shutil

from support import SAMPLE

FIGURES = """SELECT (SELECT count(*) FROM versions), (SELECT count(*) FROM dependencies),
    (SELECT count(*) FROM features WHERE NOT implicit), (SELECT count(*) FROM rejects)"""


def test_figures(sample):
    assert sample.rows(FIGURES) == [(47, 676, 432, 0)]


def test_a_prerelease_is_not_the_default_version(sample):
    assert "cubecl-hip 0.10.0-pre.2" in sample.releases()
    assert sample.value("SELECT default_version FROM crates WHERE crate = 'cubecl-hip'") == "0.9.0"


def test_five_flat_text_files_in_raw_give_the_same_tables(sample, warehouse):
    (warehouse.data / "raw").mkdir(parents=True)
    for number, path in enumerate(path for path in SAMPLE.rglob("*") if path.is_file()):
        shutil.copy(path, warehouse.data / "raw" / f"{number}.txt")
    assert warehouse.build().tables() == sample.tables()
    assert warehouse.value("SELECT count(DISTINCT path) FROM internal.records WHERE path LIKE '%.txt'") == 5


def test_derived_places_equal_those_of_the_sidecars(sample):
    documents = [json.loads(path.read_bytes()) for path in SAMPLE.rglob("*.crate.json")]
    assert len(documents) == 2
    for document in documents:
        query = "SELECT crate_file, crate_url, index_path FROM versions WHERE crate = ? AND version = ?"
        expected = (document["crate_file"], document["crate_url"], document["index_path"])
        assert sample.rows(query, [document["name"], document["vers"]]) == [expected]
