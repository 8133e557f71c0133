"""Rewards and expiry, as changes to an agent and its database."""

import math
import time
from typing import Any

import numpy as np

from sparsebandits.agent import checks, ledger_entries
from sparsebandits.agent.answers import Status
from sparsebandits.agent.inputs import clean_reward
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.types import Indices, Vector
from sparsebandits.storage.events import Settled, SettledMany

# Fewer rewards than this are learned sooner one at a time.
_FEWEST_TOGETHER = 16


def reward(transactions: Transactions, id: Any, reward: float) -> Status:
    """Expire what is overdue, then credit this decision if it is still pending."""
    state, now = transactions.state, time.time()
    number = state.number_of(id)
    overdue = checks.overdue_for(state, [number], now)
    checks.check_rewards(state, [number], overdue)
    if state.settings.combine == "sum":
        reward = clean_reward(reward + (state.ledger.so_far(number) or 0.0))
    return transactions.change(_reward, transactions, number, reward, overdue, now)


def reward_many(transactions: Transactions, numbers: Indices, rewards: Vector) -> list[Status]:
    """The same for many, by their numbers."""
    state, now, listed = transactions.state, time.time(), numbers.tolist()
    overdue = checks.overdue_for(state, listed, now)
    checks.check_rewards(state, listed, overdue)
    if state.settings.combine == "sum":
        totals = {number: state.ledger.so_far(number) or 0.0 for number in listed}
        for row, number in enumerate(listed):
            rewards[row] = totals[number] = clean_reward(totals[number] + rewards.item(row))
    return transactions.change(_reward_many, transactions, numbers, rewards, overdue, now)


def expire_own(transactions: Transactions, decisions: int, now: float) -> None:
    """Where they expire by count, the last of many decisions can expire the first."""
    if isinstance(rule := transactions.state.settings.expire_after, int) and decisions > rule:
        _expire(transactions, transactions.state.ledger.overdue(rule, now, 0, decisions), now)


def make_room(transactions: Transactions, decisions: int, now: float) -> None:
    """What these decisions will expire is learned before they are made."""
    if transactions.state.settings.expire_after is not None:
        _expire(transactions, checks.overdue_before(transactions.state, decisions, now), now)


def _expire(transactions: Transactions, numbers: list[int], now: float) -> None:
    state = transactions.state
    if len(numbers) < _FEWEST_TOGETHER:
        for number in numbers:
            _settle(transactions, state.on_expiry(number), now)
        return
    is_combined = state.settings.combine != "first"
    so_far = np.array([*map(state.ledger.so_far, numbers)] if is_combined else [None] * len(numbers), dtype=float)
    default = math.nan if state.settings.default_reward is None else state.settings.default_reward
    _settle_many(
        transactions, SettledMany(np.array(numbers), np.nan_to_num(so_far, nan=default), np.isnan(so_far)), now
    )


def _reward(transactions: Transactions, number: int, reward: float, overdue: list[int], now: float) -> Status:
    ledger, is_combined = transactions.state.ledger, transactions.state.settings.combine != "first"
    if overdue:
        _expire(transactions, overdue, now)
    if (held := ledger.holder(number)) is None:
        return "expired" if is_combined or ledger.has_expired(number) else "duplicate"
    if is_combined:
        transactions.kept(held)
        ledger.combine(number, reward)
        if transactions.journal:
            transactions.journal.note_combined(number, reward)
    else:
        _settle(transactions, Settled(number, reward, False), now)
    return "applied"


def _reward_many(
    transactions: Transactions, numbers: Indices, rewards: Vector, overdue: list[int], now: float
) -> list[Status]:
    _expire(transactions, overdue, now)
    ledger = transactions.state.ledger
    if len(numbers) < _FEWEST_TOGETHER or transactions.state.settings.combine != "first":
        return [_reward(transactions, *pair, [], now) for pair in zip(numbers.tolist(), rewards.tolist(), strict=True)]
    # They are learned in the order of their decisions, since a list of rewards is often sorted by its outcome.
    distinct, firsts = np.unique(numbers, return_index=True)
    rows = firsts[np.sort(np.concatenate([firsts[:0], *(places for _, _, places in ledger.located(distinct))]))]
    if len(rows):
        _settle_many(transactions, SettledMany(numbers[rows], rewards[rows], np.zeros(len(rows), dtype=bool)), now)
    statuses: list[Status] = ["applied"] * len(numbers)
    for row in np.setdiff1d(np.arange(len(numbers)), rows, assume_unique=True).tolist():
        statuses[row] = "expired" if ledger.has_expired(numbers.item(row)) else "duplicate"
    return statuses


def _settle(transactions: Transactions, settled: Settled, now: float) -> None:
    if transactions.snapshots:
        transactions.kept(transactions.state.ledger.holder(settled.number))
    ledger_entries.settle(transactions.state, *settled)
    if transactions.journal:
        transactions.journal.note_reward(*settled, now)


def _settle_many(transactions: Transactions, event: SettledMany, now: float) -> None:
    """A policy that learns only by rows is given them one at a time, so that those before a refusal stand."""
    if not transactions.state.loop.policy.learns_batches() and not np.isnan(event.rewards).all():
        for place in range(len(event.numbers)):
            _settle(transactions, event.one(place), now)
        return
    for held, _, _ in transactions.state.ledger.located(event.numbers) if transactions.snapshots else ():
        transactions.kept(held)
    ledger_entries.settle_many(transactions.state, event)
    if transactions.journal:
        transactions.journal.note_rewards(event, now)
