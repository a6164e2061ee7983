"""Reads the comments above a model's statement: its description, and the header lines that `docs/models.md` lists.

A mistyped header line would pass for prose, and its test would never run. So any other comment that starts with a label
is an error, unless a sentence follows the label. `-- keys: team` is an error, and `-- Keys: see the wiki` is prose.
"""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import parsed

Level = Literal["error", "warn"]

_REFERENCE = re.compile(r"\((?P<columns>.+)\) *-> *(?P<table>[\w.]+) *\((?P<targets>.+)\)")
_FIELD = re.compile(
    r"(key|references|not null|check|warn|partitioned|by crate|joins|one row per|column \w+"
    r"|test(?=: *(?:error|warn)\s*$)|(?:history|incremental)(?=: *(?:true|false)\s*$)): *(.*)"
)
# A label is the name of a test in any spelling, before `:` or `=`, or else one or two words in lower case before `:`.
# Any other word counts as a label if one of the values that only our header lines take follows it.
_LABELLED = re.compile(
    r"[\s/*-]*(?:(?P<test>(?i:(?:primary|foreign|unique)?[ _-]?keys?|unique|no[nt][ _-]?null|references|checks?|warn"
    r"|tests?|history|incremental|pk|required|assert|expect|relationships|accepted[ _](?:values|range)))\s*[:=]"
    r"|\w+\s*[:=](?=\s*(?:true|warn|error|\(.*->.*)\s*$)|(?i:warning):(?=.*[<>])"
    r"|[a-z]\w*(?:[.-]\w+)*(?: [a-z]\w*)?\s*:)(?![:/])\s*(?P<value>.*?)[\s*/]*"
)
_HEADER_LINES = (
    "The header lines are `-- column NAME: text`, `-- key: a, b`, `-- not null: a, b`, "
    "`-- references: (a) -> table (b)`, `-- check: EXPRESSION`, `-- warn: EXPRESSION`, `-- test: error`, "
    "`-- test: warn`, `-- history: true` and `-- incremental: true`. "
    "If the line is part of the description, reword it without the label."
)


class Reference(NamedTuple):
    """A header line `references: (a, b) -> table (c, d)`, taken apart."""

    text: str
    columns: str
    table: str
    targets: str

    @classmethod
    def of(cls, text: str) -> "Reference":
        if not (found := _REFERENCE.fullmatch(text)):
            raise CratehouseError(f"`references: {text}` cannot be read. Write it as `(a, b) -> table (c, d)`.")
        return cls(text, found["columns"], found["table"].lower(), found["targets"])


@dataclass(frozen=True)
class Header:
    """The comments above a model's SQL: a description, and the label and value of each line such as `-- key: a, b`."""

    description: str
    fields: list[tuple[str, str]]

    def all(self, label: str) -> tuple[str, ...]:
        return tuple(value for name, value in self.fields if name == label)

    def last(self, label: str) -> str | None:
        return dict(self.fields).get(label)

    @property
    def columns(self) -> dict[str, str]:
        return {label.removeprefix("column "): value for label, value in self.fields if label.startswith("column ")}

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(column for value in self.all("key") for column in column_names(value))

    @property
    def has_history(self) -> bool:
        return self.last("history") == "true"

    @property
    def is_incremental(self) -> bool:
        return self.last("incremental") == "true"

    @property
    def test_level(self) -> Level | None:
        """The severity of a SQL file that is a test, `error` or `warn`. It is None for a file that is no test."""
        return None if not (level := self.last("test")) else "warn" if level == "warn" else "error"


def column_names(value: str) -> list[str]:
    return [column.strip().strip('"') for column in value.split(",")]


def read_header(comments: str, statement: str) -> Header:
    """Reads a model's description, and its header lines such as `-- key: a, b`, from the comments above its SQL.

    A comment that is indented further continues the header line before it. A mistyped header line is an error. So is a
    line that declares a test inside the `statement`, where it would have no effect.
    """
    description: list[str] = []
    fields: list[tuple[str, str]] = []
    for number, whole in enumerate(comments.split("\n"), 1):
        is_comment = whole.lstrip().startswith("--")
        line = whole.lstrip().removeprefix("--").removeprefix(" ")
        if is_comment and (field := _FIELD.fullmatch(line)):
            fields.append((field[1], field[2].strip()))
        elif _label_in(line):
            raise CratehouseError(f"Line {number}, `{whole.strip()}`, is not a header line. {_HEADER_LINES}")
        elif is_comment and fields and line.startswith(" "):
            fields[-1] = (fields[-1][0], f"{fields[-1][1]} {line.strip()}".strip())
        elif is_comment and line.strip():
            description.append(line.strip())
    for number, line in enumerate(statement.split("\n"), comments.count("\n") + 1):
        if line.startswith("-- ") and _FIELD.fullmatch(line[3:]) and (label := _label_in(line)) and label["test"]:
            raise CratehouseError(f"Line {number}, `{line}`, has no effect there. Move it above the statement.")
    return Header(" ".join(description), fields)


def _label_in(line: str) -> re.Match[str] | None:
    """Matches a comment that looks like a header line, such as `keys: team`, and returns None for ordinary prose.

    It counts as prose if the label is followed by at least three plain words that are not SQL: `Keys: see the wiki`.
    """
    found = _LABELLED.fullmatch(line)
    if not (found and re.match(r"(?:[^\W\d_]+\W?(?: |$)){3}", found["value"])):
        return found
    # `added in March` is valid SQL, but `history` and `incremental` take none.
    takes_no_sql = (found["test"] or "").lower() in ("history", "incremental")
    is_sentence = takes_no_sql or parsed(f"SELECT ({found['value']}\n)")["error"]
    return None if is_sentence else found
