"""A table of past decisions, as rows that an agent can learn."""

import itertools
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sparsebandits import registry
from sparsebandits.agent.checks import check_widths
from sparsebandits.agent.inputs import InputParser, clean_names
from sparsebandits.agent.log_frame import entries_in, feature_of, is_log
from sparsebandits.agent.state import AgentState
from sparsebandits.core import limits
from sparsebandits.core.cells import matched
from sparsebandits.core.errors import InputError, listed, notices, quoted, warn_once
from sparsebandits.core.policy import BuyingPolicy
from sparsebandits.core.records import JOINT_MODEL, Situation, records_in
from sparsebandits.core.seeds import stream
from sparsebandits.core.types import Name
from sparsebandits.features.encoder import Encoder
from sparsebandits.files.arms import read_arms
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.tables import Table, read_table
from sparsebandits.storage.database import is_database
from sparsebandits.storage.events import Lesson
from sparsebandits.storage.history import Entry

# Past this many rows a warm start takes long enough to be interrupted.
_QUICK_ROWS = 1000


class History(ABC):
    """Past decisions, checked in full before any of them is learned. `kinds` are those that were given."""

    kinds: dict[Name, str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Lesson]: ...

    def is_sure_to_finish(self, state: AgentState) -> bool:
        """Whether nothing can stop it half-way: no Ctrl-C, no plug-in's refusal, no limit that was not checked."""
        settings = state.settings
        return len(self) <= _QUICK_ROWS and settings.half_life is None and registry.is_built_in(settings.policy)

    def check(self, state: AgentState, plays: Mapping[Name | None, int]) -> None:
        """Refuse what the agent could not take. `plays` counts the rows of each arm; None, of those with features."""
        loop = state.loop
        for name, kind in self.kinds.items():
            if loop.encoder.has_guessed(name) or loop.encoder.kinds.get(name, kind) != kind:
                raise InputError(f"{quoted(name)} has been met, so its kind is settled. Give `kinds` to a new agent.")
        tried = list(itertools.islice(self, _QUICK_ROWS))
        check_widths(state, [lesson.situation for lesson in tried])
        rewards: Counter[int] = Counter()
        if state.settings.half_life is None:  # else old rows make room as they fade
            for place, (arm, count) in enumerate(plays.items()):
                model = JOINT_MODEL if arm is None else loop.encoder.model_of(arm)
                rewards[len(loop.encoder.arm_numbers) + place if model is None else model] += count
        loop.check_room([(lesson.situation, loop.reading_of(lesson.features_read)) for lesson in tried], rewards)


def history_in(
    state: AgentState, source: Any, arm: Name, reward: Name, drop: Sequence[Name], items: Any, kinds: Any
) -> History:
    """The rows of a table, or of an agent's log."""
    if isinstance(source, str | os.PathLike) and is_database(Path(source)):
        raise InputError(f"{source} is a database. A warm start takes a table, such as `Agent.load(path).log()`.")
    if not isinstance(items, Mapping | None):
        raise InputError("`arm_features` must map each arm to its features.")
    table = read_table(source, [arm, reward])
    if not is_log(table):
        numbered = not hasattr(source, "columns") and hasattr(source, "shape")
        return TableRows(state, table, numbered, arm, reward, drop, items, kinds)
    if items or arm != "arm":
        raise InputError("An agent's log has its own arms and their features, so it takes no `arm` or `arm_features`.")
    return LoggedRows(state, table, reward, drop, kinds)


class LoggedRows(History):
    """The rows of an agent's log that have a reward, in their order."""

    def __init__(self, state: AgentState, table: Table, reward: Name, drop: Sequence[Name], kinds: Any) -> None:
        self.kinds = {feature_of(column): kind for column, kind in table.kinds(kinds).items()}
        entries = entries_in(table, reward, drop)[0]
        self.lessons = [_lesson(state, entry, entry.reward) for entry in entries if entry.reward is not None]
        if not self.lessons:
            raise InputError(f"{table.source} has no row with a reward.")
        if unsettled := len(entries) - len(self):
            notices.info(f"Left out {unsettled:,} decisions that have no reward.")
        situations = [lesson.situation for lesson in self.lessons]
        check_widths(state, situations)
        self.check(state, Counter(s.arms[0] if s.arms and s.arm_features is None else None for s in situations))

    def __len__(self) -> int:
        return len(self.lessons)

    def __iter__(self) -> Iterator[Lesson]:
        return iter(self.lessons)


def _lesson(state: AgentState, entry: Entry, reward: float) -> Lesson:
    """Under prices only what is there was read, and only a policy that buys can take what is not for sale."""
    (offered, place), read = entry.offered(), entry.read()
    situation = offered.among([place])
    if state.loop.problem.is_priced:
        read = state.names_given(situation) if read is None else read
        if not isinstance(state.loop.policy, BuyingPolicy):
            for record in records_in(situation):
                for name in record.keys() - state.loop.encoder.features.keys():
                    warn_once(f"{quoted(name)} is ignored, since this policy takes only the agent's `features`.")
                    del record[name]  # type: ignore[attr-defined]
    return Lesson(situation, reward, read, entry.slot)


