"""The log that a durable agent has kept."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandits.acquisition.prices import PriceList
from sparsebandits.agent.hearing import heard_by
from sparsebandits.agent.logs import outcomes
from sparsebandits.agent.logs.frame import entries_in, feature_of, headings_in, last_offer, notations_in
from sparsebandits.agent.logs.log import Log, Logged
from sparsebandits.agent.logs.table_log import Layout
from sparsebandits.agent.restore import replayed
from sparsebandits.core.cells import matched
from sparsebandits.core.errors import InputError, unknown
from sparsebandits.core.records import records_in, spans_of
from sparsebandits.core.types import DefaultReward, Indices, Name
from sparsebandits.files.tables import Table
from sparsebandits.storage import database
from sparsebandits.storage.history import Entry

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
        layout: Layout,
        slot: int | None,
    ) -> None:
        drop, kinds, is_judged = layout.drop, layout.kinds, layout.probability is not None
        decided = [e for e in entries if (e.probability is not None or not is_judged) and not e.retracted]
        rewards, self.remarks, self.too_early = _outcomes(decided, layout.default_reward, is_judged)
        found = zip(decided, rewards.tolist(), strict=True)
        self.entries = [e._replace(reward=reward) for e, reward in found if reward == reward and slot in (None, e.slot)]
        if not self.entries:
            where = "yet" if slot is None else f"in slot {slot}"
            why = " A warm start's rows cannot be judged." * is_judged
            raise InputError(f"{source} has no decision with a reward {where}.{why}")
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
        if not is_judged:
            return
        if not all(columns["exact"]):
            self.remarks.append(
                "The logging policy could only estimate its probabilities, so the weights are approximate."
            )
        if any(columns["cost"]):
            self.costs = np.array([cost or 0.0 for cost in columns["cost"]])
        if any(columns["slot"]):
            self.pages = np.cumsum(np.diff(columns["slot"], prepend=-1) <= 0)
            self.remarks.append(_RANKED + (_POOLED if len(set(columns["slot"])) > 1 else ""))
        if any(columns["unit"]):
            alone = range(len(self)) if self.pages is None else self.pages.tolist()
            codes, owners = dict[object, int](), (unit or own for unit, own in zip(columns["unit"], alone, strict=True))
            self.group_by(np.array([codes.setdefault(owner, len(codes)) for owner in owners]))

    @classmethod
    def of_database(cls, path: Path, layout: Layout, slot: int | None) -> "AgentLog":
        """From its database, while it may be running."""
        with database.reading(path) as connection:
            state = replayed(connection, path)
            encoder, features = state.loop.encoder, state.settings.features or ()
            entries, own = heard_by(state, connection), state.settings.default_reward
            layout = layout._replace(default_reward=own) if layout.default_reward == "auto" else layout
            log = cls(str(path), entries, features, encoder.names, layout, slot)
        log.kinds, log.reward_per_cost = encoder.kinds | log.kinds, state.settings.reward_per_cost
        log.notations, log.arm_costs = encoder.notations, state.settings.arm_costs or {}
        log.shadow_price = state.purse.reward_per_cost(state.loop.spread) if state.purse.limits else None
        listed = prices.as_mapping() if (prices := state.settings.prices()) else {}
        log.prices = PriceList.of(dict.fromkeys(encoder.names, 0) | dict.fromkeys(features, 1) | listed)
        return log

    @classmethod
    def of_table(cls, table: Table, layout: Layout, slot: int | None) -> "AgentLog":
        """From what `Agent.log` gave."""
        named: dict[Name, Name] = {column: feature_of(column) for column in headings_in(table, layout.reward)}
        drop, kinds = [named.get(n, n) for n in layout.drop], {named.get(n, n): k for n, k in layout.kinds.items()}
        dropped = set(matched(drop, list(named.values())).values())
        entries, features = entries_in(table.without(c for c, name in named.items() if name in dropped), layout.reward)
        known = dict.fromkeys([*features, *named.values()])
        for entry in entries if layout.drop or layout.kinds else ():
            situation = entry.offered()[0]
            known.update(dict.fromkeys(name for record in records_in(situation) for name in record))
            known.update(
                dict.fromkeys(n for span in spans_of(situation) if span and not features for n in range(*span))
            )
        # To drop one of the log's own columns changes nothing, unless a feature has that name.
        drop = [n for n, found in matched(drop, list(known)).items() if found in known or n not in table.frame.columns]
        default = (
            last_offer(table).get("default_reward", "auto")
            if layout.default_reward == "auto"
            else layout.default_reward
        )
        layout = layout._replace(drop=drop, kinds=kinds, default_reward=default)
        log = cls(table.source, entries, features, list(known), layout, slot)
        log.reward_per_cost = last_offer(table).get("reward_per_cost")
        log.notations, log.arm_costs = notations_in(table), dict(last_offer(table).get("arm_costs", ()))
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

    def as_played(self, rows: Indices) -> Iterator[Logged]:
        """To a learner, what is dropped was not read."""
        for row in super().as_played(rows):
            yield row._replace(read=row.read and [name for name in row.read if name not in self.drop])

    def _dropped(self, part: Any, first: int) -> Any:
        """A context or the arms' features, with the dropped ones taken out, or made 0 in an array."""
        if isinstance(part, dict):
            return {name: cell for name, cell in part.items() if name not in self.drop}
        if part is None or isinstance(part, list):
            return part and [self._dropped(record, 0) for record in part]
        names = (self.features or range(first + part.shape[-1]))[first : first + part.shape[-1]]
        kept = np.array([name not in self.drop for name in names])
        return np.where(kept, part, 0.0) if isinstance(part, np.ndarray) else part.multiply(kept).tocsr()


def _outcomes(entries: list[Entry], default: DefaultReward, is_judged: bool) -> outcomes.Outcomes:
    """A warm start's rows stand as they are. A policy is taught no scaled rewards, since their values have meaning."""
    facts = np.array([(e.reward, e.made_at, e.settled_at, bool(e.expired)) for e in entries], float).reshape(-1, 4)
    rows = np.flatnonzero([entry.id is not None or entry.probability is not None for entry in entries])
    rows = rows[facts[rows, 1].argsort(kind="stable")]
    given, made_at, settled_at, expired = facts[rows].T
    if np.isnan(made_at + np.where((given == given) & (expired == 0), settled_at, 0)).any():  # as in a log of version 1
        found = outcomes.without_times(given, expired > 0, default)
    else:
        arms = [entries[row].arm() for row in rows.tolist()]
        found = outcomes.of_agent(given, expired > 0, made_at, settled_at, arms, default)
    facts[rows, 0] = np.where(is_judged | np.isnan(given + found.rewards), found.rewards, given)
    return found._replace(rewards=facts[:, 0])
