"""The live agent."""

import contextlib
import copy
import datetime as dt
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from sparsebandits.agent import archive, database
from sparsebandits.agent.answers import Decision, Prediction, Request
from sparsebandits.agent.inputs import Reader, clean_reward, rows_of
from sparsebandits.agent.journal import Journal
from sparsebandits.agent.mind import Mind
from sparsebandits.agent.settings import Settings
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.files import write_atomically
from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.numerics.threads import one_thread

T = TypeVar("T")
Status = Literal["applied", "duplicate", "expired"]
_LOGGED_EXPLORE = 0.02
_AS_IT_IS = contextlib.nullcontext()


class Agent:
    """Makes decisions and learns from their rewards, whenever those come. Threads may share one.

    `arms` is the default offer, and `policy` a name, a mapping as in an experiment file, or an object.
    `features` (names, or their number) is needed for a `budget`, which is a count or a sum of `costs`.
    `explore` spreads that share of probability evenly. A decision expires after `expire_after` further
    decisions, or that timedelta, and then earns `default_reward` or is dropped. `half_life` counts decisions.
    Bad input raises InputError and changes nothing.
    """

    def __init__(
        self,
        arms: Iterable[Name] | None = None,
        policy: str | Mapping[str, Any] | Policy = "auto",
        *,
        seed: int | None = None,
        features: int | Iterable[Name] | None = None,
        budget: float | None = None,
        costs: Mapping[Any, float] | str | os.PathLike[str] | None = None,
        explore: float = 0.0,
        expire_after: int | dt.timedelta | None = None,
        default_reward: float | None = None,
        max_pending: int = 100_000,
        half_life: float | None = None,
    ) -> None:
        settings = Settings.of(
            arms=arms,
            policy=policy,
            seed=seed,
            features=features,
            budget=budget,
            costs=costs,
            explore=explore,
            expire_after=expire_after,
            default_reward=default_reward,
            max_pending=max_pending,
            half_life=half_life,
        )
        self._begin(Mind(settings), None)

    def _begin(self, mind: Mind, journal: Journal | None) -> Self:
        self._mind, self._journal = mind, journal
        self._token = secrets.token_hex(6)
        self._lock = threading.RLock()
        self._closed = self._stale = False
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The agent that `save` wrote; or, from a database, a copy in memory that does not write to it."""
        with one_thread:
            return cls.__new__(cls)._begin(database.read_mind(Path(path)), None)

    @classmethod
    def open(cls, path: str | os.PathLike[str], arms: Iterable[Name] | None = None, **settings: Any) -> Self:
        """A durable agent in a SQLite file, made or resumed. Each call is committed before it returns.

        It takes the constructor's settings, with `explore` at 0.02 so that its log can be evaluated.
        Reopening uses the stored ones, and refuses any that conflict.
        """
        settings = {key: list(value) if hasattr(value, "__next__") else value for key, value in settings.items()}
        if arms is not None:
            settings["arms"] = list(arms) if hasattr(arms, "__next__") else arms

        def make() -> Mind:
            mind = cls(**{"explore": _LOGGED_EXPLORE, **settings})._mind
            archive.pack(mind)
            return mind

        if not Path(path).exists():
            make()  # so that bad settings leave no file behind
        journal = Journal(Path(path))
        try:
            with one_thread:
                mind = journal.start(make)
            mind.settings.check_agrees(settings)
        except BaseException:
            journal.close(tidy=False)
            raise
        return cls.__new__(cls)._begin(mind, journal)

    def request(self) -> Request:
        """The features worth reading for one decision. Several requests may be open at once."""

        def step(mind: Mind) -> Request:
            if self._journal:
                self._journal.note_request(self._token)
            return mind.request(self._token)

        with self._lock:
            if not self._current().player.problem.features:
                raise InputError("The agent knows no features to request. Give it `features`.")
            return self._change(step)

    def decide(self, context: Any = None, arms: Any = None, *, request: Request | str | None = None) -> Decision:
        """Choose an arm.

        `context` is a mapping, a Series or a vector. `arms` is a list of names, a mapping from names to
        their features, or a matrix or frame with one row an arm. Under a budget, pass the `request`.
        """
        with self._lock:
            return self._decide([context], arms, [request])[0]

    def decide_many(
        self, contexts: Any, arms: Any = None, *, requests: Sequence[Request | str] | None = None
    ) -> list[Decision]:
        """One decision for each row of a frame, a matrix or a list; if any row is bad, none is made."""
        rows = rows_of(contexts)
        if requests is not None and (isinstance(requests, Request | str) or len(requests) != len(rows)):
            raise InputError(f"A request serves one decision, so {len(rows)} rows need a list of {len(rows)}.")
        with self._lock:
            return self._decide(rows, list(arms) if hasattr(arms, "__next__") else arms, requests or [None] * len(rows))

    def _decide(self, contexts: Sequence[Any], arms: Any, requests: Sequence[Request | str | None]) -> list[Decision]:
        mind, now = self._current(), time.time()
        ids = mind.open_requests(requests)
        situations = []
        for row, (context, id) in enumerate(zip(contexts, ids, strict=True)):
            try:
                situations.append(
                    Reader(mind.settings.features or (), mind.wanted(id)).situation(context, arms, mind.settings.arms)
                )
            except InputError as error:
                raise InputError(f"Row {row}: {error}" if len(contexts) > 1 else str(error)) from None
        mind.check_widths(situations)
        mind.check_room(len(situations), now)

        def step(mind: Mind) -> list[Decision]:
            return [self._decide_one(mind, situation, id, now) for situation, id in zip(situations, ids, strict=True)]

        return self._change(step, guarded=mind.may_refuse(situations))

    def _decide_one(self, mind: Mind, situation: Situation, request: str | None, now: float) -> Decision:
        decision, position, reading = mind.decide(situation, request, self._token, now)
        if self._journal:
            read = mind.names_read(reading) if request is not None and reading is not None else None
            self._journal.note_decision(mind.ledger.issued, decision, position, situation, request, read, now)
        self._expire(mind, now)
        return decision

    def reward(self, id: str, reward: float) -> Status:
        """Credit a decision, at any time and in any order. Only its first reward counts."""
        reward = clean_reward(reward)

        def step(mind: Mind) -> Status:
            now = time.time()
            self._expire(mind, now)
            if number not in mind.ledger.pending:
                return "expired" if mind.ledger.has_expired(number) else "duplicate"
            mind.reward(number, reward)
            if self._journal:
                self._journal.note_rewards([number], reward, False, now)
            return "applied"

        with self._lock:
            number = self._current().ledger.number_of(id)
            return self._change(step)

    def _expire(self, mind: Mind, now: float) -> None:
        if overdue := mind.ledger.overdue(mind.settings.expire_after, now):
            mind.expire(overdue)
            if self._journal:
                self._journal.note_rewards(overdue, mind.settings.default_reward, True, now)

    def warm_start(self, table: Any, arm: Name = "arm", reward: Name = "reward", *, drop: Sequence[Name] = ()) -> None:
        """Learn from a frame or file of past decisions. Its other columns, less `drop`, are the context."""
        from sparsebandits.agent.history import PastRows  # spares Polars' import until it is needed

        with self._lock:
            rows = PastRows(table, arm, reward, [drop] if isinstance(drop, str) else drop, self._current())
            self._change(rows.teach, guarded=True, snapshot=True)

    def predict(self, context: Any = None, arms: Any = None) -> dict[Name, Prediction]:
        """Each arm's expected reward and its uncertainty. Changes nothing, and needs no request."""
        with self._lock, one_thread:
            mind = self._current(writing=False)
            situation = Reader(mind.settings.features or (), None).situation(context, arms, mind.settings.arms)
            mind.check_widths([situation])
            return mind.predict(situation)

    def relevance(self) -> dict[Name, float]:
        """How much each feature matters, from 0 to 1, the highest first. For `auto` it is a probability."""
        with self._lock:
            return self._current(writing=False).relevance()

    def pending(self) -> list[str]:
        """The ids of the decisions that wait for a reward, oldest first."""
        with self._lock:
            ledger = self._current(writing=False).ledger
            return [ledger.id_of(number) for number in ledger.pending]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, pending decisions and random state included, to one file, atomically."""
        with self._lock:
            data = archive.pack(self._current(writing=False))
            if Path(path).is_file() and database.is_database(Path(path)):
                raise InputError(f"{path} is a database, and saving over it would lose its log. Choose another name.")
            write_atomically(Path(path), data, durable=True)

    def close(self) -> None:
        """Let a durable agent's file go. It can still be looked at, but no longer changed."""
        with self._lock:
            if self._journal and not self._closed and self._journal.process == os.getpid():
                self._closed = True
                if self._journal.events and not self._stale:
                    self._journal.try_snapshot(self._mind)
                self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        ledger = self._mind.ledger
        return (
            f"<Agent {quoted(self._mind.policy_name())}: {ledger.issued:,} decisions, {len(ledger.pending):,} pending>"
        )

    def _current(self, writing: bool = True) -> Mind:
        """The mind, brought back into line with the database if a change failed half-way."""
        if self._journal:
            if self._closed and (writing or self._stale):
                raise InputError(f"The agent is closed. Open {self._journal.path} again.")
            if self._journal.process != os.getpid() and (writing or self._stale):
                raise InputError(
                    "A durable agent cannot be used in a forked process. Keep it in the one that opened it."
                )
            if self._stale:
                with one_thread:
                    self._mind, self._stale = self._journal.restore(), False
        return self._mind

    def _change(self, step: Callable[[Mind], T], guarded: bool = False, snapshot: bool = False) -> T:
        """Take a step and commit it. A `guarded` step is one that the policy may refuse, so it works on a copy."""
        mind = copy.deepcopy(self._mind) if guarded else self._mind
        self._stale = self._journal is not None
        with one_thread if mind.player.policy.uses_blas else _AS_IT_IS:
            result = step(mind)
        if self._journal:
            self._journal.commit(mind, snapshot)
        self._mind, self._stale = mind, False
        return result
