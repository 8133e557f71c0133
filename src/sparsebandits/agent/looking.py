"""An agent as it is by now, for calls that only look at it."""

import copy
import time

from sparsebandits.agent import relearning, rewarding, settling
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.loop.cohorts import REAL_TIME_FROM
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage.events import Reviewed

# One look expires no more than this, so that it does not stall.
_MOST_EXPIRED = 16_384
# What has come since the last review is not worth a copy of the policy below this share of all decisions.
_FRESH = 0.02


def settled(transactions: Transactions) -> AgentState:
    """The state, once what is overdue has expired. The caller holds the lock."""
    state, now = transactions.current(writing=False), time.time()
    if overdue := state.ledger.overdue(state.settings.expire_after, now, 0, _MOST_EXPIRED):
        with (writer := transactions.writer()):
            writer.change(rewarding.expire, writer, overdue, now, len(overdue))
    return state


def as_of_now(transactions: Transactions) -> AgentState:
    """The same, or a copy that has also learned what the waiting decisions say.

    To teach the agent itself would make its decisions depend on who has looked, and when.
    """
    state, now = settled(transactions), time.time()
    relearning.if_due(transactions)
    silence, issued = state.silence, state.ledger.issued
    new = issued - silence.reviewed[0] + (silence.reports - silence.reviewed_reports) * issued / max(silence.reports, 1)
    is_fresh = new <= _FRESH * issued and now - silence.reviewed[1] < REAL_TIME_FROM and not silence.is_behind
    if not (state.holds_rewards() or state.held) or (is_fresh and silence.presumes):
        return state
    key = (
        state.loop,
        state.settings,
        issued,
        state.ledger.waiting,
        state.warmed,
        silence.reviewed,
        now // REAL_TIME_FROM,
    )
    if transactions.view is None or transactions.view[0] != key:
        background.finish()
        view = copy.copy(state)
        parts = copy.deepcopy((state.loop, silence, state.held, state.tallies, state.timeline))
        view.loop, view.silence, view.held, view.tallies, view.timeline = parts
        with one_thread:
            settling.review(view, Reviewed(now, float("inf"), True))
        transactions.view = key, view
    return transactions.view[1]
