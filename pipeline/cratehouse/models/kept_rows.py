"""The base of the tables whose rows are carried from build to build: histories and incremental models.

Such a table lies in many small Parquet files ("parts"). A build rewrites only those in which a row changes and those
that are not yet full, and shares the rest with the last snapshot.
"""

from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from cratehouse.common.database import Connection, quoted, read_files
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import cast_back, read_rows, write_rows
from cratehouse.warehouse.staging import Staging

# The type of each column, by name.
Types = dict[str, str]


class KeptRows:
    """Reads one table from the published snapshot, and writes its next files. It has no rows after `--reset`."""

    # A part is one row group, by default of DuckDB's own size. One that is less than half full takes the next new rows.
    part_size = 122_880

    def __init__(self, db: Connection, staging: Staging, name: str, model: str) -> None:
        """`model` is the name of the model whose rows, or whose past, the table `name` holds."""
        self.db, self.staging, self.name, self.model = db, staging, name, model
        is_reset = name in staging.reset_tables
        self.entry = None if is_reset else staging.published_entries.get(name)
        self.kept = [] if is_reset else staging.published_files(name)
        self.read = partial(read_rows, db)

    def _refuse_lossy_types(self, old: Types, new: Types) -> None:
        """Raises unless each kept value survives a cast to its column's `new` type and back."""
        wanted = {name.lower(): kind for name, kind in new.items()}
        for name, kind in old.items():
            if (new_kind := wanted[name.lower()]) != kind:
                back = f"TRY_CAST(TRY_CAST({quoted(name)} AS {new_kind}) AS {kind})"
                lost = f"FROM {self.read(self.kept)} WHERE {back} IS DISTINCT FROM {quoted(name)}"
                for (value,) in self.db.execute(f"SELECT {quoted(name)}::VARCHAR {lost} LIMIT 1").fetchall():
                    problem = (
                        f"`{name}` was {kind} and is now {new_kind}, which cannot hold the earlier value `{value}`"
                    )
                    raise self._refusal(problem, f"Cast the column to {kind}, or give it a new name")

    def _refusal(self, problem: str, remedy: str) -> CratehouseError:
        return CratehouseError(
            f"`{self.name}` cannot be carried over, because {problem}. {remedy}. "
            f"Or rename the model to begin afresh, and `{self.name}` stays as it is. "
            f"Or build once with `--reset {self.model}`, which drops its rows."
        )

    def _is_unfilled(self, row_count: int) -> bool:
        return row_count < self.part_size // 2

    def _matching(self, files: list[Path], rows: str, columns: list[str]) -> str:
        """Returns a query for those rows of the files that equal a row of the query `rows` in these quoted columns.

        It has one more column, `in part`, with the path of each row's file.
        """
        named = cast_back(self.db, read_files(files, "filename = 'in part'"), files)
        return f"FROM {named} AS kept SEMI {join_to(rows, columns)}"

    def _files_of(self, matching: str) -> list[Path]:
        """Returns the files that hold the rows of a query from `_matching`."""
        query = f'SELECT DISTINCT "in part" FROM ({matching}) ORDER BY ALL'
        return [Path(file) for (file,) in self.db.execute(query).fetchall()]

    def _write(self, query: str) -> list[Path]:
        folder = Path(mkdtemp(dir=self.staging.work))
        write_rows(self.db, query, folder, f"ROW_GROUP_SIZE {self.part_size}", "ROW_GROUPS_PER_FILE 1")
        if not (files := sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))):
            write_rows(self.db, f"FROM ({query}) LIMIT 0", empty := folder / "empty.parquet")
            return [empty]
        return files

    def _write_one_file(self, query: str) -> str:
        """Runs a query once, and returns a table expression that reads its result."""
        write_rows(self.db, query, file := Path(mkdtemp(dir=self.staging.work)) / "rows.parquet")
        return self.read([file])


def types_of(db: Connection, query: str) -> Types:
    relation = db.sql(f"FROM ({query}\n)")
    return dict(zip(relation.columns, map(str, relation.types), strict=True))


def with_lost_columns(types: Types, old: Types) -> Types:
    """Appends to a model's columns those of `old` that it no longer has. They stay, and are NULL from now on."""
    return types | {name: kind for name, kind in old.items() if name.lower() not in map(str.lower, types)}


def cast(has: Types, wanted: Types) -> str:
    """Returns the select list that turns rows with the columns `has` into rows with the columns `wanted`."""
    present = set(map(str.lower, has))
    return ", ".join(
        f"CAST({quoted(name) if name.lower() in present else 'NULL'} AS {kind}) AS {quoted(name)}"
        for name, kind in wanted.items()
    )


def join_to(rows: str, columns: list[str]) -> str:
    """Returns the JOIN of a table that is called `kept` with the query `rows`, on equal values in quoted columns."""
    same = " AND ".join(f"kept.{column} IS NOT DISTINCT FROM other.{column}" for column in columns)
    return f"JOIN ({rows}) AS other ON {same}"
