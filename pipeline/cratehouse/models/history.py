"""Keeps the past of a table or a view: each of its rows, with the builds between which it stood.

A part of a history holds either rows that stand or rows that ended. A build writes only the parts in which a row ends
and the unfilled ones, and shares the rest with the last snapshot. A filled part of ended rows is never read again.
"""

import filecmp
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from cratehouse.common.database import Connection, literal, quoted, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import read_rows, write_rows
from cratehouse.models.target import Target
from cratehouse.warehouse.layout import parts

SUFFIX = "_history"
PERIOD = ("valid_from", "valid_to")
# A part is one of DuckDB's row groups, of about 120,000 rows. One with fewer than this takes the next new rows.
_FILLED = 60_000

# The type of each column, by name.
Types = dict[str, str]


def record(target: Target, history: str, files: list[Path], columns: list[str] | None = None) -> bool:
    """Adds this build to the history of the rows in `files`. Returns whether any part was written."""
    rows = _selected(target.db, files, columns)
    types = _types(target.db, rows)
    if taken := [name for name in types if name.lower() in PERIOD]:
        raise CratehouseError(f"`{history}` needs the name `{taken[0]}` for a column of its own. Rename yours.")
    if not (kept := _published_parts(target, history)):
        return _finish(target, history, _write(target, _starting(target, rows)))
    old = _types(target.db, f"SELECT * EXCLUDE (valid_from, valid_to) FROM {read_rows(target.db, kept[:1])}")
    # A column that the model has lost stays, and is NULL from now on.
    lost = {name: kind for name, kind in old.items() if name.lower() not in map(str.lower, types)}
    if list(old.items()) != list((types | lost).items()):
        kept = _converted(target, history, kept, old, types | lost)
    rows = f"SELECT {_cast(types, types | lost)} FROM ({rows})"
    return _finish(target, history, _updated(target, kept, rows))


def record_changed_parts(target: Target, history: str, table: str, columns: list[str]) -> bool:
    """Like `record`, where the rows that stand are known to be those of `table` in the published snapshot."""
    assert target.published
    old, new = parts(target.published.path, table), parts(target.snapshot, table)
    same = {
        file
        for pair in zip(old, new, strict=False)
        if pair[0].samefile(pair[1]) or filecmp.cmp(*pair, shallow=False)
        for file in pair
    }
    kept = _published_parts(target, history)
    if same.issuperset(old + new):
        return _finish(target, history, kept)
    before, after = (
        _selected(target.db, differing, columns) if differing else f"{_selected(target.db, new, columns)} LIMIT 0"
        for differing in ([file for file in files if file not in same] for files in (old, new))
    )
    return _finish(target, history, _updated(target, kept, after, before))


def end(target: Target, history: str) -> None:
    """For a model that is gone, or no longer asks for a history. Its rows end with this build."""
    kept = _published_parts(target, history)
    no_rows = f"SELECT * EXCLUDE (valid_from, valid_to) FROM {read_rows(target.db, kept)} LIMIT 0"
    _finish(target, history, _updated(target, kept, no_rows))


def check_key(target: Target, history: str, key: tuple[str, ...]) -> None:
    """A new key must also tell apart the rows that stood together at any earlier time."""
    entry = target.published_entries.get(history)
    if not entry or entry.history_key in (None, key):
        return
    columns = ", ".join(map(quoted, key))
    overlap = f"""
        FROM {read_rows(target.db, parts(target.snapshot, history))}
        WHERE valid_from < {_time(target)}
        QUALIFY lead(valid_from) OVER (PARTITION BY {columns} ORDER BY valid_from) < coalesce(valid_to, 'infinity')"""
    if scalar(target.db, f"SELECT EXISTS ({overlap})"):
        old = ", ".join(entry.history_key or ())
        raise _refused(history, f"its earlier rows repeat the new key ({', '.join(key)})", f"Go back to `key: {old}`")


