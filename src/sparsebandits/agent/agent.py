"""The live agent."""

import dataclasses
import datetime as dt
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar

from sparsebandits import registry
from sparsebandits.agent import (
    batches,
    checks,
    deciding,
    erasing,
    looking,
    ordering,
    pruning,
    relearning,
    revising,
    rewarding,
)
from sparsebandits.agent.answers import Decision, Decisions, Prediction, Request, Status
from sparsebandits.agent.explaining import Explainer
from sparsebandits.agent.inputs import clean_id, clean_moment, clean_reward, spelled_out
from sparsebandits.agent.looking_up import buy_and_decide
from sparsebandits.agent.overview import Overview, health_of, spending_of
from sparsebandits.agent.settings import Combine, Settings
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.cells import clean_name
from sparsebandits.core.errors import InputError, notices, quoted
from sparsebandits.core.policy import Policy
from sparsebandits.core.types import Count, DefaultReward, Name
from sparsebandits.files.atomic import write_atomically
from sparsebandits.files.dates import Dates
from sparsebandits.files.numerals import Decimal
from sparsebandits.monitoring.findings import Finding
from sparsebandits.monitoring.lift import Lift
from sparsebandits.monitoring.segments import as_frame
from sparsebandits.numerics.threads import one_thread
from sparsebandits.spending.purse import Spending
from sparsebandits.storage import database
from sparsebandits.storage.archive import unpack
from sparsebandits.storage.backup import back_up

if TYPE_CHECKING:
    import polars as pl

P = ParamSpec("P")
T = TypeVar("T")
_LOGGED_EXPLORE = 0.02


def _watched(kind: str) -> Callable[[Callable[Concatenate["Agent", P], T]], Callable[Concatenate["Agent", P], T]]:
    """Have `health` hear whether a method's calls are refused."""

    def decorate(method: Callable[Concatenate["Agent", P], T]) -> Any:
        @functools.wraps(method)
        def call(agent: "Agent", /, *arguments: P.args, **keywords: P.kwargs) -> T:
            try:
                result = method(agent, *arguments, **keywords)
            except InputError as error:
                agent._transactions.calls.note(kind, str(error))
                raise
            agent._transactions.calls.note(kind)
            return result

        return call

    return decorate


