"""Decides what `export warehouse` writes without `--private`: no project, private registry or local path."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from cratehouse.common.database import Connection, literal, qualified, quoted, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.exporting.local_paths import LocalPaths
from cratehouse.exporting.private_models import private_models
from cratehouse.models.lineage import Lineage
from cratehouse.querying.provenance import Input, snapshot_folder, with_texts
from cratehouse.warehouse.catalog import files_of
from cratehouse.warehouse.manifest import Entry, Manifest, Snapshot
from cratehouse.warehouse.schema.history import TEST_RESULTS
from cratehouse.warehouse.schema.projects import PROJECT_TABLES

# The columns of our tables that may name an input, or quote an error about one.
_ABOUT_INPUTS = {"source", "source_name", "location", "path", "reason", "error", "download", "url"}
# Our tables that keep the past of crates, each with its columns that hold a crate's name.
_PAST_OF_CRATES = {
    "events": ["crate"],
    "removed_versions": ["crate"],
    "crates_history": ["crate"],
    "resolutions_history": ["crate"],
    "exposure_history": ["root", "crate"],
    "internal.exposure_builds_history": ["root", "crate"],
}


@dataclass(frozen=True)
class ExportedContents:
    """The manifest, inputs and rows that go into an exported warehouse file."""

    manifest: Manifest
    inputs: list[Input]
    # The query for each table that is not copied as it is.
    queries: dict[str, str] = field(default_factory=dict)
    # Phrases that tell the user what the file does not hold.
    left_out: list[str] = field(default_factory=list)


def for_sharing(db: Connection, snapshot: Snapshot, inputs: list[Input], data: Path) -> ExportedContents:
    """Chooses the parts of a snapshot that may be shared. `db` is a connection to that snapshot."""
    _refuse_private_registries(db)
    manifest, paths = snapshot.manifest, LocalPaths(snapshot.manifest, data)
    ours = {entry.name: entry for entry in manifest.entries if entry.kind == "table" and not entry.is_users}
    files = {name: files_of(entry, snapshot.path) for name, entry in ours.items()}
    about_projects = _about_projects(manifest)
    emptied = [name for name in about_projects if name in ours]
    projects = " UNION ".join(
        f"SELECT project FROM {files[name]}" for name in emptied if "project" in ours[name].columns
    )
    former = _former_crates(manifest, files)
    project_count, former_count = (scalar(db, f"SELECT count(*) FROM ({query})") for query in (projects, former))
    # A project's name is no secret if a public crate has the same name.
    names = f"({projects}) UNION ({former}) EXCEPT SELECT crate FROM {files['crates']}"
    models = private_models(db, manifest, emptied, names if project_count or former_count else None, paths)
    entries = [_without_references_to(models, entry) for entry in manifest.entries if entry.name not in models]

    conditions = dict.fromkeys(emptied, "false")
    conditions[TEST_RESULTS.name] = _shared_tests(db, entries, [*about_projects, *models], bool(project_count), paths)
    if former_count:
        for name, columns in _PAST_OF_CRATES.items():
            conditions[name] = " AND ".join(f"{column} NOT IN ({former})" for column in columns)
    # A release's download address is a path where the source's `config.json` says so.
    has_local_downloads = any(paths.are_in(source.download or "") for source in manifest.sources)
    shortened = _ABOUT_INPUTS | ({"crate_url"} if has_local_downloads else set())
    queries = {
        name: f"SELECT {_columns(db, entry, shortened, paths)} FROM {files[name]} WHERE {conditions.get(name, 'true')}"
        for name, entry in ours.items()
    }

    left_out = ["local paths"]
    if project_count:
        left_out.append(f"{project_count:,} {'project' if project_count == 1 else 'projects'}, past ones included")
    if former_count:
        left_out.append(f"the history of {former_count:,} crates that only a former source had")
    left_out += [f"`{name}`, which {why}" for name, why in sorted(models.items()) if not name.startswith("internal.")]
    shared = _shared_manifest(replace(manifest, entries=entries), paths)
    return ExportedContents(shared, with_texts(inputs, list[Input], paths.shortened), queries, left_out)


def refuse_private_contents(db: Connection) -> None:
    """Refuses to share over HTTP a warehouse that holds, or has held, projects or a private registry.

    Readers of a store get all of its files, so nothing can be left out. The message names nothing, as they get it too.
    """
    manifest = Manifest.load(snapshot_folder(db))
    tables = {entry.name: qualified(entry.name) for entry in manifest.entries}
    if "projects" in manifest.settings or any(map(manifest.row_counts.get, _about_projects(manifest))):
        contents = "your projects, or their history"
    elif scalar(db, "SELECT count(*) FROM registries WHERE NOT is_crates_io"):
        contents = "a private registry"
    elif scalar(db, f"SELECT count(*) FROM ({_former_crates(manifest, tables)})"):
        contents = "the history of crates that only a former source had, which may have been private"
    else:
        return
    raise CratehouseError(
        f"--http-url shares the whole warehouse, and it holds {contents}. Nothing was uploaded. Build a warehouse "
        "without that under another URL, or pass --private if all its readers may see it."
    )


def _refuse_private_registries(db: Connection) -> None:
    if private := scalar(db, "SELECT string_agg(registry, ', ') FROM registries WHERE NOT is_crates_io"):
        raise CratehouseError(
            f"The warehouse holds a private registry: {private}. Its crates are in most tables, so they cannot be "
            "left out. Export a warehouse that was built without it, or pass --private to share it."
        )


def _about_projects(manifest: Manifest) -> list[str]:
    """Names the built-in tables, views and macros that hold or read data about the user's projects."""
    lineage, declared = Lineage(manifest), {table.name for table in PROJECT_TABLES}
    ours = (entry for entry in manifest.entries if not entry.is_users)
    return [entry.name for entry in ours if "project" in entry.columns or lineage.reached(entry.name) & declared]


