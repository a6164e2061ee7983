"""A model's files are its inputs."""

import shutil

import pytest

from cratehouse.models.folder import fingerprint_of

MODEL = "-- Teams.\n-- key: crate\n-- not null: team\nCREATE {} m AS\nFROM 'teams.csv';\n"
CSV = "crate,team,share\nlog,Données,0.5\nserde,Core,2\n"
ROWS = [("log", "Données", 0.5), ("serde", "Core", 2)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT teams.crate FROM 'teams.csv'",
        'SELECT t.crate FROM "teams.csv" t',
        "SELECT crate FROM teams.csv",
        "SELECT crate FROM (SELECT 'é') JOIN read_csv('../deep/teams.csv', header = (true)) AS t ON t.share > 0",
        "SELECT read_csv.crate FROM read_csv(['t*.csv'])",
        "SELECT crate FROM read_csv('teams.csv') WITH ORDINALITY WHERE ordinality > 0",
        "WITH t AS (FROM './teams.csv') SELECT crate FROM t WHERE crate IN (SELECT crate FROM 'teams.csv')",
    ],
)
def test_a_relative_path_starts_beside_the_model(project, tmp_path, monkeypatch, query):
    (tmp_path / "teams.csv").write_text("crate,team,share\nwrong,x,1\n")
    monkeypatch.chdir(tmp_path)
    openings = {"t": "CREATE TABLE t AS", "v": "", "m": "CREATE MACRO m() AS TABLE"}
    files = {f"deep/{name}.sql": f"{opening} {query}" for name, opening in openings.items()}
    files["deep/s.sql"] = f"CREATE MACRO s() AS (SELECT count(*) FROM ({query}))"
    assert project.build(files | {"deep/teams.csv": CSV}) == {}
    shutil.rmtree(project.folder)
    for source in ("t", "v", "m()"):
        assert project.rows(f"SELECT crate, s() FROM {source} ORDER BY crate") == [("log", 2), ("serde", 2)]


def test_only_a_file_that_a_model_reads_changes_the_fingerprint(project):
    def fingerprint(**files):
        project.build({"m.sql": "FROM 'rows/*.csv'", "notes.csv": files.pop("notes", "")} | files)
        return fingerprint_of([*project.runner.models.values()])

    first = fingerprint(**{"rows/a.csv": CSV})
    assert fingerprint(**{"rows/a.csv": CSV}, notes="other") == first
    assert fingerprint(**{"rows/a.csv": CSV + "rand,Games,1\n"}) != first
    assert fingerprint(**{"rows/a.csv": CSV, "rows/b.csv": CSV}) != first


def test_a_view_keeps_its_last_good_rows_when_its_file_goes_wrong(project):
    model = {"m.sql": MODEL.format("VIEW")}
    project.build(model | {"teams.csv": CSV})
    assert "`not null: team`" in project.build(model | {"teams.csv": CSV + "rand,,1\n"})["m"]
    assert project.rows("FROM m") == ROWS


SAVED = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "a line added by a shell": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("csv", [CSV, CSV.replace(",", "\t"), "sep=;\n" + CSV.replace(",", ";"), CSV + "\n\n"])
def test_files_as_people_save_them_give_the_same_rows(project, kind, saved, csv):
    assert project.build({"m.sql": SAVED[saved](MODEL.format(kind)), "teams.csv": SAVED[saved](csv)}) == {}
    assert (project.rows("FROM m"), len(project.runner.results)) == (ROWS, 2)


@pytest.mark.parametrize(
    ("csv", "cause"),
    [
        (CSV.encode("cp1252"), "is not UTF-8"),
        (CSV.replace("0.5", "#DIV/0!"), "a spreadsheet's error, in row 2"),
        ("", "is empty"),
        (CSV + ",,\n", "only separators, in row 4"),
        (CSV + "  \n", "differing numbers of fields"),
        ("Our teams,,\n" + CSV, "no name for column 2"),
        (CSV.replace("serde", "serde "), "`serde ` under `crate`, with a blank"),
        (CSV.replace(",", ";").replace(".", ","), "`0,5` under `share`, which needs `decimal_separator`"),
        ("crate,team,rust_version\nlog,a,1.70\n", "`1.70` under `rust_version`"),
        ("crate,team,since\nlog,a,01/02/2024\n", "`dateformat`"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_with_the_cause(project, csv, cause):
    error = project.build({"m.sql": MODEL.format("TABLE"), "teams.csv": csv})["m"]
    assert "teams.csv" in error
    assert cause in error


def test_options_decide_how_a_file_is_read(project):
    files = {"m.sql": "FROM read_csv('teams.csv', decimal_separator = ',')"}
    assert project.build(files | {"teams.csv": CSV.replace(",", ";").replace(".", ",")}) == {}
    assert project.rows("FROM m") == ROWS
