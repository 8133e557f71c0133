"""Pruning a durable agent in short turns, so that other threads go on."""

import contextlib
import math
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from sparsebandits.agent import relearning
from sparsebandits.agent.inputs import clean_moment
from sparsebandits.agent.masking import masked_order
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, notices
from sparsebandits.storage.journal import empty_closed_wal
from sparsebandits.storage.pruning import dropping, old_requests

_SNAPSHOT_STEPS = 4
#: In seconds: how long `prune` waits for readers, and the pause between two looks at whether they have gone.
_PATIENCE, _PAUSE = 2.0, 0.05


def prune(transactions: Transactions, before: Any) -> int:
    """Drop the decisions from before a moment, and say how many. A snapshot first takes their place."""
    moment, journal, count = clean_moment(before, "before"), transactions.journal, 0
    if journal is None:
        raise InputError("Only an agent from `Agent.open` has a log to prune.")
    moment = min(moment, math.nextafter(time.time(), math.inf))  # what comes meanwhile stays
    taught = relearning.learned_before(transactions, journal.path, moment)
    with transactions as state:
        relearning.keep_pruned(state, *taught)
        for id in old_requests(journal.connection, state.orders, moment):
            state.orders[id] = masked_order(state.loop.encoder, state.orders[id])
        state.receipts.forget(moment, state.ledger)
        journal.restart_snapshot()
        steps = dropping(journal.connection, moment)
        journal.advance_snapshot(transactions.snapshot)
        snapshot = journal.snapshot_steps
    while snapshot is not None and journal.snapshot_steps is snapshot:
        with transactions:
            journal.unpaid += _SNAPSHOT_STEPS
            journal.advance_snapshot(transactions.snapshot)
        time.sleep(0)
    while True:
        with transactions, journal.transaction():
            dropped, journal.last_offer = next(steps, None), None
        if dropped is None:
            break
        count += dropped
        time.sleep(0.001)  # a lock is not fair: without a pause, this thread would take it straight back
    overwrite(transactions)
    return count


def overwrite(transactions: Transactions) -> None:
    """Overwrite what was dropped, or say that a reader is in the way."""
    if not empty_wal(transactions, _PATIENCE):
        notices.warning(
            f"A reader of {transactions.source} still has the dropped rows open. They are overwritten when it ends, "
            "or, if this program ends first, when the agent is next opened."
        )


def empty_wal(transactions: Transactions, seconds: float) -> bool:
    """Overwrite what was dropped, and say whether that is done. If readers outlast the time, a thread goes on."""
    assert transactions.journal is not None
    held, path, deadline = weakref.ref(transactions), transactions.journal.path, time.monotonic() + seconds
    while not _is_emptied(held, path):
        if time.monotonic() >= deadline:
            threading.Thread(target=_keep_trying, args=(held, path), name="pruning").start()
            return False
        time.sleep(_PAUSE)
    return True


def _is_emptied(held: "weakref.ref[Transactions]", path: Path) -> bool:
    if (transactions := held()) is not None and transactions.journal is not None:
        with transactions.lock:
            if not transactions.closed:
                return transactions.journal.empty_wal()
    return empty_closed_wal(path)


def _keep_trying(held: "weakref.ref[Transactions]", path: Path) -> None:
    while threading.main_thread().is_alive():
        time.sleep(_PAUSE)
        with contextlib.suppress(OSError, InputError):  # the agent's own calls report a failing disk
            if _is_emptied(held, path):
                return
