"""When remembered advisories or a remembered dump fail, the rest is still refreshed."""

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from manual_dump import write_dump
from support import in_process, release, write_index


def test_the_last_good_tables_stay_and_the_run_fails(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "a"))
    dump = write_dump(tmp_path / "dump.tar.gz")
    warehouse.load(release("a"), advisories=advisories, dump=dump)
    [(good_at, described)] = warehouse.rows("SELECT internal.snapshot_id()[8:], count(*) FROM crate_metadata")

    advisories.rename(tmp_path / "away")
    dump.write_bytes(dump.read_bytes()[:200])
    for patch in (1, 2):
        write_index(tmp_path / "data-index", [release("a", f"1.0.{each}") for each in range(patch + 1)])
        done = in_process("build", "--direct", "--data", warehouse.data)
        assert (done.returncode, done.stdout.split()[0]) == (1, "Published")
        assert "--advisories could not be read" in done.stderr
        assert "--dump could not be read" in done.stderr
        assert warehouse.value("SELECT count(*) FROM affected_versions") == patch + 1
    assert warehouse.value("SELECT count(*) FROM crate_metadata") == described
    assert warehouse.column("SELECT strftime(good_at, '%Y%m%dT%H%M%SZ') FROM internal.stale_inputs") == [good_at] * 2
    status = in_process("status", "--data", warehouse.data).stdout
    assert "--advisories could not be refreshed. Its tables are from" in status
    assert "did not succeed" in status

    (tmp_path / "away").rename(advisories)
    write_dump(dump)
    warehouse.build()
    assert "Out of date" not in in_process("status", "--data", warehouse.data).stdout


def test_an_input_that_is_named_for_the_first_time_stops_the_build(outdated, tmp_path):
    with pytest.raises(CratehouseError, match="does not exist"):
        outdated.build(advisories=tmp_path / "absent")
    assert outdated.releases() == ["old 1.0.0"]