def _updated(target: Target, kept: list[Path], after: str, before: str | None = None) -> list[Path]:
    """The parts, once the rows that are only in `before` have ended and those only in `after` have begun."""
    db, read = target.db, partial(read_rows, target.db)
    standing, ended = _by_state(db, kept)
    values = "SELECT * EXCLUDE (valid_from, valid_to) FROM"
    before = before or (f"{values} {read([*standing])}" if standing else f"{values} {read(kept)} LIMIT 0")
    columns = list(map(quoted, db.sql(after).columns))
    differences = Path(mkdtemp(dir=target.work)) / "differences.parquet"
    write_rows(
        db,
        f"""SELECT {", ".join(columns)}, bool_and("is new") AS "is new"
        FROM (SELECT *, false AS "is new" FROM ({before}) UNION ALL SELECT *, true FROM ({after}))
        GROUP BY {", ".join(columns)} HAVING bool_and("is new") = bool_or("is new")""",
        differences,
    )
    if not scalar(db, f"SELECT count(*) FROM {read_files([differences])}"):
        return kept
    begun, gone = (
        f'SELECT * EXCLUDE ("is new") FROM {read([differences])} WHERE "is new" = {side}' for side in (True, False)
    )
    same = " AND ".join(f"stood.{column} IS NOT DISTINCT FROM gone.{column}" for column in columns)
    join = f"JOIN ({gone}) AS gone ON {same}"

    touched = []
    if standing and scalar(db, f"SELECT EXISTS ({gone})"):
        files = list(standing)
        numbered = " UNION ALL ".join(f'SELECT {n} AS "in part", * FROM {read([f])}' for n, f in enumerate(files))
        found = db.execute(f'SELECT DISTINCT "in part" FROM ({numbered}) AS stood SEMI {join} ORDER BY 1').fetchall()
        touched = [files[number] for (number,) in found]
    rewritten = [file for file, count in standing.items() if file in touched or count < _FILLED]
    staying = [f"FROM {read(rewritten)} AS stood ANTI {join}"] if rewritten else []
    now_standing = _write(target, " UNION ALL ".join([*staying, _starting(target, begun)]))

    now_ended = list(ended)
    if touched:
        unfilled = [file for file, count in ended.items() if count < _FILLED]
        ending = f"SELECT * REPLACE ({_time(target)} AS valid_to) FROM {read(touched)} AS stood SEMI {join}"
        written = _write(target, " UNION ALL ".join([*(f"FROM {read([file])}" for file in unfilled), ending]))
        now_ended = [file for file in ended if file not in unfilled] + written
    return now_ended + [file for file in standing if file not in rewritten] + now_standing


def _converted(target: Target, history: str, kept: list[Path], old: Types, new: Types) -> list[Path]:
    """All parts with the new columns. A type may change if each earlier value survives the cast there and back."""
    rows = read_rows(target.db, kept)
    wanted = {name.lower(): kind for name, kind in new.items()}
    for name, kind in old.items():
        if (new_kind := wanted[name.lower()]) != kind:
            back = f"TRY_CAST(TRY_CAST({quoted(name)} AS {new_kind}) AS {kind})"
            query = f"SELECT {quoted(name)}::VARCHAR FROM {rows} WHERE {back} IS DISTINCT FROM {quoted(name)}"
            for (value,) in target.db.execute(f"{query} LIMIT 1").fetchall():
                problem = f"`{name}` was {kind} and is now {new_kind}, which cannot hold the earlier value `{value}`"
                raise _refused(history, problem, f"Cast the column to {kind}, or give it a new name")
    converted = f"SELECT {_cast(old, new)}, {', '.join(PERIOD)} FROM {rows} WHERE valid_to IS"
    return _write(target, f"{converted} NOT NULL") + _write(target, f"{converted} NULL")


def _refused(history: str, problem: str, remedy: str) -> CratehouseError:
    return CratehouseError(
        f"`{history}` cannot be carried over, because {problem}. {remedy}. "
        f"Or rename the model to begin a new history, and `{history}` stays as it is."
    )


def _by_state(db: Connection, files: list[Path]) -> tuple[dict[Path, int], dict[Path, int]]:
    """The number of rows in each part whose rows stand, and in each whose rows ended. Empty parts are in neither."""
    standing: dict[Path, int] = {}
    ended: dict[Path, int] = {}
    for file in files:
        query = (
            f"SELECT valid_to IS NULL, (SELECT count(*) FROM {read_files([file])}) FROM {read_files([file])} LIMIT 1"
        )
        for stands, count in db.execute(query).fetchall():
            (standing if stands else ended)[file] = count
    return standing, ended


def _write(target: Target, query: str) -> list[Path]:
    folder = Path(mkdtemp(dir=target.work))
    write_rows(target.db, query, folder, "ROW_GROUPS_PER_FILE 1")
    if not (files := sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))):
        write_rows(target.db, f"FROM ({query}) LIMIT 0", empty := folder / "empty.parquet")
        return [empty]
    return files


def _finish(target: Target, history: str, files: list[Path]) -> bool:
    target.place(files, history)
    return files != _published_parts(target, history)


def _published_parts(target: Target, history: str) -> list[Path]:
    """An ordinary model of the user's may have had the name before."""
    entry = target.published_entries.get(history)
    if not target.published or (entry and entry.is_users and entry.history_key is None):
        return []
    return parts(target.published.path, history)


def _starting(target: Target, rows: str) -> str:
    return f"SELECT *, {_time(target)} AS valid_from, NULL::TIMESTAMP AS valid_to FROM ({rows})"


def _time(target: Target) -> str:
    return f"TIMESTAMP {literal(target.now.replace(tzinfo=None))}"


def _cast(has: Types, wanted: Types) -> str:
    present = set(map(str.lower, has))
    return ", ".join(
        f"CAST({quoted(name) if name.lower() in present else 'NULL'} AS {kind}) AS {quoted(name)}"
        for name, kind in wanted.items()
    )


def _selected(db: Connection, files: list[Path], columns: list[str] | None) -> str:
    return f"SELECT {', '.join(map(quoted, columns)) if columns else '*'} FROM {read_rows(db, files)}"


def _types(db: Connection, query: str) -> Types:
    relation = db.sql(query)
    return dict(zip(relation.columns, map(str, relation.types), strict=True))
