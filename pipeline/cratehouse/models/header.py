"""The comments above a model's statement: its description, and the lines that `docs/models.md` lists.

A mistyped line would be taken for prose, and its test would never run. So a line is an error if its label is close to
one of ours and its value has the form that ours takes. `-- keys: team` is such a line, and `-- Keys: see the wiki` not.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, NamedTuple

from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import parsed

Level = Literal["error", "warn"]

_REFERENCE = re.compile(r"\((?P<columns>.+)\) *-> *(?P<table>[\w.]+) *\((?P<targets>.+)\)")
_FIELD = re.compile(
    r"(key|references|not null|check|warn|test|history|partitioned|joins|one row per|column \w+): *(.*)"
)
_LABELLED = re.compile(r"[\s/*-]*(?P<label>[A-Za-z][\w. -]{0,40}?)\s*[:=]\s*(?P<value>.*?)[\s*/]*")
_CHOICES = {"test": ("error", "warn"), "history": ("true", "false")}


class Reference(NamedTuple):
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
    description: str
    fields: list[tuple[str, str]]

    def all(self, label: str) -> tuple[str, ...]:
        return tuple(value for each, value in self.fields if each == label)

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
    def test_level(self) -> Level | None:
        """None unless the file is a test."""
        return None if not (level := self.last("test")) else "warn" if level == "warn" else "error"


def column_names(value: str) -> list[str]:
    return [column.strip().strip('"') for column in value.split(",")]


def read_header(comments: str, statement: str) -> Header:
    """A line that is indented further continues the field before it."""
    description: list[str] = []
    fields: list[tuple[str, str]] = []
    for number, whole in enumerate(comments.split("\n"), 1):
        is_comment = whole.lstrip().startswith("--")
        line = whole.lstrip().removeprefix("--").removeprefix(" ")
        field = _FIELD.fullmatch(line) if is_comment else None
        # `history` and `test` take one word, so more than one is a sentence.
        if field and not (field[1] in _CHOICES and len(field[2].split()) > 1):
            _check_value(number, field[1], field[2].strip())
            fields.append((field[1], field[2].strip()))
        elif remedy := _meant(line):
            raise CratehouseError(f"Line {number}, `{whole.strip()}`, is no header line of ours. {remedy}")
        elif is_comment and fields and line.startswith(" "):
            fields[-1] = (fields[-1][0], f"{fields[-1][1]} {line.strip()}".strip())
        elif is_comment and line.strip():
            description.append(line.strip())
    _refuse_late_fields(enumerate(statement.split("\n"), comments.count("\n") + 1))
    return Header(" ".join(description), fields)


def _check_value(number: int, label: str, value: str) -> None:
    if label in _CHOICES and value not in _CHOICES[label]:
        choices = " or ".join(f"`-- {label}: {choice}`" for choice in _CHOICES[label])
        raise CratehouseError(f"Line {number} has `{label}: {value}`. Write {choices}.")


def _refuse_late_fields(lines: Iterable[tuple[int, str]]) -> None:
    for number, line in lines:
        field = line.startswith("-- ") and _FIELD.fullmatch(line[3:])
        if field and _meant(field[0]):
            raise CratehouseError(f"Line {number}, `{line}`, has no effect there. Move it above the statement.")


def _is_columns(value: str) -> bool:
    return bool(re.fullmatch(r'[(\[]? *(\w+|"[^"]+")( *, *(\w+|"[^"]+"))* *[)\]]?', value))


def _is_condition(value: str) -> bool:
    tree = parsed(f"SELECT ({value}\n)")
    if tree["error"] or not (selected := tree["statements"][0]["node"].get("select_list")):
        return False
    # Prose such as `long-running` parses as arithmetic.
    return selected[0]["class"] not in ("COLUMN_REF", "CONSTANT") and not re.fullmatch(
        r"[\w\s./+-]*[-/+][\w\s.]*", value
    )


def _matches(pattern: str) -> Callable[[str], bool]:
    return lambda value: bool(re.fullmatch(pattern, value, re.IGNORECASE))


_HISTORY = "Write `-- history: true`."
_DBT_TESTS = "Write `-- key: a, b`, `-- not null: a, b`, `-- check: EXPRESSION` or `-- references: (a) -> table (b)`."
# Labels as they are once case and punctuation are gone, each with the form of its value and with what to write.
_MEANINGS: dict[str, tuple[Callable[[str], bool], str]] = {
    label: (has_form, remedy)
    for labels, has_form, remedy in (
        ("key primarykey pk unique uniquekey uniquecombinationofcolumns", _is_columns, "Write `-- key: a, b`."),
        ("notnull nonnull required", _is_columns, "Write `-- not null: a, b`."),
        ("check assert expect expressionistrue", _is_condition, "Write `-- check: EXPRESSION`."),
        ("warn warning", _is_condition, "Write `-- warn: EXPRESSION`."),
        (
            "references ref foreignkey relationships",
            _matches(r".*(->|\bref\(|\bto *[:=]).*|\(?\w+\)?( +to)? +\w+ *(\(\w+\)|\.\w+)|\w+(\.\w+| *\(\w+\))"),
            "Write `-- references: (a) -> table (b)`.",
        ),
        ("acceptedvalues", _matches(".*"), "Write `-- check: a IN ('x', 'y')`."),
        ("acceptedrange", _matches(".*"), "Write `-- check: a BETWEEN 1 AND 9`."),
        ("history snapshot", _matches("true|yes|on"), _HISTORY),
        ("strategy", _matches("check|timestamp"), _HISTORY),
        ("severity", _matches("error|warn(ing)?"), "Write `-- test: error` or `-- test: warn`."),
        (
            "test datatests",
            _matches(r"error|warn(ing)?|true|\W*(unique|not.null|accepted_values|relationships)\b.*"),
            f"Write `-- test: error` or `-- test: warn` in a file that is a test. Otherwise w{_DBT_TESTS[1:]}",
        ),
        ("materialized", _matches("table|view|incremental"), "Begin with `CREATE TABLE name AS` or `CREATE VIEW`."),
    )
    for label in labels.split()
}


def _meant(line: str) -> str | None:
    """What to write instead, if the line was meant as a field."""
    if not (found := _LABELLED.fullmatch(line)):
        return None
    package, _, label = found["label"].lower().rpartition(".")
    label = re.sub(r"[^a-z]", "", label)
    # Comparing the sorted letters also finds two that are swapped in a short word.
    swapped = [each for each in _MEANINGS if sorted(each) == sorted(label)]
    for close in [*swapped, *get_close_matches(label, _MEANINGS, cutoff=0.8)]:
        has_form, remedy = _MEANINGS[close]
        if has_form(found["value"]):
            return remedy
    return _DBT_TESTS if package.startswith("dbt_") else None
