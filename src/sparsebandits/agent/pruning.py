"""Pruning a durable agent in short turns, so that other threads go on."""

import contextlib
import datetime as dt
import time
from typing import Any

from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.storage.pruning import dropping

_SNAPSHOT_STEPS = 4


def prune(transactions: Transactions, before: Any) -> int:
    """Drop the settled decisions from before a moment, and say how many. A snapshot first takes their place."""
    moment, journal, count = _seconds(before), transactions.journal, 0
    if journal is None:
        raise InputError("Only an agent from `Agent.open` has a log to prune.")
    with transactions as state:
        journal.restart_snapshot()
        steps = dropping(journal.connection, moment, state.requests)
        journal.advance_snapshot(transactions.snapshot)
        snapshot = journal.snapshot_steps
    while snapshot is not None and journal.snapshot_steps is snapshot:
        with transactions:
            journal.unpaid += _SNAPSHOT_STEPS
            journal.advance_snapshot(transactions.snapshot)
        time.sleep(0)
    while True:
        with transactions, journal.transaction():
            dropped = next(steps, None)
        if dropped is None:
            break
        count += dropped
        time.sleep(0.001)  # a lock is not fair: without a pause, this thread would take it straight back
    with transactions:
        journal.checkpoint("pruning", "TRUNCATE")
    return count


def _seconds(when: Any) -> float:
    """A time with no zone is on the local clock, and a timedelta is so long ago. A slip must not empty the log."""
    if isinstance(when, dt.timedelta) and when >= dt.timedelta(0):
        return time.time() - when.total_seconds()
    if isinstance(when, int | float) and not isinstance(when, bool) and (when == 0 or 1e6 < when < 1e11):
        return float(when)
    if isinstance(when, str | dt.date):
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return (when if isinstance(when, dt.datetime) else dt.datetime.fromisoformat(str(when))).timestamp()
    raise InputError(f"`before` must be a date or a time, an age, or seconds since 1970, not {quoted(when)}.")
