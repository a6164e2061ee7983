import re

import pytest

from cratehouse import CratehouseError
from cratehouse.models.header import read_header


@pytest.mark.parametrize(
    ("line", "right"),
    [
        *((line, "-- key:") for line in ("-- keys: team", "-- Key: a, b", "-- kye: a", "--  key: a", "-- key = a")),
        *((line, "-- key:") for line in ("-- unique: team", "-- unique_key: [a, b]", "-- primary key: (a)")),
        *(
            (line, "-- not null:")
            for line in ("-- not_null: team", "-- NOT NULL: a, b", "-- notnul: a", "-- non-null: a")
        ),
        *(
            (line, "-- check:")
            for line in ("-- checks: n > 0", "-- Check: starts_with(a, 'x')", "-- assert: a IS NULL")
        ),
        ("/* key: a */", "-- key:"),
        ("-- accepted_values: kind, ['a', 'b']", "-- check: a IN"),
        ("-- dbt_utils.accepted_range: n 0 9", "-- check: a BETWEEN"),
        ("-- dbt_utils.recency: day", "-- check:"),
        ("-- warning: n < 10", "-- warn:"),
        ("-- relationships: crate to crates.crate", "-- references:"),
        ("-- reference: (a) -> crates (crate)", "-- references:"),
        ("-- tests: unique, not_null", "-- not null:"),
        ("-- tests: error", "-- test: error"),
        ("-- test: warning", "-- test: warn"),
        ("-- severity: warn", "-- test: warn"),
        ("-- history: yes", "-- history: true"),
        ("-- histroy: true", "-- history: true"),
        ("-- materialized: table", "CREATE TABLE"),
    ],
)
def test_a_near_miss_names_the_right_line(line, right):
    with pytest.raises(CratehouseError, match=f"Line 2.*{re.escape(right)}"):
        read_header(f"-- One row per team.\n{line}\n", "SELECT 1")


@pytest.mark.parametrize(
    "line",
    [
        *("Note: slow", "TODO: a, b", "Owner: platform", "Source: teams.csv", "See: https://example.invalid/a?b=c"),
        *("Keys: see the wiki", "Key idea: one row per team", "Unique: each team appears once", "Text: plain"),
        *("Warning: this is slow", "Warning: long-running", "Warning: slow", "Checked: 2030-01-02", "Tested: yes"),
        *("History: added in March", "history: added in March", "Tests: none so far", "Reference: the handbook"),
        *("Check: ask finance first", "Reference: https://example.invalid/", "Example: n > 0"),
    ],
)
def test_prose_with_a_colon_stays_prose(line):
    header = read_header(f"-- {line}\n", "SELECT 1")
    assert (header.description, header.fields) == (line, [])


def test_an_indented_line_continues_a_field():
    assert read_header("-- check: a > 0\n--   AND b > 0\n", "").all("check") == ("a > 0 AND b > 0",)


def test_a_field_inside_the_statement_is_refused():
    with pytest.raises(CratehouseError, match=r"Line 3.*above the statement"):
        read_header("-- Teams.\n", "CREATE TABLE a AS\n-- key: team\nSELECT 1")
