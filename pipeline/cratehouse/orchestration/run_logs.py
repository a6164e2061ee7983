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
    def __init__(self) -> None:
        super().__init__()
        self.flow_log = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            run_log = get_run_logger()
        except MissingContextError:
            # A stage's worker threads do not know their task.
            run_log = self.flow_log
        run_log.log(record.levelno, printable_lines(credentials.redact(record.getMessage())))


def _without_traceback(record: logging.LogRecord) -> bool:
    """The state that a run finishes in is logged too, and repeats the message."""
    return not (record.exc_info and isinstance(record.exc_info[1], CratehouseError))


def _without_plain_success(record: logging.LogRecord) -> bool:
    """Each stage logs its own result, so this line would only double the log."""
    return record.msg != "Finished in state Completed()"


@contextmanager
def forwarded() -> Iterator[None]:
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_traceback)
    task_log = logging.getLogger("prefect.task_runs")
    task_log.addFilter(_without_plain_success)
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
        task_log.removeFilter(_without_plain_success)
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
