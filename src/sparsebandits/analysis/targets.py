"""The policies that a log can be asked about."""

import contextlib
import copy
import dataclasses
import inspect
import math
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsebandits import registry
from sparsebandits.agent import looking, relearning
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.logs.log import Log, Logged, as_record
from sparsebandits.agent.logs.table_log import TableLog
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.analysis.wants import wants
from sparsebandits.core.cells import level_of, matched
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, listed, notices, quoted, refusal, unknown
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Indices, Mask, Name, Vector
from sparsebandits.exploration.distributions import best_of, even, with_floor
from sparsebandits.loop import many
from sparsebandits.loop.loop import Loop
from sparsebandits.trees.tree import PolicyTree, splits_in

# The most played arms are told from so many rows.
_SINGLE_ARMS, _COUNTED_ROWS = 10, 5000
_FIXED = "fixed:"
# A feature that is rated lower hardly moves a choice, and a policy may read it only because it can.
_RELEVANT = 0.2


class Acting(NamedTuple):
    """A probability for each offered arm. `cost` is NaN where it read what the logger did; it may be `lacking` more."""

    probabilities: Vector
    cost: float = math.nan
    lacking: Sequence[Name] = ()


class Target(ABC):
    """Gives each arm of a logged situation a probability."""

    label: str

    def trained(self, log: Log, rows: Indices) -> "Target":
        """This target, ready to be scored on all rows but these."""
        return self

    def unseen(self, log: Log) -> Mask:
        """The rows that it had not learned from beforehand."""
        return np.ones(len(log), dtype=bool)

    def remarks(self, log: Log) -> list[str]:
        """What a reader should know of how it is judged on this log."""
        return []

    @abstractmethod
    def choice(self, row: Logged) -> Acting | None:
        """What it would do; None if it cannot act here."""

    def choices(self, contexts: Contexts, arms: list[Name]) -> Acting | None:
        """The same for many plain rows at once, with rounds × arms of probabilities; None if it must go by rows."""
        return None


class UniformTarget(Target):
    """Every offered arm alike."""

    label = "uniform"

    def choice(self, row: Logged) -> Acting:
        return Acting(even(row.situation.size()), 0.0)

    def choices(self, contexts: Contexts, arms: list[Name]) -> Acting:
        return Acting(np.tile(even(len(arms)), (len(contexts), 1)), 0.0)


class Rule(Target):
    """A user's function of the context and the arms, which returns an arm."""

    def __init__(self, rule: Callable[[Any, Any], Any]) -> None:
        self.rule, self.label = rule, str(getattr(rule, "__name__", type(rule).__name__))
        try:
            inspect.signature(rule).bind(None, None)
        except TypeError:
            raise InputError(f"{quoted(self.label)} must take two arguments, as in rule(context, arms).") from None

    def choice(self, row: Logged) -> Acting:
        situation = row.situation
        context, names, features = (
            situation.context if row.given is None else row.given,
            situation.arms,
            situation.arm_features,
        )
        arms: Any = features if names is None else list(names)
        if names is not None and features is not None:
            arms = dict(zip(names, features, strict=True))
        context = {} if context is None else copy.copy(context)
        try:
            arm = self.rule(context, arms)
        except KeyError as error:
            known = listed(context if isinstance(context, dict) else (), 12) or "no names"
            raise InputError(f"{quoted(self.label)} asked for {error}, in a row whose context has {known}.") from error
        offered: list[Any] = list(range(situation.size()) if names is None else names)
        if not isinstance(arm, str | int | np.integer) or arm not in offered:
            raise InputError(f"{quoted(self.label)} returned {quoted(repr(arm))}, but the arms were {offered[:8]}.")
        probabilities = np.zeros(len(offered))
        probabilities[offered.index(arm)] = 1.0
        return Acting(probabilities)


class TreeTarget(Target):
    """A policy tree. It reads a table's cells as they were typed, but its dates as they were understood."""

    def __init__(self, tree: PolicyTree, label: str, log: Log) -> None:
        self.tree, self.label, self.features, self.is_priced = tree, label, log.features, bool(tree.cost)
        questions = [split.question for split in splits_in(tree._root)]
        self.dated = {str(own.feature) for own in questions if own.part not in ("number", "text")}
        self.asked = list(dict.fromkeys(own.feature for own in questions))
        if log.arms and set(map(str, tree._walk(None, None)[0].arms)).isdisjoint(map(str, log.arms)):
            raise InputError(f"The tree {quoted(label)} knows none of the log's arms.")
        if isinstance(log, TableLog) and (absent := [n for n in self.asked if str(n) not in log.given.columns]):
            raise InputError(f"The tree {quoted(label)} asks about {listed(absent)}, which the log lacks.")

    def remarks(self, log: Log) -> list[str]:
        return [f"If {quoted(self.label)} was fitted on these rows, its estimates are too high."]

    def choice(self, row: Logged) -> Acting | None:
        context = as_record(row.situation.context, self.features)
        if row.given is not None:
            context = row.given | {name: context.get(name) for name in self.dated}
        (leaf, path), offered = self.tree._walk(context, None), [*map(str, row.situation.arms or ())]
        if (arm := next((str(arm) for arm in leaf.arms if str(arm) in offered), None)) is None:
            return None
        lacking = [name for split in path for name in split.buys if row.read is not None and name not in row.read]
        cost = sum(split.cost for split in path) if self.is_priced or not path else math.nan
        return Acting(np.eye(1, len(offered), offered.index(arm))[0], cost, lacking)


