"""The live agent."""

import dataclasses
import datetime as dt
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sparsebandits import registry
from sparsebandits.agent import checks, ordering, pruning
from sparsebandits.agent.answers import Decision, Prediction, Request, Status
from sparsebandits.agent.explaining import Explainer
from sparsebandits.agent.inputs import InputParser, clean_reward, offers_of, rows_of, spelled_out
from sparsebandits.agent.looking_up import buy_and_decide
from sparsebandits.agent.restore import read_state
from sparsebandits.agent.settings import Combine, Settings
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Count, Name
from sparsebandits.files.atomic import write_atomically
from sparsebandits.files.dates import Dates
from sparsebandits.files.numerals import Decimal
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import database
from sparsebandits.storage.archive import unpack
from sparsebandits.storage.backup import back_up
from sparsebandits.storage.events import Taught

if TYPE_CHECKING:
    import polars as pl

_LOGGED_EXPLORE = 0.02


class Agent:
    """Makes decisions and learns from their rewards, whenever those come. Threads may share one.

    `arms` is the default offer, and `policy` a name, a mapping as in an experiment file, or an object.
    `features` (names, or their number) can be bought at their `costs`: a mapping, a file or a frame; else 1 each.
    A `budget` caps the cost of one decision, and `reward_per_cost` is the reward that a unit of cost is worth.
    `explore` spreads that share of probability evenly. A decision expires after `expire_after` further
    decisions, or that timedelta, and then earns `default_reward` or is dropped. `half_life` counts decisions.
    Only a decision's first reward counts, unless `combine` is "sum" or "last": then all do, until it expires.
    `kinds` overrules the guess of what a feature holds: a "number", a "category" exactly as typed, "text" or a "date".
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
        costs: Any = None,
        reward_per_cost: float | None = None,
        explore: float = 0.0,
        expire_after: int | dt.timedelta | None = None,
        default_reward: float | None = None,
        max_pending: int = 100_000,
        half_life: float | None = None,
        kinds: Mapping[Any, str] | None = None,
        combine: Combine = "first",
    ) -> None:
        settings = Settings.of(
            arms=arms,
            policy=policy,
            seed=seed,
            features=features,
            budget=budget,
            costs=costs,
            reward_per_cost=reward_per_cost,
            explore=explore,
            expire_after=expire_after,
            default_reward=default_reward,
            max_pending=max_pending,
            half_life=half_life,
            kinds=kinds,
            combine=combine,
        )
        self._transactions = Transactions(AgentState(settings))

    @classmethod
    def _around(cls, transactions: Transactions) -> Self:
        agent = cls.__new__(cls)
        agent._transactions = transactions
        return agent

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The agent that `save` wrote; or, from a database, a copy in memory that does not write to it."""
        state = read_state(path := Path(path))
        return cls._around(Transactions(state, source=path.absolute() if database.is_database(path) else None))

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], arms: Iterable[Name] | None = None, *, sync: bool = False, **settings: Any
    ) -> Self:
        """A durable agent in a SQLite file, made or resumed. Each call is committed before it returns.

        It takes the constructor's settings, with `explore` at 0.02 so that its log can be evaluated.
        Reopening uses the stored ones, and refuses any that conflict.
        With `sync`, each call has reached the disk when it returns, and so outlasts a power cut.
        """
        settings |= {} if arms is None else {"arms": arms}
        settings = {key: spelled_out(value) for key, value in settings.items()}

        def make() -> AgentState:
            return cls(**{"explore": _LOGGED_EXPLORE, **settings})._transactions.state

        return cls._around(Transactions.open(Path(path), make, settings, registry.checked("sync", sync, bool)))

    def request(
        self, context: Any = None, arms: Any = None, *, stepwise: bool = False, after: Request | str | None = None
    ) -> Request:
        """The features worth reading for one decision. Several requests may be open at once.

        What is given to a first request is in hand, and costs nothing. If `stepwise`, it names only what is worth
        reading next: give those values, with it as `after`, for the following step, until one is empty.
        """
        with self._transactions as state:
            if after is not None:
                id = checks.open_requests(state, [after])[0] or ""
                if id not in state.orders or not state.orders[id].asked:
                    raise InputError(f"The request {quoted(id)} has no further step. Pass it to `decide`.")
                order = ordering.answered(state, state.orders[id], context, arms)
                return self._transactions.request(dataclasses.replace(order, earlier=[*order.earlier, id]))
            checks.check_has_features(state)
            is_plain = context is None and arms is None and not stepwise
            return self._transactions.request(None if is_plain else ordering.opened(state, context, arms), stepwise)

    def decide(
        self,
        context: Any = None,
        arms: Any = None,
        *,
        request: Request | str | None = None,
        read: Callable[[Any], Any] | None = None,
    ) -> Decision:
        """Choose an arm.

        `context` is a mapping, a Series or a vector. `arms` is a list of names, a mapping from names to
        their features, or a matrix or frame with one row an arm. Under prices, pass the `request`; or `read`, which
        is called with the name of each feature that is worth buying. The context is then in hand, and free.
        """
        return self._page(context, arms, 1, request, read)[0]

    def rank(
        self,
        context: Any = None,
        arms: Any = None,
        top: int | None = None,
        *,
        request: Request | str | None = None,
        read: Callable[[Any], Any] | None = None,
    ) -> list[Decision]:
        """A page of distinct arms, the best first: `top` of them, or all if there are fewer. Else as `decide`.

        Features are read once. Each slot is a decision among the arms that are left, and is rewarded by its own id.
        """
        return self._page(context, arms, registry.checked("top", top, Count | None), request, read)

    def _page(self, context: Any, arms: Any, top: int | None, request: Any, read: Any) -> list[Decision]:
        if read is not None:
            if request is not None:
                raise InputError("Give `read` or `request`, not both.")
            return buy_and_decide(self._transactions, context, arms, read, top)
        with self._transactions as state:
            call = ordering.call_of(state, context, arms, checks.open_requests(state, [request])[0])
            return self._transactions.decide([ordering.paged(call, top)])

    def decide_many(
        self, contexts: Any, arms: Any = None, *, requests: Sequence[Request | str | None] | None = None
    ) -> list[Decision]:
        """One decision for each row of a frame, a matrix or a list; if any row is bad, none is made.

        `arms` is one offer for all the rows, as in `decide`, or a list of names for each row.
        """
        rows = rows_of(contexts, "decisions at once (see max_pending)", checks.most_decisions(self._transactions.state))
        if requests is not None and (isinstance(requests, Request | str) or len(requests) != len(rows)):
            raise InputError(f"A request serves one decision, so {len(rows)} rows need a list of {len(rows)}.")
        with self._transactions as state:
            offers, calls = offers_of(arms, len(rows), state.known_arms()), []
            for row, id in enumerate(checks.open_requests(state, [None] * len(rows) if requests is None else requests)):
                try:
                    calls.append(ordering.call_of(state, rows[row], offers[row], id))
                except InputError as error:
                    raise InputError(f"Row {row}: {error}" if len(rows) > 1 else str(error)) from None
            return self._transactions.decide(calls)

    def reward(self, id: str, reward: float) -> Status:
        """Credit a decision, at any time and in any order. Unless rewards `combine`, only its first counts."""
        reward = clean_reward(reward)
        with self._transactions:
            return self._transactions.reward(id, reward)

    def configure(self, **settings: Any) -> None:
        """Change settings from now on, and keep what was learned. None lifts one.

        They are `arms`, `explore`, `expire_after`, `default_reward`, `max_pending`, `half_life`, `budget`, `costs`
        and `reward_per_cost`.
        """
        with self._transactions:
            self._transactions.configure(settings)

    def warm_start(
        self,
        table: Any,
        arm: Name = "arm",
        reward: Name = "reward",
        *,
        drop: Sequence[Name] = (),
        arm_features: Mapping[Any, Any] | None = None,
        kinds: Mapping[Any, str] | None = None,
        format: str | None = None,
        arms: int | None = None,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
        encoding: str | None = None,
    ) -> None:
        """Learn from a frame or file of past decisions. Its other columns, less `drop`, are the context.

        `arm_features` maps each arm to its features, as in `decide`. `kinds` adds to the agent's own.
        Another agent's `log()` is taken whole, with its arms' features, its slots and what it had read.
        With `format` "vw" or "dsjson" the file is Vowpal Wabbit's log, of so many `arms` if it is from --cb.
        """
        from sparsebandits.agent.warm_start import WabbitRows, history_in  # spares Polars' import until it is needed

        with self._transactions as state:
            drop = [drop] if isinstance(drop, str) else drop
            if format is None and arms is None:
                spelling = (
                    registry.checked("decimal", decimal, Decimal | None),
                    registry.checked("dates", dates, Dates | None),
                )
                rows = history_in(state, table, arm, reward, drop, arm_features, kinds, spelling, encoding)
            elif (arm, reward, arm_features) == ("arm", "reward", None):
                rows = WabbitRows(state, table, format or "vw", arms, drop, kinds, encoding)
            else:
                raise InputError("Vowpal Wabbit's logs take no `arm`, `reward` or `arm_features`.")
            self._transactions.teach(Taught(rows, rows.kinds), len(rows), undoable=not rows.is_sure_to_finish(state))

    def predict(self, context: Any = None, arms: Any = None) -> dict[Name, Prediction]:
        """Each arm's expected reward and its uncertainty. Changes nothing, and needs no request."""
        with self._transactions.lock, one_thread:
            state = self._transactions.current(writing=False)
            return state.predict(_looked_at(state, context, arms))

    def explain(self, context: Any = None, arms: Any = None) -> dict[Name, dict[Name, float]]:
        """For each arm, how far each feature moves its predicted reward, against that feature's usual values.

        The largest come first. It describes the model, changes nothing, and covers the 256 most relevant features.
        """
        transactions, by_feature = self._transactions, {}
        with transactions.lock, one_thread:
            state = transactions.current(writing=False)
            explainer = Explainer(state, _looked_at(state, context, arms))
        for name in explainer.features:
            with transactions.lock, one_thread:  # other threads get a turn between features
                if (effects := explainer.effects(transactions.current(writing=False), name)) is not None:
                    by_feature[name] = effects.tolist()
            time.sleep(0)
        return {
            arm: dict(sorted(((name, own[place]) for name, own in by_feature.items()), key=lambda pair: -abs(pair[1])))
            for place, arm in enumerate(explainer.arms)
        }

    def relevance(self) -> dict[Name, float]:
        """How much each feature matters, from 0 to 1, the highest first. For `auto` it is a probability."""
        with self._transactions.lock:
            return self._transactions.current(writing=False).relevance()

    def pending(self) -> list[str]:
        """The ids of the decisions that wait for a reward, oldest first."""
        with self._transactions.lock:
            ledger = self._transactions.current(writing=False).ledger
            return [ledger.id_of(number) for number in ledger.pending]

    def log(self) -> "pl.DataFrame":
        """A durable agent's decisions and warm starts, one row each, with a column for each feature of the context.

        `warm_start` and `evaluate` take it whole, or any choice of its rows. Other threads go on meanwhile.
        """
        from sparsebandits.agent.log_frame import log_of  # spares Polars' import until it is needed

        if self._transactions.source is None:
            raise InputError("Only an agent from `Agent.open` keeps a log.")
        with self._transactions.lock:
            state = self._transactions.current(writing=False)
            ledger, due = state.ledger, state.ledger.overdue(state.settings.expire_after, time.time())
            so_far = {ledger.id_of(n): p.reward for n, p in ledger.pending.items() if p.reward is not None}
            expired = {ledger.id_of(number): state.on_expiry(number) for number in due}
        return log_of(self._transactions.source, state.settings, so_far, expired)

    def prune(self, before: dt.date | dt.timedelta | float) -> int:
        """Drop from the log the settled decisions made before this time, or this long ago, and say how many.

        What was learned from them stays. Other threads go on meanwhile.
        """
        return pruning.prune(self._transactions, before)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, pending decisions and random state included, to one file, atomically."""
        if Path(path).is_file() and database.is_database(Path(path)):
            raise InputError(f"{path} is a database, and saving over it would lose its log. Choose another name.")
        write_atomically(Path(path), self._transactions.packed(), durable=True)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a durable agent's database, log included, to one sound file. Other threads go on meanwhile."""
        if self._transactions.journal is None:
            raise InputError("Only an agent from `Agent.open` has a database to back up. Use `save`.")
        back_up(self._transactions.journal.path, Path(path))

    def close(self) -> None:
        """Let a durable agent's file go. It can still be looked at, but no longer changed."""
        self._transactions.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """Our own format where it serves, so that a pickle too opens in later versions."""
        held = dict(vars(self))
        transactions = held.pop("_transactions")
        if transactions.journal:
            raise InputError(
                "A durable agent cannot be copied or pickled, since the copy's rewards would not reach its database. "
                "`Agent.load(path)` gives a copy in memory."
            )
        is_ours = registry.is_built_in(transactions.state.settings.policy)
        return held | {"_stored": transactions.packed() if is_ours else transactions.copied()}

    def __setstate__(self, held: dict[str, Any]) -> None:
        stored = held.pop("_stored")
        vars(self).update(held, _transactions=Transactions(unpack(stored) if isinstance(stored, bytes) else stored))

    def __repr__(self) -> str:
        state = self._transactions.state
        counts = f"{state.ledger.issued:,} decisions, {len(state.ledger.pending):,} pending"
        return f"<Agent {quoted(state.policy_name())}: {counts}>"


def _looked_at(state: AgentState, context: Any, arms: Any) -> Situation:
    situation = InputParser(state.settings.features, None).situation(context, arms, state.settings.arms)
    checks.check_widths(state, [situation])
    return situation
