"""SIGTERM and Ctrl-C, as requests to stop in good order."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class _Stop(BaseException):
    pass


@contextlib.contextmanager
def signals_to(handler: "signal._HANDLER") -> Iterator[None]:
    """Have this take SIGTERM and Ctrl-C for a while, where this thread can."""
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextlib.contextmanager
def stopping_quietly() -> Iterator[None]:
    """A signal ends the block, and is no error. Nothing is being served yet, or any more."""

    def stop(*_: object) -> None:
        raise _Stop

    with contextlib.suppress(_Stop), signals_to(stop):
        yield
