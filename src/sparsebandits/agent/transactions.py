"""Changing an agent's state and its database together, and keeping it whole across threads, forks and copies."""

import contextlib
import copy
import functools
import math
import os
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from sparsebandits import registry
from sparsebandits.acquisition.order import Order
from sparsebandits.agent import checks
from sparsebandits.agent.answers import Decision, Request, Status
from sparsebandits.agent.ceilings import Ceilings
from sparsebandits.agent.inputs import clean_reward
from sparsebandits.agent.receipts import Receipt
from sparsebandits.agent.restore import replayed
from sparsebandits.agent.settings import PRICES
from sparsebandits.agent.state import AgentState, Call
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError
from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Indices, Name, Vector
from sparsebandits.loop.turns import UNASKED, Turn
from sparsebandits.loop.warm_up import warm_up
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import archive
from sparsebandits.storage.archive import Snapshot
from sparsebandits.storage.events import Configured, Decided, DecidedMany, Settled, SettledMany, Taught
from sparsebandits.storage.journal import Journal

P = ParamSpec("P")
T = TypeVar("T")
_AS_IT_IS = contextlib.nullcontext()
# Fewer rewards than this are learned sooner one at a time.
_FEWEST_TOGETHER = 16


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
        _alive.add(self)
        self.warm_up(state.loop.buyer() is not None)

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
                was_stale, self.stale = self.stale, True
                journal.commit()
                self.stale = was_stale
                if not was_stale:
                    journal.advance_snapshot(self.snapshot)
        finally:
            self.lock.release()
        if journal and journal.flusher:  # outside the lock, so that one wait serves many threads
            journal.flusher.flush()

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

    def warm_up(self, is_priced: bool) -> None:
        """Pay for compiling and importing before any decision has to."""
        if registry.is_built_in(self.state.settings.policy):
            for priced in {False, is_priced}:
                _warm_up(self.state.policy_name(), priced)

    def request(self, order: Order | None = None, stepwise: bool = False) -> Request:
        """Open a request: a plain one, or the next step of an order."""
        return self._change(self._request, order, stepwise)

    def spare_request(self) -> str:
        """The id of a plain request that no caller knows of."""
        self.spare = [id for id in self.spare if id in self.state.requests]
        return self.spare.pop() if self.spare else self.request().id

    def check(self, calls: list[Call], now: float, contexts: Contexts | None = None) -> None:
        """Refuse these decisions unless all can be made. With `contexts`, one call stands for them all."""
        if self.ceilings:
            self.ceilings.check(self.state.loop.encoder, [call.situation for call in calls], contexts)
        checks.check_decisions(self.state, calls, now, contexts)

    def decide(self, calls: list[Call]) -> list[Decision]:
        """Make these decisions from what is known now, or none of them."""
        self.check(calls, now := time.time())
        return self._change(self._decide, calls, now)

    def decide_many(self, contexts: Contexts, arms: Sequence[Name], own_ids: Any, units: Any) -> list[Receipt]:
        """The same, where the loop takes these arms by the batch."""
        self.check([Call(Situation(contexts[0], arms), top=len(contexts))], now := time.time(), contexts)
        return self._change(self._decide_many, DecidedMany(self.token, now, contexts, arms, own_ids), units)

    def reward(self, id: Any, reward: float) -> Status:
        """Expire what is overdue, then credit this decision if it is still pending."""
        state, now = self.state, time.time()
        number = state.number_of(id)
        overdue = checks.overdue_for(state, [number], now)
        checks.check_rewards(state, [number], overdue)
        if state.settings.combine == "sum":
            reward = clean_reward(reward + (state.ledger.so_far(number) or 0.0))
        return self._change(self._reward, number, reward, overdue, now)

    def reward_many(self, numbers: Indices, rewards: Vector) -> list[Status]:
        """The same for many, by their numbers."""
        state, now, listed = self.state, time.time(), numbers.tolist()
        overdue = checks.overdue_for(state, listed, now)
        checks.check_rewards(state, listed, overdue)
        if state.settings.combine == "sum":
            totals = {number: state.ledger.so_far(number) or 0.0 for number in listed}
            for row, number in enumerate(listed):
                rewards[row] = totals[number] = clean_reward(totals[number] + rewards.item(row))
        return self._change(self._reward_many, numbers, rewards, overdue, now)

    def teach(self, history: Taught, rows: int, undoable: bool) -> None:
        """Learn a warm start. If it must be `undoable` and there is no database, the loop is copied first."""
        before = self._copy(self.state.loop) if undoable and not self.journal else self.state.loop
        try:
            self._change(self._teach, history, rows)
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
        self._change(self._configure, changes)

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

    def _change(self, step: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        self.stale = self.journal is not None
        with one_thread if self.state.loop.policy.uses_blas else _AS_IT_IS:
            result = step(*arguments, **keywords)
        if self.journal:
            self.journal.accept()
            self.stale = False
        return result

    def _request(self, order: Order | None, stepwise: bool) -> Request:
        state = self.state
        reading = state.reading_for(order)
        if order is not None:
            order = state.next_step(order) if order.earlier else state.first_step(order, reading, stepwise)
        id = state.enter(self.token, reading, order)
        if self.journal:
            self.journal.note_request(id, state.loop.logged(reading), order, time.time())
        return Request(id, tuple(state.requested_names(id)))

    def _decide(self, calls: list[Call], now: float) -> list[Decision]:
        self._make_room(count := sum(call.top for call in calls), now)
        # The policy answers for every row before any is issued, so that a refusal issues nothing.
        pages, decisions = [self._page(call, now) for call in calls], []
        for call, (page, turns) in zip(calls, pages, strict=True):
            if self.journal:
                self.journal.note_page(self.state.ledger.issued + 1, page, turns, call.unit)
            decisions += self.state.issue(page, turns)
        self._expire_own(count, now)
        return decisions

    def _page(self, call: Call, now: float) -> tuple[Decided, list[Turn]]:
        state, (situation, request, order, top, own_id, _) = self.state, call
        bought = order.bought if order else None if request is None else state.requested_names(request)
        reading = UNASKED if request is None else self._kept(state.requests[request])
        turns = state.loop.fill_page(situation, reading, [None] * top, state.read_for(call))
        logged = state.loop.logged(turns[0].reading) if self.journal else None
        positions, cost = [turn.position() for turn in turns], state.cost_of(bought or [])
        return Decided(self.token, now, positions, situation, request, logged, cost, bought, own_id), turns

    def _decide_many(self, batch: DecidedMany, units: list[str | None] | None) -> list[Receipt]:
        self._make_room(len(batch.contexts), batch.made_at)
        turns = self.state.loop.decide_many(batch.contexts, batch.arms)
        if self.journal:
            self.journal.note_batch(self.state.ledger.issued + 1, batch, turns, units)
        receipts = self.state.issue_many(batch, turns)
        self._expire_own(len(batch.contexts), batch.made_at)
        return receipts

    def _expire_own(self, decisions: int, now: float) -> None:
        """Where they expire by count, the last of many decisions can expire the first."""
        if isinstance(rule := self.state.settings.expire_after, int) and decisions > rule:
            self._expire(self.state.ledger.overdue(rule, now, 0, decisions), now)

    def _make_room(self, decisions: int, now: float) -> None:
        """What these decisions will expire is learned before they are made."""
        if self.state.settings.expire_after is not None:
            self._expire(checks.overdue_before(self.state, decisions, now), now)

    def _expire(self, numbers: list[int], now: float) -> None:
        state = self.state
        if len(numbers) < _FEWEST_TOGETHER:
            for number in numbers:
                self._settle(state.on_expiry(number), now)
            return
        is_combined = state.settings.combine != "first"
        so_far = np.array([*map(state.ledger.so_far, numbers)] if is_combined else [None] * len(numbers), dtype=float)
        default = math.nan if state.settings.default_reward is None else state.settings.default_reward
        self._settle_many(SettledMany(np.array(numbers), np.nan_to_num(so_far, nan=default), np.isnan(so_far)), now)

    def _reward(self, number: int, reward: float, overdue: list[int], now: float) -> Status:
        ledger, is_combined = self.state.ledger, self.state.settings.combine != "first"
        if overdue:
            self._expire(overdue, now)
        if (held := ledger.holder(number)) is None:
            return "expired" if is_combined or ledger.has_expired(number) else "duplicate"
        if is_combined:
            self._kept(held)
            ledger.combine(number, reward)
            if self.journal:
                self.journal.note_combined(number, reward)
        else:
            self._settle(Settled(number, reward, False), now)
        return "applied"

    def _reward_many(self, numbers: Indices, rewards: Vector, overdue: list[int], now: float) -> list[Status]:
        self._expire(overdue, now)
        ledger = self.state.ledger
        if len(numbers) < _FEWEST_TOGETHER or self.state.settings.combine != "first":
            return [self._reward(*pair, [], now) for pair in zip(numbers.tolist(), rewards.tolist(), strict=True)]
        # They are learned in the order of their decisions, since a list of rewards is often sorted by its outcome.
        distinct, firsts = np.unique(numbers, return_index=True)
        rows = firsts[np.sort(np.concatenate([firsts[:0], *(places for _, _, places in ledger.located(distinct))]))]
        if len(rows):
            self._settle_many(SettledMany(numbers[rows], rewards[rows], np.zeros(len(rows), dtype=bool)), now)
        statuses: list[Status] = ["applied"] * len(numbers)
        for row in np.setdiff1d(np.arange(len(numbers)), rows, assume_unique=True).tolist():
            statuses[row] = "expired" if ledger.has_expired(numbers.item(row)) else "duplicate"
        return statuses

    def _teach(self, history: Taught, rows: int) -> None:
        self.state.teach(history)
        if self.journal:
            number = self.journal.next_warm_start()
            self.journal.note_warm_start(number, history, rows, self.state.ledger.issued, time.time())

    def _configure(self, changes: dict[str, Any]) -> None:
        self.state.apply(Configured(changes))
        if self.journal:
            self.journal.note_changes(changes, self.state.ledger.issued)

    def _settle(self, settled: Settled, now: float) -> None:
        if self.snapshots:
            self._kept(self.state.ledger.holder(settled.number))
        self.state.settle(*settled)
        if self.journal:
            self.journal.note_reward(*settled, now)

    def _settle_many(self, event: SettledMany, now: float) -> None:
        """A policy that learns only by rows is given them one at a time, so that those before a refusal stand."""
        if type(self.state.loop.policy).learn_many is Policy.learn_many and not np.isnan(event.rewards).all():
            for place in range(len(event.numbers)):
                self._settle(event.one(place), now)
            return
        for held, _, _ in self.state.ledger.located(event.numbers) if self.snapshots else ():
            self._kept(held)
        self.state.settle_many(event)
        if self.journal:
            self.journal.note_rewards(event, now)

    def _copy(self, part: T) -> T:
        background.finish()
        return copy.deepcopy(part)

    def _kept(self, item: T) -> T:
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
