"""Reads a user's models and tests. A file that cannot be read gets an `error`, and stops no other file."""

import hashlib
import os
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import Name, built_in_functions, parsed
from cratehouse.models.input_files import file_reads
from cratehouse.models.sql_files import (
    HISTORY_SUFFIX,
    Model,
    model_files,
    names_in,
    outline,
    parse_model,
    read_sql,
    tree_of,
    with_inputs,
)
from cratehouse.warehouse.integrity import checksum
from cratehouse.warehouse.manifest import Entry, Kind
from cratehouse.warehouse.sealing import TWIN

# Names of ours that no manifest lists. `_internal` is the folder of the internal tables.
_UNLISTED = (
    "internal.snapshot_id",
    "internal.stored_files",
    "internal.snapshot_folder",
    "internal.defined_by",
    "internal.export",
    "_internal",
)


def sql_files_in(folder: Path) -> dict[str, Path]:
    """Each SQL file, by its path below the folder."""
    return {str(path.relative_to(folder)): path for path in model_files(folder)}


def read_users_models(
    paths: dict[str, Path], ours: Mapping[str, Kind], published: Collection[Entry], reset: Container[str] = ()
) -> list[Model]:
    """Parses the user's SQL files into models, sorted so that each comes after the models that it reads.

    `paths` has each file by its path below the models folder. `ours` has the kind of each table, view and macro that
    Cratehouse ships, and `published` has the objects of the last snapshot. `reset` names those of them whose rows
    this build drops.
    """
    earlier = {entry.file: entry.name for entry in published if entry.fingerprint}
    models = [_read(_as_text(file), path, earlier.get(file)) for file, path in paths.items()]
    kept = [entry for entry in published if entry.accumulates and entry.name not in reset]
    incremental = {entry.name for entry in kept if entry.is_incremental}
    models = [_guarding_rows(model, incremental) for model in _with_names_of_their_own(models, ours, published, kept)]
    return _in_order(_linked(models, ours))


def fingerprint_of(models: list[Model]) -> str:
    """A hash of the user's SQL files and of the files that those read."""
    return _digest("".join(sorted(f"{model.file}\0{model.fingerprint}\0" for model in models)))


def _read(file: str, path: Path, earlier_name: str | None) -> Model:
    text = ""
    try:
        if (spelled := Path(_as_text(str(path)))) != path:
            path = spelled
            raise CratehouseError("Its path is not UTF-8. Rename the file.")
        text = read_sql(path)
        model = parse_model(path, text)
        _check_name(model)
        _check_header(model)
        reads = tuple(file_reads(model.select, tree_of(model.select), path.parent))
        contents = (f"{data.name}\0{checksum(data)}" for read in reads for data in read.files())
        return replace(model, file=file, fingerprint=_digest(text, *contents), file_reads=reads)
    # A user's text also reaches Python, as a path or as a deeply nested tree, so any exception may be its fault.
    except Exception as error:
        # The mistake may hide the name. The last good rows are then those of what this file made before.
        model = outline(path, text)
        name, fingerprint = earlier_name or model.name, _digest(text, str(error))
        return replace(model, name=name, file=file, fingerprint=fingerprint, error=str(error))


