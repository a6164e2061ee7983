"""Reads a user's models and tests. A file that cannot be read fails alone, so nothing here raises for one."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import Name, built_in_functions, parsed
from cratehouse.models.history import SUFFIX
from cratehouse.models.input_files import FileRead, file_reads
from cratehouse.models.row_tests import RowTest, key_and_reference_tests, value_tests
from cratehouse.models.sql_files import (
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
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.sealing import TWIN

# Names of ours that no manifest lists. `_internal` is the folder of the internal tables.
_UNLISTED = ("internal.snapshot_id", "internal.snapshot_folder", "internal.defined_by", "internal.export", "_internal")


@dataclass(frozen=True)
class UsersFile:
    """A model or a test."""

    model: Model
    # Its path below the models folder.
    file: str
    # Changes with its text and with the files that it reads.
    fingerprint: str
    error: str | None = None
    reads: list[FileRead] = field(default_factory=list)
    tests: list[RowTest] = field(default_factory=list)
    names_in_tests: frozenset[Name] = frozenset()
    # The user's models that its query names, and those that only the tests in its header name.
    inputs: frozenset[str] = frozenset()
    tested_against: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        """That of a test is its path, which no model can have."""
        return self.file if self.is_test else self.model.name

    @property
    def is_test(self) -> bool:
        return bool(self.model.header.test_level)

    @property
    def makes(self) -> list[str]:
        history = [self.name + SUFFIX] if self.model.header.has_history else []
        return [] if self.is_test else [self.name, *history]

    @property
    def stored_files(self) -> list[str]:
        """The tables that hold what each of its `reads` gave, if it is a view or a macro."""
        return [f"internal.{self.name.replace('.', '_')}_file_{n}" for n in range(1, len(self.reads) + 1)]


def sql_files_in(folder: Path) -> dict[str, Path]:
    return {str(path.relative_to(folder)): path for path in model_files(folder)}


def read_users_files(paths: dict[str, Path], ours: Collection[str], published: list[Entry]) -> list[UsersFile]:
    """In the order in which to build them. `paths` has each file by its path below the models folder."""
    earlier = {entry.file: entry.name for entry in published if entry.fingerprint}
    found = [_read(_spelled(file), path, earlier.get(file)) for file, path in paths.items()]
    found = [
        replace(each, model=model) for each, model in zip(found, with_inputs([f.model for f in found]), strict=True)
    ]
    return _in_order(_linked(_with_names_of_their_own(found, ours, published)))


def fingerprint_of(files: list[UsersFile]) -> str:
    texts = sorted(f"{each.file}\0{each.fingerprint}\0" for each in files)
    return _digest("".join(texts))


def _read(file: str, path: Path, earlier_name: str | None) -> UsersFile:
    text = ""
    try:
        if (spelled := Path(_spelled(str(path)))) != path:
            path = spelled
            raise CratehouseError("Its path is not UTF-8. Rename the file.")
        text = read_sql(path)
        model = parse_model(path, text)
        _check_name(model)
        _check_header(model)
        reads = file_reads(model.select, tree_of(model.select), path.parent)
        tests = [*key_and_reference_tests(model), *value_tests(model)]
        tested = frozenset(name for test in tests for name in _names_in_test(test))
        contents = (f"{data.name}\0{checksum(data)}" for read in reads for data in read.files())
        return UsersFile(model, file, _digest(text, *contents), None, reads, tests, tested)
    # A user's text also reaches Python, as a path or as a deeply nested tree, so any exception may be its fault.
    except Exception as error:
        # The mistake may hide the name. The last good rows are then those of what this file made before.
        model = outline(path, text)
        model = replace(model, name=earlier_name or model.name)
        return UsersFile(model, file, _digest(text, str(error)), str(error))


def _spelled(path: str) -> str:
    """The manifest is JSON, and can hold only text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _check_name(model: Model) -> None:
    if model.name.rpartition(".")[0] not in ("", "internal") or model.name.startswith(TWIN):
        raise CratehouseError(f"A model cannot be named `{model.name}`. Give it a name without a schema.")
    if "macro" in model.kind and model.name.removeprefix("internal.") in built_in_functions():
        raise CratehouseError(f"It would replace DuckDB's own `{model.name}` in our queries too. Rename it.")


