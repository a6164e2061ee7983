"""Incremental models on their own. `test_incremental_builds.py` has them in whole builds."""

import random

import pytest

from cratehouse.models.kept_rows import KeptRows
from cratehouse.models.runner import Runner
from cratehouse.warehouse.layout import parts

HEADER = "-- key: k\n-- incremental: true\n"


def model(rows, columns="k, v", key="k", more="", name="m"):
    query = f"FROM (VALUES {rows}) AS given ({columns})"
    return {"m.sql": f"-- key: {key}\n-- incremental: true\n{more}CREATE TABLE {name} AS {query}"}


def rows(project, table="m"):
    return project.rows(f"FROM {table} ORDER BY ALL")


def past(project):
    return project.rows("SELECT k, v, hour(valid_from), hour(valid_to) FROM m_history ORDER BY 3, 1")


def files(project, table="m"):
    return {file.stat().st_ino for file in parts(project.published.path, table)}


@pytest.mark.parametrize("filled", [100, 2])
def test_each_key_has_its_last_row_and_the_history_has_each_build(project, monkeypatch, filled):
    monkeypatch.setattr(KeptRows, "_is_unfilled", lambda _, row_count: row_count < filled)
    chance, expected, published = random.Random(2), {}, {}
    for number in range(1, 15):
        given = {k: chance.choice([None, "a", "b"]) for k in chance.sample(range(12), chance.randint(1, 4))}
        values = ", ".join(f"({k}, {repr(v) if v else 'NULL'}::VARCHAR)" for k, v in given.items())
        fails, has_history = number == 5, number not in (8, 9)
        header = "-- history: true\n" * has_history + "-- check: false\n" * fails
        assert bool(project.build(model(values, more=header))) == fails
        expected |= {} if fails else given
        assert rows(project) == sorted(expected.items())
        published[number] = rows(project) if has_history else []
    history = past(project)
    for number, then in published.items():
        assert sorted((k, v) for k, v, start, end in history if start <= number < (end or 99)) == then
    assert not [row for row in history if any(other[:3] == (*row[:2], row[3]) for other in history)]


NEW = "WITH new AS (SELECT range::INTEGER AS k, DATE '2030-01-01' + k AS day FROM range({}))"


@pytest.mark.parametrize(
    "query",
    [
        "FROM new ANTI JOIN m USING (k)",
        "FROM new NATURAL ANTI JOIN main.M",
        "FROM new EXCEPT FROM m",
        "FROM new WHERE k NOT IN (SELECT k FROM query_table('m'))",
        "FROM new WHERE day > (SELECT coalesce(max(day) + INTERVAL 0 DAY, '-infinity') FROM m)",
        "FROM new WHERE NOT EXISTS (FROM m AS old WHERE year(old.day) = 2030 AND old.k = new.k)",
        "SELECT k, new.day FROM new LEFT JOIN m USING (k) WHERE m.day IS NULL",
        ", old AS (FROM m) SELECT k, coalesce(old.day, x) AS day FROM new AS n (k, x) LEFT JOIN old USING (k) "
        "WHERE old.day IS NULL",
        "SELECT [k].apply(lambda x: x)[1] AS k, {'a': day}.a AS day FROM new ANTI JOIN m USING (k)",
    ],
)
def test_the_query_reads_its_last_published_rows(project, query):
    for count, added in [(2, 2), (5, 3), (5, 0)]:
        given = []

        def build_ready(runner, given=given, build=Runner.build_ready):
            build(runner)
            given += runner.db.sql(f"FROM {runner.increments['m'].given}").fetchall() if runner.increments else []

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Runner, "build_ready", build_ready)
            assert project.build({"m.sql": f"{HEADER}{NEW.format(count)} {query}"}) == {}
        assert len(given) == added
        assert project.rows("SELECT k, day(day), typeof(day) FROM m") == [(k, k + 1, "DATE") for k in range(count)]


def test_a_column_is_computed_from_its_own_earlier_value_also_when_it_is_new(project):
    counting = "SELECT 1 AS k, coalesce(max(n), 0) + 1 AS n{} FROM m"
    for gained in ("", "", ", coalesce(max(word), '') || 'a' AS word", ", coalesce(max(word), '') || 'b' AS word"):
        assert project.build({"m.sql": HEADER + counting.format(gained)}) == {}
    assert rows(project) == [(1, 4, "ab")]


