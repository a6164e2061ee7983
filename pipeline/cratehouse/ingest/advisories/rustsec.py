"""Fills `advisories` from a folder, an archive or a git repository."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from cratehouse.common import crates_io
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.optional_input import OptionalInput
from cratehouse.parsing.advisory import LARGEST, Unreadable, parse_advisory
from cratehouse.parsing.semver import invalid_reqs
from cratehouse.sources import open_source
from cratehouse.sources.base import Named
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Settings
from cratehouse.warehouse.schema.advisories import ADVISORIES, ADVISORY_TABLES, UNREADABLE_ADVISORIES
from cratehouse.warehouse.staging import Staging

# `rust/` holds advisories too, but they are about the toolchain.
_ADVISORY_PATH = re.compile(r"(?:^|/)crates/(?P<crate>[^/]+)/[^/.][^/]*$")
_RAW_BYTES = 4096


@dataclass(frozen=True)
class _File:
    path: str
    crate: str
    content: bytes


def advisories_of(settings: Settings) -> str | None:
    """The official index comes with the RustSec database, unless another is named."""
    location = settings.get("advisories", OFFICIAL if OFFICIAL in settings.get("sources", ()) else None)
    return crates_io.ADVISORIES if location == OFFICIAL else location


class Advisories(OptionalInput):
    option = "advisories"
    tables = ADVISORY_TABLES

    def __init__(self, location: str, data: DataFolder) -> None:
        self.location = location
        named = Named(self.location, data)
        self.source = open_source(named, ("git", "files"), "advisory database", " given to --advisories")
        self.source.update(None)
        listing = self.source.listing()
        is_archive = named.path.is_file()
        self.units = sorted(unit for unit in listing if is_archive or _ADVISORY_PATH.search(unit))
        contents = [self.location, *((unit, listing[unit]) for unit in self.units)]
        self.fingerprint = hashlib.sha256(repr(contents).encode()).hexdigest()

    def write_tables(self, staging: Staging) -> str:
        location, snapshot = self.location, staging.snapshot
        rows, problems = _parse(sorted(self._files(), key=lambda file: file.path))
        rejects = [
            (file.path, why.line, str(why), _raw(file), location, file.crate)
            for file, why in sorted(problems, key=lambda problem: problem[0].path)
        ]
        if not rows:
            first = "".join(f" The first reject is {path} line {line}: {why}." for path, line, why, *_ in rejects[:1])
            raise CratehouseError(
                f"--advisories {location} holds no advisory.{first} "
                "Name the top of the RustSec database, which has files like crates/NAME/ID.md."
            )
        ADVISORIES.write(pl.DataFrame(rows, ADVISORIES.columns).sort("advisory"), snapshot)
        UNREADABLE_ADVISORIES.write(pl.DataFrame(rejects, UNREADABLE_ADVISORIES.columns, orient="row"), snapshot)
        return f"{len(rows):,} advisories"

    def _files(self) -> Iterator[_File]:
        for document in self.source.read(self.units):
            if place := _ADVISORY_PATH.search(document.path):
                yield _File(document.path, place["crate"], document.stream.read(LARGEST + 1))


def _parse(files: list[_File]) -> tuple[list[dict[str, Any]], list[tuple[_File, Unreadable]]]:
    parsed, problems = [], []
    for file in files:
        try:
            parsed.append((file, parse_advisory(file.content)))
        except Unreadable as problem:
            problems.append((file, problem))
    invalid = set(invalid_reqs(pl.Series("req", [text for _, row in parsed for text in _ranges(row)], pl.String)))
    rows = []
    paths: dict[str, str] = {}
    for file, row in parsed:
        if broken := sorted(invalid.intersection(_ranges(row))):
            line = file.content.count(b"\n", 0, max(0, file.content.find(f'"{broken[0]}"'.encode()))) + 1
            problems.append((file, Unreadable(f"`{broken[0]}` is not a range of versions", line)))
        elif row["advisory"] in paths:
            problems.append((file, Unreadable(f"{row['advisory']} is also the id of {paths[row['advisory']]}")))
        else:
            rows.append(row)
            paths[row["advisory"]] = file.path
    return rows, problems


def _ranges(row: dict[str, Any]) -> list[str]:
    return [*row["patched"], *row["unaffected"]]


def _raw(file: _File) -> str:
    return file.content[:_RAW_BYTES].decode(errors="backslashreplace")
