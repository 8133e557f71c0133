"""The entry point: a mistake is one message and status 2, and Ctrl-C says how to go on."""

import io
import logging
import os
import signal
import sys
from types import FrameType

from sparsebandits.cli.commands import app
from sparsebandits.core.collector import collect_seldom
from sparsebandits.core.errors import InputError, notices, printable


class _Notices(logging.Handler):
    """Each notice once, on whatever standard error is at the time: a progress bar redirects it."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = ("Warning: " if record.levelno >= logging.WARNING else "") + printable(record.getMessage())
        if message not in self.said:
            self.said.add(message)
            print(message, file=sys.stderr)


class _Interrupted(BaseException):
    """Ctrl-C, under a name that Typer lets through."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second press must not cut short the stopping of workers
    raise _Interrupted


def _leave(message: str, status: int) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)


def main() -> None:
    """Run the command line."""
    collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    notices.setLevel(logging.INFO)
    notices.addHandler(_Notices())
    # Where the home folder is read-only, Matplotlib makes do with a temporary one and need not say so.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    signal.signal(signal.SIGINT, _interrupt)
    try:
        app(prog_name="sparsebandits")
    except InputError as error:
        _leave(f"Error: {error}", 2)
    except (_Interrupted, KeyboardInterrupt):
        _leave("Stopped. Finished trials are kept: run the same command again to resume.", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        _leave(f"Error: {error or 'There is not enough memory.'}", 1)
