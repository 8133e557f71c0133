"""A log of past decisions, and the plainest source of one: a table."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sparsebandits.agent.frames import column_in
from sparsebandits.agent.state import AgentState
from sparsebandits.analysis.estimators import PLAIN
from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, level_of, matched
from sparsebandits.core.contexts import Contexts, is_ragged
from sparsebandits.core.errors import InputError
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Indices, Name, Vector
from sparsebandits.files.arms import read_arms
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.dates import Dates
from sparsebandits.files.notation import Notation
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import Table
from sparsebandits.numerics.intervals import Interval

_MOST_ARMS = 10_000


class Logged(NamedTuple):
    """What was on offer in a row, the features that were read where not all were, and its place on the page.

    `bought` are those of the features read that were not in hand. `given` is the context as a user would know it.
    """

    situation: Situation
    read: list[Name] | None = None
    slot: int = 0
    bought: list[Name] | None = None
    given: Any = None


class Log(ABC):
    """For each row, the position of the played arm in its offer, that arm's probability, and its reward."""

    played: Indices
    probabilities: Vector
    rewards: Vector
    #: Every named arm, and the features that were declared to the agent that made the log.
    arms: list[Name]
    features: Sequence[Name] = ()
    #: All its features, where another program has named them.
    names: Sequence[Name] = ()
    kinds: dict[Any, str]
    notations: Mapping[Name, Notation] = {}
    ids: Sequence[str] = ()
    sampling = PLAIN
    #: What each row's features cost, where any did, and the reward that a unit of that is worth.
    costs: Vector | None = None
    reward_per_cost: float | None = None
    remarks: list[str]

    def __len__(self) -> int:
        return len(self.rewards)

    def reward_range(self) -> tuple[float, float]:
        """The least and the most that a reward is taken to be: those seen, or 0 and 1 where all were one of those."""
        low, high = float(self.rewards.min()), float(self.rewards.max())
        return (0.0, 1.0) if low == high and low in (0, 1) else (low, high)

    def possible(self, interval: Interval) -> Interval:
        """The interval, cut to the range of the rewards."""
        return interval.within(*self.reward_range())

    @functools.cached_property
    def contexts(self) -> Contexts | None:
        """The contexts as columns, if every row is a plain decision among all the `arms`."""
        found = []
        for situation, read, slot, _, _ in self.situations(np.arange(len(self))):
            if read is not None or slot or situation.arms != self.arms or situation.arm_features is not None:
                return None
            found.append(situation.context)
        return Contexts.of(found) if set(map(type, found)) == {dict} and not is_ragged(found) else None

    @abstractmethod
    def situations(self, rows: Indices) -> Iterator[Logged]:
        """What was on offer in these rows."""


class TableLog(Log):
    """A table with a column each for the arm, reward and probability. Every arm in it was on offer in every row."""

    def __init__(
        self,
        table: Table,
        arm: Name,
        reward: Name,
        probability: Name,
        drop: Sequence[Name],
        decimal: Decimal | None,
        dates: Dates | None,
        kinds: Mapping[Name, str],
        agents: Sequence[AgentState],
        has_rules: bool,
    ) -> None:
        """The arms and kinds of `agents` that are to be judged hold for the table too. Rules get its cells as typed."""
        try:
            arm, reward, probability = table.find(arm), table.find(reward), table.find(probability)
        except InputError as error:
            raise InputError(f"{error} Name the log's columns with --arm, --reward and --probability.") from None
        if len({arm, reward, probability} - {table.find(name) for name in drop}) < 3:
            raise InputError("The arm, reward and probability must be three different columns, none of them dropped.")
        theirs = {name: kind for agent in agents for name, kind in agent.loop.encoder.kinds.items()}
        columns = matched(list(theirs), table.frame.columns)
        self.kinds = {str(columns[name]): kind for name, kind in theirs.items()} | table.kinds(kinds)
        table = table.without(drop)
        parser = ColumnParser(table, decimal, dates, self.kinds)
        settled = parser.numbers(reward, "A reward must be a number.").is_not_null()
        if not settled.any():
            raise InputError(f"{table.source} has no row with a reward.")
        self.remarks = unsettled(len(settled) - int(settled.sum()), len(settled))
        table = table.keep(settled)
        parser, features = ColumnParser(table, decimal, dates, self.kinds), table.frame.columns
        for encoder in (agent.loop.encoder for agent in agents):
            for column, name in zip(features, matched(features, encoder.names).values(), strict=True):
                parser.as_text |= {column} if encoder.is_category(name) else set()
                parser.notations |= {column: encoder.notations[name]} if name in encoder.notations else {}
        declared = list(dict.fromkeys(name for agent in agents for name in agent.known_arms()))
        self.arms, self.played = read_arms(parser, arm, declared, required=True)
        limits.at_most("arms in the log", len(self.arms), _MOST_ARMS)
        probabilities = parser.numbers(probability, "A probability must be a number.")
        if (bad := ~((probabilities > 0) & (probabilities <= 1)).fill_null(False)).any():
            raise table.fault(probability, bad, "A probability must be above 0 and at most 1.")
        self.probabilities, self.rewards = probabilities.to_numpy(), parser.numbers(reward).to_numpy()
        context = [name for name in table.frame.columns if name not in (arm, reward, probability)]
        self.frame = parser.features(context)
        self.given = pl.DataFrame([_as_typed(parser, name) for name in context * has_rules])
        self.contexts = Contexts({cells.name: column_in(cells, cells.name) for cells in self.frame}, len(self))

    def situations(self, rows: Indices) -> Iterator[Logged]:
        contexts: Any = self.frame[rows].iter_rows(named=True) if self.frame.width else [{}] * len(rows)
        given = self.given[rows].iter_rows(named=True) if self.given.width else [None] * len(rows)
        return (Logged(Situation(cells, self.arms), given=typed) for cells, typed in zip(contexts, given, strict=True))


def _as_typed(parser: ColumnParser, name: str) -> pl.Series:
    """A frame's column as it is. A text file's as numbers if it is of numbers, and else in its own spelling."""
    column = parser.table.frame[name]
    if parser.table.separator is None or name in parser.categories:
        return column
    values, spellings = parser.values(name), set(map(level_of, column.drop_nulls().unique())) - MISSING
    return column if values.dtype == pl.String or spellings <= {"yes", "no"} else values


def unsettled(count: int, total: int) -> list[str]:
    """The remark on decisions that have no reward."""
    if not count:
        return []
    return [
        f"{count:,} of {total:,} decisions have no reward and are left out. "
        "If rewards of some kinds go missing more often, the estimates are biased."
    ]
