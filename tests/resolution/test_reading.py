"""How the solver's queries read the warehouse."""

import pyarrow.parquet as pq
import pytest

from cratehouse import connect
from cratehouse.resolution.reading import read_bounds
from support import Warehouse, dep, release


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    app = release("app", "1.0.0", dep("log"), features={"default": []})
    return Warehouse(tmp_path_factory.mktemp("reading") / "data").load(app, release("log"))


def test_each_requirement_gets_its_own_bounds_whatever_its_text(warehouse):
    invalid = ["'", '"]', "\\", "1\0", "ü", "1.0.0'); --"]
    reqs = [*invalid, *(f"^1.{minor}" for minor in range(5_000))]
    with connect(warehouse.data) as db:
        expected = [db.execute("SELECT internal.req_bounds(?).low", [req]).fetchone()[0] for req in reqs[::500]]
        for _ in range(2):
            lows = read_bounds(db, reqs)["low"].to_pylist()
            assert lows[: len(invalid)] == [None] * len(invalid)
            assert lows[::500] == expected and len(set(lows)) == 5_001


@pytest.mark.parametrize("table", ["dependencies", "features"])
def test_the_largest_tables_have_an_index_of_their_pages(warehouse, table):
    [path] = warehouse.data.glob(f"**/snapshots/*/{table}/*.parquet")
    crate = pq.read_metadata(path).row_group(0).column(0)
    assert (crate.path_in_schema, crate.has_column_index, crate.has_offset_index) == ("crate", True, True)
