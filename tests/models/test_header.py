import re

import pytest

from cratehouse import CratehouseError
from cratehouse.models.header import read_header

HEADER_LINES = (
    "The header lines are `-- column NAME: text`, `-- key: a, b`, `-- not null: a, b`, "
    "`-- references: (a) -> table (b)`, `-- check: EXPRESSION`, `-- warn: EXPRESSION`, `-- test: error`, "
    "`-- test: warn`, `-- history: true` and `-- incremental: true`."
)


@pytest.mark.parametrize(
    "line",
    [
        *("-- keys: team", "-- Key: a, b", "-- kye: a", "--  key: a", "-- key = a", "/* key: a */", "--keys:team"),
        *("-- unique: team", "-- unique_key: [a, b]", "-- primary key: (a)", "-- Unique: a", "-- Keys: a, b, c"),
        *("-- incremental: yes", "-- Incremental: True", "-- incremental = true", "-- incrmental: true"),
        *("-- not_null: team", "-- NOT NULL: a, b", "-- notnul: a", "-- non-null: a", "-- notnull: a"),
        *("-- checks: n > 0", "-- Check: starts_with(a, 'x')", "-- assert: a IS NULL", "-- Check: a is not null"),
        *("-- accepted_values: kind, ['a', 'b']", "-- dbt_utils.accepted_range: n 0 9", "-- dbt_utils.recency: day"),
        *("-- relationships: crate to crates.crate", "-- reference: (a) -> crates (crate)", "-- warning: n < 10"),
        *("-- tests: unique, not_null", "-- tests: error", "-- test: warning", "-- test: not null", "-- test:"),
        *("-- severity: warn", "-- history: yes", "-- histroy: true", "-- materialized: table", "-- owner: platform"),
        *("-- PK: a", "-- Required: a", "-- Assert: a IS NULL", "-- Accepted values: 'a', 'b'", "-- History: true"),
        *(
            "-- Histroy: true",
            "-- Severity: warn",
            "-- severity = warn",
            "-- Refrence: (a) -> b (c)",
            "-- Warning: n < 1",
        ),
    ],
)
@pytest.mark.parametrize("above", ["-- One row per team.", "-- check: n > 0"])
def test_a_mistyped_label_is_an_error_that_lists_the_header_lines(above, line):
    with pytest.raises(CratehouseError, match=re.escape(f"Line 2, `{line}`, is not a header line. {HEADER_LINES}")):
        read_header(f"{above}\n{line}\n", "SELECT 1")


@pytest.mark.parametrize(
    "line",
    [
        *("Note: slow", "TODO: a, b", "Owner: platform", "Source: teams.csv", "See: https://example.invalid/a?b=c"),
        *("Keys: see the wiki", "Key idea: one row per team", "Unique: each team appears once", "Text: plain"),
        *("Warning: this is slow", "Warning: long-running", "Warning: slow", "Checked: 2030-01-02", "Tested: yes"),
        *("History: added in March", "history: added in March", "Tests: none so far", "Reference: the handbook"),
        *("Incremental: added in March", "Incremental: it only adds rows"),
        *("Check: ask finance first", "Reference: https://example.invalid/", "Example: n > 0"),
        *("note: this is slow", "see https://example.invalid/", "for each of them: 1", "then. Columns: a, b"),
    ],
)
def test_prose_with_a_colon_stays_prose(line):
    header = read_header(f"-- {line}\n", "SELECT 1")
    assert (header.description, header.fields) == (line, [])


def test_an_indented_line_continues_a_field():
    assert read_header("-- check: a > 0\n--   AND b > 0\n", "").all("check") == ("a > 0 AND b > 0",)
    continued = read_header("-- check: a > 0 OR\n--   b = 0 OR\n--   c::INTEGER > 0\n", "")
    assert continued.all("check") == ("a > 0 OR b = 0 OR c::INTEGER > 0",)


def test_a_field_inside_the_statement_is_refused():
    with pytest.raises(CratehouseError, match=r"Line 3.*above the statement"):
        read_header("-- Teams.\n", "CREATE TABLE a AS\n-- key: team\nSELECT 1")
