"""The Python functions behind the SQL macros that resolve. Each takes the arguments of many calls at once.

DuckDB casts their rows, field by field and by name, to the columns that `macros.py` declares.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.common.database import records
from cratehouse.common.errors import CratehouseError
from cratehouse.common.shipped import query
from cratehouse.resolution.engine.results import Results
from cratehouse.resolution.model import Request
from cratehouse.resolution.platforms import Platforms, find_platform
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.store.arrays import lists_of

Arguments = list[tuple[Any, ...]]


def answer(resolver: Resolver, macro: str, arguments: Sequence[pa.ChunkedArray]) -> pa.Array:
    """Runs the function behind `macro`, and returns a struct of `error` and `rows` for each call.

    The macro raises the error in SQL, because DuckDB would add a traceback to the message of a Python exception.
    """
    calls = list(zip(*map(_values, arguments), strict=True))
    try:
        errors, rows = pa.nulls(len(calls)), pa.array(_FUNCTIONS[macro](resolver, calls))
    except (CratehouseError, duckdb.InvalidInputException) as error:
        message = str(error).removeprefix("Invalid Input Error: ")
        errors, rows = pa.repeat(message, len(calls)), pa.nulls(len(calls))
    return pa.StructArray.from_arrays([errors, rows], ["error", "rows"])


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        # DuckDB has times that Python lacks, such as 'infinity'. They mean the same as Python's first and last.
        column = pc.max_element_wise(column, pa.scalar(datetime.min), skip_nulls=False)
        column = pc.min_element_wise(column, pa.scalar(datetime.max), skip_nulls=False)
    return list(column.to_pylist())


def _resolve(resolver: Resolver, calls: Arguments) -> pa.Array:
    """Returns, for each call of `resolve`, the list of the packages in its lockfile."""
    by_target: dict[str | None, dict[int, Request]] = defaultdict(dict)
    for place, (crate, version, features, defaults, as_of, rust_version, target) in enumerate(calls):
        by_target[target][place] = Request(crate, version, features or (), defaults is not False, as_of, rust_version)
    lockfiles, chosen = list[pa.Array](), np.full(len(calls), -1)
    for target, requests in by_target.items():
        platform, places = None if target is None else find_platform(target), np.array(list(requests))
        built_for = Platforms(platform, platform)
        for results in resolver.lock_many(list(requests.values()), more_may_follow=True, built_for=built_for):
            chosen[places[results.places]] = sum(map(len, lockfiles)) + np.arange(len(results.places))
            lockfiles.append(_lockfiles(results))
    found = pa.concat_arrays(lockfiles or [pa.nulls(0)])
    # A call that has no lockfile gets NULL, which unnests to no rows.
    return found if np.array_equal(chosen, range(len(calls))) else found.take(pa.array(chosen, mask=chosen < 0))


def _lockfiles(results: Results) -> pa.Array:
    rows = results.rows_by_depth()
    crates, versions = (names.cast(pa.string()) for names in results.names_of(results.release_of_variant))
    of_variants = {"crate": crates, "version": versions}
    of_variants |= {"features": results.features().cast(pa.list_(pa.string())), "dependencies": results.dependencies()}
    fields = {name: values.take(results.variant_of_row[rows]) for name, values in of_variants.items()}
    fields |= {name: values.take(results.result_of_row) for name, values in results.verdict_columns().items()}
    fields |= {"depth": results.depth_of_row[rows], "is_built": results.is_built()[rows]}
    return lists_of(results.row_ends, pa.StructArray.from_arrays(fields.values(), fields))


def _upgrade_diff(resolver: Resolver, calls: Arguments) -> pa.Array:
    """Returns, for each call of `upgrade_diff`, the list of the packages that change. The catalog's SQL pairs them."""
    releases: Arguments = [
        (crate, version, features, True, None, None, target)
        for crate, old_version, new_version, features, target in calls
        for version in (old_version, new_version)
    ]
    lockfiles = _resolve(resolver, releases)
    places = np.asarray(pc.list_parent_indices(lockfiles))
    locked = pa.Table.from_struct_array(lockfiles.flatten())
    locked = locked.append_column("call", pa.array(places // 2)).append_column("is_new", pa.array(places % 2 == 1))
    resolver.cursor.register("locked", locked)
    rows = resolver.cursor.sql("FROM internal.package_changes('locked')").to_arrow_table()
    ends = np.bincount(rows["call"], minlength=len(calls)).cumsum()
    return lists_of(ends, rows.drop_columns("call").to_struct_array().combine_chunks())


def _yank_impact(resolver: Resolver, crate: str, version: str | None) -> list[dict[str, Any]]:
    """Returns the crates, with their default versions, that would no longer resolve if this release were yanked."""
    holders = records(resolver.cursor, query("resolution/lockfiles_holding"), {"crate": crate, "version": version})
    broken = [
        place
        for results in resolver.lock_many([Request(**holder) for holder in holders], without=Request(crate, version))
        for place, verdict in zip(results.places, results.verdicts, strict=True)
        if verdict.status == "unresolvable"
    ]
    return [holders[place] for place in sorted(broken)]


def _transitive_dependents_at(resolver: Resolver, crate: str, as_of: datetime | None) -> list[dict[str, Any]]:
    """Returns a row for each crate whose lockfile held `crate` at the time `as_of`."""
    possible = "SELECT crate, version FROM internal.possible_dependents_at(?::VARCHAR, ?::TIMESTAMP) ORDER BY ALL"
    roots, found = records(resolver.cursor, possible, [crate, as_of]), {}
    for results in resolver.lock_many([Request(**root, as_of=as_of) for root in roots]):
        crates, versions = results.names_of(results.release_of_variant)
        rows = np.flatnonzero(np.asarray(pc.equal(crates, crate))[results.variant_of_row])
        held: dict[int, list[int]] = {}
        for row in rows[np.argsort(results.release_of_row[rows])].tolist():
            held.setdefault(results.result_of_row[row], []).append(row)
        spelled = versions.to_pylist()
        for result, result_rows in held.items():
            found[results.places[result]] = {
                "locked_versions": [spelled[variant] for variant in results.variant_of_row[result_rows]],
                "depth": results.depth_of_row[result_rows].min(),
                "status": results.verdicts[result].status,
            }
    return [roots[place] | found[place] for place in sorted(found)]


def _for_each(function: Callable[..., Any]) -> Callable[[Resolver, Arguments], Any]:
    """Turns a function for one call of a macro into a function for a list of calls."""
    return lambda resolver, calls: [function(resolver, *call) for call in calls]


_FUNCTIONS = {
    "resolve": _resolve,
    "upgrade_diff": _upgrade_diff,
    "yank_impact": _for_each(_yank_impact),
    "transitive_dependents_at": _for_each(_transitive_dependents_at),
}
