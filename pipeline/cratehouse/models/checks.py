"""The checks of our own tables. A snapshot that fails one is not published."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from cratehouse.common.database import Connection, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import threaded
from cratehouse.models.header import Reference
from cratehouse.models.part_checks import Rules, failed_check
from cratehouse.models.row_tests import Result, key_test_name, unmatched
from cratehouse.models.runner import Modelled
from cratehouse.warehouse.layout import part_path, parts
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.staging import Staging


def check_tables(db: Connection, staging: Staging, modelled: Modelled, previous: Path | None = None) -> list[Result]:
    """Checks what the stages have not checked yet. The parts that are shared with `previous` passed in its build."""
    cut_by = {entry.name: next(iter(entry.columns)) for entry in modelled.entries if entry.name in modelled.partitioned}
    results = []
    for entry in modelled.entries:
        if entry.kind != "table" or not (entry.key or entry.references):
            continue
        rules, new = Rules.of(entry.name, entry.key, entry.references, cut_by), modelled.written[entry.name]
        unchecked = [part for part in new if not rules.is_checked(staging.work, part)]
        list(threaded(partial(_check_part, staging, rules), unchecked, staging.workers))
        kept = [file for part, file in enumerate(parts(staging.snapshot, entry.name)) if part not in new]
        for number, reference in enumerate(rules.others):
            if new:
                _check_reference(db, entry, reference, [rules.referring_values(staging.work, number, n) for n in new])
            if kept and modelled.written[reference.table] and _has_lost_rows(db, reference, previous, staging.snapshot):
                _check_reference(db, entry, reference, kept)
        results += passed(entry)
    for test in modelled.tests:
        result, problem = test.run(db)
        if problem and test.level == "error":
            raise CratehouseError(f"`{test.model}` failed a check: {problem}. Nothing was published.")
        results.append(result)
    return results


def passed(entry: Entry) -> list[Result]:
    """The results for a table whose key and references hold."""
    names = [key_test_name(entry.key)] * bool(entry.key) + [f"references: {text}" for text in entry.references]
    return [Result(name, entry.name, "error", 0) for name in names]


def _check_part(staging: Staging, rules: Rules, part: int) -> None:
    def read(table: str, columns: Sequence[str]) -> pa.Table:
        with pq.ParquetFile(part_path(staging.snapshot, table, part)) as file:
            return file.read(list(columns), use_threads=False)

    rules.check(read, staging.work, part)


def _has_lost_rows(db: Connection, reference: Reference, previous: Path | None, snapshot: Path) -> bool:
    """Whether the table that is referred to may lack a row which it had. Only the parts that differ are read."""
    if not previous:
        return True
    old, new = ({file.stat().st_ino: file for file in parts(each, reference.table)} for each in (previous, snapshot))
    gone, come = ([one[file] for file in one.keys() - other.keys()] for one, other in ((old, new), (new, old)))
    if not (gone and come):
        return bool(gone)
    before, after = (f"SELECT {reference.targets} FROM {read_files(files)}" for files in (gone, come))
    return bool(scalar(db, f"SELECT EXISTS (FROM ({before}) ANTI JOIN ({after}) USING ({reference.targets}))"))


def _check_reference(db: Connection, entry: Entry, reference: Reference, files: list[Path]) -> None:
    used = f"SELECT DISTINCT {reference.columns} FROM {read_files(files)}"
    try:
        missing = db.execute(f"{unmatched(reference, used)} LIMIT 1").fetchall()
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        raise CratehouseError(f"The reference {reference.text} of `{entry.name}` cannot be checked: {error}") from error
    if missing:
        raise failed_check(entry.name, f"the reference {reference.text} is broken", missing[0])
