"""Lists the public interface, one fact a line, so that a released listing can be compared with today's.

python tests/released.py > tests/fixtures/released/COMMIT.txt

Run it once for each release. A stored listing is never written again.
"""

import dataclasses
import inspect
import json
import re
import tempfile
from enum import EnumType
from pathlib import Path
from typing import Literal, get_args, get_origin

from typer.main import get_command

import cratehouse
from advisory_support import advisory, write_advisories
from cratehouse import flows
from cratehouse.cli import app
from support import ROOT, Warehouse, dep, in_process, release

LISTINGS = Path(__file__).parent / "fixtures" / "released"
_CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"


def public_interface(folder):
    warehouse = _warehouse_with_every_finding(folder)
    with cratehouse.connect(warehouse.data) as db:
        catalog = [*_tables(db), *_macros(db)]
    return [*_commands(get_command(app)), *_python(warehouse.summary), *catalog, *_audit_keys(folder, warehouse)]


def _commands(group, prefix="cratehouse"):
    for name, command in sorted(group.commands.items()):
        title = f"{prefix} {name}"
        yield f"command {title}"
        if hasattr(command, "commands"):
            yield from _commands(command, title)
            continue
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for place, argument in enumerate(arguments, 1):
            yield f"command {title} argument {place}"
            yield from [f"command {title} argument {place} repeats"] * (argument.nargs == -1)
            yield from [f"command {title} argument {place} is optional"] * (not argument.required)
        for option in (each for each in command.params if each not in arguments):
            for spelling in option.opts:
                yield f"command {title} {spelling} {'is a flag' if option.is_flag else 'takes a value'}"
                yield from [f"command {title} {spelling} repeats"] * option.multiple
                yield from [f"command {title} {spelling} defaults to {option.default}"] * bool(option.default)
                for choice in _choices(option.type_descriptor.annotation):
                    yield f"command {title} {spelling} takes {choice}"


def _choices(declared):
    if get_origin(declared) is Literal:
        return get_args(declared)
    return declared if isinstance(declared, EnumType) else ()


def _python(summary):
    yield from (f"python cratehouse.{name}" for name in cratehouse.__all__)
    yield f"python the flow is named {flows.build.name}"
    for title, function in (("cratehouse.connect", cratehouse.connect), ("cratehouse.flows.build", flows.build.fn)):
        for place, parameter in enumerate(inspect.signature(function).parameters.values(), 1):
            where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else place
            yield f"python {title} parameter {where} {parameter.name} = {parameter.default!r}"
    yield from (f"python the flow's schema has {name}" for name in flows.build.parameters.properties)
    yield from (f"python the flow's result has {field.name}" for field in dataclasses.fields(summary))
    yield from (f"python the flow's result counts {table}" for table in summary.row_counts)


def _tables(db):
    columns = db.execute("""
        SELECT table_name, column_index, column_name, data_type FROM duckdb_columns()
        WHERE NOT internal AND schema_name = 'main' ORDER BY ALL
    """)
    yield from ("table {} column {} {} {}".format(*column) for column in columns.fetchall())


def _macros(db):
    """DuckDB does not list the defaults of parameters, so those are read from the macro's file."""
    sql = "\n".join(file.read_text(encoding="utf-8") for file in (ROOT / "sql").rglob("*.sql"))
    macros = db.execute("""
        SELECT DISTINCT function_name, function_type FROM duckdb_functions()
        WHERE NOT internal AND schema_name = 'main' AND function_type LIKE '%macro' ORDER BY ALL
    """)
    for name, kind in macros.fetchall():
        declared = re.search(rf"CREATE MACRO {name}\(\s*(.*?)\s*\) AS", sql, re.DOTALL)[1]
        parameters = re.split(r",\s*(?![^\[]*\])", declared)
        yield from (f"{kind} {name} parameter {place} {each}" for place, each in enumerate(parameters, 1))
        required = ", ".join("NULL" if kind == "table_macro" else "'1'::INT" for each in parameters if ":=" not in each)
        call = f"FROM {name}({required})" if kind == "table_macro" else f"SELECT {name}({required}) AS result"
        for place, (column, dtype, *_) in enumerate(db.execute(f"DESCRIBE {call}").fetchall(), 1):
            yield f"{kind} {name} column {place} {column} {dtype}"


def _warehouse_with_every_finding(folder):
    advisories = write_advisories(
        folder / "advisories",
        advisory("RUSTSEC-2099-0001", "flawed", patched=[">= 2"]),
        advisory("RUSTSEC-2099-0002", "flawed", informational="unsound"),
    )
    kept = [release("app", "1.0.0", dep("flawed")), release("flawed", yanked=True), release("altered")]
    return Warehouse(folder / "data").load(*kept, release("gone")).load(*kept, advisories=advisories)


def _audit_keys(folder, warehouse):
    packages = [
        f'[[package]]\nname = "{name}"\nversion = "1.0.0"\nsource = "{_CRATES_IO}"\nchecksum = "{digit * 64}"\n'
        for name, digit in (("flawed", "0"), ("altered", "1"), ("gone", "0"))
    ]
    own = '[[package]]\nname = "own"\nversion = "1.0.0"\ndependencies = ["flawed", "altered", "gone"]\n'
    (folder / "Cargo.lock").write_text("\n".join(["version = 4", own, *packages]))
    report = json.loads(in_process("audit", folder / "Cargo.lock", "--format", "json", "--data", warehouse.data).stdout)
    for key, value in report.items():
        yield f"audit key {key} {type(value).__name__}"
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (f"audit key {key}[].{inner}" for inner in value[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*public_interface(Path(scratch)), sep="\n")
