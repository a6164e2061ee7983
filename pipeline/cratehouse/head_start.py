"""Fetches and reads while Prefect's server is still starting. The flow then takes over the build."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile

from cratehouse.errors import CratehouseError
from cratehouse.request import Request
from cratehouse.running import building, run_stage
from cratehouse.stages import Build, Stage
from cratehouse.terminal import log


@dataclass(frozen=True)
class HeadStart:
    build: Build
    # What each finished stage had to say. It is held back, because it belongs in the log of the stage's task.
    messages: dict[str, list[logging.LogRecord]]

    def finish(self, stage: Stage) -> None:
        if stage.__name__ not in self.messages:
            run_stage(stage)
        for message in self.messages.get(stage.__name__, ()):
            log.handle(message)


current: ContextVar[HeadStart | None] = ContextVar("head_start", default=None)


@contextmanager
def taken(request: Request) -> Iterator[None]:
    """A head start that fails is dropped, so that the flow meets the failure itself, retries it and records it."""
    with ExitStack() as kept:
        with suppress(CratehouseError), ExitStack() as attempt:
            build = attempt.enter_context(building(request))
            messages: dict[str, list[logging.LogRecord]] = {}
            for stage in takewhile(lambda stage: stage != build.normalize, build.stages()):
                with _held_back() as messages[stage.__name__]:
                    run_stage(stage)
            kept.enter_context(attempt.pop_all())
            kept.callback(current.reset, current.set(HeadStart(build, messages)))
        yield


@contextmanager
def _held_back() -> Iterator[list[logging.LogRecord]]:
    said: list[logging.LogRecord] = []

    def hold(message: logging.LogRecord) -> bool:
        said.append(message)
        return False

    log.addFilter(hold)
    try:
        yield said
    finally:
        log.removeFilter(hold)
