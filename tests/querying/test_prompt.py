import os
import sys

import pexpect
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from cratehouse import connect
from cratehouse.querying.prompt import WarehouseCompleter, is_complete

ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000);"
UP = "\x1b[A"


@pytest.fixture
def terminal(sample, tmp_path):
    started = []

    def start(*arguments):
        command = ["-m", "cratehouse", "sql", "--data", str(sample.data), *arguments]
        environment = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        started.append(pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8", timeout=30))
        return started[-1]

    yield start
    for each in started:
        each.close(force=True)


def enter(session, keys, expected):
    session.send(keys)
    session.expect_exact(expected)
    session.expect_exact("cratehouse>")


@pytest.mark.slow
def test_a_session(terminal):
    session = terminal()
    session.expect_exact("cratehouse>")
    enter(session, "FROM nowhere;\r", "error: Catalog Error")
    enter(session, "COPY crates TO 'x';\r", "read-only")
    enter(session, ".describe crates\r", "One row per crate")
    session.send(ENDLESS + "\r")
    session.expect_exact("━")
    enter(session, "\x03", "Stopped.")
    enter(session, "SELECT 1111 *\r3;\r", "3333")
    session.sendeof()
    session.expect(pexpect.EOF)
    assert session.wait() == 0

    later = terminal()
    later.expect_exact("cratehouse>")
    enter(later, UP + "\r", "3333")


@pytest.mark.slow
def test_ctrl_c_ends_a_single_query_and_leaves_no_file(terminal, tmp_path):
    command = terminal(ENDLESS, "-o", str(tmp_path / "out.csv"))
    command.expect_exact("━")
    command.sendintr()
    assert "Traceback" not in command.read()
    assert (command.wait(), list(tmp_path.iterdir())) == (130, [])


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("FROM feature_im", "feature_impact"),
        ("SELECT crates.default_v", "default_version"),
        ("sele", "SELECT"),
        ("FROM dependents('cubecl-h", "cubecl-hip"),
        (".de", ".describe"),
    ],
)
def test_completion(sample, typed, first):
    with connect(sample.data) as db:
        assert next(WarehouseCompleter(db).get_completions(Document(typed), CompleteEvent())).text == first


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT 'é';", True),
        ("SELECT 1; -- done", True),
        (".quit", True),
        ("SELECT 1", False),
        ("SELECT ';", False),
        ("SELECT 1 -- ;", False),
        ("SELECT 1; SELECT", False),
    ],
)
def test_when_enter_runs_the_text(text, expected):
    assert is_complete(text) == expected
