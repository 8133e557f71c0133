"""Entering decisions and their rewards in an agent's ledger and tallies."""

from collections import Counter
from typing import Any

import numpy as np

from sparsebandits.agent import requesting
from sparsebandits.agent.answers import Decision, receipt_of
from sparsebandits.agent.ledger import Block, Pending
from sparsebandits.agent.receipts import Receipt
from sparsebandits.agent.state import AgentState
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.examples import Examples, joined
from sparsebandits.core.records import Situation, spans_of
from sparsebandits.core.types import Name
from sparsebandits.loop import many
from sparsebandits.loop.turns import Turn, Turns
from sparsebandits.storage.events import (
    Decided,
    DecidedMany,
    HistoryColumns,
    SettledMany,
    Taught,
)


def issue(state: AgentState, page: Decided, turns: list[Turn]) -> list[Decision]:
    """Enter the loop's turns in the ledger, and close their request."""
    situation, bought, cost, decisions = page.situation, page.bought or [], page.cost, []
    if page.request is not None:
        requesting.close(state, page.request)
    _note_input(state, situation)
    offered = range(len(turns[0].probabilities)) if situation.arms is None else situation.arms
    for slot, (turn, position) in enumerate(zip(turns, page.positions, strict=True)):
        arm, arms = offered[position], offered if turn.left is None else map(offered.__getitem__, turn.left)
        named = None if situation.arms is None else arm
        state.tallies.setdefault(named, [0, 0, 0.0])[0] += 1
        state.timeline.note_decision(page.made_at, named, cost)
        number = state.ledger.issue(page.token, Pending(turn.example, turn.time, named, page.made_at))
        id = page.own_id or f"{page.token}-{number}"
        probabilities = dict(zip(arms, turn.probabilities, strict=True))
        decisions.append(Decision(id, arm, probabilities[arm], probabilities, turn.exact, tuple(bought), cost, slot))
        bought, cost = [], 0.0
    if page.own_id is not None:
        state.receipts.add(number, receipt_of(decisions[0], page.made_at), next(iter(state.ledger.pending)))
    return decisions


def issue_many(state: AgentState, batch: DecidedMany, turns: list[Turns]) -> list[Receipt]:
    """The same for a batch."""
    ledger, arms, receipts, before = state.ledger, list(batch.arms), [], state.ledger.issued
    _note_inputs(state, batch.contexts)
    for examples, times, probabilities, exact in turns:
        first, count = ledger.issued + 1, len(times)
        none, waiting = np.full(count, np.nan), np.ones(count, dtype=bool)
        ledger.issue(batch.token, Block(first + np.arange(count), examples, times, arms, batch.made_at, none, waiting))
        for position, plays in Counter(examples.arms.tolist()).items():
            state.tallies.setdefault(arms[position], [0, 0, 0.0])[0] += plays
        state.timeline.note_decisions(batch.made_at, arms, examples.arms)
        if batch.own_ids is None:
            ids = [f"{batch.token}-{number}" for number in range(first, first + count)]
        else:
            ids = batch.own_ids[first - before - 1 : ledger.issued - before]
        receipts.append(Receipt(ids, arms, examples.arms, probabilities, exact, made_at=batch.made_at))
        if batch.own_ids is not None:
            state.receipts.add(first, receipts[-1], next(iter(ledger.pending)))
    return receipts


def settle(state: AgentState, number: int, reward: float | None, expired: bool) -> None:
    """Settle a pending decision. It stays pending if the policy refuses the reward."""
    pending = state.ledger.entry(number)
    state.loop.learn(pending, reward)
    _close_one(state, pending, number, reward, expired)


def settle_many(state: AgentState, event: SettledMany) -> None:
    """Settle pending decisions, and learn their rewards together where they can be held as arrays."""
    numbers, rewards, expired = event
    parts, contexts = list[Any](), state.loop.encoder.contexts
    for held, rows, places in state.ledger.located(numbers):
        if isinstance(held, Block):
            parts.append((held, rows, places, held.examples.take(rows), held.times[rows]))
        elif contexts and (one := Examples.of(held.example, contexts.columns)) is not None:
            parts.append((held, rows, places, one, np.array([held.time])))
        else:
            settle(state, *event.one(places[0]))
    if not parts:
        return
    _, _, chosen, examples, times = zip(*parts, strict=True)
    many.learn_many(state.loop, joined(examples), np.concatenate(times), rewards[np.concatenate(chosen)])
    for held, rows, places, own, _ in parts:
        if isinstance(held, Pending):
            _close_one(state, held, *event.one(places[0]))
            continue
        is_paid = rewards[places] == rewards[places]
        state.ledger.close_rows(held, rows, expired[places] | ~is_paid)
        played, paid = own.arms[is_paid], rewards[places[is_paid]]
        counts, totals = np.bincount(played), np.bincount(played, paid)
        for position in counts.nonzero()[0].tolist():
            _tally(state, held.arms[position], counts.item(position), totals.item(position))
        state.timeline.note_rewards(numbers[places[is_paid]], paid)


def teach(state: AgentState, history: Taught) -> None:
    """Learn the rows of a warm start, in their order."""
    loop, rewards = state.loop, []
    loop.encoder.kinds.update(history.kinds)
    loop.encoder.notations.update(history.notations)
    if isinstance(past := history.rows, HistoryColumns):
        loop.outliers.expect(past.rewards.tolist())
        many.teach_many(loop, past.contexts, past.arms, past.played, past.rewards)
        _note_inputs(state, past.contexts)
        state.warmed += len(past.rewards)
        return
    for situation, reward, read, _ in past:
        rewards.append(reward)
        if isinstance(situation.arm_features, list):
            loop.scale_arms(situation, read)
    loop.outliers.expect(rewards)
    for situation, reward, read, slot in past:
        loop.teach(situation, 0, reward, read, slot, isinstance(situation.arm_features, list))
    for row in past:  # last, since only the loop is put back if a row is refused
        _note_input(state, row.situation)
    state.warmed += len(rewards)


def _close_one(state: AgentState, pending: Pending, number: int, reward: float | None, expired: bool) -> None:
    state.ledger.close(number, expired or reward is None)
    if reward is not None:
        _tally(state, pending.arm, 1, reward)
        state.timeline.note_reward(number, reward)


def _tally(state: AgentState, arm: Name | None, rewards: int, total: float) -> None:
    state.tallies[arm][1] += rewards
    state.tallies[arm][2] += total


def _note_inputs(state: AgentState, contexts: Contexts) -> None:
    state.usual.note_many(contexts)
    if contexts.are_vectors:
        state.widths[0] = len(contexts.columns)


def _note_input(state: AgentState, situation: Situation) -> None:
    state.usual.note(situation)
    if type(situation.context) is dict and situation.arm_features is None:
        return
    context, matrix = spans_of(situation)
    if context is not None:
        state.widths[0] = context[1]
    if matrix is not None:
        state.matrix_offset, state.widths[1] = matrix[0], matrix[1] - matrix[0]
