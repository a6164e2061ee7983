import io

import polars as pl

from cratehouse.ingest.index import planning, runs
from cratehouse.ingest.index.names import Names
from cratehouse.ingest.index.partitions import Inputs
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Scanner
from cratehouse.warehouse.manifest import SourceState
from cratehouse.warehouse.staging import Staging
from support import line, lines, release


def test_a_partition_reads_only_the_slices_that_hold_its_crates(tmp_path, monkeypatch):
    """An index is in the order of lower-case paths, so a batch holds `Zip` beside `zoo`, with `log` between them."""
    monkeypatch.setattr(planning, "PARTITION_SIZE", 1)
    contents = []
    for run, crates in enumerate([["log"], ["zoo", "Zip"], []]):
        [batch] = Scanner().batches([(0, Document("file", "file", io.BytesIO(lines(*map(release, crates)))))])
        contents.append(runs.write_run(batch.scan(), tmp_path, run))
    inputs = Inputs(tmp_path, tmp_path, None, Names([SourceState("index", "files")]))
    none = pl.DataFrame(schema={"crate": pl.String, "size": pl.Int64, "is_stale": pl.Boolean, "had_time": pl.Boolean})
    partitions = planning.plan(
        inputs, pl.concat(contents), none, none, none, None, Staging(tmp_path / "staged" / "snapshot", None)
    )
    assert [each.slices.rows() for each in partitions] == [[(1, 0, 1)], [(0, 0, 1)], [(1, 1, 1)]]
    read = [runs.read_slices(tmp_path, each.slices)[0]["record"].to_list() for each in partitions]
    assert read == [[line(release(crate))] for crate in ("Zip", "log", "zoo")]
