"""A table of past decisions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sparsebandits.agent.frames import column_in
from sparsebandits.agent.logs import outcomes, units
from sparsebandits.agent.logs.log import Columns, Log, Logged
from sparsebandits.agent.state import AgentState
from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, clean_kinds, level_of, matched
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, listed, notices, quoted
from sparsebandits.core.records import Situation
from sparsebandits.core.types import DefaultReward, Indices, Name
from sparsebandits.files.arms import read_arms
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.dates import Dates
from sparsebandits.files.known_outcomes import Truth
from sparsebandits.files.notation import Notation
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import Table
from sparsebandits.registry import checked, several

_MOST_ARMS = 10_000


class Layout(NamedTuple):
    """What a user says of a log's columns. With no `probability`, the log is to be learned from, and not judged on."""

    arm: Name
    reward: Name
    probability: Name | None
    drop: Sequence[Name]
    kinds: Mapping[Name, str]
    decimal: Decimal | None
    dates: Dates | None
    #: Arms that are known apart from the agents'.
    offered: Sequence[Name] = ()
    #: Whether the cells are also wanted as they were typed, as by a user's rule.
    keeps_typed: bool = False
    default_reward: DefaultReward = "auto"
    unit: Name | None = None
    #: Where every arm's outcome is known, in the place of an arm and a reward.
    truth: Truth | None = None

    @classmethod
    def checked(
        cls, arm: Name, reward: Name, probability: Name | None, drop: Any, kinds: Any, decimal: Any, dates: Any
    ) -> "Layout":
        """From a caller's arguments."""
        spelling = checked("decimal", decimal, Decimal | None), checked("dates", dates, Dates | None)
        return cls(arm, reward, probability, several(drop), clean_kinds(kinds), *spelling)


class TableLog(Log):
    """Every arm in it was on offer in every row, and its other columns are the context.

    It is read as the `agents` know their features and arms to be written. If it is `numbered`, it was an array.
    """

    is_timed = False

    def __init__(self, table: Table, numbered: bool, layout: Layout, agents: Sequence[AgentState]) -> None:
        arm, reward, *probability = roles = _roles(table, layout)
        given, whole = (
            table.kinds(layout.kinds),
            table.frame.select(pl.nth([n for n, c in enumerate(table.frame.columns) if c not in roles])),
        )
        unit = None if layout.unit is None else table.find(layout.unit)
        if unit in roles:
            raise InputError("The unit must be another column than the arm, the reward and the probability.")
        table = table.without(dict.fromkeys([*map(table.find, layout.drop), *filter(None, [unit])]))
        context = [column for column in table.frame.columns if column not in roles]
        parser, named = _parser(table, numbered, layout, given, agents)
        blanked = parser.numbers(reward, "A reward must be a number.").to_numpy()
        rewards, self.remarks, _ = outcomes.of_table(blanked, layout.default_reward)
        if not (is_known := rewards == rewards).any():
            raise InputError(f"{table.source} has no row with a reward.")
        if not is_known.all():
            parser, named = _parser(table := table.keep(pl.Series(is_known)), numbered, layout, given, agents)
        declared = list(dict.fromkeys([*(name for agent in agents for name in agent.known_arms()), *layout.offered]))
        self.arms, self.played = read_arms(parser, arm, declared, required=True)
        if probability:
            limits.at_most("arms in the log", len(self.arms), _MOST_ARMS)
            found = parser.numbers(probability[0], "A probability must be a number.")
            if (bad := ~((found > 0) & (found <= 1)).fill_null(False)).any():
                raise table.fault(probability[0], bad, "A probability must be above 0 and at most 1.")
            self.probabilities, named = found.to_numpy(), {column: column for column in context}
            self._find_units(whole.filter(is_known) if whole.width else whole, unit)
        else:
            if declared and (new := sorted(set(self.arms).difference(declared), key=str)):
                notices.warning(f"The table has arms that the agent does not offer by default: {listed(new)}.")
            context = _readable(agents[0], context, named)
        self.rewards = rewards[is_known]
        self._read_context(parser, context, named, numbered, layout)
        self.columns = Columns(self._contexts(), self.played, True)

    def _read_context(
        self, parser: ColumnParser, context: list[str], named: dict[str, Name], numbered: bool, layout: Layout
    ) -> None:
        self.frame = parser.features(context)
        self.is_numeric_array = numbered and set(self.frame.dtypes) == {pl.Float64}
        #: The feature that each of the frame's columns stands for.
        self.named = {column: named[column] for column in self.frame.columns}
        self.kinds = {name: parser.kinds[column] for column, name in self.named.items() if column in parser.kinds}
        self.notations = {named[column]: found for column, found in parser.notations.items() if column in context}
        self.given = pl.DataFrame([_as_typed(parser, name) for name in context * layout.keeps_typed])
        self.raw = parser.table.frame

    def _contexts(self) -> Contexts:
        return Contexts({name: column_in(self.frame[column], name) for column, name in self.named.items()}, len(self))

    def _find_units(self, frame: pl.DataFrame, unit: str | None) -> None:
        if unit is None and (unit := units.sticky_column(frame, self.played, self.probabilities)) is not None:
            self.remarks.append(
                f"Rows with the same {quoted(unit)} keep their arm, so each such group counts as one unit. "
                "If another column is the unit, name it with --unit."
            )
        if unit is not None:
            self.group_by(units.codes_of(frame[unit]))

    def situations(self, rows: Indices) -> Iterator[Logged]:
        values: Any = self.frame[rows].iter_rows() if self.frame.width else [()] * len(rows)
        given = self.given[rows].iter_rows(named=True) if self.given.width else [None] * len(rows)
        for cells, typed in zip(values, given, strict=True):
            yield Logged(Situation(dict(zip(self.named.values(), cells, strict=True)), self.arms), given=typed)


