"""What the macros of `macros.py` run. Each function takes the arguments of many calls, and gives rows for each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.columns import Columns, lists_of
from cratehouse.resolution.kernel.index import FORBIDDEN
from cratehouse.resolution.requests import Release
from cratehouse.resolution.session import NotYetPublished, Session
from cratehouse.resolution.solver import Locks, Root

Calls = list[tuple[Any, ...]]

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_RELEASE = {"crate": _TEXT, "version": _TEXT}
_PACKAGE = pa.struct(
    _RELEASE
    | {"depth": pa.int32(), "status": _TEXT, "reason": _TEXT, "reason_code": _TEXT}
    | {"features": _TEXTS, "dependencies": _TEXTS}
)
_DEPENDENT = pa.struct(_RELEASE | {"locked_versions": _TEXTS, "depth": pa.int32(), "status": _TEXT})

# A lockfile that does not hold the release is still a solution without it.
_HOLDERS = """
    SELECT root, root_version
    FROM lockfiles
    WHERE crate = ? AND version = ? AND depth > 0
        AND root IN (SELECT crate FROM resolutions WHERE status <> 'unresolvable')
    ORDER BY root"""


def answer(session: Session, macro: str, arguments: pa.ChunkedArray) -> pa.Array:
    """An error is returned and then raised in SQL, because DuckDB would add a traceback to its message."""
    function, row = _FUNCTIONS[macro]
    calls = list(zip(*(column.to_pylist() for column in arguments.flatten()), strict=True))
    try:
        errors, rows = pa.nulls(len(calls), _TEXT), pa.array(function(session, calls), pa.list_(row))
    except (CratehouseError, duckdb.InvalidInputException) as error:
        message = str(error).removeprefix("Invalid Input Error: ")
        errors, rows = pa.repeat(message, len(calls)), pa.nulls(len(calls), pa.list_(row))
    return pa.StructArray.from_arrays([errors, rows], ["error", "rows"])


def _resolve(session: Session, calls: Calls) -> pa.Array:
    session.load_roots([crate for crate, *_ in calls if crate is not None], more_may_follow=True)
    roots: dict[int, Root] = {}
    for place, (crate, version, features, defaults, as_of, rust_version) in enumerate(calls):
        with suppress(NotYetPublished):
            asked = Release(crate, version, features or (), defaults is not False)
            roots[place] = session.root_of(asked, as_of, rust_version)
    # A call that has no root gets the first of the lockfiles, which is empty.
    lockfiles, chosen = [pa.array([[]], pa.list_(_PACKAGE))], np.zeros(len(calls), np.int64)
    places = np.array(list(roots))
    for columns in session.solve(list(roots.values())):
        solved = places[columns.solved["result_root"]]
        chosen[solved] = sum(map(len, lockfiles)) + np.arange(len(solved))
        lockfiles.append(_lockfiles(columns))
    return pa.concat_arrays(lockfiles).take(chosen)


def _lockfiles(columns: Columns) -> pa.Array:
    solved, rows = columns.solved, columns.rows_by_depth()
    crates, versions = (names.cast(_TEXT) for names in columns.names_of(solved["variant_release"]))
    of_variants = {"crate": crates, "version": versions}
    of_variants |= {"features": columns.features().cast(_TEXTS), "dependencies": columns.dependencies()}
    fields = {name: values.take(solved["row_variant"][rows]) for name, values in of_variants.items()}
    fields |= {name: values.take(columns.result_of_row) for name, values in columns.verdict_columns().items()}
    fields["depth"] = solved["row_depth"][rows]
    packages = pa.StructArray.from_arrays([fields[field.name] for field in _PACKAGE], type=_PACKAGE)
    return lists_of(solved["result_last_row"], packages)


def _yank_impact(session: Session, crate: str, version: str | None) -> list[tuple[str, str]]:
    session.load([crate] if crate is not None else [])
    [yanked] = session.root_of(Release(crate, version), None, None).members
    holders = session.db.execute(_HOLDERS, [crate, session.registry.version(yanked.release)]).fetchall()
    broken = [
        place
        for columns in _solve_releases(session, holders, None, Locks({yanked.release: FORBIDDEN}))
        for place, verdict in zip(columns.solved["result_root"], columns.verdicts, strict=True)
        if verdict.status == "unresolvable"
    ]
    return [holders[place] for place in sorted(broken)]


def _transitive_dependents_at(session: Session, crate: str, as_of: datetime | None) -> list[tuple[Any, ...]]:
    query = "SELECT crate, version FROM internal.possible_dependents_at(?::VARCHAR, ?::TIMESTAMP)"
    releases = session.db.execute(query, [crate, as_of]).fetchall()
    session.load([crate])
    wanted, found = session.loader.releases_of(crate), []
    for columns in _solve_releases(session, releases, as_of, None):
        rows = np.flatnonzero((columns.release_of_row >= wanted.start) & (columns.release_of_row < wanted.stop))
        held: dict[int, dict[int, int]] = {}
        for row in rows.tolist():
            held.setdefault(columns.result_of_row[row], {})[columns.release_of_row[row]] = columns.solved["row_depth"][
                row
            ]
        for result, depths in held.items():
            versions = [session.registry.version(release) for release in sorted(depths)]
            root = releases[columns.solved["result_root"][result]]
            found.append((*root, versions, min(depths.values()), columns.verdicts[result].status))
    return sorted(found)


def _solve_releases(
    session: Session, releases: list[tuple[str, str]], as_of: datetime | None, locks: Locks | None
) -> Iterator[Columns]:
    session.load_roots([crate for crate, _ in releases])
    return session.solve([session.root_of(Release(*release), as_of, None) for release in releases], locks)


def _for_each(function: Callable[..., Any]) -> Callable[[Session, Calls], Any]:
    return lambda session, calls: [function(session, *call) for call in calls]


_FUNCTIONS: dict[str, tuple[Callable[[Session, Calls], Any], pa.StructType]] = {
    "resolve": (_resolve, _PACKAGE),
    "yank_impact": (_for_each(_yank_impact), pa.struct(_RELEASE)),
    "transitive_dependents_at": (_for_each(_transitive_dependents_at), _DEPENDENT),
}
