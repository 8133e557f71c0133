"""Changing the agent: the calls that wait are committed as a group, and synced before any is answered."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sparsebandits.agent.transactions import Transactions
from sparsebandits.numerics import background
from sparsebandits.service.refusal import Refusal
from sparsebandits.storage.replies import Replies

MOST_WAITING = 256
#: In seconds: how long a call may wait for its turn, and how long a group may go on growing.
PATIENCE, _GROUP = 1.0, 0.005
# After a group that took this many seconds, the next is not trusted to be quick.
_SLOW = 0.02
# A call takes a few turns of the loop to get from its socket to the queue.
_GATHERING, _IDLE_TURNS = 0.002, 4
_TRIAL_BYTES = 2**16
_BUSY = "The service is overloaded. Try again shortly."


class Keyed(NamedTuple):
    """Digests of an idempotency key, and of the route and body that came with it."""

    key: bytes
    call: bytes


class _Job(NamedTuple):
    work: Callable[[], bytes]
    keyed: Keyed | None
    is_quick: bool
    since: float
    reply: "asyncio.Future[bytes]"


class Writer:
    """Takes calls from an event loop, one group at a time.

    Quick groups run on the loop itself, since two threads would spend a third of their time passing the interpreter's
    lock. The others run on a thread, so that the loop can go on turning calls away.
    """

    def __init__(self, transactions: Transactions) -> None:
        assert transactions.journal is not None
        self.transactions, self.replies = transactions, Replies(transactions.journal)
        self.waiting: deque[_Job] = deque()
        self.thread = ThreadPoolExecutor(1, "writer", background.allow)
        self.task: asyncio.Task[None] | None = None
        self.was_slow = False
        #: Whether a group could not be committed, and no trial write has succeeded since.
        self.has_failed = False

    def sync_failure(self) -> OSError | None:
        """The error of a sync that has failed. Only opening the database again gets over one."""
        flusher = self.replies.journal.flusher
        return flusher.failure if flusher else None

    async def check_ready(self) -> None:
        """Raise unless the database takes calls. After a failure that is tried, with a write larger than a call's."""
        if self.has_failed or self.sync_failure():
            await self.call(lambda: os.urandom(_TRIAL_BYTES), Keyed(os.urandom(16), b""), False)
            self.has_failed = False

    def call(self, work: Callable[[], bytes], keyed: Keyed | None, is_quick: bool) -> "asyncio.Future[bytes]":
        """The work's reply, once it is on the disk; or the one that its key has had. An empty reply is not kept."""
        now, loop, oldest = time.monotonic(), asyncio.get_running_loop(), self.waiting.copy()
        if len(oldest) >= MOST_WAITING or (oldest and now - oldest[0].since > PATIENCE):
            raise Refusal(429, _BUSY)
        self.waiting.append(job := _Job(work, keyed, is_quick, now, loop.create_future()))
        self.task = self.task or loop.create_task(self._drain())
        return job.reply

    async def _drain(self) -> None:
        lock = self.transactions.lock
        while self.waiting:
            await self._gather()
            began = time.monotonic()
            is_due_work = self.transactions.stale or self.transactions.state.must_relearn
            is_quick = not (self.was_slow or is_due_work) and all(job.is_quick for job in self.waiting)
            if is_quick and lock.acquire(blocking=False):
                try:
                    done = self._group()
                finally:
                    lock.release()
            else:
                done = await asyncio.wrap_future(self.thread.submit(self._group))
            self.was_slow = time.monotonic() - began > _SLOW
            _deliver(done)
        self.task = None

    async def _gather(self) -> None:
        """Let the loop take in calls for as long as they keep coming, since a larger group shares one sync."""
        until, idle = time.monotonic() + _GATHERING, 0
        while idle < _IDLE_TURNS and time.monotonic() < until:
            count = len(self.waiting)
            await asyncio.sleep(0)
            idle = 0 if len(self.waiting) > count else idle + 1

    def _group(self) -> list[tuple[_Job, bytes | Exception]]:
        jobs, outcomes, until = [self.waiting.popleft()], list[bytes | Exception](), time.monotonic() + _GROUP
        self.replies.noted.clear()
        try:
            with self.transactions:
                outcomes.append(self._outcome(jobs[0]))
                while self.waiting and not self.transactions.stale and time.monotonic() < until:
                    jobs.append(self.waiting.popleft())
                    outcomes.append(self._outcome(jobs[-1]))
        except Exception as error:
            outcomes, self.has_failed = [error] * len(jobs), True
        return list(zip(jobs, outcomes, strict=True))

    def _outcome(self, job: _Job) -> bytes | Exception:
        work, keyed, _, since, _ = job
        try:
            if time.monotonic() - since > 2 * PATIENCE:
                raise Refusal(503, _BUSY)
            if keyed and (earlier := self.replies.find(keyed.key)):
                if earlier[0] != keyed.call:
                    raise Refusal(409, "This Idempotency-Key has been used for another call. Give each call its own.")
                return earlier[1]
            reply = work()
            if keyed and reply:
                self.replies.note(*keyed, reply)
        except Exception as error:
            return error
        return reply


def _deliver(done: list[tuple[_Job, bytes | Exception]]) -> None:
    for job, outcome in done:
        if job.reply.done():
            continue
        if isinstance(outcome, Exception):
            job.reply.set_exception(outcome)
        else:
            job.reply.set_result(outcome)
