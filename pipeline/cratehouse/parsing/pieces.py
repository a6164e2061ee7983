"""Cuts lines into pieces before each brace, and numbers the distinct ones.

The index repeats itself: seven of eight declarations are the same as another one nearby, and fewer than one release in
ten has a new feature table. As a piece, each is checked, stored and parsed once, and a line is a list of numbers.
"""

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.dictionaries import Array

PIECES = pl.List(pl.Int32)
# Searching is faster in slices that fit the processor's cache. After each, the thread waits for Python's lock.
SLICE_SIZE = 2 << 20
_OPEN, _CLOSE, _LINE_FEED = b"{}\n"


def cut(content: bytes) -> tuple[pl.Series, pl.Series, Array]:
    """Cuts lines before each brace, and returns the distinct pieces, each line's piece numbers and the line ends.

    `content` is UTF-8, and each of its lines ends with a line feed, which is in no piece.
    """
    codes = np.frombuffer(content, np.uint8)
    slices = ((at, codes[at : at + SLICE_SIZE]) for at in range(0, len(codes), SLICE_SIZE))
    found = (np.flatnonzero((part == _OPEN) | (part == _CLOSE) | (part == _LINE_FEED)) + at for at, part in slices)
    marks = np.concatenate([np.empty(0, np.int64), *found])
    # A piece also begins where a line does, even if that is no record.
    line_ends = marks[codes[marks] == _LINE_FEED]
    line_starts = np.append(0, line_ends + 1)
    others = line_starts[:-1][~np.isin(codes[line_starts[:-1]], [_OPEN, _CLOSE, _LINE_FEED])]
    marks = np.insert(marks, np.searchsorted(marks, others), others)

    encoded = _texts(np.append(marks, len(codes)), content).dictionary_encode()
    breaks = np.searchsorted(marks, line_ends)
    offsets = np.append(0, breaks - np.arange(len(breaks)))
    numbers = pa.LargeListArray.from_arrays(offsets, np.delete(encoded.indices.to_numpy(), breaks))
    return pl.Series("text", encoded.dictionary), pl.Series("pieces", numbers), line_ends


def lines_of(content: bytes, line_ends: Array) -> pl.Series:
    """Returns the lines of `content` as a column of texts that point into it, so that nothing is copied."""
    # Lines and their line feeds take turns.
    return pl.Series(_texts(np.append(0, (line_ends[:, None] + [0, 1]).ravel()), content)).gather_every(2)


def joined(texts: pa.LargeStringArray, numbers: pl.Series) -> pl.Series:
    """Puts lines that were cut into fragments together again.

    Each list in `numbers` has the indices in `texts` of one line's fragments.
    """
    flat, offsets = flattened(numbers)
    # Arrow copies the pieces one after another, which is all that joining them takes.
    _, ends, content = texts.take(flat).buffers()
    return pl.Series(_texts(np.frombuffer(ends, np.int64)[offsets], content))


def flattened(numbers: pl.Series) -> tuple[Array, Array]:
    """Returns the values of a column of lists as one array, and the offsets at which the lists begin and end."""
    lists = numbers.rechunk().to_arrow()
    offsets = lists.offsets.to_numpy()
    return lists.flatten().to_numpy(), offsets - offsets[0]


def _texts(offsets: Array, content: bytes | pa.Buffer) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))
