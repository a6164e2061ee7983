"""The numbered form in which an exported file holds its largest tables."""

import duckdb
import pytest

from cratehouse.exporting.large_tables import store_compactly

# NULL, an empty list and a list of NULL must stay apart, and a row that is there twice must not become one.
ROWS = """FROM (VALUES
    ('a', '1.0.0', 'f', NULL), ('a', '1.0.0', 'g', ['x']), ('a', '1.0.0', 'g', ['x']), ('b', '1.0.0', 'g', ['x']),
    ('b', '2.0.0', NULL, ['x']), ('c', '1.0.0', 'h', []), ('c', '1.0.0', 'i', [NULL])
) AS rows(crate, version, feature, enables)"""


@pytest.fixture
def db():
    with duckdb.connect() as db:
        yield db.execute("CREATE SCHEMA internal")


def assert_has_the_rows(db):
    assert db.sql("FROM features ORDER BY ALL").fetchall() == db.sql(f"{ROWS} ORDER BY ALL").fetchall()


def test_the_view_gives_the_rows_also_to_a_macro_whose_parameter_is_named_like_a_column(db):
    assert store_compactly(db, "features", ROWS) == "VIEW"
    assert_has_the_rows(db)
    db.execute("CREATE MACRO having_it(feature) AS TABLE SELECT crate FROM features WHERE features.feature = feature")
    assert db.sql("FROM having_it('h')").fetchall() == [("c",)]


def test_values_with_the_same_hash_are_stored_as_they_are(db):
    db.execute("CREATE MACRO hash(one, other) AS 1")
    assert store_compactly(db, "features", ROWS) == "TABLE"
    assert_has_the_rows(db)
    assert db.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("features",)]