def _names_in_test(test: RowTest) -> frozenset[Name]:
    if (tree := parsed(test.query))["error"]:
        raise CratehouseError(f"`-- {test.name}` is taken for a test, and is not SQL: {tree['error_message']}")
    return names_in(test.query)


def _check_header(model: Model) -> None:
    header = model.header
    about_rows = [label for label, _ in header.fields if label in ("key", "references", "not null", "check", "warn")]
    about_rows += ["history"] * header.has_history
    if about_rows and "macro" in model.kind:
        raise CratehouseError(f"A macro has no rows for `{about_rows[0]}`. Put that line on a view that calls it.")
    if header.test_level and (about_rows or "macro" in model.kind):
        raise CratehouseError("A file with `-- test:` holds one query for the failing rows, and makes no model.")
    if header.has_history and not header.key:
        raise CratehouseError("`history` needs to know what a row is about. Add `-- key: a, b`.")
    if Name("test_results") in model.names:
        raise CratehouseError("`test_results` is written after all models, so none can read it. Query it afterwards.")


def _with_names_of_their_own(files: list[UsersFile], ours: Collection[str], published: list[Entry]) -> list[UsersFile]:
    """A file that wants a name which is taken fails under its earlier name or its path, and the owner goes on."""
    taken = dict.fromkeys([*ours, *_UNLISTED], "Cratehouse")
    histories = {entry.name for entry in published if entry.history_key is not None}
    owners = {entry.name: entry.file for entry in published if entry.fingerprint}
    result = []
    for each in sorted(files, key=lambda each: (owners.get(each.name) != each.file, bool(each.error))):
        clashes = [f"It makes `{name}`, and so does {taken[name]}." for name in each.makes if name in taken]
        clashes += [f"`{each.name}` is the history of an earlier model."] * (each.name in histories)
        if clashes:
            error = each.error or f"{clashes[0]} Rename it."
            name = next((name for name, file in owners.items() if file == each.file and name not in taken), each.file)
            each = UsersFile(replace(outline(each.model.path, ""), name=name), each.file, each.fingerprint, error)
        taken |= dict.fromkeys(each.makes, str(each.model.path))
        result.append(each)
    return sorted(result, key=lambda each: each.file)


def _linked(files: list[UsersFile]) -> list[UsersFile]:
    # The header of a model that cannot be read is not known, so it may have a history.
    makers = {each.name + SUFFIX: each for each in files if each.error}
    makers |= {name: each for each in files for name in each.makes}

    def among_users(names: Collection[Name], passed: Collection[str] = ()) -> frozenset[str]:
        """A table may be named like a built-in function, and a call of that function does not read it."""
        return frozenset(
            maker.name
            for name in names
            if (maker := makers.get(name.text))
            and (name.text in passed if name.passed_to else name.is_called == ("macro" in maker.model.kind))
        )

    linked = []
    for each in files:
        inputs = among_users(each.model.names, each.model.uses)
        linked.append(replace(each, inputs=inputs, tested_against=among_users(each.names_in_tests) - {each.name}))
    return linked


def _in_order(files: list[UsersFile]) -> list[UsersFile]:
    by_name = {each.name: each for each in files}
    while True:
        graph = {name: sorted(each.inputs) for name, each in by_name.items()}
        try:
            return [by_name[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            circle = " -> ".join(by_name[name].file for name in error.args[1])
            for name in error.args[1]:
                message = f"These models read each other in a circle: {circle}"
                by_name[name] = replace(by_name[name], error=message, inputs=frozenset())


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()
