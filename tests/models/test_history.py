import random

import pytest

from cratehouse.warehouse.layout import parts


def model(rows, columns="k, v", key="k", kind="TABLE"):
    return {"m.sql": f"-- key: {key}\n-- history: true\nCREATE {kind} m AS FROM (VALUES {rows}) AS given ({columns})"}


def past(project):
    """With the numbers of the builds in place of their times."""
    periods = "hour(valid_from) AS valid_from, hour(valid_to) AS valid_to"
    return project.rows(f"SELECT * REPLACE ({periods}) FROM m_history ORDER BY valid_from, 1")


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_the_history_at_each_builds_time_is_what_that_build_published(project, kind):
    chance, published = random.Random(1), []
    for _ in range(10):
        values = [
            f"({k}, {chance.choice(['NULL', '[1]', '[NULL]'])}::INT[])" for k in range(6) if chance.random() < 0.7
        ]
        query = f"FROM (VALUES {', '.join(values)}) AS given (k, v) WHERE {chance.random() < 0.8}"
        assert project.build({"m.sql": f"-- key: k\n-- history: true\nCREATE {kind} m AS {query}"}) == {}
        published.append(project.rows("FROM m ORDER BY k"))
    rows = past(project)
    assert [] in published
    for number, expected in enumerate(published, 1):
        assert sorted((k, v) for k, v, start, end in rows if start <= number < (end or 99)) == expected
    # A row that did not change was not ended and begun again.
    assert not [row for row in rows if any(other[:3] == (*row[:2], row[3]) for other in rows)]


def test_it_outlives_a_failed_and_a_removed_model(project):
    project.build(model("(1, 'a')"))
    for broken in (model("(1, 'b'), (1, 'c')"), {"m.sql": "SELEC"}):
        assert list(project.build(broken)) == ["m"]
        assert past(project) == [(1, "a", 1, None)]
    for without in ({"other.sql": "SELECT 1"}, {"m.sql": "SELECT 1"}):
        assert project.build(without) == {}
        assert past(project) == [(1, "a", 1, 4)]
    assert "history of an earlier model" in project.build({"m_history.sql": "SELECT 1"})["m_history.sql"]
    project.build(model("(1, 'a')"))
    assert past(project) == [(1, "a", 1, 4), (1, "a", 7, None)]


def test_a_model_reads_the_history_that_this_build_adds_to(project):
    reader = {"a.sql": "CREATE TABLE a AS SELECT count(*) FROM m_history"}
    for count, rows in enumerate(["(1, 'a')", "(1, 'b')"], 1):
        project.build(model(rows) | reader)
        assert project.rows("FROM a") == [(count,)]
    assert project.build({"m.sql": "SELEC"} | reader).keys() == {"m", "a"}


def test_columns_come_go_and_widen(project):
    project.build(model("(1, 'a', NULL), (2, 'b', NULL)", "k, v, later"))
    assert project.build(model("(1, 'x', 'a', NULL), (2, NULL, 'b', NULL)", "k, w, v, later")) == {}
    assert project.build(model("(1::BIGINT, 'x', 'now'), (2, NULL, NULL)", "k, w, later")) == {}
    assert past(project) == [
        (1, None, None, "a", 1, 2),
        (2, None, None, "b", 1, 3),
        (1, "x", None, "a", 2, 3),
        (1, "x", "now", None, 3, None),
        (2, None, None, None, 3, None),
    ]


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (
            model("(1, 'a', 2)", "k, v, n"),
            "`n` was DECIMAL(2,1) and is now INTEGER, which cannot hold the earlier value",
        ),
        (model("(1, 7, 0.5)", "k, v, n"), "Cast the column to VARCHAR"),
        (model("(1, 'a', 0.5)", "k, v, n", key="v"), "repeat the new key (v). Go back to `key: k`"),
        (model("(1, 'a', 0.5)", "id, v, n", key="id"), "repeat the new key (id)"),
    ],
)
def test_a_change_that_cannot_be_carried_over_is_refused_with_the_way_out(project, changed, problem):
    project.build(model("(1, 'a', 0.5), (2, 'a', 1.0)", "k, v, n"))
    before = past(project)
    error = project.build(changed)["m"]
    assert problem in error
    assert "rename the model" in error
    assert (past(project), len(project.rows("FROM m"))) == (before, 2)


def test_a_key_that_also_fits_the_earlier_rows_is_carried_over(project):
    project.build(model("(1, 'a'), (2, 'b')"))
    assert project.build(model("(1, 'a'), (1, 'b')", key="v")) == {}
    assert past(project) == [(1, "a", 1, None), (2, "b", 1, 2), (1, "b", 2, None)]


def test_a_column_named_like_the_period_is_refused(project):
    assert "`valid_to`" in project.build(model("(1, 2)", "k, valid_to"))["m"]


def test_only_the_parts_with_a_changed_row_are_written(project):
    def files_after(changed):
        query = f"SELECT range AS k, range = {changed} AS v FROM range(600000)"
        project.build({"m.sql": f"-- key: k\n-- history: true\nCREATE TABLE m AS {query}"})
        return {file.stat().st_ino for file in parts(project.published.path, "m_history")}

    first, same, changed = files_after(-1), files_after(-1), files_after(300_000)
    assert first == same
    assert len(first) >= 5
    assert len(first - changed) <= 2
    assert project.rows("SELECT count(*), count(valid_to) FROM m_history") == [(600_001, 1)]
