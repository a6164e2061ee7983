"""Writes docs/dictionary.md from the catalog of a warehouse built from the sample."""

import re
import tempfile
from pathlib import Path

from cratehouse import connect
from cratehouse.builder.options import BuildOptions
from cratehouse.connection import published_snapshot
from cratehouse.flows import run_build
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Entry, Manifest

DOCS = Path(__file__).parent
INTRODUCTION = """\
# Data dictionary

Every public table, view and macro, as the catalog describes it. `python docs/make_dictionary.py` writes this page.
Tables are Parquet files in `DATA/parquet/current/`. Views and macros exist only in `DATA/warehouse.duckdb`.
The types are the catalog's. The files hold [a signed type](models.md#what-a-model-gives) in place of an unsigned one.
Whatever is in the `internal` schema may change.
"""
GROUPS = {"table": "Tables", "view": "Views", "table macro": "Table macros", "macro": "Scalar macros"}
COLUMNS = """
    SELECT column_name, data_type, comment FROM duckdb_columns()
    WHERE schema_name = 'main' AND table_name = ? ORDER BY column_index
"""


def dictionary(data: Path) -> str:
    entries = Manifest.load(published_snapshot(DataFolder.at(data))).entries
    public = sorted((entry for entry in entries if "." not in entry.name), key=lambda entry: entry.name)
    groups = {title: [entry for entry in public if entry.kind == kind] for kind, title in GROUPS.items()}
    contents = "".join(
        f"- **{title}:** {', '.join(f'[{entry.name}](#{entry.name})' for entry in group)}\n"
        for title, group in groups.items()
    )
    parts = [INTRODUCTION, contents]
    with connect(data) as db:
        for title, group in groups.items():
            parts.append(f"## {title}\n")
            for entry in group:
                parts.append(f"### {entry.name}\n")
                parts.append(_macro(entry) if "macro" in entry.kind else _relation(entry, db))
    return "\n".join(parts)


def _macro(entry: Entry) -> str:
    # The catalog's own list of parameters lacks their defaults.
    parameters = re.search(r"\((.*?)\)\s*AS\b", entry.sql, re.DOTALL | re.IGNORECASE)[1]
    return f"`{entry.name}({' '.join(parameters.split())})`\n\n{entry.description}\n"


def _relation(entry: Entry, db) -> str:
    key = f" Key: `{', '.join(entry.key)}`." if entry.key else ""
    rows = [
        (f"`{name}`", f"`{dtype}`", text or "") for name, dtype, text in db.execute(COLUMNS, [entry.name]).fetchall()
    ]
    lines = "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)
    return f"{entry.description}{key}\n\n| Column | Type | Description |\n|---|---|---|\n{lines}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run_build(BuildOptions([DOCS.parent / "data" / "raw"], folder))
        (DOCS / "dictionary.md").write_text(dictionary(Path(folder)), encoding="utf-8")