class TableRows(History):
    """A table of contexts, arms and rewards. If it is `numbered`, it was an array."""

    def __init__(
        self,
        state: AgentState,
        table: Table,
        numbered: bool,
        arm: Name,
        reward: Name,
        drop: Sequence[Name],
        items: Any,
        kinds: Any,
    ) -> None:
        features = _features_in(table, numbered, state.loop.encoder)
        kinds = _kinds_among(features, state.loop.encoder) | table.kinds(kinds)
        table = table.without(drop)
        arm, reward, parser = table.find(arm), table.find(reward), ColumnParser(table, kinds=kinds)
        offered = clean_names(items, "arm", limits.ARMS) if items else []
        self._read_outcomes(parser, arm, reward, list(dict.fromkeys(state.known_arms() + offered)))
        context = [column for column in table.frame.columns if column not in (arm, reward)]
        self._read_context(state, parser, {column: features[column] for column in context})

        # A matrix of arms counts on from a context vector, so an array's rows must then stay vectors.
        self.is_vector = numbered and bool(self.names) and all(kind == pl.Float64 for kind in self.frame.dtypes)
        self.items = self._features_of_arms(state, items) if items else None
        self.is_vector &= isinstance(self.items, np.ndarray)
        self.features_read = self._features_read(state)
        # A table is often sorted, which would mislead whatever learns as it goes. Only a half-life needs its order.
        is_timed = state.settings.half_life is not None
        self.order = np.arange(len(self)) if is_timed else stream(0, "warm start").permutation(len(self))
        plays = dict[Name | None, int](zip(self.arms, np.bincount(self.played).tolist(), strict=False))
        self.check(state, plays if self.items is None else {None: len(self)})

    def __len__(self) -> int:
        return len(self.played)

    def __iter__(self) -> Iterator[Lesson]:
        rows = self.frame[self.order].iter_rows() if self.names else [()] * len(self)
        for cells, played, reward in zip(rows, self.played[self.order].tolist(), self.rewards[self.order], strict=True):
            context = np.array(cells, dtype=np.float64) if self.is_vector else dict(zip(self.names, cells, strict=True))
            features = None if self.items is None else self.items[played : played + 1]
            yield Lesson(Situation(context, [self.arms[played]], features), reward, self.features_read)

    def _read_outcomes(self, parser: ColumnParser, arm: str, reward: str, known: list[Name]) -> None:
        self.arms, self.played = read_arms(parser, arm, known, required=True)
        self.rewards = parser.numbers(reward, "A reward must be a number.")
        if (absent := self.rewards.is_null()).any():
            raise parser.table.fault(reward, absent, "Every row needs one; leave out those that have none.")
        if known and (new := sorted(set(self.arms).difference(known), key=str)):
            notices.warning(f"The table has arms that the agent does not offer by default: {listed(new)}.")

    def _read_context(self, state: AgentState, parser: ColumnParser, features: dict[str, Name]) -> None:
        """Under prices a column that the agent does not know could never be read, so it is left out."""
        encoder, is_open = state.loop.encoder, not state.loop.problem.is_priced
        if not is_open and (strangers := [c for c, name in features.items() if name not in encoder.features]):
            notices.warning(f"Left out {listed(strangers)}. To learn from what will be in hand, give it a cost of 0.")
        self.frame = parser.features([c for c, name in features.items() if is_open or name in encoder.features])
        self.names = [features[column] for column in self.frame.columns]
        self.kinds = {features[column]: parser.kinds[column] for column in self.frame.columns if column in parser.kinds}

    def _features_of_arms(self, state: AgentState, items: Mapping[Any, Any]) -> Any:
        """A record or a row for each of `arms`. One that `items` lacks has all its features missing."""
        settings = state.settings
        parser = InputParser(settings.features, set(settings.features or ()) if state.loop.problem.is_priced else None)
        offer = parser.situation(np.zeros(len(self.names)) if self.is_vector else None, items, None)
        given: Any = offer.arm_features
        by_arm = dict(zip(offer.arms or (), given, strict=True))
        if lacking := [arm for arm in self.arms if arm not in by_arm]:
            notices.warning(f"`arm_features` lacks these arms, whose features count as missing: {listed(lacking)}.")
        if isinstance(given, list):
            return [by_arm.get(arm, {}) for arm in self.arms]
        return np.array([by_arm.get(arm, np.full(given.shape[1], np.nan)) for arm in self.arms])

    def _features_read(self, state: AgentState) -> list[Name] | None:
        """Under prices, a feature that neither the table nor the arms have is unread."""
        declared = state.loop.encoder.names
        if not state.loop.problem.is_priced:
            return None
        given = set(self.names)
        if isinstance(self.items, np.ndarray):
            given.update(declared[: len(self.names) * self.is_vector + self.items.shape[1]])
        else:
            given.update(*self.items or ())
        return [name for name in declared if name in given]


def _features_in(table: Table, numbered: bool, encoder: Encoder) -> dict[str, Name]:
    """The feature that each column stands for."""
    columns = table.frame.columns
    names = matched([int(column) if numbered else column for column in columns], encoder.names)
    return dict(zip(columns, names.values(), strict=True))


def _kinds_among(features: dict[str, Name], encoder: Encoder) -> dict[str, str]:
    """The kinds that the agent already has for these columns."""
    known = matched(list(features.values()), list(encoder.kinds))
    return {column: encoder.kinds[known[name]] for column, name in features.items() if known[name] in encoder.kinds}