class FixedArm(Target):
    """Always one arm. Rows in which it was not on offer say nothing of it."""

    def __init__(self, name: str, log: Log) -> None:
        if not log.arms:
            raise InputError("This log's arms have no names. Judge a function that returns a position instead.")
        found: list[Name] = [arm for arm in log.arms if arm == name] or [arm for arm in log.arms if str(arm) == name]
        if not found and len(found := [arm for arm in log.arms if level_of(str(arm)) == level_of(name)]) == 1:
            notices.warning(f"Took {quoted(name)} for the log's arm {quoted(found[0])}.")
        if len(found) != 1:
            raise unknown("arm", name, log.arms)
        self.arm = found[0]
        self.label = f"{_FIXED}{self.arm}"

    def choice(self, row: Logged) -> Acting | None:
        if self.arm not in (offered := row.situation.arms or ()):
            return None
        probabilities = np.zeros(len(offered))
        probabilities[offered.index(self.arm)] = 1.0
        return Acting(probabilities, 0.0)

    def choices(self, contexts: Contexts, arms: list[Name]) -> Acting:
        return Acting(np.tile([float(arm == self.arm) for arm in arms], (len(contexts), 1)), 0.0)


def single_arms(log: Log) -> list[Target]:
    """Each of the most played arms for everybody, where they have names."""
    rows = np.unique(np.linspace(0, len(log) - 1, _COUNTED_ROWS).astype(np.intp))
    plays = Counter(str(arm) for row in log.as_played(rows) for arm in row.situation.arms or ())
    return [FixedArm(name, log) for name, _ in plays.most_common(_SINGLE_ARMS)]


class LoopTarget(Target):
    """A loop that decides, and is never told a reward of the rows that it is scored on.

    Its bonuses for seldom played arms would so never be spent. So it is judged by what it would `exploit`.
    """

    loop: Loop

    def probabilities(self, offer: Offer) -> Vector:
        """The probabilities for an encoded offer."""
        if self.loop.policy.is_judged_greedy and (predicted := self.loop.policy.predict(offer)) is not None:
            return self.exploiting(predicted[0]).probabilities
        return np.array(self.loop.probabilities(offer))

    def choices(self, contexts: Contexts, arms: list[Name]) -> Acting | None:
        if self.loop.policy.is_judged_greedy and self.loop.takes_batches(arms):
            means = many.predict_many(self.loop, contexts, arms)
            return None if means is None else self.exploiting(means)
        return None

    def exploiting(self, means: Vector) -> Acting:
        """The best of these predictions, but for its exploration floor."""
        return Acting(with_floor(best_of(means), self.loop.explore))


class Learner(LoopTarget):
    """A named policy, which learns from some of the log's rows."""

    def __init__(self, spec: Any, label: str, log: Log, seed: int) -> None:
        self.spec, self.label = registry.resolve("policy", spec), label
        try:
            self.loop = Loop(registry.build("policy", self.spec), Problem(), log.features, seed, kinds=log.kinds)
            self.loop.encoder.notations.update(log.notations)
        except InputError as error:
            raise refusal(f"The policy {quoted(label)}", error) from None

    def trained(self, log: Log, rows: Indices) -> "Learner":
        taught = copy.deepcopy(self)
        if len(rows) and log.contexts is not None and self.loop.takes_batches(log.arms):
            taught.loop.outliers.expect(log.rewards[rows].tolist())
            many.teach_many(taught.loop, log.contexts.take(rows), log.arms, log.played[rows], log.rewards[rows])
            return taught
        played, rewards = log.played[rows].tolist(), log.rewards[rows].tolist()
        for row, arm, reward in zip(log.situations(rows), played, rewards, strict=True):
            taught.loop.teach(row.situation, arm, reward, row.read, row.slot)
        return taught

    def remarks(self, log: Log) -> list[str]:
        is_partial = log.costs is not None
        return [f"{quoted(self.label)} is judged with the features that the logger read, at their cost."] * is_partial

    def choice(self, row: Logged) -> Acting:
        return Acting(self.probabilities(self._offer(row)))

    def values(self, row: Logged) -> Vector:
        """Its prediction for each arm."""
        predicted = self.loop.policy.predict(self._offer(row))
        assert predicted is not None
        return predicted[0]

    def _offer(self, row: Logged) -> Offer:
        return self.loop.preview(row.situation, wants(self.loop, row).reading, row.slot)


