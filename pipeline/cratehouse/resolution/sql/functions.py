"""The Python functions behind the SQL macros that resolve. Each takes the arguments of many calls at once."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.common.errors import CratehouseError
from cratehouse.common.shipped import query
from cratehouse.resolution.engine.results import Results
from cratehouse.resolution.model import Request
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.store.arrays import lists_of

Arguments = list[tuple[Any, ...]]

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_RELEASE = {"crate": _TEXT, "version": _TEXT}
_PACKAGE = pa.struct(
    _RELEASE
    | {"depth": pa.int32(), "status": _TEXT, "reason": _TEXT, "reason_code": _TEXT}
    | {"features": _TEXTS, "dependencies": _TEXTS}
)
_DEPENDENT = pa.struct(_RELEASE | {"locked_versions": _TEXTS, "depth": pa.int32(), "status": _TEXT})


def answer(resolver: Resolver, macro: str, arguments: pa.ChunkedArray) -> pa.Array:
    """Runs the function behind `macro`, and returns a struct of `error` and `rows` for each call.

    The macro raises the error in SQL, because DuckDB would add a traceback to the message of a Python exception.
    """
    function, row = _FUNCTIONS[macro]
    calls = list(zip(*map(_values, arguments.flatten()), strict=True))
    try:
        errors, rows = pa.nulls(len(calls), _TEXT), pa.array(function(resolver, calls), pa.list_(row))
    except (CratehouseError, duckdb.InvalidInputException) as error:
        message = str(error).removeprefix("Invalid Input Error: ")
        errors, rows = pa.repeat(message, len(calls)), pa.nulls(len(calls), pa.list_(row))
    return pa.StructArray.from_arrays([errors, rows], ["error", "rows"])


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        # DuckDB has times that Python lacks, such as 'infinity'. They mean the same as Python's first and last.
        column = pc.max_element_wise(column, pa.scalar(datetime.min), skip_nulls=False)
        column = pc.min_element_wise(column, pa.scalar(datetime.max), skip_nulls=False)
    return list(column.to_pylist())


def _resolve(resolver: Resolver, calls: Arguments) -> pa.Array:
    """Returns, for each call of `resolve`, the list of the packages in its lockfile."""
    requests = [
        Request(crate, version, features or (), defaults is not False, as_of, rust_version)
        for crate, version, features, defaults, as_of, rust_version in calls
    ]
    # A call that has no result gets the first of the lockfiles, which is empty.
    lockfiles, chosen = [pa.array([[]], pa.list_(_PACKAGE))], np.zeros(len(calls), np.int64)
    for results in resolver.lock_many(requests, more_may_follow=True):
        chosen[results.places] = sum(map(len, lockfiles)) + np.arange(len(results.places))
        lockfiles.append(_lockfiles(results))
    return pa.concat_arrays(lockfiles).take(chosen)


def _lockfiles(results: Results) -> pa.Array:
    rows = results.rows_by_depth()
    crates, versions = (names.cast(_TEXT) for names in results.names_of(results.release_of_variant))
    of_variants = {"crate": crates, "version": versions}
    of_variants |= {"features": results.features().cast(_TEXTS), "dependencies": results.dependencies()}
    fields = {name: values.take(results.variant_of_row[rows]) for name, values in of_variants.items()}
    fields |= {name: values.take(results.result_of_row) for name, values in results.verdict_columns().items()}
    fields["depth"] = results.depth_of_row[rows]
    packages = pa.StructArray.from_arrays([fields[field.name] for field in _PACKAGE], type=_PACKAGE)
    return lists_of(results.row_ends, packages)


def _yank_impact(resolver: Resolver, crate: str, version: str | None) -> list[tuple[str, str]]:
    """Returns the crates, with their default versions, that would no longer resolve if this release were yanked."""
    holders = resolver.cursor.execute(
        query("resolution/lockfiles_holding"), {"crate": crate, "version": version}
    ).fetchall()
    broken = [
        place
        for results in resolver.lock_many([Request(*holder) for holder in holders], without=Request(crate, version))
        for place, verdict in zip(results.places, results.verdicts, strict=True)
        if verdict.status == "unresolvable"
    ]
    return [holders[place] for place in sorted(broken)]


def _transitive_dependents_at(resolver: Resolver, crate: str, as_of: datetime | None) -> list[tuple[Any, ...]]:
    """Returns a row for each crate whose lockfile held `crate` at the time `as_of`."""
    roots, found = (
        resolver.cursor.execute(
            "SELECT crate, version FROM internal.possible_dependents_at(?::VARCHAR, ?::TIMESTAMP)", [crate, as_of]
        ).fetchall(),
        [],
    )
    for results in resolver.lock_many([Request(root, version, as_of=as_of) for root, version in roots]):
        crates, versions = results.names_of(results.release_of_variant)
        rows = np.flatnonzero(np.asarray(pc.equal(crates, crate))[results.variant_of_row])
        held: dict[int, list[int]] = {}
        for row in rows[np.argsort(results.release_of_row[rows])].tolist():
            held.setdefault(results.result_of_row[row], []).append(row)
        spelled = versions.to_pylist()
        for result, result_rows in held.items():
            locked, depth = (
                [spelled[variant] for variant in results.variant_of_row[result_rows]],
                results.depth_of_row[result_rows].min(),
            )
            found.append((*roots[results.places[result]], locked, depth, results.verdicts[result].status))
    return sorted(found)


def _for_each(function: Callable[..., Any]) -> Callable[[Resolver, Arguments], Any]:
    """Turns a function for one call of a macro into a function for a list of calls."""
    return lambda resolver, calls: [function(resolver, *call) for call in calls]


_FUNCTIONS: dict[str, tuple[Callable[[Resolver, Arguments], Any], pa.StructType]] = {
    "resolve": (_resolve, _PACKAGE),
    "yank_impact": (_for_each(_yank_impact), pa.struct(_RELEASE)),
    "transitive_dependents_at": (_for_each(_transitive_dependents_at), _DEPENDENT),
}