def test_types_that_parquet_lacks_come_back(project):
    query = "SELECT {}::UBIGINT AS k, 1 + (SELECT coalesce(sum(n), 0) FROM m) AS n, INTERVAL 1 MICROSECOND AS tiny"
    for k in (1, 2, 1):
        assert project.build({"m.sql": HEADER + query.format(k)}) == {}
    assert project.rows("SELECT k, n, typeof(k), typeof(n), tiny::VARCHAR FROM m ORDER BY k") == [
        (k, n, "UBIGINT", "HUGEINT", "00:00:00.000001") for k, n in [(1, 4), (2, 2)]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-- incremental: true\nSELECT 1 AS k", "`incremental` needs to know what a row is about"),
        (f"{HEADER}CREATE VIEW m AS SELECT 1 AS k", "Write `CREATE TABLE`"),
        ("-- incremental: true\nCREATE MACRO m() AS 1", "A macro has no rows for `incremental`"),
        ("-- incremental: true\n-- test: error\nSELECT 1", "makes no model"),
        ("-- key: k\nCREATE TABLE m AS\n-- incremental: true\nSELECT 1 AS k", "has no effect there"),
        (f"{HEADER}SELECT 1 AS other", "no column `k`"),
        (f"{HEADER}SELECT 'a' COLLATE nocase AS k", "collation"),
        (f"{HEADER}-- history: true\nSELECT k FROM m_history", "circle"),
        ("-- key: k\n-- incremental: false\nSELECT k FROM m", "circle"),
        (f"{HEADER}SELECT 1 AS k, year(max(day)) AS y, current_date AS day FROM m", "and cast it"),
        (f"{HEADER}SELECT 1 AS k, 2 AS v UNION ALL FROM m", "Name each column"),
        (f"{HEADER}FROM (SELECT 1 AS k, 2 AS v) LEFT JOIN m USING (k)", "would differ in each build"),
        (f"{HEADER}SELECT k, v + m.v AS v FROM (SELECT 1 AS k, 2 AS v) LEFT JOIN m USING (k)", "Ambiguous"),
        (f"{HEADER}SELECT 1 AS k, max(mistyped) AS v FROM m", "mistyped"),
    ],
)
def test_a_model_that_is_wrong_says_why_and_leaves_nothing(project, text, message):
    assert message in project.build({"m.sql": text})["m"]
    assert list(project.published.path.rglob("*.parquet")) == []


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (model("(2, 'b'), (2, 'c')"), "2 rows fail the test `key: k`"),
        (model("(1, 'a'), (1, 'a')"), "2 rows fail the test `key: k`"),
        (model("(1, 'a'), (1, 'b')"), "2 rows fail the test `key: k`"),
        (model("(2, 'b'), (NULL, 'c')"), "1 row fails the test `key: k`"),
        (model("(2, 'b')", more="-- check: v <> 'a'\n"), "k = 1"),
        (model("(2, 'b')") | {"t.sql": "-- test: error\nFROM m WHERE k = 2"}, "k = 2"),
        (model("(2, error('no')::VARCHAR)"), "no"),
        ({"m.sql": f"{HEADER}FROM input", "input.sql": "SELECT nothing"}, "It reads `input`"),
        ({"m.sql": "SELEC"}, "syntax"),
        ({"m.sql": "-- key: k\nCREATE TABLE m AS SELECT 2 AS k, 'b' AS v"}, "build once with `--reset m`"),
        ({"m.sql": "-- key: k\n-- incremental: false\nSELECT 2 AS k, 'b' AS v"}, "was incremental"),
        ({"other.sql": "CREATE MACRO m() AS 1"}, "was incremental"),
        (model("(2, 7)"), "cannot hold the earlier value `a`"),
        ({"m.sql": f"{HEADER}FROM (SELECT 2 AS k, 7 AS v) ANTI JOIN m USING (k)"}, "cannot hold the earlier value `a`"),
        (model("(2, 'b')", "id, v", key="id"), "repeat the new key (id), or have NULL in it. Go back to `key: k`"),
    ],
)
def test_a_failure_neither_loses_nor_adds_a_row(project, broken, message):
    reader = {"reader.sql": "SELECT count(*) FROM m"} if "m.sql" in broken else {}
    project.build(model("(1, 'a')") | reader)
    for _ in range(2):
        assert message in project.build(broken | reader)["m"]
        assert rows(project) == [(1, "a")]
    assert project.build(model("(3, 'c')") | {"reader.sql": "SELECT count(*) FROM m"}) == {}
    assert (rows(project), rows(project, "reader")) == ([(1, "a"), (3, "c")], [(2,)])


def test_rows_outlive_their_model_and_can_be_read_by_its_successor(project):
    project.build(model("(1, 'a')"))
    successor = f"{HEADER}CREATE TABLE n AS FROM m ANTI JOIN n USING (k)"
    for folder in ({"other.sql": "SELECT 1"}, {"m.sql": successor}):
        assert project.build(folder) == {}
    assert list(project.build({"m.sql": "SELEC"})) == ["n"]
    assert rows(project) == rows(project, "n") == [(1, "a")]
    [description] = [entry.description for entry in project.published.manifest.entries if entry.name == "m"]
    assert description == "Defined in m.sql. Its model was removed, so it gets no more rows."
    assert "was incremental" in project.build({"new.sql": "CREATE TABLE m AS SELECT 1"})["m"]
    assert project.build(model("(2, 'b')")) == {}
    assert rows(project) == [(1, "a"), (2, "b")]


