"""Rewards and expiry, as changes to an agent and its database."""

import math
import time
from typing import Any

import numpy as np

from sparsebandits.agent import checks, settling
from sparsebandits.agent.answers import Status
from sparsebandits.agent.inputs import clean_reward
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import notices, warn_once
from sparsebandits.core.policy import learns_batches
from sparsebandits.core.types import Indices, Vector
from sparsebandits.loop.feedback import FEWEST_TOGETHER
from sparsebandits.loop.silence import zero_of
from sparsebandits.storage.events import Combined, Reviewed, Settled, SettledMany

# A backlog of zeros is shared among the next calls, so that no single decision stalls.
_ZEROS_A_DECISION = 2048


def reward(transactions: Transactions, id: Any, reward: float) -> Status:
    """Expire what is overdue, then credit this decision if it is still pending."""
    state, now = transactions.state, time.time()
    number = state.number_of(id)
    overdue = checks.overdue_for(state, [number], now)
    checks.check_rewards(state, [number], overdue)
    if state.settings.combine == "sum":
        clean_reward(reward + (state.ledger.so_far(number) or 0.0))
    return transactions.change(_reward, transactions, number, reward, overdue, now)


def reward_many(transactions: Transactions, numbers: Indices, rewards: Vector) -> list[Status]:
    """The same for many, by their numbers."""
    state, now, listed = transactions.state, time.time(), numbers.tolist()
    overdue = checks.overdue_for(state, listed, now)
    checks.check_rewards(state, listed, overdue)
    if state.settings.combine == "sum":
        totals = {number: state.ledger.so_far(number) or 0.0 for number in listed}
        for row, number in enumerate(listed):
            totals[number] = clean_reward(totals[number] + rewards.item(row))
    return transactions.change(_reward_many, transactions, numbers, rewards, overdue, now)


def settle(transactions: Transactions, numbers: list[int]) -> int:
    """Close those of these decisions that wait, and say how many. Silence earns 0, unless a number is set."""
    state = transactions.state
    waiting = [number for number in sorted(set(numbers)) if state.ledger.holder(number)]
    checks.check_rewards(state, waiting, [])
    transactions.change(_close, transactions, waiting, zero_of(state.settings.default_reward), time.time())
    return len(waiting)


def catch_up(transactions: Transactions, decisions: int, now: float) -> None:
    """Before so many decisions: learn what the waiting ones say by now, and expire what these will."""
    state, ledger = transactions.state, transactions.state.ledger
    if overdue := checks.overdue_before(state, decisions, now) if ledger.waiting else []:
        if ledger.waiting + decisions > state.settings.max_pending and not state.silence.is_zero:
            warn_once("More decisions wait than `max_pending`, so the oldest are closed, and take no reward.")
        expire(transactions, overdue, now, decisions)
    _review_if_due(transactions, now, decisions, is_final=not ledger.waiting)


def expire(transactions: Transactions, numbers: list[int], now: float, decisions: int = 1) -> None:
    """Close these pending decisions, whose time is up. What their silence means has to be settled first."""
    state = transactions.state
    if numbers:
        _review_if_due(transactions, now, decisions, is_final=True)
        _close(transactions, numbers, state.silence.earns(state.settings.default_reward), now)


def _review_if_due(transactions: Transactions, now: float, decisions: int, is_final: bool) -> None:
    state = transactions.state
    if state.silence.is_due(state.settings.default_reward, now, bool(state.ledger.waiting or state.held)):
        review(transactions, Reviewed(now, _ZEROS_A_DECISION * decisions, is_final))


def review(transactions: Transactions, event: Reviewed) -> None:
    """Learn what the waiting decisions say."""
    state, before = transactions.state, transactions.state.silence.is_zero
    settling.review(state, event)
    if transactions.journal:
        transactions.journal.note_review(event, state.ledger.issued)
    if state.settings.default_reward == "auto" and state.silence.is_zero not in (before, None):
        _announce(bool(state.silence.is_zero))


