"""The kind of Prefect task that a build is made of. Outside a flow run, as with `--direct`, it is a plain call."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture
from prefect.settings import get_current_settings

from cratehouse.builder.build import explained
from cratehouse.common.errors import TransientError
from cratehouse.common.parallel import raise_if_stopped, stop_request
from cratehouse.common.terminal import log

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = [2.0, 10.0, 30.0]


class Staged:
    """The result of a task that wrote tables into the unpublished snapshot: their names, and a few words for the log.

    It is no dataclass, because Prefect would then draw an edge between any two tasks that hold the same text.
    """

    def __init__(self, tables: list[str], note: str = "") -> None:
        self.tables, self.note = tables, note

    def __str__(self) -> str:
        return self.note or "done"


class Makers:
    """Remembers which build task wrote each table, so that a later task can wait for those whose tables it reads."""

    def __init__(self) -> None:
        self._by_table: dict[str, list[Staged]] = defaultdict(list)
        self._unread: list[Staged] = []

    def add(self, staged: Staged) -> None:
        """Records a task's result as the origin of the tables that it wrote.

        An earlier result for the same table is forgotten, unless no task has waited for that result yet.
        """
        for table in staged.tables:
            self._by_table[table] = [*(other for other in self._by_table[table] if other in self._unread), staged]
        self._unread.append(staged)

    def of(self, tables: Iterable[str]) -> list[Staged]:
        """Returns the results of the tasks that wrote these tables, and marks them as waited for."""
        found = [*{staged for table in tables for staged in self._by_table[table]}]
        self._unread = [staged for staged in self._unread if staged not in found]
        return found

    def take_unread(self) -> list[Staged]:
        """Returns the results of the tasks that no later task has waited for yet, and marks them as waited for."""
        found, self._unread = self._unread, []
        return found


class BuildTask(Task[P, R]):
    """A task that needs no server when it is called outside a flow run. `wait_for` then has no effect."""

    def __call__(self, *args: Any, wait_for: Any = None) -> R:  # type: ignore[override]
        if FlowRunContext.get():
            return self._with_pauses()(*args, wait_for=wait_for)
        return self.fn(*args)  # type: ignore[call-arg]

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> PrefectFuture[R] | Future[R]:  # type: ignore[override]
        if FlowRunContext.get():
            return self._with_pauses().submit(*args, **kwargs)
        return ThreadPoolExecutor(1).submit(copy_context().run, partial(self.fn, *args, **kwargs))

    def _with_pauses(self) -> Task[P, R]:
        """Returns a plain Prefect copy of this task, with the user's delays between retries, or else our defaults."""
        users_pauses: Any = get_current_settings().tasks.default_retry_delay_seconds
        return self.with_options(retry_delay_seconds=users_pauses or _RETRY_SECONDS)


def task(name: str | None = None, fetches: bool = False) -> Callable[[Callable[P, R]], BuildTask[P, R]]:
    """Makes a task that logs its result. `name` names its runs, and may hold parameters, as in `{table.name}`.

    A task that `fetches` is tried again after a failure that may pass, such as a server that does not answer.
    """

    def decorate(function: Callable[P, R]) -> BuildTask[P, R]:
        @wraps(function)
        def logged(*args: P.args, **kwargs: P.kwargs) -> R:
            raise_if_stopped()
            started, arguments = time.monotonic(), signature(function).bind(*args, **kwargs).arguments
            with explained(arguments["run"].staging.work):
                result = function(*args, **kwargs)
            log.info(f"{run_name.format(**arguments):<24} {result} ({time.monotonic() - started:.1f} s)")
            return result

        run_name = name or function.__name__
        return BuildTask(
            logged,
            task_run_name=run_name,
            # The arguments lead to files that change, so no result can be cached or is worth storing.
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(_RETRY_SECONDS) if fetches else 0,
            retry_condition_fn=_is_transient,
        )

    return decorate


@contextmanager
def side_by_side() -> Iterator[list[PrefectFuture[Any] | Future[Any]]]:
    """Yields a list for the futures of submitted tasks. If the block fails, it stops those tasks and waits for them."""
    futures: list[PrefectFuture[Any] | Future[Any]] = []
    with stop_request() as stop:
        try:
            yield futures
        finally:
            stop.set()
            for future in futures:
                with suppress(BaseException):
                    future.result()


def _is_transient(_task: Any, _run: Any, state: State[Any]) -> bool:
    if transient := isinstance(state.data, TransientError):
        log.warning(f"Trying again shortly. {state.data}")
    return transient