def test_no_history_takes_the_place_of_its_rows(project):
    project.build(model("(1, 'a')", name="x_history"))
    errors = project.build({"x.sql": "-- key: k\n-- history: true\nSELECT 2 AS k"})
    assert "`x_history` has the rows of an incremental model" in errors["x.sql"]
    assert rows(project, "x_history") == [(1, "a")]


def test_an_ordinary_table_goes_on_from_its_rows_if_they_fit_the_key(project):
    project.build({"m.sql": "CREATE TABLE m AS FROM (VALUES (1, 'a'), (2, 'a')) AS given (k, v)"})
    assert "Choose another key" in project.build(model("(3, 'b')", key="v"))["m"]
    assert project.build(model("(3, 'b')")) == {}
    assert rows(project) == [(1, "a"), (2, "a"), (3, "b")]


def test_columns_come_go_and_widen_and_the_key_changes(project):
    more = "-- history: true\n"
    project.build(model("(1, 'a', NULL)", "k, v, later", more=more))
    assert project.build(model("(2, 'x', 'b', NULL)", "k, w, v, later", more=more)) == {}
    assert project.build(model("(3000000000, 'y', 'now')", "k, w, later", more=more)) == {}
    assert project.build(model("(1::BIGINT, 'z', 'again')", "K, w, later", key="k, w", more=more)).keys() == {"m"}
    assert rows(project) == [(1, None, None, "a"), (2, "x", None, "b"), (3_000_000_000, "y", "now", None)]
    assert project.rows("SELECT * EXCLUDE (valid_from, valid_to) FROM m_history ORDER BY k") == rows(project)
    project.build(model("(1, 'a'), (2, 'b')"), reset=["m"])
    assert project.build(model("(1, 'b')", key="v")) == {}
    assert rows(project) == [(1, "a"), (1, "b")]


def test_a_csv_file_may_hold_only_the_latest_rows(project):
    for content in ("k,v\n1,a\n2,b\n", "k,v\n2,c\n3,d\n", "k,v\n", "k,v\n10,e\n"):
        assert project.build({"m.sql": f"{HEADER}FROM 'today.csv'", "today.csv": content}) == {}
    assert rows(project) == [(1, "a"), (2, "c"), (3, "d"), (10, "e")]


def test_only_the_last_file_and_those_with_a_changed_row_are_written(project):
    def files_after(first, last, value=0):
        query = f"SELECT hash(range) AS k, {value} AS v FROM range({first}, {last})"
        assert project.build({"m.sql": f"{HEADER}-- history: true\n{query}"}) == {}
        return files(project) | files(project, "m_history")

    files_after(0, 500_000)
    full = files_after(500_000, 500_001)
    assert len(full) >= 8
    assert files_after(0, 0) == files_after(0, 1000) == full
    added = files_after(500_001, 501_000)
    assert len(full - added) <= 2
    assert len(added - files_after(7, 8, value=1)) <= 4
    assert project.rows("SELECT count(*), count(DISTINCT k), sum(v) FROM m") == [(501_000, 501_000, 1)]
    assert project.rows("SELECT count(*), count(valid_to) FROM m_history") == [(501_001, 1)]


def test_a_reset_drops_the_rows_and_the_history_of_one_model(project):
    def folder(values, more="-- history: true\n"):
        return model(values, more=more) | {"n.sql": model(values, name="n")["m.sql"]}

    project.build(folder("(1, 'a')"))
    assert "--reset has dropped nothing" in project.build(folder("(2, 'b')", "-- check: false\n"), reset=["m"])["m"]
    assert (rows(project), past(project)) == ([(1, "a")], [(1, "a", 1, None)])
    assert project.build(folder("(3, 'c')"), reset=["M"]) == {}
    assert (rows(project), past(project), len(rows(project, "n"))) == ([(3, "c")], [(3, "c", 3, None)], 3)
    assert project.build({"m.sql": "SELECT 4 AS k"}, reset=["m"]) == {}
    assert (project.names(), rows(project)) == (["m", "n"], [(4,)])
    assert project.build({"m.sql": "SELECT 5 AS k"}, reset=["n"]) == {}
    assert project.names() == ["m"]


def test_a_reset_drops_the_history_of_a_model_that_is_not_incremental(project):
    for value, reset in [("'a'", []), ("7", ["m"])]:
        assert project.build({"m.sql": f"-- key: k\n-- history: true\nSELECT 1 AS k, {value} AS v"}, reset) == {}
    assert past(project) == [(1, 7, 2, None)]
    project.build({"other.sql": "SELECT 1"})
    project.build({"other.sql": "SELECT 1"}, reset=["m"])
    assert project.names() == ["other"]
