"""A log's rows as an agent will learn them."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.agent.checks import check_widths
from sparsebandits.agent.input_parser import InputParser
from sparsebandits.agent.inputs import by_index, clean_names
from sparsebandits.agent.logs.agent_log import AgentLog
from sparsebandits.agent.logs.log import Log
from sparsebandits.agent.logs.reading import read_log
from sparsebandits.agent.logs.table_log import Layout, TableLog
from sparsebandits.agent.logs.wabbit_log import WabbitLog
from sparsebandits.agent.state import AgentState
from sparsebandits.core import limits
from sparsebandits.core.contexts import Coded
from sparsebandits.core.errors import InputError, listed, notices, quoted, warn_once
from sparsebandits.core.records import JOINT_MODEL, Situation, records_in
from sparsebandits.core.seeds import stream
from sparsebandits.storage.events import HistoryColumns, HistoryRow, Taught

# Past this many rows a warm start takes long enough to be interrupted.
_QUICK_ROWS = 1000


class History:
    """Past decisions, checked in full before any of them is learned. `items` are the features of a table's arms."""

    @classmethod
    def read(
        cls, state: AgentState, source: Any, layout: Layout, items: Any, encoding: str | None, format: Any, arms: Any
    ) -> "History":
        """From a caller's arguments. A blank reward means what silence does to the agent."""
        if not isinstance(items := by_index(items), Mapping | None):
            raise InputError(
                "`arm_features` must map each arm to its features, or be a frame whose index names the arms."
            )
        layout = layout._replace(
            default_reward=state.settings.default_reward,
            offered=clean_names(items, "arm", limits.ARMS) if items else (),
        )
        log = read_log(source, layout, [state], encoding, format or (None if arms is None else "vw"), arms)
        return cls(state, log, items)

    def __init__(self, state: AgentState, log: Log, items: Any = None) -> None:
        self.state, self.log, self.is_vector = state, log, False
        self.items: Any = None
        #: A blank in a table is missing, and not unread.
        self.always_read = list(log.named.values()) if isinstance(log, TableLog) else []
        for remark in log.remarks:
            notices.warning(remark)
        if isinstance(log, TableLog) and items:
            self._take_items(log, items)
        # A table is often sorted, which would mislead whatever learns as it goes. Only a half-life needs its order.
        is_timed = log.is_timed or state.settings.half_life is not None
        self.order = np.arange(len(log)) if is_timed else stream(0, "warm start").permutation(len(log))
        self.columns = None if items or isinstance(log, WabbitLog) else self._as_columns()  # that log stays on the disk
        self._check()

    def __len__(self) -> int:
        return len(self.log)

    def __iter__(self) -> Iterator[HistoryRow]:
        log, state = self.log, self.state
        facts = log.played[self.order].tolist(), log.rewards[self.order].tolist()
        for (situation, read, slot, *_), played, reward in zip(log.as_played(self.order), *facts, strict=True):
            if self.items is not None:
                cells: Any = situation.context
                context = np.array([*cells.values()], np.float64) if self.is_vector else cells
                situation = Situation(context, situation.arms, self.items[played : played + 1])
            if state.loop.problem.is_priced:  # only what is there was read
                read = [*dict.fromkeys(self.always_read + state.names_given(situation))] if read is None else read
                self._leave_out_unsold(situation)
            yield HistoryRow(situation, reward, read, slot)

    def taught(self) -> Taught:
        """The event of learning it. What the agent knows of how a feature is written stands."""
        notations = dict(self.log.notations)
        known = {} if isinstance(self.log, TableLog) else self.state.loop.encoder.notations
        return Taught(self.columns or self, self.log.kinds, notations | known)

    def is_sure_to_finish(self) -> bool:
        """Whether nothing can stop it half-way: no Ctrl-C, no plug-in's refusal, no limit that was not checked."""
        settings = self.state.settings
        return len(self) <= _QUICK_ROWS and settings.half_life is None and registry.is_built_in(settings.policy)

    def _as_columns(self) -> HistoryColumns | None:
        """Arms are numbered as they come, which is how a replay finds them."""
        log, order = self.log, self.order
        if not self.state.loop.takes_batches(log.arms) or log.columns is None:
            return None
        (arms, played), _ = Coded([*log.arms], log.columns.played[order]).counted()
        return HistoryColumns(log.columns.contexts.take(order), arms, played, log.rewards[order])  # type: ignore[arg-type]

    def _take_items(self, log: TableLog, items: Mapping[Any, Any]) -> None:
        """A record or a row for each of the table's arms. One that `items` lacks has all its features missing."""
        declared = self.state.settings.features
        parser = InputParser(declared, set(declared or ()) if self.state.loop.problem.is_priced else None)
        # A matrix of arms counts on from a context vector, so an array's rows must then stay vectors.
        offer = parser.situation(np.zeros(len(log.named)) if log.is_numeric_array else None, items, None)
        given: Any = offer.arm_features
        by_arm = dict(zip(offer.arms or (), given, strict=True))
        if lacking := [arm for arm in log.arms if arm not in by_arm]:
            notices.warning(f"`arm_features` lacks these arms, whose features count as missing: {listed(lacking)}.")
        rows: Any = [by_arm.get(arm, {} if isinstance(given, list) else given[0] * np.nan) for arm in log.arms]
        self.items = rows if isinstance(given, list) else np.array(rows)
        self.is_vector = log.is_numeric_array and not isinstance(given, list)
        if isinstance(given, list):
            self.always_read += [name for record in rows for name in record]
        else:
            self.always_read += (declared or [])[: len(log.named) * self.is_vector + given.shape[1]]

    def _leave_out_unsold(self, situation: Situation) -> None:
        """Only a policy that buys can take what is not for sale."""
        loop = self.state.loop
        for record in () if loop.policy.buys_stepwise else records_in(situation):
            for name in record.keys() - loop.encoder.features.keys():
                warn_once(f"{quoted(name)} is ignored, since this policy takes only the agent's `features`.")
                del record[name]  # type: ignore[attr-defined]

    def _check(self) -> None:
        """Refuse what the agent could not take."""
        state, log, loop, columns = self.state, self.log, self.state.loop, self.columns
        for name, kind in log.kinds.items():
            if loop.encoder.has_guessed(name) or loop.encoder.kinds.get(name, kind) != kind:
                raise InputError(f"{quoted(name)} has been met, so its kind is settled. Give `kinds` to a new agent.")
        if isinstance(log, AgentLog) and not columns:
            check_widths(state, (row.situation for row in log.as_played(self.order)))
        tried = list(itertools.islice(self, 1 if columns else _QUICK_ROWS))
        if isinstance(log, WabbitLog) and tried[0].situation.arm_features is None:
            _check_knows_arms(state, log)
        check_widths(state, (past.situation for past in tried))
        if columns:
            plays = dict[Any, int](zip(columns.arms, np.bincount(columns.played).tolist(), strict=True))
        else:
            plays = Counter(s.arms[0] if s.arms and s.arm_features is None else None for s, *_ in self)
        rewards: Counter[int] = Counter()
        if state.settings.half_life is None:  # else old rows make room as they fade
            for place, (arm, count) in enumerate(plays.items()):
                model = JOINT_MODEL if arm is None else loop.encoder.model_of(arm)
                rewards[len(loop.encoder.arm_numbers) + place if model is None else model] += count
        rounds = [(past.situation, loop.reading_of(past.features_read)) for past in tried]
        loop.check_room(rounds, rewards, columns.contexts if columns else None)


def _check_knows_arms(state: AgentState, log: Log) -> None:
    """Vowpal Wabbit numbers its actions, and an agent whose arms have names would learn nothing of those."""
    known = state.known_arms()
    if known and (strangers := [arm for arm in log.arms if arm not in known]):
        raise InputError(f"The log has the arms {strangers[:8]}, which are not among the agent's, {known[:8]}.")