class SavedAgent(LoopTarget):
    """An agent as it stands. It is not scored on the decisions of its own that it has learned from."""

    def __init__(self, state: AgentState, label: str, log: Log) -> None:
        self.loop, self.state, self.label = state.loop, state, label
        encoder = self.loop.encoder
        rated = self.loop.policy.relevance()
        self.relevant = np.ones(len(encoder.names), dtype=bool) if rated is None else np.asarray(rated) >= _RELEVANT
        if encoder.arm_numbers and log.arms and set(encoder.known_arms()).isdisjoint(log.arms):
            raise InputError(f"The agent {quoted(label)} knows none of the log's arms.")
        columns: list[Name] = list(log.frame.columns) if isinstance(log, TableLog) else []
        self.names = matched(columns, encoder.names)
        if log.names and encoder.names and encoder.features.keys().isdisjoint(log.names):
            raise InputError(f"The agent {quoted(label)} knows none of the log's features, {listed(log.names)}.")
        if columns and encoder.names and not encoder.features.keys() & self.names.values():
            raise InputError(f"The agent {quoted(label)} knows none of the log's columns.")

    def trained(self, log: Log, rows: Indices) -> "SavedAgent":
        return copy.deepcopy(self)

    def unseen(self, log: Log) -> Mask:
        numbers = [self.state.find(id) for id in log.ids] or [None] * len(log)
        return np.array([number is None or self.state.ledger.holder(number) is not None for number in numbers])

    def remarks(self, log: Log) -> list[str]:
        label, encoder = quoted(self.label), self.loop.encoder
        found = [] if log.ids else [f"If {label} has learned from these rows, its estimates are too high."]
        relied_on = [name for name, is_relevant in zip(encoder.names, self.relevant, strict=True) if is_relevant]
        in_context = [name for name in relied_on if encoder.contexts and encoder.contexts.has_met(name)]
        if self.names and (absent := [name for name in in_context if name not in self.names.values()]):
            found.append(f"The log has no column for {listed(absent)}, so {label} is judged without them.")
        return found

    def choices(self, contexts: Contexts, arms: list[Name]) -> Acting | None:
        columns = {self.names.get(name, name): column for name, column in contexts.columns.items()}
        return super().choices(Contexts(columns, len(contexts)), arms)

    def choice(self, row: Logged) -> Acting:
        if self.names and isinstance(context := row.situation.context, dict):
            context = {self.names[name]: cell for name, cell in context.items()}
            row = row._replace(situation=dataclasses.replace(row.situation, context=context))
        reading, cost, lacking = wants(self.loop, row)
        probabilities = self.probabilities(self.loop.preview(row.situation, reading, row.slot))
        return Acting(
            probabilities, cost, [self.loop.encoder.names[feature] for feature in lacking[self.relevant[lacking]]]
        )


def is_rule(given: Any) -> bool:
    """Whether a target is a plain function."""
    return callable(given) and not isinstance(given, Policy | type)


def is_tree(given: Any) -> bool:
    """Whether a target is a policy tree, or its file."""
    return isinstance(given, PolicyTree) or (isinstance(given, str | os.PathLike) and _is_tree_file(str(given)))


def _is_tree_file(name: str) -> bool:
    with contextlib.suppress(OSError, ValueError), Path(name).open("rb") as file:
        return not name.startswith(_FIXED) and b"policy tree" in file.read(100)
    return False


def state_of(given: Any) -> AgentState | None:
    """A copy of an agent's state, where this is an agent or its file."""
    if isinstance(given, Agent):
        with given._transactions.lock:
            return Transactions(looking.as_of_now(given._transactions)).copied()
    if is_tree(given):
        return None
    is_name = not isinstance(given, str) or given.startswith(_FIXED) or given in registry.names("policy")
    if isinstance(given, os.PathLike) or (not is_name and (Path(given).exists() or "." in given)):
        return looking.as_of_now(Transactions(relearning.loaded(Path(given))))
    return None


def target_for(given: Any, state: AgentState | None, log: Log, seed: int) -> Target:
    """A target from a policy's name, spec or object, from "fixed:ARM", from a rule, or from an agent's `state_of`."""
    if state is not None:
        return SavedAgent(state, "agent" if isinstance(given, Agent) else Path(given).name, log)
    if isinstance(given, PolicyTree):
        return TreeTarget(given, "tree", log)
    if is_tree(given):
        return TreeTarget(PolicyTree.load(given), Path(given).name, log)
    if isinstance(given, Mapping) and not isinstance(inner := given.get("type", ""), str) and len(given) == 2:
        (target := target_for(inner, state_of(inner), log, seed)).label = str(given.get("label"))
        return target
    if isinstance(given, Mapping):
        spec = {key: value for key, value in given.items() if key != "label"}
        return Learner(spec, str(given.get("label", given.get("type"))), log, seed)
    if is_rule(given):
        return Rule(given)
    if given == "uniform":
        return UniformTarget()
    if isinstance(given, str) and given.startswith(_FIXED):
        return FixedArm(given.removeprefix(_FIXED), log)
    return Learner(given, given if isinstance(given, str) else type(given).__name__, log, seed)
