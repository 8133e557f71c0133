"""Teaching a fresh policy from the log, since none can unlearn.

That waits until the policy is next needed, so that many corrections cost no more than one.
"""

import sqlite3
from pathlib import Path

import numpy as np

from sparsebandits import registry
from sparsebandits.agent import ledger_entries
from sparsebandits.agent.restore import read_state, replayed
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.loop.silence import zero_of
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import database


def if_due(transactions: Transactions) -> None:
    """Relearn if any reward has been revised. The caller holds the lock."""
    if transactions.state.must_relearn:
        writer = transactions.writer()
        assert writer.source is not None
        writer.commit()
        with database.reading(writer.source) as connection:
            writer.change(_relearn, writer.state, connection)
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
                _relearn(state, connection)
    return state


def _relearn(state: AgentState, connection: sqlite3.Connection) -> None:
    from sparsebandits.agent.logs.agent_log import AgentLog  # spares Polars' import until it is needed
    from sparsebandits.agent.logs.frame import logged_by
    from sparsebandits.agent.logs.table_log import Layout
    from sparsebandits.agent.warm_start import History

    loop, silence, zero = state.loop, state.silence, zero_of(state.settings.default_reward)
    waiting = np.fromiter(state.ledger.numbers(), np.intp)
    counted = set(waiting[silence.are_counted(waiting)].tolist())
    entries = [e._replace(reward=zero) if e.number in counted else e for e in logged_by(state, connection)]
    for before, last in silence.stops.spans:
        entries = [e for e in entries if e.expired == 0 or not before < e.number <= last]
    entries = [entry for entry in entries if entry.reward is not None and not entry.retracted]
    background.finish()
    state.held.teach(loop)  # so that they no longer count as waiting
    loop.restart(registry.build("policy", state.settings.policy), state.settings.half_life)
    if entries:
        layout = Layout("arm", "reward", None, (), {}, None, None, default_reward=None)
        log = AgentLog("", entries, (), (), layout, None)
        loop.time, now = loop.time - len(entries), loop.time
        ledger_entries.learn(state, History(state, log).taught())
        loop.time = now
    state.must_relearn = False
