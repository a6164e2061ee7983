import polars as pl

from cratehouse.ingest.index import planning, runs
from cratehouse.ingest.index.names import Names
from cratehouse.ingest.index.partitions import Inputs
from cratehouse.warehouse.manifest import SourceState
from support import lines, release, scan


def test_a_partition_reads_only_the_slices_that_hold_its_crates(tmp_path, monkeypatch):
    """An index is in the order of lower-case paths, so a batch holds `Zip` beside `zoo`, with `log` between them."""
    monkeypatch.setattr(planning, "PARTITION_SIZE", 1)
    batches = [["log"], ["Zip", "zoo"], []]
    contents = [
        runs.write_run(scan(lines(*map(release, batch)))[0], tmp_path, run) for run, batch in enumerate(batches)
    ]
    names = Names([SourceState("index", "files")])
    inputs = Inputs(tmp_path, tmp_path, None, False, names)
    undated = pl.DataFrame(schema={"crate": pl.String, "had_time": pl.Boolean})
    partitions = planning.plan(inputs, pl.concat(contents), [], undated)
    assert [each.slices for each in partitions] == [[(1, 0, 0, 1)], [(0, 0, 0, 1)], [(1, 0, 1, 1)]]
    read = [runs.read_slices(tmp_path, each.slices) for each in partitions]
    assert [records["crate"].to_list() for records in read] == [["Zip"], ["log"], ["zoo"]]
