"""Teaching a fresh policy from the log, since none can unlearn.

That waits until the policy is next needed, so that many corrections cost no more than one. Rows that are about to be
pruned are taught to a second policy, from which a relearning then starts.
"""

import collections
import copy
import math
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.agent.hearing import heard_by, marked_for_good
from sparsebandits.agent.restore import read_state, replayed
from sparsebandits.agent.state import AgentState, Pruned
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import warn_once
from sparsebandits.core.types import Indices
from sparsebandits.loop import many
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.silence import zero_of
from sparsebandits.loop.turns import Played
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import database
from sparsebandits.storage.events import HistoryColumns
from sparsebandits.storage.history import Entry

# One prune teaches no more than its latest rows, so that it stays a matter of seconds.
_MOST_PRUNED = 50_000


def if_due(transactions: Transactions) -> None:
    """Relearn if any reward has been revised. The caller holds the lock."""
    if transactions.state.must_relearn:
        writer = transactions.writer()
        assert writer.source is not None
        writer.commit()
        with database.reading(writer.source) as connection:
            writer.change(relearn, writer.state, connection)
        transactions.view = None
        if writer.journal:
            writer.journal.restart_snapshot()


def loaded(path: Path) -> AgentState:
    """The state in a saved agent or a database, ready to decide."""
    if not database.is_database(path):
        return read_state(path)
    with database.reading(path) as connection:
        if (state := replayed(connection, path)).must_relearn:
            with one_thread:
                relearn(state, connection)
    return state


def learned_before(transactions: Transactions, path: Path, moment: float) -> tuple[Loop, float, Indices]:
    """A copy of the loop that has learned only the rows from before a moment, that moment, and those rows' units.

    Other threads go on meanwhile.
    """
    with transactions as state:
        background.finish()
        aside, counted = copy.copy(state), _counted(state)
        aside.loop = copy.deepcopy(state.loop)
        _restart(aside, state.loop)
    with database.reading(path) as connection:
        entries = collections.deque(_learnable(aside, connection, counted, moment), _MOST_PRUNED)
    with one_thread:
        _teach(aside, list(entries))
    keys = np.array([aside.units.key(unit, 0) for unit in {entry.unit for entry in entries} - {None}], dtype=np.intp)
    earlier = aside.pruned or Pruned(moment, None, keys)
    return aside.loop, max(moment, earlier.before), np.union1d(keys, earlier.units)


def keep_pruned(state: AgentState, taught: Loop, before: float, units: Indices) -> None:
    """Store what such a copy has learned."""
    state.pruned = Pruned(before, _moved(taught.learner(), taught, state.loop), units)


def relearn(state: AgentState, connection: sqlite3.Connection) -> None:
    """Teach a fresh policy all that the log has."""
    query = "SELECT (SELECT count(*) FROM decisions) + (SELECT count(*) FROM warm_start_rows)"
    if not state.pruned and connection.execute(query).fetchone()[0] < state.ledger.issued + state.warmed - state.erased:
        warn_once("An earlier release left rows out of this agent's log. It now learns afresh without them.")
    entries = list(_learnable(state, connection, _counted(state), math.inf))
    if state.settings.combine != "first":
        marked = marked_for_good(state, connection)
        excused = [entry.number for entry in marked if entry.retracted and entry.expired is None]
        state.excused = np.array(excused, dtype=np.intp)
    background.finish()
    state.held.teach(state.loop)  # so that they no longer count as waiting
    _restart(state, state.loop)
    _teach(state, entries)
    state.must_relearn = False


def _counted(state: AgentState) -> set[int]:
    """The waiting decisions that have been learned as zeros."""
    waiting = np.fromiter(state.ledger.numbers(), np.intp)
    return set(waiting[state.silence.are_counted(waiting)].tolist())


def _learnable(state: AgentState, connection: sqlite3.Connection, counted: set[int], before: float) -> Iterator[Entry]:
    zero = zero_of(state.settings.default_reward)
    for entry in heard_by(state, connection, state.pruned.before if state.pruned else -math.inf, before):
        if entry.number in counted or entry.reward is not None:
            yield entry._replace(reward=zero) if entry.reward is None else entry


def _restart(state: AgentState, home: Loop) -> None:
    """Start from nothing, or from what was pruned, which shares its problem with the loop `home`."""
    loop = state.loop
    loop.restart(registry.build("policy", state.settings.policy), state.settings.half_life)
    if state.pruned:
        loop.policy, loop.offsets, loop.outliers, loop.opening = _moved(state.pruned.learner, home, loop)
        if loop.problem.is_priced:
            loop.policy.heed_prices()


def _moved(learner: Any, old: Loop, new: Loop) -> Any:
    return copy.deepcopy(learner, {id(old.problem): new.problem, id(old.policy_rng): new.policy_rng})


def _teach(state: AgentState, entries: list[Entry]) -> None:
    """The encoder has met these rows, and must not change: the examples of waiting decisions rest on it."""
    from sparsebandits.agent.logs.agent_log import AgentLog  # spares Polars' import until it is needed
    from sparsebandits.agent.logs.table_log import Layout
    from sparsebandits.agent.warm_start import History

    if not entries:
        return
    loop, layout = state.loop, Layout("arm", "reward", None, (), {}, None, None, default_reward=None)
    history = History(state, AgentLog("", entries, (), (), layout, None))
    loop.time, now = loop.time - len(entries), loop.time
    loop.outliers.expect(history.log.rewards.tolist())
    if isinstance(past := history.columns, HistoryColumns):
        many.teach_many(loop, past.contexts, past.arms, past.played, past.rewards, are_new=False)
    else:
        for situation, reward, read, slot in history:
            example = loop.preview(situation, loop.reading_of(read), slot).example(0)
            loop.credit(Played(example, loop.tick()), reward)
    loop.time = now
