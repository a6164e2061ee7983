"""Puts Cratehouse's messages in the log of a Prefect run, and keeps tracebacks of expected failures out of it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger
from prefect.exceptions import MissingContextError

from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable_lines


class _ToRun(logging.Handler):
    """A handler that writes each message, without secrets, to the log of the current task run or flow run."""

    def __init__(self) -> None:
        super().__init__()
        self.flow_log = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            run_log = get_run_logger()
        except MissingContextError:
            # A thread that a task starts for itself has no Prefect context.
            run_log = self.flow_log
        run_log.log(record.levelno, printable_lines(credentials.redact(record.getMessage())))


def _without_traceback(record: logging.LogRecord) -> bool:
    """Drops Prefect's traceback of an expected failure. Prefect logs the error's message again when the run ends."""
    return not (record.exc_info and isinstance(record.exc_info[1], CratehouseError))


@contextmanager
def forwarded() -> Iterator[None]:
    """Sends Cratehouse's messages to the log of the current flow run too, for the length of the block."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_traceback)
    handler, level, propagate = _ToRun(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    # The run's logger reaches the root logger, which would otherwise get each line twice.
    log.propagate = False
    try:
        yield
    except CratehouseError as error:
        handler.flow_log.error(printable_lines(str(error)))
        raise
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