def _former_crates(manifest: Manifest, files: dict[str, str]) -> str:
    """Returns a query for the crates that may have vanished because a source was dropped from the build.

    Their history is not shared, since nothing records whether that source was private.
    """
    dropped = [
        change.at
        for change in manifest.input_changes
        if change.option == "sources" and {*change.before} - {*change.after}
    ]
    until = f"TIMESTAMP {literal(max(dropped).replace(tzinfo=None))}" if dropped else "NULL"
    return f"""
        SELECT crate FROM {files["crates_history"]} WHERE valid_from < {until}
        UNION SELECT crate FROM {files["events"]} WHERE observed_at < {until}
        EXCEPT SELECT crate FROM {files["crates"]}"""


def _columns(db: Connection, entry: Entry, shortened: set[str], paths: LocalPaths) -> str:
    """Returns a table's select list, in which the text columns named in `shortened` lose their local paths."""
    table = db.sql(f"FROM {qualified(entry.name)}")
    return ", ".join(
        f"{paths.shortened_in_sql(quoted(name))} AS {quoted(name)}"
        if name in shortened and type == "VARCHAR"
        else quoted(name)
        for name, type in zip(table.columns, map(str, table.types), strict=True)
    )


def _shared_tests(
    db: Connection, entries: list[Entry], private: list[str], has_projects: bool, paths: LocalPaths
) -> str:
    """Returns the SQL condition for the rows of `test_results` that may go into an export for other people.

    A data test is either declared in a model's header or has a SQL file to itself. Nothing records which tables the
    second kind reads, so those tests are all left out if the warehouse holds the user's projects.
    """
    is_users = {entry.name: entry.is_users for entry in entries}

    def is_shared(test: str, model: str | None) -> bool:
        is_in_a_header = bool(re.match(r"[a-z ]+: ", test))
        if model not in is_users or paths.are_in(test):
            return False
        return not (is_users[model] and _mentions(test, private)) if is_in_a_header else not has_projects

    rows = db.execute(f"SELECT test, model FROM {TEST_RESULTS.name}").fetchall()
    shared = [f"{test} on {model}" for test, model in rows if is_shared(test, model)]
    return f"list_contains([{', '.join(map(literal, shared))}]::VARCHAR[], test || ' on ' || model)"


def _mentions(text: str, names: list[str]) -> bool:
    return not {*re.findall(r"\w+", text.lower())}.isdisjoint(names)


def _without_references_to(models: dict[str, str], entry: Entry) -> Entry:
    return replace(
        entry, references=tuple(reference for reference in entry.references if not _mentions(reference, [*models]))
    )


def _shared_manifest(manifest: Manifest, paths: LocalPaths) -> Manifest:
    """Returns the manifest without the `projects` setting, local paths and error messages.

    An error may quote a row of any table, so a failed model or input keeps only the fact that its rows are old.
    """
    files = {entry.name: entry.file for entry in manifest.entries if entry.is_users}
    failures = [
        replace(failure, file=files.get(failure.name) or "", error="The cause is not exported.")
        for failure in manifest.failures
        if failure.kind in ("advisories", "dump") or (failure.kind == "model" and failure.name in files)
    ]
    settings = {name: value for name, value in manifest.settings.items() if name != "projects"}
    return with_texts(replace(manifest, settings=settings, failures=failures), Manifest, paths.shortened)
