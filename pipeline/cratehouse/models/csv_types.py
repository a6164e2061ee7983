"""Finds the cells of a CSV file that the types which DuckDB guesses would change, such as `1.70` read as 1.7."""

from typing import NamedTuple

from cratehouse.common.database import Connection, literal, quoted, scalar
from cratehouse.models.input_files import Csv


class Misread(NamedTuple):
    """A cell of a CSV file that DuckDB's guess at its column's type gets wrong."""

    file: str
    # Counts from the first row of values in that file.
    row: int
    problem: str


class _Rule(NamedTuple):
    # A condition on `cell`, which is the text in the file, and on `value`, which spells what the guess made of it.
    is_misread: str
    # The end of the sentence that names the cell.
    problem: str


_CHANGED = "which would be read as `{value}`. "
# A number may gain zeros, as in `2.0` for `2`. DuckDB spells a small or a large one with an exponent, so `value` is
# also spelled out in full. A cell has an exponent only if that has a sign, since `1234e56` may be a commit.
_KEEPS_ITS_DIGITS = _Rule(
    r"""NOT list_bool_or(list_transform(
        [value, rtrim(TRY_CAST(value AS DECIMAL(38, 18))::VARCHAR, '0')],
        lambda spelled: contains(
            regexp_replace(spelled, '\D', '', 'g'), regexp_replace(cell, '0*[eE][+-]\d+$|\D', '', 'g')
        )
    ))""",
    _CHANGED + "Write `types = {{{column}: 'VARCHAR'}}` for text, or name a type such as 'DECIMAL(18, 2)' there",
)
# A date is spelled in another order, so its digits are counted. A zone or a half of the day rightly changes the hour,
# and then only the fraction of a second counts. A version such as 1.20.3 passes for a date without a century.
_KEEPS_ITS_TIME = _Rule(
    r"""CASE
        WHEN regexp_matches(value, '^\d{4}-') AND NOT regexp_matches(cell, '\d{4}|^\D*$') THEN true
        WHEN regexp_matches(cell, '(?i):.*([+-]\d|[AP]M)') THEN regexp_matches(cell, ':\d+\.\d{6}0*[1-9]')
        ELSE len(regexp_replace(cell, '[^1-9]', '', 'g')) > len(regexp_replace(value, '[^1-9]', '', 'g'))
    END""",
    _CHANGED + "Give `dateformat`, or name its type, as in `types = {{{column}: 'VARCHAR'}}`",
)
_IS_NUMBER = r"(regexp_matches(cell, '\d') AND NOT regexp_matches(cell, '^0\d') AND TRY_CAST(cell AS DOUBLE) NOTNULL)"
_HAS_COMMAS = r"regexp_full_match(cell, '-?\d[\d.\s\x{a0}]*,[\d.,\s\x{a0}]*')"
_NO_COMMAS = _Rule(
    f"{_HAS_COMMAS} AND bool_and({_HAS_COMMAS} OR {_IS_NUMBER}) OVER ()",
    "which needs `decimal_separator` or `thousands` to be a number",
)
# A column is one of numbers if it has at least as many of them as it has different other texts.
_NO_ODD_CELL = _Rule(
    f"""NOT ({_IS_NUMBER} OR {_HAS_COMMAS}) AND count(*) FILTER ({_IS_NUMBER} OR {_HAS_COMMAS}) OVER ()
        >= count(DISTINCT cell) FILTER (NOT ({_IS_NUMBER} OR {_HAS_COMMAS})) OVER ()""",
    "which would turn the numbers there into text. Write `nullstr = {cell}` if it stands for no value, "
    "or `types = {{{column}: 'VARCHAR'}}` for text",
)


def first_misread(db: Connection, csv: Csv) -> Misread | None:
    """Returns a cell that DuckDB would misread by guessing its column's type, or None.

    Either the type changes the cell, as `1.70` to 1.7, or the cell turns a column of numbers into text.
    """
    if not (texts := _as_text(db, csv)):
        return None
    typed, in_file = db.sql(f"FROM {csv.call()}"), db.sql(f"FROM {texts}").columns
    for place, (name, dtype) in enumerate(zip(typed.columns, typed.types, strict=True)):
        for rule in _rules(dtype.id, csv) if name in in_file and csv.is_guessed(name, place) else []:
            # DuckDB would move a cast that stands next to the read into it, and so give the cell's text again.
            query = f"""
                SELECT file, number, cell, value
                FROM (
                    SELECT *, typed::VARCHAR AS value, row_number() OVER (PARTITION BY file ORDER BY place) AS number
                    FROM (
                        SELECT row_number() OVER () AS place, "in file" AS file, {quoted(name)}::VARCHAR AS cell
                        FROM {texts}
                    )
                    POSITIONAL JOIN (SELECT {quoted(name)} AS typed FROM {csv.call()})
                )
                WHERE cell IS NOT NULL
                QUALIFY count(*) OVER () > 0 AND {rule.is_misread}
                ORDER BY place LIMIT 1"""
            for file, number, cell, value in db.execute(query).fetchall():
                problem = rule.problem.format(column=literal(name), cell=literal(cell), value=value)
                return Misread(file, number, f"has `{cell}` under `{name}`, {problem}")
    return None


def _as_text(db: Connection, csv: Csv) -> str | None:
    """Returns a call of `read_csv` that gives the same rows as `csv`, with every column as text.

    The result is None if an option such as `ignore_errors` lets the types decide which rows there are. DuckDB tells a
    header from a row by their types, so with text alone it must be told which the first line is.
    """
    count = scalar(db, f"SELECT count(*) FROM {csv.call()} AS whole_row WHERE whole_row IS NOT NULL")
    headers = [csv.options["header"]] if "header" in csv.options else ["true", "false"]
    reads = (csv.call(all_varchar="true", filename="'in file'", header=header) for header in headers)
    return next((read for read in reads if scalar(db, f"SELECT count(*) FROM {read}") == count), None)


def _rules(dtype: str, csv: Csv) -> list[_Rule]:
    if dtype == "varchar":
        return [_NO_COMMAS, _NO_ODD_CELL]
    if dtype.startswith(("date", "time")):
        return [] if csv.options.keys() & {"dateformat", "timestampformat"} else [_KEEPS_ITS_TIME]
    return [] if dtype == "boolean" else [_KEEPS_ITS_DIGITS]
