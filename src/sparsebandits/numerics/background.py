"""Heavy work that another thread may do ahead of time. Its result is the same whichever thread does it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_here = threading.local()
_jobs: list[Future[None]] = []


def allow() -> None:
    """Let this thread hand its heavy work to another."""
    _here.helper = ThreadPoolExecutor(1, "refits")


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """The same, for a while."""
    allow()
    try:
        yield
    finally:
        vars(_here).pop("helper").shutdown()


def begin(work: Callable[[], None]) -> None:
    """Start the work elsewhere, if this thread may. Nothing may look at what it changes until `finish`."""
    if helper := getattr(_here, "helper", None):
        _jobs.append(helper.submit(work))


def is_busy() -> bool:
    """Whether `finish` would have to wait."""
    return not all(job.done() for job in _jobs)


def finish() -> None:
    """Wait for all that was begun."""
    for job in _jobs[:]:
        try:
            job.result()
        finally:
            _jobs[:] = [other for other in _jobs if other is not job]
