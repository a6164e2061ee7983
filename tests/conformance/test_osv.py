"""RustSec's OSV export against its own format."""

import shutil

from support import Warehouse, differing_tables

AFFECTED = "SELECT advisory, crate, version, kind FROM affected_versions ORDER BY ALL"


def test_the_export_affects_the_same_releases_and_adds_nothing_to_the_database(whole, reference, tmp_path):
    copy = Warehouse(shutil.copytree(whole.data, tmp_path / "data", symlinks=True))
    expected = whole.rows(AFFECTED)
    assert len(expected) == 28_283
    for databases in (["osv"], ["osv", "advisory-db"]):
        copy.build(advisories=[reference / name for name in databases])
        assert copy.rows(AFFECTED) == expected
        # `advisories` differs: the export respaces three titles, and keeps one record under a provisional id.
        assert differing_tables(whole, copy, ["exposure", "rejects"]) == []
        assert copy.value("SELECT count(DISTINCT source) FROM internal.advisory_records") == len(databases)