def _as_text(path: str) -> str:
    """Escapes the bytes of a path that are not UTF-8, because the manifest is JSON."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _check_name(model: Model) -> None:
    if model.name.rpartition(".")[0] not in ("", "internal") or model.name.startswith(TWIN):
        raise CratehouseError(f"A model cannot be named `{model.name}`. Give it a name without a schema.")
    if "macro" in model.kind and model.name.removeprefix("internal.") in built_in_functions():
        raise CratehouseError(f"It would replace DuckDB's own `{model.name}` in our queries too. Rename it.")


def _check_header(model: Model) -> None:
    header = model.header
    about_rows = [label for label, _ in header.fields if label in ("key", "references", "not null", "check", "warn")]
    keeping = [label for label in ("history", "incremental") if header.last(label) == "true"]
    about_rows += keeping
    if about_rows and "macro" in model.kind:
        raise CratehouseError(f"A macro has no rows for `{about_rows[0]}`. Put that line on a view that calls it.")
    if header.test_level and (about_rows or "macro" in model.kind):
        raise CratehouseError("A file with `-- test:` holds one query for the failing rows, and makes no model.")
    if keeping and not header.key:
        raise CratehouseError(f"`{keeping[0]}` needs to know what a row is about. Add `-- key: a, b`.")
    if header.is_incremental and model.kind == "view":
        raise CratehouseError("A view keeps no rows, so it cannot be `incremental`. Write `CREATE TABLE`.")
    if Name("test_results") in names_in(model.select):
        raise CratehouseError("`test_results` is written after all models, so none can read it. Query it afterwards.")
    for test in model.tests:
        if (tree := parsed(test.query))["error"]:
            raise CratehouseError(f"`-- {test.name}` is taken for a test, and is not SQL: {tree['error_message']}")
        names_in(test.query)


def _guarding_rows(model: Model, incremental: Container[str]) -> Model:
    """Sets an error on a model that would replace the published rows of an `incremental` one of the same name."""
    if model.error or model.is_test or model.header.is_incremental or model.name not in incremental:
        return model
    return replace(
        model,
        error=f"`{model.name}` was incremental, and its rows cannot be rebuilt. Put `-- incremental: true` back, "
        f"or build once with `--reset {model.name}`, which drops them.",
    )


def _with_names_of_their_own(
    models: list[Model], ours: Iterable[str], published: Collection[Entry], kept: Collection[Entry]
) -> list[Model]:
    """Sets an error on each of the user's models whose name is taken by Cratehouse or by another model.

    Such a model is renamed, to the name that its file had in the last build or else to the file's path, so that its
    failure does not affect the object that has the name. `kept` are the published tables that outlive their models.
    """
    taken = dict.fromkeys([*ours, *_UNLISTED], "Cratehouse")
    histories = {entry.name for entry in kept if entry.history_key is not None}
    incremental = {entry.name for entry in kept if entry.is_incremental}
    owners = {entry.name: entry.file for entry in published if entry.fingerprint}
    result = []
    for model in sorted(models, key=lambda model: (owners.get(model.id) != model.file, bool(model.error))):
        clashes = [f"It makes `{name}`, and so does {taken[name]}." for name in model.makes if name in taken]
        if model.id in histories:
            clashes.append(f"`{model.id}` is the history of an earlier model.")
        clashes += [
            f"`{name}` has the rows of an incremental model." for name in model.makes[1:] if name in incremental
        ]
        if clashes:
            free = (name for name, file in owners.items() if file == model.file and name not in taken)
            model = replace(
                outline(model.path, ""),
                name=next(free, str(model.file)),
                file=model.file,
                fingerprint=model.fingerprint,
                error=model.error or f"{clashes[0]} Rename it.",
            )
        taken |= dict.fromkeys(model.makes, str(model.path))
        result.append(model)
    return sorted(result, key=lambda model: str(model.file))


def _linked(models: list[Model], ours: Mapping[str, Kind]) -> list[Model]:
    """Sets the `inputs` of the models and of their tests to the tables, views and macros that their SQL reads.

    Reading the table `NAME_history` of a user's model counts as reading the model `NAME`.
    """
    # The header of a model that cannot be read is not known, so it may have a history.
    histories = {model.name + HISTORY_SUFFIX: model.name for model in models if model.error or model.header.has_history}
    histories = {
        name: maker for name, maker in histories.items() if name not in [*ours, *(model.id for model in models)]
    }

    def makers(inputs: frozenset[str]) -> frozenset[str]:
        return frozenset(histories.get(name, name) for name in inputs)

    return [
        replace(
            model,
            inputs=makers(model.inputs),
            tests=tuple(replace(test, inputs=makers(test.inputs)) for test in model.tests),
        )
        for model in with_inputs(models, {**ours, **dict.fromkeys(histories, "table")})
    ]


def _in_order(models: list[Model]) -> list[Model]:
    """Puts each model after those that it reads, and fails the models that read each other in a circle."""
    by_id = {model.id: model for model in models}
    while True:
        graph = {name: sorted(model.inputs & by_id.keys()) for name, model in by_id.items()}
        try:
            return [by_id[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            circle = " -> ".join(str(by_id[name].file) for name in error.args[1])
            for name in error.args[1]:
                message = f"These models read each other in a circle: {circle}"
                by_id[name] = replace(by_id[name], error=message, inputs=frozenset())


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()
