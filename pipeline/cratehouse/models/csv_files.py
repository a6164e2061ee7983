"""Reads a user's CSV file however it was saved, and refuses one that DuckDB would silently misread."""

import filecmp
import re
from dataclasses import replace
from functools import partial
from io import IncrementalNewlineDecoder
from pathlib import Path
from tempfile import mkdtemp

import webencodings

from cratehouse.common.database import Connection, literal, quoted, records, unglobbed
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.models.csv_types import first_misread
from cratehouse.models.input_files import FileRead

_REMEDY = "Correct the file, or give `read_csv` the options that describe it."


def checked_source(db: Connection, read: FileRead, work: Path) -> str:
    """Checks the CSV files that a SQL model reads after one FROM or JOIN, and returns the SQL to read them with.

    Raises if DuckDB would silently misread them. If the user gave `read_csv` any option, the encoding and the layout
    are taken on trust. The column types that DuckDB guesses are always checked.
    """
    if not ((csv := read.csv) and (files := read.files())):
        return read.source
    plain = files if csv.options else [_as_plain_text(file, work) for file in files]
    originals = {str(copy): file for file, copy in zip(files, plain, strict=True)}
    for copy in [] if csv.options else plain:
        if problem := _problem(db, copy):
            raise CratehouseError(f"{originals[str(copy)]} {problem}. {_REMEDY}")
    source = read.source
    if plain != files:
        csv = replace(csv, paths=f"[{', '.join(literal(unglobbed(path)) for path in plain)}]")
        source = f"{csv.call()} WITH ORDINALITY" if source.upper().endswith("ORDINALITY") else csv.call()
    if found := first_misread(db, csv):
        file = originals.get(found.file, found.file)
        raise CratehouseError(f"Row {found.row} of the values in {file} {found.problem}. {_REMEDY}")
    return source


def _as_plain_text(file: Path, work: Path) -> Path:
    """Returns the file if it is plain UTF-8 with LF line ends, and otherwise a converted copy in `work`.

    DuckDB cannot detect other encodings or mixed line ends. A `.gz` or `.zst` file is returned as it is, unchecked.
    """
    if file.suffix in (".gz", ".zst"):
        return file
    # DuckDB takes columns from folders that are named `a=b`, so the copy keeps them.
    copy = Path(mkdtemp(dir=work), *file.resolve().parts[1:])
    copy.parent.mkdir(parents=True, exist_ok=True)
    line_ends = IncrementalNewlineDecoder(None, translate=True)
    try:
        with file.open("rb") as source, writing(copy), copy.open("w", encoding="utf-8") as target:
            pieces, _ = webencodings.iter_decode(iter(partial(source.read, 1 << 20), b""), "utf-8", "strict")
            target.writelines(map(line_ends.decode, pieces))
    except UnicodeDecodeError as error:
        raise CratehouseError(f"{file} is not UTF-8: {error}. Save it as CSV UTF-8.") from None
    return file if filecmp.cmp(file, copy, shallow=False) else copy


def _problem(db: Connection, file: Path) -> str | None:
    """Returns why DuckDB would misread the file, as the end of a sentence about it, or None if it would not."""
    if not file.stat().st_size:
        return "is empty"
    path = literal(unglobbed(file))
    [guess] = records(db, f"FROM sniff_csv({path})")
    types = {column["name"]: column["type"] for column in guess["Columns"]}
    if len(types) == 1 and re.search(r"[,;\t]|^```", next(iter(types))):
        return "has lines with differing numbers of fields, such as a line of blanks, and would be read as one column"
    if guess["HasHeader"] and (unnamed := [name for name in types if re.fullmatch(r"column\d+", name)]):
        place = list(types).index(unnamed[0]) + 1
        return f"has no name for column {place} in its first line. A title above the header looks like that"

    texts = f"read_csv({path}, all_varchar = true, header = {guess['HasHeader']})"
    # Each condition finds the rows that are misread.
    suspects = [(" AND ".join(f"{quoted(name)} IS NULL" for name in types), "''", "has only separators")]
    for name, kind in types.items():
        column = quoted(name)
        found = f"has `{{}}` under `{name.replace('{', '{{').replace('}', '}}')}`"
        if kind == "VARCHAR":
            padded = rf"regexp_full_match({column}, '[\s\x{{a0}}]+\S+\s*|\S+[\s\x{{a0}}]+')"
            is_error = f"regexp_full_match({column}, '#(N/A|NAME\\?|(DIV/0|REF|VALUE|NUM|NULL)!)')"
            suspects.append((is_error, column, f"{found}, which is a spreadsheet's error"))
            suspects.append((padded, column, f"{found}, with a blank that would keep it from matching"))
        elif kind == "DATE" and not (guess["DateFormat"] or "%Y").startswith("%Y"):
            either_way = f"max(day(strptime({column}, {literal(guess['DateFormat'])}))) OVER () <= 12"
            suspects.append((either_way, column, f"{found}, where only `dateformat` can tell the day from the month"))
    for condition, value, problem in suspects:
        query = f"SELECT row_number() OVER (), {value} FROM {texts} QUALIFY {condition} ORDER BY 1 LIMIT 1"
        for number, text in db.execute(query).fetchall():
            return f"{problem.format(text)}, in row {number + guess['HasHeader'] + guess['SkipRows']}"
    return None