class KnownLog(TableLog):
    """A table with its `outcomes` for every arm. To a learner, each one that is known is a decision of its own."""

    def __init__(self, table: Table, numbered: bool, layout: Layout, agents: Sequence[AgentState]) -> None:
        assert layout.truth is not None
        given, unit = table.kinds(layout.kinds), None if layout.unit is None else table.find(layout.unit)
        owners = None if unit is None else units.codes_of(table.frame[unit])
        table = table.without(dict.fromkeys([*map(table.find, layout.drop), *filter(None, [unit])]))
        parser, named = _parser(table, numbered, layout, given, agents)
        declared = list(dict.fromkeys([*(name for agent in agents for name in agent.known_arms()), *layout.offered]))
        self.arms, outcomes, roles, labels, truths = layout.truth.read(parser, declared)
        if not (is_known := (outcomes == outcomes).sum(axis=1) > 0).any():
            raise InputError(f"{table.source} has no row with an outcome.")
        if not is_known.all():
            notices.info(f"Left out {(~is_known).sum():,} of {len(is_known):,} rows, which have no outcome.")
            parser, named = _parser(table := table.keep(pl.Series(is_known)), numbered, layout, given, agents)
        if declared and (new := [arm for arm in self.arms if arm not in declared]):
            notices.warning(f"The table has arms that the agent does not offer by default: {listed(new)}.")
        self.outcomes, self.remarks = outcomes[is_known], []
        self.truths = None if labels is None else [truths[label] for label in labels[is_known].tolist()]
        self.pages = None if owners is None else owners[is_known]
        context = [column for column in table.frame.columns if column not in roles]
        named = named or {column: int(column) if numbered else column for column in context}
        self._read_context(parser, _readable(agents[0], context, named) if agents else context, named, numbered, layout)
        if agents:
            rows, self.played = np.nonzero(self.outcomes == self.outcomes)
            limits.at_most("outcomes in the table", len(rows), limits.HORIZON)
            limits.check_table(len(rows), self.frame.width)
            self.rewards, self.frame = (
                self.outcomes[rows, self.played],
                self.frame[rows] if self.frame.width else self.frame,
            )
            self.columns = Columns(self._contexts(), self.played, True)


def _roles(table: Table, layout: Layout) -> list[str]:
    """The columns of the arm, the reward and any probability."""
    if layout.probability is None:
        return [table.without(layout.drop).find(name) for name in layout[:2]]
    try:
        roles = [table.find(name) for name in layout[:3]]
    except InputError as error:
        raise InputError(f"{error} Name the log's columns with --arm, --reward and --probability.") from None
    if len(set(roles).difference(map(table.find, layout.drop))) < 3:
        raise InputError("The arm, reward and probability must be three different columns, none of them dropped.")
    return roles


def _parser(
    table: Table, numbered: bool, layout: Layout, kinds: dict[str, str], agents: Sequence[AgentState]
) -> tuple[ColumnParser, dict[str, Name]]:
    """A parser that keeps to the agents' kinds, notations and levels; and the last one's name for each column."""
    columns, named, as_text = table.frame.columns, {}, set()
    theirs, notations = dict[str, str](), dict[str, Notation]()
    for encoder in (agent.loop.encoder for agent in agents):
        names = matched([int(column) if numbered else column for column in columns], encoder.names).values()
        named, declared = dict(zip(columns, names, strict=True)), matched(list(names), list(encoder.kinds))
        theirs |= {column: encoder.kinds[declared[n]] for column, n in named.items() if declared[n] in encoder.kinds}
        notations |= {column: encoder.notations[n] for column, n in named.items() if n in encoder.notations}
        as_text |= {column for column, name in named.items() if encoder.is_category(name)}
    parser = ColumnParser(table, layout.decimal, layout.dates, theirs | kinds, notations)
    parser.as_text = as_text
    return parser, named


def _readable(agent: AgentState, context: list[str], named: dict[str, Name]) -> list[str]:
    """Under prices a column that the agent does not know could never be read, so it is left out."""
    known = agent.loop.encoder.features
    strangers = [column for column in context if named[column] not in known] if agent.loop.problem.is_priced else []
    if strangers:
        notices.warning(f"Left out {listed(strangers)}. To learn from what will be in hand, give it a cost of 0.")
    return [column for column in context if column not in strangers]


def _as_typed(parser: ColumnParser, name: str) -> pl.Series:
    """A frame's column as it is. A text file's as numbers if it is of numbers, and else in its own spelling."""
    column = parser.table.frame[name]
    if parser.table.separator is None or name in parser.categories:
        return column
    values, spellings = parser.values(name), set(map(level_of, column.drop_nulls().unique())) - MISSING
    return column if values.dtype == pl.String or spellings <= {"yes", "no"} else values
