import polars as pl

from cratehouse.normalize.runs import write_run


def test_a_capitalised_crate_does_not_widen_its_neighbours_slice(tmp_path):
    records = pl.DataFrame({"crate": ["zap", "Zip", "zoo"], "record": ["{}"] * 3})
    slices = write_run(records, tmp_path / "run.arrow")
    assert [(piece.first, piece.last) for piece in slices] == [("Zip", "Zip"), ("zap", "zoo")]