class Agent:
    """Makes decisions and learns from their rewards, whenever those come. Threads may share one.

    Bad input raises InputError and changes nothing. `pickle` and `copy.deepcopy` copy an agent in memory; a durable one
    cannot be copied, nor used in a forked process.

    Args:
        arms: The default offer: strings or integers, which keep their type.
        policy: A name, a mapping as in an experiment file, or an object. Any that does not probe will do.
        seed: Makes it repeat. By default each agent is different.
        features: The names of the features that can be bought, or their number; by default those in `costs`. They also
            name a vector's positions, a context's first.
        budget: The most that one decision's features may cost. It may be 0.
        costs: What each feature costs: a mapping, a file or a frame. An unlisted one costs 1, and one at 0 is always
            read.
        reward_per_cost: The reward that one unit of cost is worth.
        explore: The share of probability that is spread evenly, so that the log can be evaluated. It costs that share
            of uniform play's regret.
        expire_after: A decision expires after this many further decisions, or this timedelta. By default none does.
        default_reward: What a decision earns if it stays silent; None if its outcome is then unknown. With "auto" it is
            0 where only successes are reported, and unknown where failures are too, or nearly every decision is.
        max_pending: Past this many waiting decisions, the oldest expire. Past as many open requests, the oldest lapses.
        half_life: A reward's weight halves for every this many decisions since its own. A scikit-learn regressor cannot
            forget, and `estc` stays committed.
        kinds: Overrules the guess of what a feature holds. "number" takes text as a number or else as missing;
            "category" takes each value or item exactly as typed; "text" takes its words; "date" takes text as a date,
            20240115 as that day, a number below 100,000 as a spreadsheet's count of days, and any other number
            as seconds or milliseconds since 1970.
        combine: Only a decision's "first" reward counts. With "sum" or "last" all do until it expires, and it is
            learned only then, so those need `expire_after`.
        baseline: The arm that `lift` compares the agent with, and that the hold-out gets. By default both are a
            uniformly random arm.
        holdout: The share of the decisions that the agent does not choose. A unit is held out always or never.
        sticky: Whether a unit keeps its first arm while that is on offer; or a timedelta, for how long.
        caps: Maps arms to the largest share of the decisions so far that each may have.
        arm_costs: Maps arms to what each costs to play. An unlisted arm is free.
        spend: The most that a decision may cost on average, features and arms together. The agent learns the
            `reward_per_cost` that makes it last; one that is given is then the least that money must bring.
        spend_period: Makes `spend` a total for each "day", "week" or "month" of the UTC calendar, or for each
            timedelta from the first decision on. What is left is not carried over.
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
        default_reward: DefaultReward = "auto",
        max_pending: int = 100_000,
        half_life: float | None = None,
        kinds: Mapping[Any, str] | None = None,
        combine: Combine = "first",
        baseline: Name | None = None,
        holdout: float = 0.0,
        sticky: bool | dt.timedelta = False,
        caps: Mapping[Any, float] | None = None,
        arm_costs: Mapping[Any, float] | None = None,
        spend: float | None = None,
        spend_period: Literal["day", "week", "month"] | dt.timedelta | None = None,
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
            baseline=baseline,
            holdout=holdout,
            sticky=sticky,
            caps=caps,
            arm_costs=arm_costs,
            spend=spend,
            spend_period=spend_period,
        )
        self._transactions = _warmed(Transactions(AgentState(settings)))

    @classmethod
    def _around(cls, transactions: Transactions) -> Self:
        agent = cls.__new__(cls)
        agent._transactions = _warmed(transactions)
        return agent

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The agent that `save` wrote; or, from a database, a copy in memory that does not write to it.

        Args:
            path: A saved agent, or a database, which may be in use.
        """
        state = relearning.loaded(path := Path(path))
        return cls._around(Transactions(state, source=path.absolute() if database.is_database(path) else None))

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], arms: Iterable[Name] | None = None, *, sync: bool = True, **settings: Any
    ) -> Self:
        """A durable agent in a SQLite file, made or resumed. Each call is on the disk before it returns.

        Args:
            path: The database, on a local disk. Only its owner can read it.
            arms: The default offer.
            sync: With False, calls do not wait for the disk. They then outlast a killed process, but a power cut can
                take the latest. It holds until the agent is closed, and is not stored.
            settings: The constructor's, with `explore` at 0.02. You may leave them out when you reopen it. One that
                you do give must be what the agent has now, or what it was made with.
        """
        settings |= {} if arms is None else {"arms": arms}
        settings = {key: spelled_out(value) for key, value in settings.items()}

        def make() -> AgentState:
            return cls(**{"explore": _LOGGED_EXPLORE, **settings})._transactions.state

        if not (settings or Path(path).exists()):  # as where a job is started in the wrong folder
            notices.warning(f"There is no agent at {Path(path).absolute()}, so a new one is made, with no arms.")
        transactions = Transactions.open(Path(path), make, settings, registry.checked("sync", sync, bool))
        if transactions.journal and not transactions.journal.began_afresh:  # it may hold what was pruned
            pruning.empty_wal(transactions, 0)
        return cls._around(transactions)

    @_watched("for features")
    def request(
        self, context: Any = None, arms: Any = None, *, stepwise: bool = False, after: Request | str | None = None
    ) -> Request:
        """The features worth reading for one decision. Several requests may be open at once.

        Args:
            context: On a first request, what is in hand and costs nothing. On a later step, the values that were asked
                for.
            arms: The offer, as in `decide`.
            stepwise: Whether to name only what is worth reading next. An empty step says that nothing more is.
            after: The step that this one answers, or its id. Each is answered once.
        """
        with self._transactions as state:
            if after is not None:
                id = checks.open_requests(state, [after])[0] or ""
                if id not in state.orders or not state.orders[id].asked:
                    raise InputError(f"The request {quoted(id)} has no further step. Pass it to `decide`.")
                order = ordering.answered(state, state.orders[id], context, arms)
                return deciding.request(self._transactions, dataclasses.replace(order, earlier=[*order.earlier, id]))
            checks.check_has_features(state)
            is_plain = context is None and arms is None and not stepwise
            return deciding.request(
                self._transactions, None if is_plain else ordering.opened(state, context, arms), stepwise
            )

    @_watched("for a decision")
    def decide(
        self,
        context: Any = None,
        arms: Any = None,
        *,
        request: Request | str | None = None,
        read: Callable[[Any], Any] | None = None,
        id: str | int | None = None,
        unit: str | int | None = None,
    ) -> Decision:
        """Choose an arm.

        Args:
            context: A mapping, a Series or a vector. Features and levels may first appear at any time; a vector keeps
                its width.
            arms: Today's offer: a list of names, a mapping from names to their features, or a matrix or frame with one
                row an arm. A frame's index names its arms, unless it is just the row numbers. An arm that comes
                by name alone has the features that it last had.
            request: The request that the context answers, or its id. A wanted feature that is absent is missing; one
                that was not wanted is ignored. An unanswered step, with no context, stops the buying and is not
                charged.
            read: Called with the name of each feature that is worth buying; None means missing. The context is then in
                hand, and free. It runs outside the agent's lock, and if it raises, no decision is made.
                Under `spend`, what was asked for until then has been paid for.
            id: Your own id for the decision, which `reward` then takes. The same id again returns the same decision.
            unit: Whom the decision is for, such as a customer. It is logged, and is no feature. Give it wherever
                one can come back, since hold-outs, sticky arms, `lift` and `erase` go by it.
        """
        return self._page(context, arms, 1, request, read, id, unit)[0]

    @_watched("for a decision")
    def rank(
        self,
        context: Any = None,
        arms: Any = None,
        top: int | None = None,
        *,
        request: Request | str | None = None,
        read: Callable[[Any], Any] | None = None,
        unit: str | int | None = None,
    ) -> list[Decision]:
        """A page of distinct arms, the best first.

        Features are read once. Each slot is a decision among the arms that are left, and is rewarded by its own id.

        Other parameters are as in `Agent.decide`.

        Args:
            top: The number of slots; by default all the arms. With fewer arms the page is shorter.
        """
        return self._page(context, arms, registry.checked("top", top, Count | None), request, read, None, unit)

    def _page(
        self, context: Any, arms: Any, top: int | None, request: Any, read: Any, id: Any, unit: Any
    ) -> list[Decision]:
        id, unit = None if id is None else clean_id(id, "id"), None if unit is None else clean_id(unit, "unit")
        if read is not None:
            if request is not None:
                raise InputError("Give `read` or `request`, not both.")
            return buy_and_decide(self._transactions, context, arms, read, top, id, unit)
        with self._transactions as state:
            if id is not None and (earlier := checks.answered(state, id)):
                return [earlier]
            call = ordering.call_of(state, context, arms, checks.open_requests(state, [request])[0])
            return deciding.decide(self._transactions, [ordering.paged(call, top, id, unit)])

    @_watched("for a decision")
    def decide_many(
        self,
        contexts: Any,
        arms: Any = None,
        *,
        requests: Sequence[Request | str | None] | None = None,
        id: Name | None = None,
        unit: Name | None = None,
    ) -> Decisions:
        """One decision for each row, all from what is known now. If any row is bad, none is made.

        Args:
            contexts: A frame, a matrix or a list of contexts.
            arms: One offer for all the rows, as in `decide`, or a list of names for each row.
            requests: One for each row.
            id: The column that holds your own id for each decision. It is then no feature.
            unit: The same for each decision's unit.
        """
        with self._transactions:
            return batches.decide(self._transactions, contexts, arms, requests, id, unit)

    @_watched("with a reward")
    def reward(self, id: str | int, reward: float) -> Status:
        """Credit a decision, at any time and in any order. It answers "applied", or why it was not.

        That is "duplicate" for the same reward again, "conflict" for another, and "expired".

        Args:
            id: The decision's.
            reward: A finite number or a boolean. More is better.
        """
        reward = clean_reward(reward)
        with self._transactions:
            return rewarding.reward(self._transactions, id, reward)

    @_watched("with a reward")
    def reward_many(self, ids: Any, rewards: Any) -> list[Status]:
        """Credit many decisions, and answer for each as `reward` does. If any id or reward is bad, none is taken.

        Args:
            ids: A list or a column of ids.
            rewards: One for each id, or one number for all.
        """
        with self._transactions as state:
            return rewarding.reward_many(self._transactions, *batches.rewards_for(state, ids, rewards))

    def settle(self, ids: Any = None, *, before: dt.date | dt.timedelta | float | None = None) -> int:
        """Close decisions for which no more will come, and say how many were waiting.

        A silent one earns 0, or `default_reward` if that is a number. Give `ids` or `before`.

        Args:
            ids: One id, or a list or a column of them.
            before: All that were made before this date, datetime or Unix time, or this timedelta ago.
        """
        if (ids is None) == (before is None):
            raise InputError("Give `ids` or `before`: one of the two.")
        with self._transactions as state:
            if ids is None:
                return rewarding.settle(self._transactions, state.ledger.made_before(clean_moment(before, "before")))
            numbers = batches.rewards_for(state, [ids] if isinstance(ids, str | int) else ids, 0)[0]
            return rewarding.settle(self._transactions, numbers.tolist())

    def correct(self, id: str | int, reward: float) -> None:
        """Replace a reward of a durable agent, as if the first had never been sent. It may have expired.

        The policy then learns afresh from the log, once for all the corrections before it is next used.

        Parameters are as in `Agent.reward`.
        """
        with self._transactions:
            revising.correct(self._transactions, id, reward)

    def retract(
        self, since: dt.date | dt.timedelta | float, until: dt.date | dt.timedelta | float | None = None
    ) -> int:
        """Unlearn the rewards that came to a durable agent in a span of time, and say how many.

        The policy learns afresh from the log, which keeps those rewards and marks them.

        Args:
            since: A date, a datetime or a Unix time, or this timedelta ago.
            until: The same; by default now.
        """
        with self._transactions:
            count = revising.retract(self._transactions, since, until)
            relearning.if_due(self._transactions)
            return count

    def configure(self, **settings: Any) -> None:
        """Change settings from now on, and keep what was learned.

        Open requests keep the features that they named. With its first prices, every feature that it has met is for
        sale.

        Args:
            settings: Any of `arms`, `explore`, `expire_after`, `default_reward`, `max_pending`, `half_life`, `budget`,
                `costs`, `reward_per_cost`, `baseline`, `holdout`, `sticky`, `caps`, `arm_costs`, `spend` and
                `spend_period`. None lifts one. A cap or a mean `spend` that changes is counted afresh.
        """
        with self._transactions:
            self._transactions.configure(settings)

    def warm_start(
        self,
        table: Any,
        arm: Name = "arm",
        reward: Name = "reward",
        *,
        rewards: Any = None,
        label: Name | None = None,
        loss: Any = None,
        drop: Sequence[Name] = (),
        arm_features: Any = None,
        kinds: Mapping[Any, str] | None = None,
        format: str | None = None,
        arms: int | None = None,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
        encoding: str | None = None,
    ) -> None:
        """Learn from past decisions: in a random order, or oldest first under a half-life.

        Where every arm's outcome is known, give `rewards` or `label` in the place of `arm` and `reward`.

        Other parameters are as in `evaluate` and `compare`.

        Args:
            table: A frame or a file, whose other columns are the context; or another agent's database or `log()`,
                which is taken whole.
            arm_features: A mapping from the arms to their features, or a frame whose index names them.
            kinds: Adds to the agent's own.
        """
        from sparsebandits.agent.logs.table_log import Layout  # spares Polars' import until it is needed
        from sparsebandits.agent.warm_start import History
        from sparsebandits.files.known_outcomes import Truth

        layout = Layout.checked(arm, reward, None, drop, kinds, decimal, dates)
        layout = layout._replace(truth=Truth(label, rewards, loss).checked())
        with self._transactions as state:
            history = History.read(state, table, layout, arm_features, encoding, format, arms)
            self._transactions.teach(history.taught(), len(history), undoable=not history.is_sure_to_finish())

    def predict(self, context: Any = None, arms: Any = None) -> dict[Name, Prediction]:
        """Each arm's expected reward and its uncertainty. Changes nothing, and needs no request.

        Parameters are as in `Agent.decide`.
        """
        with self._transactions.lock, one_thread:
            state = looking.as_of_now(self._transactions)
            return state.predict(batches.looked_at(state, context, arms))

    def predict_many(self, contexts: Any, arms: Any = None) -> "pl.DataFrame":
        """A column for each arm, of its expected reward in each row. Changes nothing.

        Parameters are as in `Agent.decide_many`.
        """
        with self._transactions.lock, one_thread:
            return batches.predict(looking.as_of_now(self._transactions), contexts, arms)

    def explain(self, context: Any = None, arms: Any = None) -> dict[Name, dict[Name, float]]:
        """For each arm, how far each feature moves its predicted reward, against that feature's usual values.

        An effect is the prediction, less its mean when that feature alone takes its values in up to 256 recent
        contexts. So curves count, and features that act together each get their joint effect. It describes the model,
        not causes, changes nothing, and covers the 256 most relevant features, the largest effect first.

        Parameters are as in `Agent.decide`.
        """
        transactions, by_feature = self._transactions, {}
        with transactions.lock, one_thread:
            state = looking.as_of_now(transactions)
            explainer = Explainer(state, batches.looked_at(state, context, arms))
        for name in explainer.features:
            with transactions.lock, one_thread:  # other threads get a turn between features
                if (effects := explainer.effects(looking.as_of_now(transactions), name)) is not None:
                    by_feature[name] = effects.tolist()
            time.sleep(0)
        return {
            arm: dict(sorted(((name, own[place]) for name, own in by_feature.items()), key=lambda pair: -abs(pair[1])))
            for place, arm in enumerate(explainer.arms)
        }

    def relevance(self) -> dict[Name, float]:
        """How much each feature matters, from 0 to 1, the highest first. For `auto` it is a probability."""
        with self._transactions.lock:
            return looking.as_of_now(self._transactions).relevance()

    def experts(self) -> dict[str, float]:
        """The experts that `auto` blends for this agent's problem, each with its weight now. The weights sum to 1."""
        with self._transactions.lock:
            state = looking.as_of_now(self._transactions)
            if (weights := getattr(state.loop.policy, "expert_weights", None)) is None:
                raise InputError(f"The policy {quoted(state.policy_name())} is one model. Only `auto` has experts.")
            return dict(weights())

    def lift(self, against: Name | None = None) -> Lift:
        """The agent's mean reward less a rival's for the same people, with an interval that holds at every look.

        It takes a `holdout`, or some `explore`. Only outcomes that have had time to arrive are counted.

        Args:
            against: The rival arm; by default the `baseline`, or with none a uniformly random arm.
        """
        return Overview(self._transactions).lift(None if against is None else clean_name(against, "an arm"))

    def segments(self) -> "pl.DataFrame":
        """Who gets what, in the latest decisions: a row for each of up to eight groups, and none while it is too early.

        A group has its `rule` in words, its `share` of the decisions, the `arm` that it mostly got, and how often that
        was `given`. Its `lift`, with `low` and `high`, is measured on other units than those that showed the group.
        """
        return as_frame(Overview(self._transactions).segments())

    def health(self) -> list[Finding]:
        """What is wrong with its rewards, features, calls, limits or disk. The list is empty when all is well."""
        return health_of(self._transactions)

    def spending(self) -> Spending:
        """What it has spent, what it was allowed to, and the reward that more money would bring."""
        return spending_of(self._transactions)

    def pending(self) -> list[str]:
        """The ids of the decisions that wait for a reward, oldest first."""
        with self._transactions.lock:
            state = looking.settled(self._transactions)
            return list(map(state.id_of, state.ledger.numbers()))

    def log(self) -> "pl.DataFrame":
        """A durable agent's decisions and warm starts, one row each, with a column for each feature of the context.

        `warm_start` and `evaluate` take it whole, or any choice of its rows. Other threads go on meanwhile.
        """
        from sparsebandits.agent.logs.frame import log_of  # spares Polars' import until it is needed

        if self._transactions.source is None:
            raise InputError("Only an agent from `Agent.open` keeps a log.")
        transactions = self._transactions
        with transactions.lock:
            live = looking.settled(transactions) if transactions.writer().journal else None
        return log_of(self._transactions.source, live, transactions.lock)

    def prune(self, before: dt.date | dt.timedelta | float) -> int:
        """Drop from the log the decisions made before this time, or this long ago, and say how many.

        Old warm starts and requests go too, and their values are overwritten in the file. What was learned stays, and
        so does `inspect`'s history. A decision that still waits can be rewarded as before. Other threads go on
        meanwhile. If a reader still has the old rows open, they are overwritten when it ends, or, if this program
        ends first, when the agent is next opened.

        Args:
            before: A date or datetime, an age as a timedelta, or Unix seconds.
        """
        return pruning.prune(self._transactions, before)

    def erase(self, unit: str | int) -> int:
        """Remove a unit's decisions from a durable agent's log and from its models, and say how many there were.

        The policy learns afresh from the log, and the file is written afresh, so other calls wait meanwhile. If the
        unit had rows that were pruned, all that was learned from pruned rows goes too.

        Args:
            unit: As it was given to `decide`.
        """
        return erasing.erase(self._transactions, clean_id(unit, "unit"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, pending decisions and random state included, to one file, atomically.

        Args:
            path: The file, which `load` reads. Going on from it equals never stopping, but that new ids differ.
        """
        if Path(path).is_file() and database.is_database(Path(path)):
            raise InputError(f"{path} is a database, and saving over it would lose its log. Choose another name.")
        with self._transactions.lock:
            relearning.if_due(self._transactions)
        write_atomically(Path(path), self._transactions.packed(), durable=True, private=True)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a durable agent's database, log included, to one sound file. Other threads go on meanwhile.

        Args:
            path: The copy.
        """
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
        vars(self).update(
            held, _transactions=_warmed(Transactions(unpack(stored) if isinstance(stored, bytes) else stored))
        )

    def __repr__(self) -> str:
        state = self._transactions.state
        counts = f"{state.ledger.issued:,} decisions, {state.ledger.waiting:,} pending"
        return f"<Agent {quoted(state.policy_name())}: {counts}>"


def _warmed(transactions: Transactions) -> Transactions:
    transactions.warm_up(transactions.state.loop.buyer() is not None)
    return transactions
