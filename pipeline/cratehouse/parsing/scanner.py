"""Sorts the content of a source's files into release records and rejects, in batches of bounded size."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
import webencodings

from cratehouse.common.columns import FLAG, ORIGIN, REJECT, RELEASE, TEXT, Columns
from cratehouse.parsing import canonical, companions, record
from cratehouse.parsing.document import Document
from cratehouse.parsing.pieces import PIECES
from cratehouse.parsing.splitter import JsonText, Splitter

BLOCK_SIZE = 8 << 20
BATCH_SIZE = 24 << 20
_SPLIT_COLUMNS: Columns = RELEASE | ORIGIN | {"sidecar": FLAG, "record": TEXT}
RECORD_COLUMNS: Columns = _SPLIT_COLUMNS | {"canonical": FLAG, "pieces": PIECES}
_BINARY_EXCERPT = 200
_BLANK = re.compile(r"[ \t\n\ufeff]*")
# No JSON value holds a `}` and a `{` with only space between them, so text can be cut there.
_LAST_CUT = re.compile(r".*\}\s*\n(?=\{)", re.DOTALL | re.ASCII)


class Origin(NamedTuple):
    source: int
    unit: str
    path: str
    line: int


class Scanned(NamedTuple):
    records: pl.DataFrame
    rejects: pl.DataFrame
    # The distinct pieces of the lines. The column `pieces` of `records` holds row numbers of this frame.
    pieces: pl.DataFrame


@dataclass
class Batch:
    """A bounded amount of input: blocks of index lines that are not checked yet, and JSON values that already are."""

    origins: list[Origin] = field(default_factory=list)
    texts: list[bytes] = field(default_factory=list)
    records: list[tuple[Any, ...]] = field(default_factory=list)
    rejects: list[tuple[Any, ...]] = field(default_factory=list)
    size: int = 0

    def add_lines(self, origin: Origin, text: bytes) -> None:
        self.origins.append(origin)
        self.texts.append(text if text.endswith(b"\n") else text + b"\n")
        self.size += len(text)

    def add_found(self, origin: Origin, found: JsonText) -> None:
        """Checks one JSON value, and adds it as a record or as a reject."""
        origin = origin._replace(line=found.line)
        # Python objects take several times the room of the text.
        self.size += 4 * len(found.text) + 500
        try:
            if found.problem:
                raise record.NotARecord(found.problem)
            record.check(found.value, found.text)
        except record.NotARecord as problem:
            self.rejects.append((*origin, _as_text(str(problem)), _as_text(found.text)))
            return
        sidecar = record.is_sidecar(found.value)
        line = record.index_line(found.value) if sidecar or "\n" in found.text else found.text
        self.records.append((found.value["name"], found.value["vers"], *origin, sidecar, line))

    def scan(self) -> Scanned:
        """Checks the batch's lines, and returns all of its records and rejects."""
        lines, pieces = canonical.prove(b"".join(self.texts))
        lines = lines.hstack(self._origins(lines["record"]))
        others = lines.filter(~pl.col("canonical"))
        # Neighbouring lines are split together, since a document may span them.
        run = (pl.col("text").diff() != 0) | (pl.col("line").diff() != 1)
        runs = others.group_by(run.fill_null(True).cum_sum().alias("run"), maintain_order=True).agg(
            pl.first("text", "line"), pl.col("record").str.join("\n")
        )
        for _, text, line, content in runs.iter_rows():
            for found in Splitter([content], line):
                self.add_found(self.origins[text], found)
        records = lines.filter("canonical").with_columns(canonical.identify(pl.col("record")), sidecar=False)
        records = records.select(list(RECORD_COLUMNS))
        if self.records:
            split = pl.DataFrame(self.records, _SPLIT_COLUMNS, orient="row")
            proved, more = canonical.prove_lines(split["record"])
            records = pl.concat([records, split.hstack(proved.select("canonical", pl.col("pieces") + len(pieces)))])
            pieces = pl.concat([pieces, more])
        return Scanned(records, pl.DataFrame(self.rejects, REJECT, orient="row"), pieces)

    def _origins(self, lines: pl.Series) -> pl.DataFrame:
        """Returns the source, file and line number of each line, and as `text` its block's index in `self.texts`."""
        offsets = np.append(0, np.cumsum(lines.str.len_bytes().to_numpy() + 1, dtype=np.int64))
        first_lines = np.searchsorted(offsets, np.cumsum([0, *map(len, self.texts)]))
        text = np.repeat(np.arange(len(self.texts)), np.diff(first_lines))
        return pl.DataFrame(self.origins, ORIGIN, orient="row")[text].with_columns(
            line=pl.col("line") + pl.Series(np.arange(len(lines)) - first_lines[text]), text=pl.Series(text)
        )


