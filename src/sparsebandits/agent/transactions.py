"""Changing an agent's state and its database together, and keeping it whole across threads, forks and copies."""

import contextlib
import copy
import functools
import os
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from sparsebandits import registry
from sparsebandits.agent import ledger_entries
from sparsebandits.agent.ceilings import Ceilings
from sparsebandits.agent.recent_contexts import RecentContexts
from sparsebandits.agent.restore import replayed
from sparsebandits.agent.settings import PRICES
from sparsebandits.agent.state import AgentState
from sparsebandits.core.errors import InputError
from sparsebandits.loop.warm_up import warm_up
from sparsebandits.monitoring.findings import Calls
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import archive
from sparsebandits.storage.archive import Snapshot
from sparsebandits.storage.events import Taught
from sparsebandits.storage.journal import Journal

P = ParamSpec("P")
T = TypeVar("T")
_AS_IT_IS = contextlib.nullcontext()


class Transactions:
    """Calls are made within `with`. Each is checked, then applied in memory; the outermost `with` commits them.

    If applying or committing fails, the state is `stale`, and is reloaded from the database.
    """

    def __init__(self, state: AgentState, journal: Journal | None = None, source: Path | None = None) -> None:
        self.state, self.journal = state, journal
        #: The database that holds its log, even if this is only a copy of what is there.
        self.source = journal.path if journal else source
        self.token = secrets.token_hex(6)
        self.lock = threading.RLock()
        self.depth = 0
        self.closed = self.stale = False
        self.ceilings: Ceilings | None = None
        #: Those that are under way. One that is dropped leaves by itself.
        self.snapshots: weakref.WeakSet[Snapshot] = weakref.WeakSet()
        #: Requests that were made for a decision whose look-up failed. The next takes one, so that none is wasted.
        self.spare: list[str] = []
        #: A copy of the state that has looked ahead, and what it was made from.
        self.view: tuple[object, AgentState] | None = None
        self.calls, self.recent = Calls(), RecentContexts()
        _alive.add(self)

    @classmethod
    def open(
        cls, path: Path, make: Callable[[], AgentState], settings: Mapping[str, Any], sync: bool
    ) -> "Transactions":
        """The agent in this database, which must agree with the settings; or else a new one."""
        if not path.exists():
            archive.pack(make())  # so that bad settings leave no file behind
        journal = Journal(path)
        try:
            state = replayed(journal.connection, path) if journal.version else make()
            state.settings.check_agrees(settings, state.created)
            journal.begin(state.snapshot, lambda: {id: state.loop.logged(r) for id, r in state.requests.items()})
            if sync:
                journal.start_syncing()
        except BaseException:
            journal.release()
            raise
        return cls(state, journal)

    def __enter__(self) -> AgentState:
        self.lock.acquire()
        try:
            state = self.current()
        except BaseException:
            self.lock.release()
            raise
        self.depth += 1
        return state

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        journal = None if self.depth else self.journal
        try:
            if journal and journal.accepted:
                self.commit()
                if not self.stale:
                    journal.advance_snapshot(self.snapshot)
        finally:
            self.lock.release()
        if journal and journal.flusher:  # outside the lock, so that one wait serves many threads
            try:
                journal.flusher.flush()
            except OSError as error:
                self.calls.disk_failure = str(error)
                raise

    def commit(self) -> None:
        """Write the calls so far, for a call that reads them back."""
        if self.journal and self.journal.accepted:
            was_stale, self.stale = self.stale, True
            try:
                self.journal.commit()
            except OSError as error:
                self.calls.disk_failure = str(error)
                raise
            self.stale, self.calls.disk_failure = was_stale, None

    def current(self, writing: bool = True) -> AgentState:
        """The state, brought back into line with the database if a change failed half-way."""
        if self.journal and (writing or self.stale):
            if self.closed:
                raise InputError(f"The agent is closed. Open {self.journal.path} again.")
            if self.journal.process != os.getpid():
                raise InputError(
                    "A durable agent cannot be used in a forked process. Keep it in the one that opened it."
                )
            if writing and self.journal.flusher:
                self.journal.flusher.check()
            if self.stale:
                assert not self.depth, "a group of calls must end at its first failure"
                self.journal.rewind()
                self.state, self.stale = replayed(self.journal.connection, self.journal.path), False
        return self.state

    def writer(self) -> "Transactions":
        """What may change the state. Once the database is out of reach, that is in memory only."""
        is_writable = self.journal is None or not (self.closed or self.journal.process != os.getpid())
        return self if is_writable else Transactions(self.state, source=self.source)

    def warm_up(self, is_priced: bool) -> None:
        """Pay for compiling and importing before any decision has to."""
        if registry.is_built_in(self.state.settings.policy):
            for priced in {False, is_priced}:
                _warm_up(self.state.policy_name(), priced)

    def teach(self, history: Taught, rows: int, undoable: bool) -> None:
        """Learn a warm start. If it must be `undoable` and there is no database, the loop is copied first."""
        before = self._copy(self.state.loop) if undoable and not self.journal else self.state.loop
        try:
            self.change(self._teach, history, rows)
        except BaseException:
            self.state.loop = before
            raise

    def configure(self, given: Mapping[str, Any]) -> None:
        """Change settings. Those that a policy may refuse are first tried on a copy."""
        state = self.state
        changes = state.settings.changes(given, state.loop.encoder.names)
        if changes.keys() & {"half_life", *PRICES}:
            with one_thread:
                state.configure(trial := self._copy(state.loop), changes)
            self.warm_up(trial.buyer() is not None)
        self.change(self._configure, changes)

    def packed(self) -> bytes:
        """The state as it is now, as bytes. Other threads get their turns while it is written."""
        with self.lock:
            self.current(writing=False)
            snapshot = self.snapshot(has_log=False)
        while True:
            with self.lock:
                if not snapshot.advance():
                    break
            time.sleep(0)
        return snapshot.whole()

    def copied(self) -> AgentState:
        """A copy of the state as it is now, whatever a plug-in keeps in it. It may be pickled, so it is masked."""
        with self.lock:
            state = self._copy(self.current(writing=False))
        for mapping, mask in state.masks(has_log=False):
            mapping.update({key: mask(value) for key, value in mapping.items()})
        return state

    def snapshot(self, has_log: bool = True) -> Snapshot:
        """Begin a snapshot, which is then told of whatever is about to change."""
        snapshot = self.state.snapshot(has_log)
        self.snapshots.add(snapshot)
        return snapshot

    def close(self) -> None:
        """Take a last snapshot, and let the database go."""
        with self.lock:
            if self.journal and not self.closed and self.journal.process == os.getpid():
                self.closed = True
                try:
                    if not (self.stale or self.journal.noted):
                        self.journal.advance_snapshot(self.snapshot, closing=True)
                finally:
                    self.journal.release()

    def change(self, step: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Take a step that has been checked. If it fails, a durable agent is reloaded before its next call."""
        self.stale = self.journal is not None
        with one_thread if self.state.loop.policy.uses_blas else _AS_IT_IS:
            result = step(*arguments, **keywords)
        if self.journal:
            self.journal.accept()
            self.stale = False
        return result

    def _teach(self, history: Taught, rows: int) -> None:
        ledger_entries.teach(self.state, history)
        if self.journal:
            number = self.journal.next_warm_start()
            self.journal.note_warm_start(number, history, rows, self.state.ledger.issued, time.time())

    def _configure(self, changes: dict[str, Any]) -> None:
        self.state.reconfigure(changes)
        if self.journal:
            self.journal.note_changes(changes, self.state.ledger.issued)

    def _copy(self, part: T) -> T:
        background.finish()
        return copy.deepcopy(part)

    def kept(self, item: T) -> T:
        """An item that is about to change, or that the policy may change, once every snapshot has it as it was."""
        for snapshot in self.snapshots or ():
            snapshot.keep(item)
        return item


@functools.cache
def _warm_up(name: str, is_priced: bool) -> None:
    warm_up(registry.build("policy", name), is_priced)


_alive: weakref.WeakSet[Transactions] = weakref.WeakSet()


def _after_fork() -> None:
    """A child issues its own ids and makes its own draws. The thread that held a lock is not there to free it."""
    for agent in _alive:
        agent.token, agent.lock, agent.depth = secrets.token_hex(6), threading.RLock(), 0
        agent.state.loop.reseed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
