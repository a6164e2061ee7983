import pytest

ROWS = "FROM (VALUES (1, 'a'), (1, 'b'), (2, NULL), (NULL, 'z')) AS given (n, team)"
KNOWN = {"z_known.sql": "SELECT unnest(['a', 'b']) AS name"}


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
@pytest.mark.parametrize(
    ("line", "failing"),
    [
        ("key: n", 3),
        ("key: n, team", 2),
        ("not null: team", 1),
        ("not null: n, Team", 2),
        ("check: n < 2", 1),
        ("check: n > 0 -- NULL passes", 0),
        ("references: (team) -> z_known (name)", 1),
        ("not null: taem", None),
        ("references: (team) -> absent (name)", None),
    ],
)
def test_a_test_counts_the_failing_rows_and_holds_the_model_back(project, kind, line, failing):
    errors = project.build(KNOWN | {"m.sql": f"-- {line}\nCREATE {kind} m AS {ROWS}"})
    assert project.runner.results == [(line, "m", "error", failing)]
    assert (list(errors), "m" in project.names()) == (([], True) if failing == 0 else (["m"], False))


def test_every_test_runs_and_a_warning_holds_nothing_back(project):
    assert project.build({"m.sql": f"-- warn: n < 2\n-- warn: n > 5\n-- check: n < 9\n{ROWS}"}) == {}
    assert [each[2:] for each in project.runner.results] == [("warn", 1), ("warn", 3), ("error", 0)]
    assert project.runner.warnings[0] == "`m`: 1 row fails the test `warn: n < 2`, such as: n = 2, team = NULL"


@pytest.mark.parametrize(("level", "failed", "shown"), [("error", {"m", "small", "reader"}, 1), ("warn", set(), 5)])
def test_a_file_that_is_a_test(project, level, failed, shown):
    files = {"tests/small.sql": f"-- test: {level}\nFROM m WHERE n > 1", "reader.sql": "CREATE TABLE reader AS FROM m"}
    assert project.build(files | {"m.sql": "SELECT 1 AS n"}) == {}
    assert project.build(files | {"m.sql": "SELECT 5 AS n"}).keys() == failed
    assert project.runner.results == [("small", "m", level, 1)]
    assert project.rows("FROM m, reader") == [(shown, shown)]
    assert project.names() == ["m", "reader"]


def test_a_test_that_could_not_run_does_not_read_as_passed(project):
    files = {"m.sql": "-- key: n\nSELECT nothing", "t.sql": "-- test: warn\nFROM m", "u.sql": "-- key: n\nSELEC"}
    assert project.build(files).keys() == {"m", "u"}
    assert [each.failing_rows for each in project.runner.results] == [None] * 3


def test_two_models_may_refer_to_each_other(project):
    files = {f"{a}.sql": f"-- references: (n) -> {b} (n)\nSELECT 1 AS n" for a, b in ("ab", "ba")}
    assert project.build(files) == {}
    assert [each.failing_rows for each in project.runner.results] == [0, 0]
