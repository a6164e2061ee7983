"""A user's model fails alone."""

import re

import pytest

OTHERS = {
    "twice.sql": "CREATE MACRO twice(x) AS 2 * x",
    "reader.sql": "SELECT twice(n) + (FROM apart) AS n FROM m",
    "further.sql": "CREATE TABLE further AS FROM reader",
    "called.sql": "CREATE MACRO called() AS TABLE FROM reader",
}


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
@pytest.mark.parametrize(
    "broken",
    [
        "CREATE {} m AS SELECT nothing",
        "CREATE {} m AS SELEC 1",
        "CRAETE {} m AS SELECT 1",
        "-- keys: n\nCREATE {} m AS SELECT 7 AS n",
        "-- check: n < 5\nCREATE {} m AS SELECT 7 AS n",
        "-- key: n\nCREATE {} m AS SELECT error('no')::INTEGER AS n",
        "CREATE {} m AS FROM further",
        "CREATE {} versions AS SELECT 7 AS n",
    ],
)
def test_it_and_its_readers_keep_their_last_good_rows(project, kind, broken):
    def build(model, apart):
        return project.build(OTHERS | {"other_name.sql": model.format(kind), "apart.sql": f"SELECT {apart}"})

    assert build("CREATE {} m AS SELECT 1 AS n", 10) == {}
    for apart in (20, 30):
        assert build(broken, apart).keys() == {"m", "reader", "further", "called"}
        assert project.rows("FROM m, reader, further, called(), apart") == [(1, 12, 12, 12, apart)]
        assert {each.good_at.hour for each in project.failures} == {1}
    assert build("CREATE {} m AS SELECT 2 AS n", 40) == {}
    assert project.rows("FROM m, reader, further, called(), apart") == [(2, 44, 44, 44, 40)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bad.sql": "SELEC 1"}, "syntax"),
        ({"bad.sql": "DROP VIEW versions"}, "is not one query"),
        ({"bad.sql": "SELECT 1; SELECT 2"}, "must hold exactly one"),
        ({"bad.sql": "-- nothing"}, "must hold exactly one"),
        ({"bad.sql": b"SELECT '\xe9'"}, r"bad\.sql is not UTF-8"),
        ({"bad.sql": 'CREATE TABLE "a/b" AS SELECT 1'}, "is not one query"),
        ({"versions.sql": "SELECT 1"}, "makes `versions`, and so does Cratehouse"),
        ({"z/good.sql": "SELECT 2"}, r"makes `good`, and so does .*good\.sql"),
        ({"a.sql": "FROM b", "b.sql": "FROM a"}, r"circle: .*a\.sql"),
        ({"bad.sql": "-- history: true\nSELECT 1"}, "Add `-- key"),
        ({"bad.sql": "-- key: n\n-- history: true\nSELECT n FROM bad_history"}, "circle"),
        ({"bad.sql": "-- key: n\nCREATE MACRO bad() AS TABLE SELECT 1 AS n"}, "A macro has no rows"),
        ({"bad.sql": "-- test: error\n-- key: n\nSELECT 1 AS n"}, "makes no model"),
        ({"bad.sql": "-- check: ask finance first\nSELECT 1"}, "is taken for a test, and is not SQL"),
        ({"bad.sql": "-- references: crates\nSELECT 1"}, "Write it as"),
        ({"bad.sql": "FROM test_results"}, "written after all models"),
        ({"bad.sql": "FROM read_csv('a' || '.csv')"}, "is computed"),
        ({"bad.sql": "FROM 'absent.csv'"}, r"absent\.csv"),
        ({"bad.sql": "-- check: n > 0\nSELECT 'a' AS n"}, "The test `check: n > 0` could not run"),
        ({"bad.sql": "CREATE MACRO internal.snapshot_id() AS 1"}, "so does Cratehouse"),
        ({"count.sql": "SELECT nothing"}, "nothing"),
    ],
)
def test_a_file_that_is_wrong_is_named_and_stops_no_other(project, files, message):
    errors = project.build(files | {"good.sql": "SELECT count(*)"})
    assert re.search(message, " ".join(errors.values()))
    assert {each.file for each in project.failures} == {str(project.folder / name) for name in files}
    assert (project.names(), project.rows("FROM good")) == (["good"], [(1,)])


def test_a_model_that_never_passed_leaves_no_file(project):
    project.build({"m.sql": "-- key: n\n-- history: true\nCREATE TABLE m AS SELECT unnest([1, 1]) AS n"})
    assert [each.good_at for each in project.failures] == [None]
    assert list(project.published.path.rglob("*.parquet")) == []


def test_a_table_that_is_passed_as_a_text_is_an_input_and_a_crates_name_is_not(project):
    files = {
        "a.sql": "FROM query_table('y')",
        "b.sql": "FROM first_row('z')",
        "first_row.sql": "CREATE MACRO first_row(source) AS TABLE FROM query_table(source) LIMIT 1",
        "named.sql": "CREATE MACRO named(name) AS TABLE SELECT name",
        "y.sql": "FROM named('a')",
        "z.sql": "FROM named('b')",
    }
    assert project.build(files) == {}
    assert project.rows("FROM a, b") == [("a", "b")]
