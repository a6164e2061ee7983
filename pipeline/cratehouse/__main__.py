"""Starts the `cratehouse` command, and ends it without a traceback on an expected failure, Ctrl-C or SIGTERM."""

import atexit
import gc
import io
import os
import signal
import sys


def main() -> None:
    # Nothing needs clearing up while the libraries load, so Ctrl-C may simply end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Importing the libraries makes many objects. By default Python would look for cycles after every 700 of them.
    gc.set_threshold(50_000)
    # It would also look for them as it exits, which takes a tenth of a second.
    atexit.register(gc.freeze)
    from cratehouse.cli import app
    from cratehouse.common import terminal
    from cratehouse.common.errors import CratehouseError

    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # Results are UTF-8 whatever the locale says. An ASCII one could not even spell the rule under a table's header.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    terminal.show_messages()
    try:
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        try:
            app(prog_name="cratehouse")
        finally:
            sys.stdout.flush()
    except BaseException as error:
        # Libraries turn an interruption into errors of their own, so the signal decides and not the exception.
        if received and not (isinstance(error, SystemExit) and error.code in (0, None)):
            terminal.say("Stopped.")
            sys.exit(128 + received[0])
        if not isinstance(error, CratehouseError | OSError):
            raise
        # Python would try to flush a broken standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            terminal.say(f"error: {error}")
            sys.exit(1)


if __name__ == "__main__":
    main()
