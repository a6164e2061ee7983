"""The files that a user's model reads. A relative path starts at the model's folder."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

from cratehouse.common.database import literal, quoted
from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import Node, Span, name_of, nodes, parsed, replaced

_READER = re.compile(r"read_(csv|json|ndjson|parquet|text|blob|xlsx|duckdb)\w*|parquet_\w+|sniff_csv|glob")
_EXTENSIONS = ("csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx", "gz", "zst")
_TABLE_NAME = re.compile(rb"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w.\x80-\xff]+""")


@dataclass(frozen=True)
class Csv:
    """A call of `read_csv` in a user's model, taken apart so that the same files can be read with other options."""

    # The SQL for the path or the list of paths, and for the value of each option.
    paths: str
    options: dict[str, str]
    # The columns that `types` names, or counts from 0.
    declared: frozenset[str | int] = frozenset()

    def call(self, **other_options: str) -> str:
        options = (f"{quoted(name)} = {value}" for name, value in (self.options | other_options).items())
        return f"read_csv({', '.join([self.paths, *options])})"

    def is_guessed(self, column: str, place: int) -> bool:
        return not self.declared & {column.lower(), place}


@dataclass(frozen=True)
class FileRead:
    """A place after FROM or JOIN where a query reads files."""

    span: Span
    # The same text, with absolute paths.
    source: str
    # The name that the query knows it by, if it gives none itself.
    implied_alias: str | None
    # Absolute, and with wildcards.
    patterns: tuple[str, ...]
    # None unless it is CSV of which DuckDB guesses some types.
    csv: Csv | None

    def files(self) -> list[Path]:
        found = (Path(name) for pattern in self.patterns for name in glob.glob(pattern, recursive=True))  # noqa: PTH207
        return sorted(path for path in found if path.is_file())

    def as_table(self, name: str) -> str:
        return f"{name} AS {quoted(self.implied_alias)}" if self.implied_alias else name


def file_reads(query: str, tree: Node, folder: Path) -> list[FileRead]:
    """Returns the places where a query reads local files, in the order of its text.

    An address such as `s3://` is no local file, and is left to DuckDB.
    """
    reads = {read.span: read for read in _reads(query, tree, folder)}
    return [reads[span] for span in sorted(reads)]


def _reads(query: str, tree: Node, folder: Path) -> Iterator[FileRead]:
    content = query.encode()
    for node, hidden in nodes(tree):
        if node.get("type") == "BASE_TABLE" and _is_file(node) and name_of(node) not in hidden:
            found = _TABLE_NAME.match(content, node["query_location"])
            assert found
            span, path = found.span(), ".".join(node["qualified_name"]["path"])
            paths, alias = {span: path}, Path(path).name.partition(".")[0]
            is_csv = bool(re.search(r"\.[ct]sv(\.gz|\.zst)?$", path, re.IGNORECASE))
        elif node.get("type") == "TABLE_FUNCTION" and _READER.fullmatch(alias := name_of(node["function"])):
            arguments = [argument["expression"] for argument in node["function"]["arguments"]]
            span, paths = _call_at(query, node["query_location"]), _paths_in(alias, arguments)
            is_csv = alias.startswith("read_csv")
        else:
            continue
        patterns = {at: _absolute(path, folder) for at, path in paths.items() if "://" not in path}
        if patterns:
            moved = (((start - span[0], end - span[0]), literal(pattern)) for (start, end), pattern in patterns.items())
            source = replaced(content[slice(*span)].decode(), moved)
            csv = _csv_of(source) if is_csv else None
            yield FileRead(span, source, None if node.get("alias") else alias, (*patterns.values(),), csv)


def _csv_of(source: str) -> Csv | None:
    """Takes apart a quoted path or a call of `read_csv`. Returns None if its options leave no type to guess."""
    if source.startswith("'"):
        return Csv(source, {})
    paths, *others = _arguments_of(source)
    named = (re.fullmatch(r'"?(\w+)"?\s*(?::=|=>|=)(.*)', argument, re.DOTALL) for argument in others)
    options = {found[1].lower(): found[2] for found in named if found}
    if options.keys() & {"columns", "auto_type_candidates"} or re.search("(?i)true|1", options.get("all_varchar", "")):
        return None
    declared: set[str | int] = set()
    for name in options.keys() & {"types", "dtypes", "column_types"}:
        [types] = parsed(f"SELECT {options[name]}")["statements"][0]["node"]["select_list"]
        listed = enumerate(types.get("arguments", []))
        declared |= {
            (argument["name"] or argument["expression"]["alias"]).lower() or place for place, argument in listed
        }
    return Csv(paths, options, frozenset(declared))


def _arguments_of(call: str) -> list[str]:
    """Returns the SQL text of each argument of a function call.

    Each gets a line end, because it may end in a comment.
    """
    content, depth, arguments = call.encode(), 0, []
    starts: list[int] = []
    for place, _ in duckdb.tokenize(call):
        sign = content[place : place + 1]
        if depth == 1 and sign in b",)":
            if starts:
                arguments.append(content[starts[0] : place].decode() + "\n")
            starts = []
        elif depth:
            starts.append(place)
        depth += (sign in b"([{") - (sign in b")]}")
    return arguments


def _is_file(table: Node) -> bool:
    """Whether a name after FROM refers to a file. DuckDB takes `'teams.csv'`, `"teams.csv"` and `teams.csv` alike."""
    name, schema = table["table_name"], table.get("schema_name", "")
    return "." in name or (name.lower() in _EXTENSIONS and schema.lower() not in ("", "main", "internal"))


def _paths_in(function: str, arguments: list[Node]) -> dict[Span, str]:
    """Returns the paths in the first argument of a function that reads files, by their places in the query."""
    texts = arguments[:1]
    if texts and name_of(texts[0]) == "list_value":
        texts = [argument["expression"] for argument in texts[0]["arguments"]]
    if any(text.get("literal", {}).get("kind") != "STRING" for text in texts):
        raise CratehouseError(
            f"The path that `{function}` gets is computed, so a build cannot tell when the file changes. "
            "Write it as one quoted text, which may hold `*`, or as a list of such texts."
        )
    return {
        (text["query_location"], text["query_location"] + text["query_location_length"]): text["literal"]["text"]
        for text in texts
    }


def _call_at(query: str, start: int) -> Span:
    """Returns the span of the function call at the byte `start`. The parser's own span would include its alias."""
    content, depth = query.encode(), 0
    for place, _ in duckdb.tokenize(query):
        if place >= start and (sign := content[place : place + 1]) in (b"(", b")"):
            depth += 1 if sign == b"(" else -1
            if not depth:
                numbered = re.match(rb"\s*WITH\s+ORDINALITY\b", content[place + 1 :], re.IGNORECASE)
                return start, place + 1 + (numbered.end() if numbered else 0)
    raise AssertionError("A call that parses has balanced parentheses.")


def _absolute(path: str, folder: Path) -> str:
    return str(Path(glob.escape(str(folder.absolute()))) / Path(path).expanduser())
