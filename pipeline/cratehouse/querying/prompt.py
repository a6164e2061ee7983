"""The prompt that `cratehouse sql` opens on a terminal."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.lexers import PygmentsLexer
from pygments.lexers.sql import SqlLexer

from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable, say

_GREETING = "End a query with `;`. Tab completes, `.describe [NAME]` explains, Ctrl-C stops a query and Ctrl-D leaves."
_COMMANDS = (".describe", ".help", ".quit")
# Each name with its description, the warehouse's own first.
_NAMES = """
    SELECT name, any_value(about ORDER BY rank) FROM (
        SELECT view_name AS name, comment AS about, 1 AS rank FROM duckdb_views()
            WHERE NOT internal AND schema_name = 'main'
        UNION ALL SELECT table_name, comment, 1 FROM duckdb_tables() WHERE schema_name = 'main'
        UNION ALL SELECT column_name, 'column', 2 FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main'
        UNION ALL SELECT upper(keyword_name), 'keyword', 3 FROM duckdb_keywords()
        UNION ALL SELECT function_name, coalesce(comment, description), if(internal, 4, 1) FROM duckdb_functions()
            WHERE schema_name = 'main'
    )
    GROUP BY name
    ORDER BY min(rank), name
"""
_CRATES = (
    "SELECT list(crate) FROM (FROM crates WHERE starts_with(crate, ?) ORDER BY dependent_count DESC, crate LIMIT 50)"
)


def run_prompt(db: Connection, run: Callable[[str], object], describe: Callable[[str | None], None]) -> None:
    """Reads queries until Ctrl-D. A failed or stopped one ends only itself."""
    session: PromptSession[str] = PromptSession(
        "cratehouse> ",
        history=_history(),
        completer=WarehouseCompleter(db),
        complete_while_typing=False,
        lexer=PygmentsLexer(SqlLexer),
        multiline=Condition(lambda: not is_complete(session.default_buffer.text)),
    )
    say(_GREETING)
    while True:
        try:
            text = session.prompt().strip()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        command, *words = text.rstrip(";").split() or [""]
        try:
            if command in (".quit", ".exit"):
                return
            if command == ".describe":
                describe(" ".join(words) or None)
            elif command.startswith("."):
                say(_GREETING)
            else:
                run(text)
        except KeyboardInterrupt:
            say("Stopped.")
        except CratehouseError as error:
            say(f"error: {error}")


def is_complete(text: str) -> bool:
    """Whether Enter runs the text. A semicolon in a string or a comment ends nothing."""
    if not text.strip() or text.lstrip().startswith("."):
        return True
    starts = [start for start, kind in duckdb.tokenize(text) if kind != duckdb.token_type.comment]
    return bool(starts) and text.encode()[starts[-1] :].startswith(b";")


class WarehouseCompleter(Completer):
    """Tables, macros, columns, keywords and functions, and inside a string the names of crates."""

    def __init__(self, db: Connection) -> None:
        self.db = db

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if before.count("'") % 2:
            typed = before.rpartition("'")[2]
            names = [(crate, None) for crate in scalar(self.db, _CRATES, [typed]) or []]
        elif re.fullmatch(r"\.\w*", before):
            typed, names = before, [(command, None) for command in _COMMANDS]
        else:
            typed, names = re.split(r"\W", before)[-1], self.db.execute(_NAMES).fetchall()
        for name, about in names:
            if name.lower().startswith(typed.lower()):
                yield Completion(printable(name), -len(typed), display_meta=printable(about or ""))


def _history() -> History:
    """It belongs to the user, not to the data folder, which may be shared or read-only."""
    path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "cratehouse" / "sql_history"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
    except OSError as error:
        log.warning(f"The history lasts only until you leave, because {path} cannot be written: {error.strerror}.")
        return InMemoryHistory()
    return FileHistory(path)
