"""The prompt that `cratehouse sql` opens on a terminal."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.lexers import PygmentsLexer
from pygments.lexers.sql import SqlLexer

from cratehouse.common import shipped
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable, say
from cratehouse.querying.read_only import tokens_of

_GREETING = "End a query with `;`. Tab completes, `.describe [NAME]` explains, Ctrl-C stops a query and Ctrl-D leaves."
_COMMANDS = (".describe", ".help", ".quit")


def run_prompt(db: Connection, run: Callable[[str], object], describe: Callable[[str | None], None]) -> None:
    """Reads and runs queries until Ctrl-D. A query that fails or is stopped does not end the prompt."""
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
    """Tells whether Enter should run the text. A query must end with a `;` that is in no string or comment."""
    if not text.strip() or text.lstrip().startswith("."):
        return True
    return tokens_of(text)[-1:] == [";"]


class WarehouseCompleter(Completer):
    """Completes the names of tables, macros, columns, keywords and functions, and of crates inside a string."""

    def __init__(self, db: Connection) -> None:
        self.db = db

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if before.count("'") % 2:
            typed = before.rpartition("'")[2]
            names = self.db.execute(shipped.query("prompt/crates"), {"typed": typed}).fetchall()
        elif re.fullmatch(r"\.\w*", before):
            typed, names = before, [(command, None) for command in _COMMANDS]
        else:
            typed, names = re.split(r"\W", before)[-1], self.db.execute(shipped.query("prompt/names")).fetchall()
        for name, about in names:
            if name.lower().startswith(typed.lower()):
                yield Completion(printable(name), -len(typed), display_meta=printable(about or ""))


def _history() -> History:
    """Opens the prompt's history. It is kept with the user, since a data folder may be shared or read-only."""
    path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "cratehouse" / "sql_history"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
    except OSError as error:
        log.warning(f"The history lasts only until you leave, because {path} cannot be written: {error.strerror}.")
        return InMemoryHistory()
    return FileHistory(path)
