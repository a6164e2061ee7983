"""A guess about a CSV file changes no digit, and turns no numbers into text."""

import pytest

from support import ROOT

# More rows than DuckDB looks at for its guess.
MANY = 30_000


def files(*cells, read="'rows.csv'"):
    return {"m.sql": f"CREATE TABLE m AS FROM {read}", "rows.csv": "team,n\n" + "".join(f"a,{n}\n" for n in cells)}


def test_one_odd_cell_among_numbers_is_named(project):
    models = ROOT / "tests/fixtures/cases/csv-silent-retype/models"
    case = {file.name: file.read_text() for file in models.iterdir()}
    error = project.build(case)["highest"]
    for part in ("Row 3 of the values in", "na.csv has `n/a` under `budget`", "`nullstr = 'n/a'`"):
        assert part in error
    case["highest.sql"] = case["highest.sql"].replace("'na.csv'", "read_csv('na.csv', nullstr = 'n/a')")
    assert (project.build(case), project.rows("FROM highest")) == ({}, [(1200.5,)])


@pytest.mark.parametrize("read", ["'rows.csv'", "read_csv('rows.csv', header = true, delim = ',')"])
@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.9", "1.10"], "`1.10` under `n`, which would be read as `1.1`"),
        (["0.5", "9007199254740993"], "`9007199254740993`"),
        (["0.12345678901234567891"], "`0.12345678901234567891`"),
        (["1234e56"], "`1234e56`"),
        (["1", "0x1F"], "`0x1F`"),
        (["1"] * MANY + ["1.5"], f"Row {MANY + 1} of"),
        (["1"] * MANY + ["007"], "`007` under `n`, which would be read as `7`"),
        (["2024-01-02"] * MANY + ["2024-01-02 02:00:00"], "`2024-01-02 02:00:00`"),
        (["2024-01-02 10:00:00.123456789"], "read as `2024-01-02 10:00:00.123456`"),
        (["2024-01-02 10:00:00.123456789+02"], "`2024-01-02 10:00:00.123456789+02`"),
        (["10.20.13", "11.21.14"], "`10.20.13`"),
        (["1", "-", "-", "-"], "`-` under `n`, which would turn the numbers"),
        (["80", "080", "1200"], "`080` under `n`, which would turn the numbers"),
        (['"1,200"', "80"], "`1,200` under `n`, which needs `decimal_separator` or `thousands`"),
    ],
)
def test_a_cell_that_the_guess_would_change_is_named(project, read, cells, cause):
    assert cause in project.build(files(*cells, read=read))["m"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.5", "2", "-3.0", "", "0.00001", "1.5e-07"], ["0.5", "2.0", "-3.0", None, "1e-05", "1.5e-07"]),
        (["1.2005E+03", "8.0000E-01"], ["1200.5", "0.8"]),
        (["100", "-7", "0"], ["100", "-7", "0"]),
        (["12345678901234567890123"], ["12345678901234567890123"]),
        (["007", "012"], ["007", "012"]),
        (["serde", "nan", "inf", "2048", "log"], ["serde", "nan", "inf", "2048", "log"]),
        (["1.0.100", "0.4.20-rc"], ["1.0.100", "0.4.20-rc"]),
        (["25/12/2024"], ["2024-12-25"]),
        (["2024-01-02T23:30:00-05:00"], ["2024-01-03 04:30:00+00"]),
        (["2024-01-02 10:00:00.500", "2024-01-03"], ["2024-01-02 10:00:00.5", "2024-01-03 00:00:00"]),
    ],
)
def test_cells_that_keep_their_digits_pass(project, cells, values):
    assert project.build(files(*cells)) == {}
    assert project.rows("SELECT n::VARCHAR FROM m") == [(each,) for each in values]


@pytest.mark.parametrize(
    "options",
    [
        "types = {'N': 'VARCHAR'}",
        "types := ['VARCHAR', 'VARCHAR'] -- as text\n",
        "all_varchar = true",
        "header = true, columns = {team: 'VARCHAR', n: 'VARCHAR'}",
    ],
)
def test_a_type_that_is_named_is_no_guess(project, options):
    assert project.build(files("1.10", "2", "n/a", read=f"read_csv('rows.csv', {options})")) == {}
    assert project.rows("SELECT n FROM m") == [("1.10",), ("2",), ("n/a",)]


def test_the_types_of_several_files_are_one_guess(project):
    several = {"m.sql": "FROM 'rows/*.csv'", "rows/a.csv": "n\n1.5\n2\n", "rows/b.csv": "n\r\n3\r\n1.10\r\n"}
    assert f"Row 2 of the values in {project.folder}/rows/b.csv has `1.10`" in project.build(several)["m"]


def test_a_file_without_a_header_is_compared_from_its_first_line(project):
    assert "Row 1 of" in project.build({"m.sql": "FROM 'rows.csv'", "rows.csv": "1,1.10\n2,1.5\n"})["m"]
