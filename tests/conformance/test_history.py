import csv

from support import Warehouse, differing_tables, git

# `whole` was also given the advisories.
INDEX_TABLES = "versions dependencies features feature_values rejects crates requirements lockfiles resolutions"
INDEX_TABLES += " internal.locked_edges internal.passed_over internal.picks"


def test_refreshing_over_the_real_commits(reference, answers, whole, tmp_path):
    index = tmp_path / "index.git"
    git(tmp_path, "clone", "--bare", "--shared", reference / "index.git", index)
    last, *_, first = git(index, "rev-list", "--first-parent", "HEAD").split()
    git(index, "update-ref", "HEAD", first)
    warehouse = Warehouse(tmp_path / "data").build(index)
    git(index, "update-ref", "HEAD", last)
    warehouse.build()

    with (answers / "events.tsv").open() as file:
        _, *expected = map(tuple, csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(expected) == 4107
    assert sorted(warehouse.rows("SELECT observed_at::VARCHAR, crate, version, event FROM events")) == sorted(expected)
    fleeting = """SELECT count(DISTINCT (crate, version)) FROM (FROM events WHERE event = 'published')
        SEMI JOIN removed_versions USING (crate, version)"""
    assert warehouse.value(fleeting) == 12
    assert differing_tables(warehouse, whole, INDEX_TABLES.split()) == []
