"""The log that a durable agent has kept."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandits.agent.log_frame import entries_in, notations_in
from sparsebandits.agent.restore import replayed
from sparsebandits.analysis.estimators import Sampling
from sparsebandits.analysis.log import Log, Logged, unsettled
from sparsebandits.core.cells import matched
from sparsebandits.core.errors import InputError, unknown
from sparsebandits.core.records import records_in, spans_of
from sparsebandits.core.types import Indices, Name
from sparsebandits.files.tables import Table
from sparsebandits.storage import database
from sparsebandits.storage.history import Entry, decisions_in

_RANKED = (
    "These are ranked pages. An estimate is for one slot, given the arms that the logger put above it, "
    "and not for a page that the policy would fill by itself."
)
_POOLED = " All slots are averaged here; --slot N judges one."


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
        self.remarks = unsettled(len(decided) - len(self), len(decided))
        if not all(columns["exact"]):
            self.remarks.append(
                "The logging policy could only estimate its probabilities, so the weights are approximate."
            )
        if any(columns["cost"]):
            self.costs = np.array([cost or 0.0 for cost in columns["cost"]])
        if any(columns["slot"]):
            self.sampling = Sampling(np.cumsum(np.diff(columns["slot"], prepend=-1) <= 0))
            self.remarks.append(_RANKED + (_POOLED if len(set(columns["slot"])) > 1 else ""))

    @classmethod
    def of_database(cls, path: Path, drop: Sequence[Name], kinds: Mapping[Name, str], slot: int | None) -> "AgentLog":
        """From its database, while it may be running."""
        with database.reading(path) as connection:
            state = replayed(connection, path)
            encoder, features = state.loop.encoder, state.settings.features or ()
            log = cls(str(path), decisions_in(connection), features, encoder.names, drop, kinds, slot)
        log.kinds, log.reward_per_cost = encoder.kinds | log.kinds, state.settings.reward_per_cost
        log.notations = encoder.notations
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
        log = cls(table.source, entries, features, list(known), drop, kinds, slot)
        log.reward_per_cost = json.loads(table.frame["offer"][-1]).get("reward_per_cost")
        log.notations = notations_in(table)
        return log

    def situations(self, rows: Indices) -> Iterator[Logged]:
        for row in rows.tolist():
            entry = self.entries[row]
            situation = entry.offered()[0]
            if self.drop:
                first = getattr(situation.context, "shape", (0,))[-1]
                situation.context = self._dropped(situation.context, 0)
                situation.arm_features = self._dropped(situation.arm_features, first)
            yield Logged(
                situation, entry.read(), entry.slot, None if entry.bought is None else json.loads(entry.bought)
            )

    def _dropped(self, part: Any, first: int) -> Any:
        """A context or the arms' features, with the dropped ones taken out, or made 0 in an array."""
        if isinstance(part, dict):
            return {name: cell for name, cell in part.items() if name not in self.drop}
        if part is None or isinstance(part, list):
            return part and [self._dropped(record, 0) for record in part]
        names = (self.features or range(first + part.shape[-1]))[first : first + part.shape[-1]]
        kept = np.array([name not in self.drop for name in names])
        return np.where(kept, part, 0.0) if isinstance(part, np.ndarray) else part.multiply(kept).tocsr()
