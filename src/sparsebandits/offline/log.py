"""A log of past decisions, from a table or an agent's database."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.agent.log_frame import entries_in
from sparsebandits.agent.restore import replayed
from sparsebandits.agent.state import AgentState
from sparsebandits.core import limits
from sparsebandits.core.cells import matched
from sparsebandits.core.errors import InputError, unknown
from sparsebandits.core.records import Situation, records_in, spans_of
from sparsebandits.core.types import Indices, Name, Vector
from sparsebandits.files.arms import read_arms
from sparsebandits.files.columns import ColumnParser, Dates, Decimal
from sparsebandits.files.tables import Table
from sparsebandits.storage import database
from sparsebandits.storage.history import Entry, decisions_in

_MOST_ARMS = 10_000
_RANKED = (
    "These are ranked pages. An estimate is for one slot, given the arms that the logger put above it, "
    "and not for a page that the policy would fill by itself."
)
_POOLED = " All slots are averaged here; --slot N judges one."


class Logged(NamedTuple):
    """What was on offer in a row, the features that were read where not all were, and its place on the page."""

    situation: Situation
    read: list[Name] | None = None
    slot: int = 0


class Log(ABC):
    """For each row, the position of the played arm in its offer, that arm's chance, and its reward."""

    played: Indices
    probabilities: Vector
    rewards: Vector
    #: Every named arm, and the features that were declared to the agent that made the log.
    arms: list[Name]
    features: Sequence[Name] = ()
    kinds: dict[Any, str]
    ids: Sequence[str] = ()
    #: Where rows are slots, the page of each.
    pages: Indices | None = None
    remarks: list[str]

    def __len__(self) -> int:
        return len(self.rewards)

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
    ) -> None:
        """The arms and kinds of `agents` that are to be judged hold for the table too."""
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
        self.remarks = _unsettled(len(settled) - int(settled.sum()), len(settled))
        table = table.keep(settled)
        parser = ColumnParser(table, decimal, dates, self.kinds)
        declared = list(dict.fromkeys(name for agent in agents for name in agent.known_arms()))
        self.arms, self.played = read_arms(parser, arm, declared, required=True)
        limits.at_most("arms in the log", len(self.arms), _MOST_ARMS)
        chances = parser.numbers(probability, "A probability must be a number.")
        if (bad := ~((chances > 0) & (chances <= 1)).fill_null(False)).any():
            raise table.fault(probability, bad, "A probability must be above 0 and at most 1.")
        self.probabilities, self.rewards = chances.to_numpy(), parser.numbers(reward).to_numpy()
        self.frame = parser.features([name for name in table.frame.columns if name not in (arm, reward, probability)])

    def situations(self, rows: Indices) -> Iterator[Logged]:
        contexts: Any = self.frame[rows].iter_rows(named=True) if self.frame.width else [{}] * len(rows)
        return (Logged(Situation(context, self.arms)) for context in contexts)


class AgentLog(Log):
    """The settled decisions of a durable agent, which had `features` declared and has met those that are `known`."""

    def __init__(
        self,
        source: str,
        entries: Iterable[Entry],
        features: Sequence[Name],
        known: Sequence[Name],
        drop: Sequence[Name],
        kinds: Mapping[Name, str],
        slot: int | None,
    ) -> None:
        decided = [entry for entry in entries if entry.probability is not None and slot in (None, entry.slot)]
        self.entries = [entry for entry in decided if entry.reward is not None]
        if not self.entries:
            where = "yet" if slot is None else f"in slot {slot}"
            raise InputError(f"{source} has no decision with a reward {where}. A warm start's rows cannot be judged.")
        columns = dict(zip(Entry._fields, zip(*self.entries, strict=True), strict=True))
        self.ids, self.features = columns["id"] if all(columns["id"]) else (), features
        self.played = np.array([e.position - sum(above < e.position for above in e.above) for e in self.entries])
        self.probabilities, self.rewards = np.array(columns["probability"]), np.array(columns["reward"])
        offers = filter(None, dict.fromkeys(columns["arms"]))
        self.arms = list(dict.fromkeys(arm for offer in offers for arm in json.loads(offer)))
        self.drop, named = set(matched(drop, known).values()), matched(list(kinds), known)
        self.kinds = {named[name]: kind for name, kind in kinds.items()}
        for name in {*self.drop, *named.values()} - set(known):
            raise unknown("feature", name, known)
        self.remarks = _unsettled(len(decided) - len(self), len(decided))
        if not all(columns["exact"]):
            self.remarks.append(
                "The logging policy could only estimate its probabilities, so the weights are approximate."
            )
        if any(columns["slot"]):
            self.pages = np.cumsum(np.diff(columns["slot"], prepend=-1) <= 0)
            self.remarks.append(_RANKED + (_POOLED if len(set(columns["slot"])) > 1 else ""))

    @classmethod
    def of_database(cls, path: Path, drop: Sequence[Name], kinds: Mapping[Name, str], slot: int | None) -> "AgentLog":
        """From its database, while it may be running."""
        with database.reading(path) as connection:
            state = replayed(connection, path)
            encoder, features = state.loop.encoder, state.settings.features or ()
            log = cls(str(path), decisions_in(connection), features, encoder.names, drop, kinds, slot)
        log.kinds = encoder.kinds | log.kinds
        return log

    @classmethod
    def of_table(
        cls, table: Table, reward: Name, drop: Sequence[Name], kinds: Mapping[Name, str], slot: int | None
    ) -> "AgentLog":
        """From what `Agent.log` gave."""
        entries, features = entries_in(table, reward, ())
        known = dict.fromkeys(features)
        for entry in entries if drop or kinds else ():
            situation = entry.offered()[0]
            known.update(dict.fromkeys(name for record in records_in(situation) for name in record))
            known.update(
                dict.fromkeys(n for span in spans_of(situation) if span and not features for n in range(*span))
            )
        return cls(table.source, entries, features, list(known), drop, kinds, slot)

    def situations(self, rows: Indices) -> Iterator[Logged]:
        for row in rows.tolist():
            entry = self.entries[row]
            situation = entry.offered()[0]
            if self.drop:
                first = getattr(situation.context, "shape", (0,))[-1]
                situation.context = self._dropped(situation.context, 0)
                situation.arm_features = self._dropped(situation.arm_features, first)
            yield Logged(situation, entry.read(), entry.slot)

    def _dropped(self, part: Any, first: int) -> Any:
        """A context or the arms' features, with the dropped ones taken out, or made 0 in an array."""
        if isinstance(part, dict):
            return {name: cell for name, cell in part.items() if name not in self.drop}
        if part is None or isinstance(part, list):
            return part and [self._dropped(record, 0) for record in part]
        names = (self.features or range(first + part.shape[-1]))[first : first + part.shape[-1]]
        kept = np.array([name not in self.drop for name in names])
        return np.where(kept, part, 0.0) if isinstance(part, np.ndarray) else part.multiply(kept).tocsr()


def _unsettled(count: int, total: int) -> list[str]:
    if not count:
        return []
    return [
        f"{count:,} of {total:,} decisions have no reward and are left out. "
        "If rewards of some kinds go missing more often, the estimates are biased."
    ]
