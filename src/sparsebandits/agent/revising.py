"""Correcting and retracting the rewards of a durable agent."""

import math
import sqlite3
import time
from typing import Any

from sparsebandits.agent import rewarding, settling
from sparsebandits.agent.inputs import clean_moment, clean_reward
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.storage import database, scores
from sparsebandits.storage.events import Combined, Reviewed, Revised

# An anonymous arm is logged as its position, with no list of arms.
_REWARDS = """SELECT number, CASE WHEN (
        SELECT coalesce(arms, (SELECT its_arms FROM offers WHERE first = page.offer)) FROM decisions AS page
        WHERE page.number = decisions.number - decisions.slot) IS NOT NULL THEN arm END,
    CASE WHEN NOT retracted THEN reward END FROM decisions JOIN rewards USING (number)"""
# A reward that was combined is settled long after its parts came.
_WHOLE = f"""{_REWARDS} WHERE settled_at BETWEEN ? AND ? AND NOT expired AND NOT retracted
    AND NOT EXISTS (SELECT 1 FROM revisions WHERE number = rewards.number AND kind LIKE '%part')"""
_PARTS = """SELECT rowid, number, reward, made_at FROM revisions WHERE kind = 'part' AND number IN (
    SELECT number FROM revisions WHERE kind = 'part' AND made_at BETWEEN ? AND ?) ORDER BY rowid"""


def correct(transactions: Transactions, id: Any, reward: Any) -> None:
    """Replace a decision's reward. One that still waits is just given it."""
    state = transactions.state
    number, reward, connection = state.number_of(id), clean_reward(reward), _log_of(transactions, "correct")
    is_combined, held = state.settings.combine != "first", state.ledger.holder(number)
    if held and not is_combined and rewarding.reward(transactions, id, reward) == "applied":
        return
    transactions.commit()
    query = "SELECT rowid FROM revisions WHERE number = ? AND kind = 'part'"
    parts = [row for (row,) in _rows(transactions, connection, query, (number,))]
    if held and is_combined:
        transactions.kept(held)
        transactions.change(_combine, transactions, Combined(number, reward, time.time()), parts)
    elif not (found := _rows(transactions, connection, f"{_REWARDS} WHERE number = ?", (number,))):
        raise InputError(f"The decision {quoted(id)} has been pruned from the log, so it cannot be corrected.")
    elif found[0][2] != reward or state.ledger.has_expired(number):
        event = Revised([(number, found[0][1], found[0][2], reward)])
        transactions.change(_revise, transactions, event, "replaced part", parts)


def retract(transactions: Transactions, since: Any, until: Any) -> int:
    """Take back the rewards that came between two moments, and say how many."""
    state, now = transactions.state, time.time()
    window = clean_moment(since, "since"), now if until is None else clean_moment(until, "until")
    if window[0] > window[1]:
        raise InputError("`since` is later than `until`.")
    connection = _log_of(transactions, "retract")
    # The zeros that belong with those rewards must be in, so that they can go with them.
    transactions.change(rewarding.review, transactions, Reviewed(now, math.inf, True))
    transactions.commit()
    changes: Any = [(*row, None) for row in _rows(transactions, connection, _WHOLE, window)]
    parts, totals = [], dict[int, float | None]()
    for row, number, part, came in _rows(transactions, connection, _PARTS, window):
        total = totals.setdefault(number, None)
        if window[0] <= came <= window[1]:
            parts.append(row)
        else:
            totals[number] = part + (total or 0.0) * (state.settings.combine == "sum")
    count, waiting = len(changes) + len(parts), []
    for number, total in totals.items():
        if held := state.ledger.holder(number):
            transactions.kept(held)
            waiting.append((number, total))
        else:
            found = _rows(transactions, connection, f"{_REWARDS} WHERE number = ?", (number,))
            changes += [(*row, total) for row in found]
    query = "SELECT count(*) FILTER (WHERE made_at >= ?1), coalesce(max(number), 0) FROM decisions WHERE made_at <= ?2"
    made, last = _rows(transactions, connection, query, window)[0]
    if count:
        transactions.change(
            _revise, transactions, Revised(changes, (last - made, last), waiting), "retracted part", parts
        )
    return count


def _log_of(transactions: Transactions, method: str) -> sqlite3.Connection:
    if transactions.journal is None:
        raise InputError(f"Only an agent from `Agent.open` can `{method}`, since that takes its log.")
    return transactions.journal.connection


def _rows(transactions: Transactions, connection: sqlite3.Connection, query: str, values: Any) -> list[Any]:
    assert transactions.source is not None
    with database.explained(transactions.source):
        return connection.execute(query, values).fetchall()


def _combine(transactions: Transactions, event: Combined, replaced: list[int]) -> None:
    assert transactions.journal is not None
    settling.combine(transactions.state, event)
    transactions.journal.note_parts("replaced part", replaced)
    transactions.journal.note_combined(event, event.reward)


def _revise(transactions: Transactions, event: Revised, kind: str, parts: list[int]) -> None:
    assert transactions.journal is not None
    numbers = [
        *(change[0] for change in event.changes),
        *(range(event.span[0] + 1, event.span[1] + 1) if event.span else ()),
    ]
    with database.explained(transactions.journal.path):
        summed, statements = scores.withdrawn(transactions.journal.connection, numbers)
    settling.revise(transactions.state, event := event._replace(summed=summed))
    transactions.journal.noted += statements
    transactions.journal.note_parts(kind, parts)
    transactions.journal.note_revision(event, time.time())
