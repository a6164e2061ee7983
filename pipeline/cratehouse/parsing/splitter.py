"""Finds the JSON documents in text of any layout, and carries on after a broken one."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cratehouse.parsing.record import DECODER, MOST_DEPTH

MOST_SIZE = 64 << 20
_OVERSIZED_EXCERPT = 1 << 10
FIRST_WINDOW = 16 << 10

# Concatenated files leave byte-order marks between documents.
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_ARRAY_OF_RECORDS = re.compile(r'\[\s*(?:(?:[\w.+-]+|"[^"\n]*")\s*,\s*){0,64}\{')
_ONLY_AN_EMPTY_ARRAY = re.compile(r"\[\s*\]\s*\Z")
_AFTER_DOCUMENT = re.compile(r"[ \t\ufeff]*(?:[\r\n{\[]|\Z)")
_OPENS_INDENTED = re.compile(r"\{[ \t\r]*\n")
_LINE_END = re.compile(r"\n")
_NEXT_ELEMENT = re.compile(r'\n|(?<=\})(?=\s*,\s*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"vers")')


class JsonText(NamedTuple):
    """One JSON document with its parsed `value`, or a text that is not valid JSON with the `problem`."""

    line: int
    text: str
    value: Any = None
    problem: str | None = None


class Splitter:
    """Iterates over the JSON documents in blocks of text. The elements of an array of records count as documents."""

    def __init__(self, blocks: Iterable[str], line: int = 1) -> None:
        self.texts = iter(blocks)
        self.buffer = ""
        self.position = 0
        self.line = line
        self.exhausted = False
        self.array_line: int | None = None

    def __iter__(self) -> Iterator[JsonText]:
        at_start = self.line == 1
        while first := self._skip_space():
            if self.array_line is not None and first in ",]":
                self._advance(1)
                self.array_line = self.array_line if first == "," else None
            elif self.array_line is None and _ARRAY_OF_RECORDS.match(self.buffer, self.position):
                self.array_line = self.line
                self._advance(1)
            elif at_start and _ONLY_AN_EMPTY_ARRAY.match(self.buffer, self.position):
                return
            else:
                result = self._document()
                if result.problem and not self._skip_space():
                    self.array_line = None  # The cut that broke the last document also took the bracket.
                yield result
            at_start = False
        if self.array_line is not None:
            yield JsonText(self.line, "", problem=f"the array that opens on line {self.array_line} is not closed")

    def _document(self) -> JsonText:
        # Errors cost time in proportion to the text before them, so parsing sees a window, widened as needed.
        size = FIRST_WINDOW
        while True:
            self._fill(size)
            window = self.buffer[self.position : self.position + size]
            try:
                value, end = DECODER.raw_decode(window)
            except json.JSONDecodeError as error:
                if len(window) < size or "\n" in window[error.pos :]:
                    place = f"line {self.line + error.lineno - 1}, " if error.lineno > 1 and error.colno > 1 else ""
                    column = error.colno if place or error.lineno == 1 else window.index("\n") + 1
                    return self._broken(f"not valid JSON: {error.msg.removesuffix(' at')} at {place}column {column}")
                if size > MOST_SIZE:
                    return self._broken(_TOO_LARGE)
                size = min(size * 8, MOST_SIZE + 1)
            except RecursionError:
                return self._broken(f"nested deeper than {MOST_DEPTH} levels")
            except ArithmeticError:
                return self._broken("not valid JSON: a number is out of range")
            except ValueError as error:
                return self._broken(f"not valid JSON: {error}")
            else:
                break
        text = window[:end]
        if end > MOST_SIZE // 4 and len(text.encode(errors="replace")) > MOST_SIZE:
            return self._broken(_TOO_LARGE)
        if self.array_line is None and not _AFTER_DOCUMENT.match(window, end):
            return self._broken("not valid JSON: text follows the value")
        result = JsonText(self.line, text, value)
        self._advance(end)
        return result

    def _broken(self, problem: str) -> JsonText:
        """Skips a broken document up to where the next one can start, and returns at most `MOST_SIZE` of its text."""
        line, boundary = self.line, self._boundary()
        kept: list[str] = []
        size = 0
        while True:
            found = boundary.search(self.buffer, self.position + (size == 0))
            done = found is not None or self.exhausted
            # A boundary may straddle two blocks, so the end of this one is searched again.
            end = found.start() if found else len(self.buffer) - (0 if done else _OVERSIZED_EXCERPT)
            taken = max(end - self.position, 0)
            if size <= MOST_SIZE:
                kept.append(self.buffer[self.position : self.position + taken])
            size += taken
            self._advance(taken)
            if done:
                break
            self._fill(FIRST_WINDOW)
        if size > MOST_SIZE or problem == _TOO_LARGE:
            return JsonText(line, kept[0][:_OVERSIZED_EXCERPT], problem=_TOO_LARGE)
        return JsonText(line, "".join(kept).rstrip(), problem=problem)

    def _boundary(self) -> re.Pattern[str]:
        """Returns the pattern that finds the end of the broken document at the current position."""
        if not _OPENS_INDENTED.match(self.buffer, self.position):
            return _LINE_END if self.array_line is None else _NEXT_ELEMENT
        # An indented document lasts until a line that opens another, or closes the array, no further right.
        indent = min(self.position - self.buffer.rfind("\n", 0, self.position) - 1, 64)
        closes = "" if self.array_line is None else r"|\]"
        return re.compile(rf"\n(?=[ \t]{{0,{indent}}}(?:\{{{closes}))")

    def _skip_space(self) -> str:
        """Skips white space, and returns the next character, or an empty text at the end of the input."""
        while True:
            self._fill(FIRST_WINDOW)
            space = _SPACE.match(self.buffer, self.position)
            assert space
            if space.end() == self.position:
                return self.buffer[self.position : self.position + 1]
            self._advance(space.end() - self.position)

    def _advance(self, count: int) -> None:
        self.line += self.buffer.count("\n", self.position, self.position + count)
        self.position += count

    def _fill(self, size: int) -> None:
        missing = size - (len(self.buffer) - self.position)
        if missing <= 0 or self.exhausted:
            return
        # Some text before the position stays, to tell how far the current line is indented.
        kept = min(self.position, 80)
        texts = [self.buffer[self.position - kept :]]
        while missing > 0 and not self.exhausted:
            text = next(self.texts, None)
            self.exhausted = text is None
            texts.append(text or "")
            missing -= len(texts[-1])
        self.buffer, self.position = "".join(texts), kept


_TOO_LARGE = f"larger than {MOST_SIZE >> 20} MiB"