def _announce(is_zero: bool) -> None:
    """Say what silence has been taken for."""
    if is_zero:
        warn_once(
            "Only successes are reported, so a decision that stays silent counts as 0. "
            "If its outcome is unknown instead, set default_reward=None."
        )
    else:
        notices.info(
            "Failures are reported too, or nearly every decision is, so the outcome of a silent one is unknown. "
            "If it earned 0, set default_reward=0."
        )


def _close(transactions: Transactions, numbers: list[int], silent: float | None, now: float) -> None:
    state = transactions.state
    is_combined = state.settings.combine != "first"
    so_far = np.array([*map(state.ledger.so_far, numbers)] if is_combined else [None] * len(numbers), dtype=float)
    rewards = np.nan_to_num(so_far, nan=math.nan if silent is None else silent)
    settle_many(transactions, SettledMany(np.array(numbers, dtype=np.intp), rewards, np.isnan(so_far), now))


def _reward(transactions: Transactions, number: int, reward: float, overdue: list[int], now: float) -> Status:
    state, ledger = transactions.state, transactions.state.ledger
    if overdue:
        expire(transactions, overdue, now)
    if (held := ledger.holder(number)) is None:
        return _refused(transactions, [(number, reward)], now)[0]
    if state.settings.combine == "first":
        _settle(transactions, Settled(number, reward, False, now))
    else:
        transactions.kept(held)
        total = reward + (ledger.so_far(number) or 0.0) * (state.settings.combine == "sum")
        settling.combine(state, event := Combined(number, total, now))
        if transactions.journal:
            transactions.journal.note_combined(event, reward)
    return "applied"


def _reward_many(
    transactions: Transactions, numbers: Indices, rewards: Vector, overdue: list[int], now: float
) -> list[Status]:
    expire(transactions, overdue, now, len(numbers))
    ledger = transactions.state.ledger
    if transactions.state.settings.combine != "first":
        return [_reward(transactions, *pair, [], now) for pair in zip(numbers.tolist(), rewards.tolist(), strict=True)]
    distinct, firsts = np.unique(numbers, return_index=True)
    rows = firsts[np.sort(np.concatenate([firsts[:0], *(places for _, _, places in ledger.located(distinct))]))]
    settle_many(transactions, SettledMany(numbers[rows], rewards[rows], np.zeros(len(rows), dtype=bool), now))
    statuses: list[Status] = ["applied"] * len(numbers)
    late = np.setdiff1d(np.arange(len(numbers)), rows, assume_unique=True).tolist()
    for row, status in zip(
        late, _refused(transactions, [(numbers.item(n), rewards.item(n)) for n in late], now), strict=True
    ):
        statuses[row] = status
    return statuses


def _refused(transactions: Transactions, rewards: list[tuple[int, float]], now: float) -> list[Status]:
    """What becomes of rewards for decisions that are settled."""
    ledger, is_combined = transactions.state.ledger, transactions.state.settings.combine != "first"
    statuses: list[Status] = [
        "expired" if is_combined or ledger.has_expired(n) else "conflict" if ledger.differs(n, reward) else "duplicate"
        for n, reward in rewards
    ]
    if conflicts := [pair for pair, status in zip(rewards, statuses, strict=True) if status == "conflict"]:
        ledger.note_conflicts(len(conflicts))
        if transactions.journal:
            transactions.journal.note_conflicts(conflicts, now)
    return statuses


def _settle(transactions: Transactions, settled: Settled) -> None:
    if transactions.snapshots:
        transactions.kept(transactions.state.ledger.holder(settled.number))
    settling.settle(transactions.state, settled)
    if transactions.journal:
        transactions.journal.note_reward(*settled)


def settle_many(transactions: Transactions, event: SettledMany) -> None:
    """A policy that learns only by rows is given them one at a time, so that those before a refusal stand."""
    state = transactions.state
    is_by_rows = not (learns_batches(state.loop.policy) or np.isnan(event.rewards).all())
    if is_by_rows or len(event.numbers) < FEWEST_TOGETHER:
        for place in range(len(event.numbers)):
            _settle(transactions, event.one(place))
        return
    for held, _, _ in state.ledger.located(event.numbers) if transactions.snapshots else ():
        transactions.kept(held)
    settling.settle_many(state, event)
    if transactions.journal:
        transactions.journal.note_rewards(event)
