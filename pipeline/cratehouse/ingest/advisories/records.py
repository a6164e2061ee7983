"""Parses the files of one advisory database into rows of advisories, and lists the files that cannot be read."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.advisories.files import MOST_UNPACKED, File
from cratehouse.parsing import osv
from cratehouse.parsing.advisory import Unreadable, id_of_unreadable, parse_advisory
from cratehouse.parsing.semver import invalid_reqs, parse_versions
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS, UNREADABLE_ADVISORIES

_RAW_BYTES = 4096

_Row = dict[str, Any]
# A file, the crate that it is about if that is known, and why it cannot be read.
_Problem = tuple[File, str | None, Unreadable]


class Records(NamedTuple):
    """The advisories that were read from one database, and the files of it that could not be read."""

    rows: pl.DataFrame
    rejects: pl.DataFrame

    def with_last_good(self, earlier: pl.DataFrame) -> "Records":
        """Returns these advisories plus, for each file that cannot be read now, its rows from the `earlier` build.

        Such a file's rows are found by its path or by its advisory's id.
        """
        is_rejected = pl.any_horizontal(
            pl.col(name).is_in(self.rejects[name].implode()) for name in ("path", "advisory")
        )
        # Where only one crate of a record cannot be read, the others are up to date.
        kept = earlier.filter(is_rejected).join(self.rows, on=["advisory", "crate"], how="anti", maintain_order="left")
        return Records(pl.concat([self.rows, kept]).sort("advisory", "crate", maintain_order=True), self.rejects)


def read_records(location: str, files: Iterable[File]) -> Records:
    problems: list[_Problem] = []
    advisories, records = [], []
    size = 0
    for file in files:
        try:
            if file.crate:
                advisories.append((file, parse_advisory(file.content)))
            elif (record := osv.OsvRecord(file.content)).crates:
                records.append((file, record))
                # Each of a record's crates gets a copy of its text.
                if (size := size + len(file.content) * len(record.crates)) > MOST_UNPACKED:
                    raise CratehouseError(
                        f"--advisories {location} has more than {MOST_UNPACKED >> 20} MiB of records about crates, "
                        f"counting each once per crate. The last one read is {file.path}."
                    )
        except Unreadable as problem:
            crates = [file.crate] if file.crate else osv.crates_named_in(file.content)
            problems += [(file, crate, problem) for crate in crates] or [(file, None, problem)]
    parsed = [*_with_valid_ranges(advisories, problems), *_rows_of(records, problems)]
    rows = [row | {"source": location, "path": file.path} for file, row in _each_id_once(parsed, problems)]
    rejects = [
        (
            file.path,
            why.line_in(file.content),
            str(why),
            _raw(file),
            location,
            crate,
            id_of_unreadable(file.path, _raw(file)),
        )
        for file, crate, why in sorted(problems, key=lambda problem: problem[0].path)
    ]
    if not rows:
        first = " The first reject is {} line {}: {}.".format(*rejects[0]) if rejects else ""
        raise CratehouseError(
            f"--advisories {location} holds no advisory about a crate.{first} "
            "Name the top of the RustSec database, which has files like crates/NAME/ID.md, or OSV records like ID.json."
        )
    return Records(
        pl.DataFrame(rows, ADVISORY_RECORDS.columns).sort("advisory", "crate"),
        pl.DataFrame(rejects, UNREADABLE_ADVISORIES.columns, orient="row"),
    )


def _with_valid_ranges(parsed: list[tuple[File, _Row]], problems: list[_Problem]) -> Iterator[tuple[File, _Row]]:
    """Yields the RustSec advisories whose version ranges are valid, and adds the others to `problems`."""
    invalid = set(invalid_reqs(pl.Series("req", [text for _, row in parsed for text in _ranges(row)], pl.String)))
    for file, row in parsed:
        if broken := sorted(invalid.intersection(_ranges(row))):
            problems.append((file, file.crate, Unreadable(f"`{broken[0]}` is not a range of versions", near=broken[0])))
        else:
            yield file, row


def _rows_of(records: list[tuple[File, osv.OsvRecord]], problems: list[_Problem]) -> Iterator[tuple[File, _Row]]:
    """Yields a row for each crate of each OSV record, and adds those that cannot be read to `problems`."""
    versions = pl.Series("version", [text for _, record in records for text in record.versions()], pl.String)
    keys = dict(parse_versions(versions).select("version", "version_key").rows()) if records else {}
    for file, record in records:
        for crate in record.crates:
            try:
                yield file, record.row(crate, keys)
            except Unreadable as problem:
                problems.append((file, crate, problem))


def _each_id_once(parsed: list[tuple[File, _Row]], problems: list[_Problem]) -> Iterator[tuple[File, _Row]]:
    """Yields the rows of the first file with each advisory id, and adds later files with that id to `problems`.

    The same id may occur once in RustSec's format and once in OSV's.
    """
    firsts: dict[tuple[str, bool], File] = {}
    for file, row in sorted(parsed, key=lambda file_and_row: file_and_row[0].path):
        first = firsts.setdefault((row["advisory"], bool(file.crate)), file)
        if first is file:
            yield file, row
        else:
            twice = Unreadable(f"{row['advisory']} is also the id of {first.path}")
            problems.append((file, file.crate or row["crate"], twice))


def _ranges(row: _Row) -> list[str]:
    return [*row["patched"], *row["unaffected"]]


def _raw(file: File) -> str:
    return file.content[:_RAW_BYTES].decode(errors="backslashreplace")
