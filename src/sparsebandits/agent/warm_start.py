"""Choosing the source of a warm start, and those sources that are logs."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sparsebandits import registry
from sparsebandits.agent.checks import check_widths
from sparsebandits.agent.history import History
from sparsebandits.agent.inputs import by_index
from sparsebandits.agent.log_frame import entries_in, feature_of, is_log, notations_in
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.table_rows import Spelling, TableRows
from sparsebandits.core.cells import clean_kinds
from sparsebandits.core.contexts import is_ragged
from sparsebandits.core.errors import InputError, notices, quoted, warn_once
from sparsebandits.core.records import Situation, records_in
from sparsebandits.core.types import Name
from sparsebandits.files.tables import Table, read_table
from sparsebandits.files.vw.log import Arms, VwLog, hinted
from sparsebandits.storage.database import is_database
from sparsebandits.storage.events import HistoryColumns, HistoryRow


def history_in(
    state: AgentState,
    source: Any,
    arm: Name,
    reward: Name,
    drop: Sequence[Name],
    items: Any,
    kinds: Any,
    spelling: Spelling,
    encoding: str | None,
) -> History:
    """The rows of a table, or of an agent's log."""
    if isinstance(source, str | os.PathLike) and is_database(Path(source)):
        raise InputError(f"{source} is a database. A warm start takes a table, such as `Agent.load(path).log()`.")
    if not isinstance(items := by_index(items), Mapping | None):
        raise InputError("`arm_features` must map each arm to its features, or be a frame whose index names the arms.")
    with hinted(source):
        if not is_log(table := read_table(source, [arm, reward], encoding)):
            numbered = not hasattr(source, "columns") and hasattr(source, "shape")
            return TableRows(state, table, numbered, arm, reward, drop, items, kinds, spelling)
    if items or arm != "arm":
        raise InputError("An agent's log has its own arms and their features, so it takes no `arm` or `arm_features`.")
    return LoggedRows(state, table, reward, drop, kinds)


class LoggedRows(History):
    """The rows of an agent's log that have a reward, in their order."""

    def __init__(self, state: AgentState, table: Table, reward: Name, drop: Sequence[Name], kinds: Any) -> None:
        self.kinds = {feature_of(column): kind for column, kind in table.kinds(kinds).items()}
        entries = entries_in(table, reward, drop)[0]
        self.past_rows, self.notations = [], notations_in(table) | state.loop.encoder.notations
        for entry in entries:
            if entry.reward is not None:
                offered, place = entry.offered()
                self.past_rows.append(
                    _history_row(state, offered.among([place]), entry.reward, entry.read(), entry.slot)
                )
        if not self.past_rows:
            raise InputError(f"{table.source} has no row with a reward.")
        if unsettled := len(entries) - len(self):
            notices.info(f"Left out {unsettled:,} decisions that have no reward.")
        situations = [past.situation for past in self.past_rows]
        check_widths(state, situations)
        self.columns = _as_columns(state, self.past_rows)
        self.check(state, Counter(s.arms[0] if s.arms and s.arm_features is None else None for s in situations))

    def __len__(self) -> int:
        return len(self.past_rows)

    def __iter__(self) -> Iterator[HistoryRow]:
        return iter(self.past_rows)


class WabbitRows(History):
    """The labelled events of Vowpal Wabbit's log, in their order. Each is learned once, whatever its pdrop."""

    def __init__(
        self,
        state: AgentState,
        source: Any,
        format: str,
        arms: int | None,
        drop: Sequence[Name],
        kinds: Any,
        encoding: str | None,
    ) -> None:
        self.state, self.kinds = state, clean_kinds(kinds)
        self.log = log = VwLog(source, format, registry.checked("arms", arms, Arms | None), drop, encoding)
        for remark in log.remarks:
            notices.warning(remark)
        known, is_plain = state.known_arms(), next(log.situations([0])).arm_features is None
        if known and is_plain and (strangers := [arm for arm in log.arms if arm not in known]):
            raise InputError(f"The log has the arms {strangers[:8]}, which are not among the agent's, {known[:8]}.")
        played = (past.situation for past in self)
        self.check(state, Counter(s.arms and s.arms[0] for s in played) if is_plain else {None: len(self)})  # type: ignore[misc]

    def __len__(self) -> int:
        return len(self.log)

    def __iter__(self) -> Iterator[HistoryRow]:
        situations = self.log.situations(range(len(self)), only_played=True)
        return map(_history_row, itertools.repeat(self.state), situations, self.log.rewards.tolist())


def _as_columns(state: AgentState, rows: list[HistoryRow]) -> HistoryColumns | None:
    """The rows as arrays, if each is a plain decision on much the same named features."""
    for situation, _, read, slot in rows:
        if read is not None or slot or situation.arm_features is not None or type(situation.context) is not dict:
            return None
    if is_ragged([past.situation.context for past in rows]):
        return None
    columns = HistoryColumns.of(rows)
    return columns if state.loop.takes_batches(columns.arms) else None


def _history_row(state: AgentState, situation: Situation, reward: float, read: Any = None, slot: int = 0) -> HistoryRow:
    """Under prices only what is there was read, and only a policy that buys can take what is not for sale."""
    if state.loop.problem.is_priced:
        read = state.names_given(situation) if read is None else read
        if not state.loop.policy.buys_stepwise:
            for record in records_in(situation):
                for name in record.keys() - state.loop.encoder.features.keys():
                    warn_once(f"{quoted(name)} is ignored, since this policy takes only the agent's `features`.")
                    del record[name]  # type: ignore[attr-defined]
    return HistoryRow(situation, reward, read, slot)
