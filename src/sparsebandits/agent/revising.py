"""Correcting and retracting the rewards of a durable agent."""

import sqlite3
import time
from typing import Any

from sparsebandits.agent import rewarding, settling
from sparsebandits.agent.inputs import clean_moment, clean_reward
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.storage import database
from sparsebandits.storage.events import Combined, Revised

# An anonymous arm is logged as its position, with no list of arms.
_REWARDS = """SELECT number, CASE WHEN (
        SELECT coalesce(arms, (SELECT its_arms FROM offers WHERE first = page.offer)) FROM decisions AS page
        WHERE page.number = decisions.number - decisions.slot) IS NOT NULL THEN arm END,
    CASE WHEN NOT retracted THEN reward END FROM decisions JOIN rewards USING (number)"""


def correct(transactions: Transactions, id: Any, reward: Any) -> None:
    """Replace a decision's reward. One that still waits is just given it."""
    state, reward = transactions.state, clean_reward(reward)
    number, connection = state.number_of(id), _log_of(transactions, "correct")
    if (held := state.ledger.holder(number)) and state.settings.combine != "first":
        transactions.kept(held)
        transactions.change(_combine, transactions, Combined(number, reward, time.time()))
    elif held is None or rewarding.reward(transactions, id, reward) != "applied":
        transactions.commit()
        found = _rows(transactions, connection, f"{_REWARDS} WHERE number = ?", (number,))
        if not found:
            raise InputError(f"The decision {quoted(id)} has been pruned from the log, so it cannot be corrected.")
        if found[0][2] != reward or state.ledger.has_expired(number):
            transactions.change(_revise, transactions, Revised([(number, found[0][1], found[0][2], reward)]))


def retract(transactions: Transactions, since: Any, until: Any) -> int:
    """Take back the rewards that came between two moments, and say how many."""
    window = clean_moment(since, "since"), time.time() if until is None else clean_moment(until, "until")
    if window[0] > window[1]:
        raise InputError("`since` is later than `until`.")
    connection = _log_of(transactions, "retract")
    transactions.commit()
    query = f"{_REWARDS} WHERE settled_at BETWEEN ? AND ? AND NOT expired AND NOT retracted"
    changes: Any = [
        (number, arm, reward, None) for number, arm, reward in _rows(transactions, connection, query, window)
    ]
    query = "SELECT min(number) - 1, max(number) FROM decisions WHERE made_at BETWEEN ? AND ?"
    before, last = _rows(transactions, connection, query, window)[0]
    if changes:
        transactions.change(_revise, transactions, Revised(changes, (before or 0, last or 0)))
    return len(changes)


def _log_of(transactions: Transactions, method: str) -> sqlite3.Connection:
    if transactions.journal is None:
        raise InputError(f"Only an agent from `Agent.open` can `{method}`, since that takes its log.")
    return transactions.journal.connection


def _rows(transactions: Transactions, connection: sqlite3.Connection, query: str, values: Any) -> list[Any]:
    assert transactions.source is not None
    with database.explained(transactions.source):
        return connection.execute(query, values).fetchall()


def _combine(transactions: Transactions, event: Combined) -> None:
    assert transactions.journal is not None
    settling.combine(transactions.state, event)
    transactions.journal.note_combined(event)


def _revise(transactions: Transactions, event: Revised) -> None:
    assert transactions.journal is not None
    settling.revise(transactions.state, event)
    transactions.journal.note_revision(event, time.time())
