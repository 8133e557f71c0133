"""A table of past decisions, as rows that an agent can learn."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from sparsebandits.agent.frames import column_in
from sparsebandits.agent.history import History
from sparsebandits.agent.inputs import InputParser, clean_names
from sparsebandits.agent.state import AgentState
from sparsebandits.core import limits
from sparsebandits.core.cells import matched
from sparsebandits.core.contexts import Coded, Contexts
from sparsebandits.core.errors import listed, notices
from sparsebandits.core.records import Situation
from sparsebandits.core.seeds import stream
from sparsebandits.core.types import Name
from sparsebandits.features.encoder import Encoder
from sparsebandits.files.arms import read_arms
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.dates import Dates
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import Table
from sparsebandits.storage.events import HistoryColumns, HistoryRow

Spelling = tuple[Decimal | None, Dates | None]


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
        spelling: Spelling,
    ) -> None:
        features = _features_in(table, numbered, state.loop.encoder)
        kinds = _kinds_among(features, state.loop.encoder) | table.kinds(kinds)
        table = table.without(drop)
        arm, reward, encoder = table.find(arm), table.find(reward), state.loop.encoder
        # What the agent has met as levels is kept as text, and what it has met in a notation is read in that.
        known = {column: encoder.notations[name] for column, name in features.items() if name in encoder.notations}
        parser = ColumnParser(table, *spelling, kinds, known)
        parser.as_text = {column for column, name in features.items() if encoder.is_category(name)}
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
        if self.items is None and state.loop.takes_batches(self.arms):
            self.columns = self._as_columns()
        self.check(state, plays if self.items is None else {None: len(self)})

    def __len__(self) -> int:
        return len(self.played)

    def __iter__(self) -> Iterator[HistoryRow]:
        rows = self.frame[self.order].iter_rows() if self.names else [()] * len(self)
        for cells, played, reward in zip(rows, self.played[self.order].tolist(), self.rewards[self.order], strict=True):
            context = np.array(cells, dtype=np.float64) if self.is_vector else dict(zip(self.names, cells, strict=True))
            features = None if self.items is None else self.items[played : played + 1]
            yield HistoryRow(Situation(context, [self.arms[played]], features), reward, self.features_read)

    def _as_columns(self) -> HistoryColumns:
        """Arms are numbered as they come, which is how a replay finds them."""
        columns = {name: column_in(cells, name) for name, cells in zip(self.names, self.frame, strict=True)}
        (arms, played), _ = Coded([*self.arms], self.played[self.order]).counted()
        contexts = Contexts(columns, len(self)).take(self.order)
        return HistoryColumns(contexts, arms, played, self.rewards.to_numpy()[self.order])  # type: ignore[arg-type]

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
        known = [column for column, name in features.items() if is_open or name in encoder.features]
        self.frame = parser.features(known)
        self.notations = {features[column]: found for column, found in parser.notations.items() if column in known}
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
