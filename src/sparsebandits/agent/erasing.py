"""Erasing all that a durable agent holds of one unit."""

import time

import numpy as np

from sparsebandits.agent import pruning, relearning, rewarding
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.agent.usual_values import SAMPLE, UsualValues
from sparsebandits.core.errors import InputError, notices
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import database, erasing, scores
from sparsebandits.storage.events import SettledMany
from sparsebandits.storage.history import decisions_in


def erase(transactions: Transactions, unit: str) -> int:
    """Say how many decisions it had. They go in one transaction with a snapshot that no longer needs them."""
    if (journal := transactions.journal) is None:
        raise InputError("Only an agent from `Agent.open` can `erase`, since it has to learn afresh from its log.")
    with transactions as state:
        transactions.commit()
        with database.explained(journal.path):
            numbers, key = erasing.numbers_of(journal.connection, unit), state.units.key(unit, 0)
        is_pruned = state.pruned is not None and key in state.pruned.units
        if not (numbers or is_pruned or key in state.units.kept or state.scorebook.numbers_of(key)):
            return 0
        transactions.change(_close, transactions, waiting := _waiting(state, numbers, key))
        transactions.commit()
        journal.restart_snapshot()  # one that is under way would be finished with the unit in it
        transactions.stale = True  # until the database agrees
        with journal.transaction(), one_thread:
            summed, statements = scores.withdrawn(journal.connection, numbers)
            for statement, rows in statements:
                journal.connection.executemany(statement, rows)
            state.scorebook.unfold(summed)
            erasing.delete(journal.connection, unit)
            state.receipts.forget_numbers([*numbers, *waiting], state.ledger)
            _forget(state, numbers, key, is_pruned)
            state.usual = UsualValues()
            for entry in decisions_in(journal.connection, erasing.time_of_latest(journal.connection, SAMPLE)):
                state.usual.note(entry.offered()[0])
            relearning.relearn(state, journal.connection)
            journal.snapshot_now(transactions.snapshot())
        transactions.stale, transactions.view = False, None
        journal.rewrite()
    if is_pruned:
        notices.warning("This unit had rows that were pruned, so all that was learned from pruned rows has gone too.")
    pruning.overwrite(transactions)
    return len(numbers)


def _waiting(state: AgentState, numbers: list[int], key: int) -> list[int]:
    """A decision may wait though it has been pruned."""
    own = sorted({*numbers, *state.scorebook.numbers_of(key)})
    return [number for number in own if state.ledger.holder(number)]


def _close(transactions: Transactions, numbers: list[int]) -> None:
    none, expired = np.full(len(numbers), np.nan), np.ones(len(numbers), dtype=bool)
    rewarding.settle_many(transactions, SettledMany(np.array(numbers, dtype=np.intp), none, expired, time.time()))


def _forget(state: AgentState, numbers: list[int], key: int, is_pruned: bool) -> None:
    state.erased += len(numbers)
    state.units.kept.pop(key, None)
    state.scorebook.drop(key)
    state.ledger.compact()
    if is_pruned:  # no model can give up single rows, so all that it learned from the pruned ones has to go
        state.pruned, state.erased = None, state.ledger.issued + state.warmed