class Scanner:
    """Reads documents into batches, and passes over files that hold no release, such as a README."""

    def __init__(self, held_releases: Callable[[Origin], bool] = lambda origin: False) -> None:
        """Takes a function that tells whether a file held releases in the previous build.

        An empty file is a reject if it did, or if it is named for a crate. Any other empty file is passed over.
        """
        self.held_releases = held_releases
        self.batch = Batch()
        # The source, unit and `dl` of each config.json met.
        self.configs: list[tuple[int, str, str]] = []

    def batches(self, documents: Iterable[tuple[int, Document]]) -> Iterator[Batch]:
        for source, document in documents:
            for _ in self._add(Origin(source, document.unit, document.path, 1), document):
                if self.batch.size >= BATCH_SIZE:
                    yield self.batch
                    self.batch = Batch()
        yield self.batch

    def _add(self, origin: Origin, document: Document) -> Iterator[None]:
        """Adds the document to the batch, and yields at each point where the batch may end."""
        blocks = _text_blocks(document.stream)
        text = next(blocks, "")
        while _BLANK.fullmatch(text) and (following := next(blocks, "")):
            origin, text = origin._replace(line=origin.line + text.count("\n")), following
        if document.is_gone:
            return
        if companions.is_config(origin.path, text):
            if download := companions.download_address(origin.path, text):
                self.configs.append((origin.source, origin.unit, download))
            return
        if _BLANK.fullmatch(text):
            if companions.is_named_for_a_crate(origin.path) or self.held_releases(origin):
                self.batch.add_found(origin, JsonText(1, "", problem="the file is empty, or holds only white space"))
            return
        if companions.is_companion(origin.path, text):
            return
        if document.problem or ("\0" in text[:_BINARY_EXCERPT] and '{"' not in text):
            problem = document.problem or "a binary file, or UTF-16 without a byte-order mark"
            self.batch.add_found(origin, JsonText(1, text[:_BINARY_EXCERPT], problem=problem))
            return
        while text.startswith('{"'):
            following = next(blocks, "")
            cut = _LAST_CUT.match(text) if following else None
            lines = text[: cut.end()] if cut else text
            if (following and not cut) or len(lines) > 4 * BLOCK_SIZE or record.is_damaged(lines):
                text += following
                break
            self.batch.add_lines(origin, lines.encode())
            yield
            if not following:
                return
            origin = origin._replace(line=origin.line + lines.count("\n"))
            text = text[len(lines) :] + following
        for found in Splitter(chain([text], blocks), origin.line):
            self.batch.add_found(origin, found)
            yield


def _text_blocks(stream: IO[bytes]) -> Iterator[str]:
    """Decodes a file in blocks, and turns every kind of line end into a line feed."""
    blocks = iter(lambda: stream.read(BLOCK_SIZE), b"")
    texts, _ = webencodings.iter_decode(blocks, webencodings.UTF8, "cratehouse.damage")
    return filter(None, map(io.IncrementalNewlineDecoder(None, translate=True).decode, texts))


def _as_surrogates(error: Any) -> tuple[str, int]:
    """Decodes each invalid byte as a lone surrogate, so that its record is rejected later.

    Python's own `surrogateescape` fails on UTF-16.
    """
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("cratehouse.damage", _as_surrogates)


def _as_text(text: str) -> str:
    """Returns a text that can be stored as UTF-8, with each invalid byte spelled like `\\xff`."""
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()
