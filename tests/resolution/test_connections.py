"""The solver behind `resolve`: on cursors, under an interruption, and with arguments that Python lacks."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import duckdb
import pytest

from cratehouse import attach, connect
from cratehouse.common.database import interruptible
from cratehouse.resolution.engine.state import State
from resolution_support import REGISTRY, plain_rows
from support import Warehouse

pytestmark = pytest.mark.slow

# The walk in SQL cannot answer these, because Cargo has to choose again.
HARD = ["capped", "detour", "lacking", "cornered"]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("connections") / "data").load(*REGISTRY)


def test_each_thread_gets_the_connections_rows_from_a_cursor(registry):
    def rows(db, crate):
        return db.execute("FROM resolve(?, with_defaults := false)", [crate]).fetchall()

    with connect(registry.data) as db, ThreadPoolExecutor(4) as pool:
        expected = [rows(db, crate) for crate in HARD]
        assert list(pool.map(lambda crate: rows(db.cursor(), crate), HARD)) == expected
        assert rows(db.cursor().duplicate(), HARD[0]) == expected[0]
    assert rows(connect(registry.data).cursor(), HARD[0]) == expected[0]
    assert plain_rows(registry, "FROM resolve(?, with_defaults := false)", HARD[:1]) != expected[0]


@pytest.mark.parametrize("handler", [signal.default_int_handler, signal.SIG_IGN], ids=["Python's", "the caller's"])
def test_a_library_call_leaves_the_signal_handlers_as_they_were(registry, request, handler):
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler)))
    before = list(map(signal.getsignal, signal.Signals))
    with connect(registry.data) as db, duckdb.connect() as own:
        attach(own, registry.data)
        for connection in (db, db.cursor(), own, own.cursor()):
            assert connection.execute("SELECT count(*) FROM resolve('farther')").fetchall() == [(4,)]
        assert list(map(signal.getsignal, signal.Signals)) == before
    assert list(map(signal.getsignal, signal.Signals)) == before


@pytest.mark.parametrize("how", ["interrupt", "Ctrl-C"])
def test_an_interruption_stops_the_solver_in_any_thread(registry, monkeypatch, how):
    """The query runs outside the main thread, where Python raises nothing. Its root needs several runs."""
    runs, running, stopped, give = [], threading.Event(), threading.Event(), State.give

    def run_slowly(state, arrays):
        # Each run of the kernel is given its roots.
        if "root_as_of" in arrays:
            runs.append(running.set() or stopped.wait(60))
        give(state, arrays)

    monkeypatch.setattr(State, "give", run_slowly)
    # Without the stored lockfiles, each depth is a run of its own.
    monkeypatch.setattr("cratehouse.resolution.store.reading.Reader.crates_locked_by", lambda *_: [])
    query = "SELECT count(*) FROM resolve('farther')"
    # The commands handle Ctrl-C with `interruptible`, which raises it once more at the end of its block.
    ending = pytest.raises(KeyboardInterrupt) if how == "Ctrl-C" else nullcontext()
    with ending, interruptible(connect(registry.data)) as db, ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: db.execute(query).fetchall())
        assert running.wait(60)
        if how == "interrupt":
            db.interrupt()
        else:
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
        stopped.set()
        error, runs_until_stopped = future.exception(), len(runs)
        rows_afterwards = db.execute(query).fetchall()
    assert isinstance(error, duckdb.InterruptException | duckdb.InvalidInputException)
    assert runs_until_stopped == 1
    assert rows_afterwards == [(4,)]
    assert len(runs) > 3


@pytest.mark.parametrize("kind", ["VARCHAR", "DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_infinity_is_after_every_release_and_its_opposite_before(registry, kind):
    query = f"SELECT version FROM resolve('leaf', as_of := ?::VARCHAR::{kind})"
    for time, expected in (("infinity", [("2.0.0",)]), ("-infinity", [])):
        assert registry.rows(query, [time]) == plain_rows(registry, query, [time]) == expected


@pytest.mark.parametrize("rows", [Warehouse.rows, plain_rows])
def test_a_null_is_no_feature(registry, rows):
    with pytest.raises(duckdb.Error, match="holds a NULL"):
        rows(registry, "FROM resolve('leaf', with_features := [NULL])")
