"""Playing trials here, or in worker processes on this machine."""

import contextlib
import functools
import logging
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from sparsebandits.core.collector import collect_seldom
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.policy import Policy
from sparsebandits.core.version import __version__
from sparsebandits.experiments.folder import Task
from sparsebandits.experiments.revisions import revision_of
from sparsebandits.experiments.trial import Arena, Outcome, play

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


@dataclass(frozen=True)
class Failure:
    """Why a trial gave no outcome."""

    cause: str
    traceback: str = ""


Finished = Generator[tuple[Task, Outcome | Failure], None, None]


@dataclass(frozen=True)
class Job:
    """All that a worker needs to play any trial of an experiment."""

    arenas: list[Arena]
    policies: list[Policy]
    #: The policies as the document has them.
    specs: list[dict[str, Any]]
    seed: int

    def play(self, task: Task) -> Outcome | Failure:
        """One trial. Only a pair's first trial gives notices, since the rest would repeat them."""
        level = notices.level
        notices.setLevel(logging.ERROR if task.trial else level)
        try:
            policy = self.policies[task.policy]
            outcome = play(self.arenas[task.environment], policy, self.seed, task.trial)
            outcome.details |= {"revision": revision_of(self.specs[task.policy], policy), "version": __version__}
            return outcome
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        finally:
            notices.setLevel(level)

    def packed(self) -> bytes:
        """The job as bytes for a worker, with any plug-in's code inside."""
        try:
            return bytes(cloudpickle.dumps(self))
        except Exception as error:
            raise InputError(f"A policy or environment cannot be sent to workers ({error}). Use one job.") from None


@functools.lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Job:
    job: Job = cloudpickle.loads(packed)
    threadpool_limits(1)
    notices.setLevel(logging.ERROR)
    return job


def play_packed(packed: bytes, task: Task) -> Outcome | Failure:
    """One trial, in a worker."""
    return _unpacked(packed).play(task)


def play_here(job: Job, tasks: list[Task]) -> Finished:
    """The trials one after another. One BLAS thread is faster at these sizes, and rounds as workers do."""
    with threadpool_limits(1):
        for task in tasks:
            yield task, job.play(task)


def play_in_processes(job: Job, tasks: list[Task], jobs: int) -> Finished:
    """The trials in worker processes. If one dies, those in flight are retried alone to find which killed it."""
    packed, waiting = job.packed(), deque(tasks)
    while waiting:
        suspects = deque((yield from _until_broken(packed, waiting, jobs, 2 * jobs)))
        while suspects:
            for task in (yield from _until_broken(packed, suspects, 1, 1)):
                yield task, Failure("The worker process died, perhaps for want of memory.")


def _until_broken(
    packed: bytes, waiting: deque[Task], jobs: int, window: int
) -> Generator[tuple[Task, Outcome | Failure], None, list[Task]]:
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(packed, os.getpid()), env=_ONE_THREAD)
    flying: dict[Future[Outcome | Failure], Task] = {}
    try:
        with contextlib.suppress(BrokenExecutor):
            while waiting or flying:
                while waiting and len(flying) < window:
                    future = pool.submit(_play_own, waiting[0])
                    flying[future] = waiting.popleft()
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    yield flying.pop(future), result
    finally:
        pool.shutdown(kill_workers=True)
    return list(flying.values())


_own: list[bytes] = []


def _start_worker(packed: bytes, parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and stops its workers
    if os.name == "posix":
        threading.Thread(target=leave_with_parent, daemon=True).start()
    _own.append(packed)


def _play_own(task: Task) -> Outcome | Failure:
    return play_packed(_own[0], task)
