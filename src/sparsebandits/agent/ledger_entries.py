"""Entering decisions and warm starts in an agent's ledger and tallies."""

from collections import Counter

import numpy as np

from sparsebandits.agent import paying, requesting, scoring
from sparsebandits.agent.answers import Decision, receipt_of
from sparsebandits.agent.ledger import Block, Pending
from sparsebandits.agent.receipts import Receipt
from sparsebandits.agent.state import AgentState
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.records import Situation, spans_of
from sparsebandits.loop import many
from sparsebandits.loop.turns import Turn, Turns
from sparsebandits.storage.events import (
    Decided,
    DecidedMany,
    HistoryColumns,
    Taught,
)


def issue(state: AgentState, page: Decided, turns: list[Turn]) -> list[Decision]:
    """Enter the loop's turns in the ledger, and close their request."""
    situation, bought, decisions = page.situation, page.bought or [], list[Decision]()
    if page.request is not None:
        requesting.close(state, page.request)
    _note_input(state, situation)
    if not page.is_same_call:
        state.ledger.before_call = state.ledger.issued
    for name in bought:
        state.purchases[name] = state.purchases.get(name, 0) + 1
    is_held_out = scoring.note_page(state, page, turns)
    offered = range(len(turns[0].probabilities)) if situation.arms is None else situation.arms
    for slot, (turn, position) in enumerate(zip(turns, page.positions, strict=True)):
        arm, arms = offered[position], offered if turn.left is None else map(offered.__getitem__, turn.left)
        named = None if situation.arms is None else arm
        cost = paying.arm_cost(state, situation.arms, position) if slot else page.cost
        state.tallies.setdefault(named, [0, 0, 0.0])[0] += 1
        state.timeline.note_decision(page.made_at, named, cost)
        number = state.ledger.issue(page.token, Pending(turn.example, turn.time, named, page.made_at))
        state.silence.decided(state.silence.column_of(named), page.made_at, page.is_same_call or slot > 0)
        id = page.own_id or f"{page.token}-{number}"
        probabilities = dict(zip(arms, turn.probabilities, strict=True))
        if page.offered:
            above = {decision.arm for decision in decisions}
            probabilities = {name: probabilities.get(name, 0.0) for name in page.offered if name not in above}
        decisions.append(
            Decision(id, arm, probabilities[arm], probabilities, turn.exact, tuple(bought), cost, slot, is_held_out)
        )
        bought = []
    if page.own_id is not None:
        state.receipts.add(number, receipt_of(decisions[0], page.made_at), next(iter(state.ledger.pending)))
    return decisions


def issue_many(state: AgentState, batch: DecidedMany, turns: list[Turns]) -> list[Receipt]:
    """The same for a batch."""
    ledger, arms, receipts, before = state.ledger, list(batch.arms), [], state.ledger.issued
    _note_inputs(state, batch.contexts)
    ledger.before_call = ledger.before_call if batch.is_same_call else before
    columns, costs = np.array([*map(state.silence.column_of, arms)]), state.purse.costs(arms)
    for part in turns:
        examples, times, probabilities, exact, _ = part
        are_held_out = scoring.note_batch(state, batch, part, columns, ledger.issued - before)
        first, count = ledger.issued + 1, len(times)
        none, waiting = np.full(count, np.nan), np.ones(count, dtype=bool)
        ledger.issue(batch.token, Block(first + np.arange(count), examples, times, arms, batch.made_at, none, waiting))
        for position, plays in Counter(examples.arms.tolist()).items():
            state.tallies.setdefault(arms[position], [0, 0, 0.0])[0] += plays
        state.silence.decided_many(columns[examples.arms], batch.made_at, batch.is_same_call or first > before + 1)
        state.timeline.note_decisions(batch.made_at, arms, examples.arms, costs)
        if batch.own_ids is None:
            ids = [f"{batch.token}-{number}" for number in range(first, first + count)]
        else:
            ids = batch.own_ids[first - before - 1 : ledger.issued - before]
        receipt = Receipt(
            ids, arms, examples.arms, probabilities, exact, are_held_out, costs[examples.arms], (), batch.made_at
        )
        receipts.append(receipt.among(batch.offered) if batch.offered else receipt)
        if batch.own_ids is not None:
            state.receipts.add(first, receipts[-1], next(iter(ledger.pending)))
    return receipts


def teach(state: AgentState, history: Taught) -> None:
    """Learn the rows of a warm start, and count them."""
    _learn(state, history)
    if isinstance(past := history.rows, HistoryColumns):
        _note_inputs(state, past.contexts)
        state.warmed += len(past.rewards)
        return
    for row in past:  # last, since only the loop is put back if a row is refused
        _note_input(state, row.situation)
        state.warmed += 1


def _learn(state: AgentState, history: Taught) -> None:
    """Have the loop learn past rows, in their order."""
    loop, rewards = state.loop, []
    loop.encoder.kinds.update(history.kinds)
    loop.encoder.notations.update(history.notations)
    if isinstance(past := history.rows, HistoryColumns):
        loop.outliers.expect(past.rewards.tolist())
        many.teach_many(loop, past.contexts, past.arms, past.played, past.rewards)
        return
    for situation, reward, read, _ in past:
        rewards.append(reward)
        if isinstance(situation.arm_features, list):
            loop.scale_arms(situation, read)
    loop.outliers.expect(rewards)
    for situation, reward, read, slot in past:
        loop.teach(situation, 0, reward, read, slot, isinstance(situation.arm_features, list))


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
