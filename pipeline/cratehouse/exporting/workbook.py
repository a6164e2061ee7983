"""Writes a query's result as an Excel workbook. Text stays text, and never becomes a formula, link or date."""

from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyRelation
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from cratehouse.common.errors import CratehouseError

# Excel's limits.
_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_LONGEST_TEXT = 32_767
_REMEDY = "Narrow the query, or write Parquet, CSV or JSON."


def write_workbook(result: DuckDBPyRelation, path: Path) -> int:
    """Writes a result to one sheet of a new workbook, and returns the number of rows."""
    # The cheap refusals come before the slow part.
    kept = result.limit(_MOST_ROWS + 1).materialize()
    if len(kept) > _MOST_ROWS or len(result.columns) > _MOST_COLUMNS:
        raise CratehouseError(f"A sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns at most. {_REMEDY}")
    # Each value comes twice: as itself where Excel has a type that holds it, and as text.
    pairs = ", ".join(
        f"{_native(f'#{place}', dtype.id)}, #{place}::VARCHAR" for place, dtype in enumerate(result.types, 1)
    )
    with TemporaryDirectory() as scratch:
        workbook = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = workbook.add_worksheet("result")
        bold = workbook.add_format({"bold": True})
        formats = {
            date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        widths = [len(name) + 2 for name in result.columns]
        for column, name in enumerate(result.columns):
            sheet.write_string(0, column, name, bold)
        for number, row in enumerate(kept.select(pairs).iter_rows(), 1):
            for column, (native, text) in enumerate(zip(row[::2], row[1::2], strict=True)):
                if text is None:
                    continue
                if len(text) > _LONGEST_TEXT:
                    raise CratehouseError(
                        f"`{result.columns[column]}` has {len(text):,} characters in row {number:,}, "
                        f"and a cell holds {_LONGEST_TEXT:,} at most. {_REMEDY}"
                    )
                if native is None:
                    sheet.write_string(number, column, text)
                else:
                    sheet.write(number, column, native, formats.get(type(native)))
                widths[column] = max(widths[column], len(text))
        for column, width in enumerate(widths):
            sheet.set_column(column, column, min(width, 60) + 2)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(kept), len(widths) - 1)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
    return len(kept)


def _native(column: str, dtype: str) -> str:
    """Returns SQL for a column's value as an Excel number, boolean or date, or NULL if that would change it.

    Excel's numbers have 15 digits, and its calendar is right only from March 1900.
    """
    if dtype == "boolean":
        return column
    if dtype in ("double", "float"):
        return f"if(isfinite({column}), {column}::VARCHAR::DOUBLE, NULL)"
    if dtype.endswith(("int", "integer", "decimal")):
        return f"if(len(replace(trim({column}::VARCHAR, '-'), '.', '')) <= 15, {column}::DOUBLE, NULL)"
    if dtype in ("date", "timestamp"):
        return f"if({column} BETWEEN '1900-03-01' AND '9999-12-31', {column}, NULL)"
    return "NULL"
