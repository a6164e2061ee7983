import csv
import json

from cratehouse.common.index_layout import index_path_of
from support import Warehouse, differing_tables, git

# `whole` was also given the advisories.
INDEX_TABLES = "versions dependencies features feature_values rejects crates requirements lockfiles resolutions"
INDEX_TABLES += " internal.locked_edges internal.passed_over internal.picks"


def only_moves_features(index, time, crate, version):
    """Whether the commit at this time did no more to the release than move entries to or from `features2`."""
    path = index_path_of(crate)
    [commit] = git(index, "rev-list", f"--since={time} +0000", f"--until={time} +0000", "HEAD", "--", path).split()

    def merged(revision):
        records = map(json.loads, git(index, "show", f"{revision}:{path}").splitlines())
        [record] = [each for each in records if each["vers"] == version]
        features = record["features"] | record.get("features2", {})
        # A yank in the same commit is an event of its own.
        return record | {"features": features, "features2": None, "v": None, "yanked": None}

    return merged(f"{commit}~") == merged(commit)


def test_refreshing_over_the_real_commits(reference, answers, whole, tmp_path):
    index = tmp_path / "index.git"
    git(tmp_path, "clone", "--bare", "--shared", reference / "index.git", index)
    last, *_, first = git(index, "rev-list", "--first-parent", "HEAD").split()
    git(index, "update-ref", "HEAD", first)
    warehouse = Warehouse(tmp_path / "data").build(index)
    git(index, "update-ref", "HEAD", last)
    warehouse.build()

    with (answers / "events.tsv").open() as file:
        _, *recorded = map(tuple, csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    # The answers come from a diff of lines, which takes a move to `features2` for a modification. It is no event.
    expected = [each for each in recorded if each[3] != "modified" or not only_moves_features(index, *each[:3])]
    assert (len(recorded), len(expected)) == (4107, 4075)
    assert sorted(warehouse.rows("SELECT observed_at::VARCHAR, crate, version, event FROM events")) == sorted(expected)
    fleeting = """SELECT count(DISTINCT (crate, version)) FROM (FROM events WHERE event = 'published')
        SEMI JOIN removed_versions USING (crate, version)"""
    assert warehouse.value(fleeting) == 12
    assert differing_tables(warehouse, whole, INDEX_TABLES.split()) == []
