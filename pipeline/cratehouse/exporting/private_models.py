"""Finds the user's models that `export warehouse` must leave out, because they may hold private data."""

from collections.abc import Collection
from pathlib import Path

from cratehouse.common.database import Connection, literal, qualified, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import statement_in
from cratehouse.exporting.local_paths import LocalPaths
from cratehouse.models.input_files import file_reads
from cratehouse.models.lineage import Lineage
from cratehouse.models.resetting import model_of
from cratehouse.models.sql_files import names_in, tree_of
from cratehouse.warehouse.manifest import Entry, Manifest

# These functions take a table's name or a query as a string, which may be computed.
_READ_BY_TEXT = {"query", "query_table", "json_execute_serialized_sql"}
# A JSON string. A key is matched with its colon, so that it never equals a value.
_JSON_TEXT = r'"(?:[^"\\]|\\.)*":?'


def private_models(
    db: Connection, manifest: Manifest, project_tables: Collection[str], private_names: str | None, paths: LocalPaths
) -> dict[str, str]:
    """Maps the name of each model that must not be shared to the reason, such as `reads projects`.

    `private_names` is a query for the names of private projects and crates, or None if the warehouse never had any.
    """
    lineage, users = Lineage(manifest), {entry.name: entry for entry in manifest.entries if entry.is_users}
    failed = {failure.name for failure in manifest.failures if failure.kind == "model"}

    def cause(entry: Entry) -> str | None:
        if not lineage.reached(entry.name).isdisjoint(project_tables):
            return "reads projects"
        if _holds_a_path(db, entry, paths):
            return "holds a local path"
        if not private_names:
            return None
        model = users.get(model_of(entry))
        is_orphan = not model or (model.is_incremental and not model.file)
        if is_orphan or _hides_its_inputs(entry):
            return "may have read private rows"
        # The current SQL does not tell where earlier builds, a file or a failed model got their rows from.
        has_other_rows = entry.kind == "table" and (
            entry.accumulates or not entry.sql or entry.name in failed or _reads_files(entry)
        )
        return "holds a private name" if _holds_a_name(db, entry, private_names, has_other_rows) else None

    found = {name: why for name, entry in users.items() if (why := cause(entry))}
    causes = {
        name: found.get(name) or found[min(reached)]
        for name in users
        if (reached := lineage.reached(name) & found.keys())
    }
    # If a view is left out, so is the snapshot's copy of any file that the view reads.
    by_file = {users[name].file: why for name, why in causes.items() if users[name].sql}
    return {name: by_file[entry.file] for name, entry in users.items() if entry.file and entry.file in by_file} | causes


def _holds_a_path(db: Connection, entry: Entry, paths: LocalPaths) -> bool:
    """Tells whether a local path stands in the rows of a table, or in the SQL of a view or a macro.

    A table's SQL is only shown, so the export can shorten paths in it. In a view or a macro that would change results.
    """
    if entry.kind != "table":
        return paths.are_in(entry.sql)
    rows = f'FROM {qualified(entry.name)} AS "the row" WHERE regexp_matches("the row"::VARCHAR, ?)'
    return bool(scalar(db, f"SELECT EXISTS ({rows})", [paths.pattern]))


def _holds_a_name(db: Connection, entry: Entry, names: str, also_in_rows: bool) -> bool:
    """Tells whether a model's SQL has a string literal that the query `names` returns.

    With `also_in_rows`, the values in the model's rows are checked too.
    """
    query = f"SELECT EXISTS (FROM ({names}) AS known(name) WHERE contains(?, '''' || name || ''''))"
    if also_in_rows:
        texts = f'SELECT unnest(regexp_extract_all(to_json("the row"), {literal(_JSON_TEXT)}))'
        query += f' OR EXISTS ({texts} FROM {qualified(entry.name)} AS "the row" '
        query += f"INTERSECT SELECT to_json(name)::VARCHAR FROM ({names}) AS known(name))"
    return bool(scalar(db, query, [entry.sql]))


def _hides_its_inputs(entry: Entry) -> bool:
    """Tells whether a model's SQL names a table in a way that hides it from our analysis of what the model reads.

    That is through a function such as `query_table`, or with the prefix `memory.` of the build's own database.
    """
    names = names_in(_query_of(entry)) if entry.sql else frozenset()
    return any(name.text.startswith("memory.") or (name.is_called and name.text in _READ_BY_TEXT) for name in names)


def _reads_files(entry: Entry) -> bool:
    """Tells whether a model's SQL reads a file. SQL that cannot be analysed counts as reading one."""
    try:
        return bool(file_reads(query := _query_of(entry), tree_of(query), Path()))
    except CratehouseError:
        return True


def _query_of(entry: Entry) -> str:
    return statement_in(entry.sql, entry.name).select
