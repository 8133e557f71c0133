"""Requests and decisions, as changes to an agent and its database."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsebandits.acquisition.order import Order
from sparsebandits.agent import checks, ledger_entries, relearning, requesting, rewarding, scoring
from sparsebandits.agent.answers import Decision, Request
from sparsebandits.agent.receipts import Receipt
from sparsebandits.agent.state import Call
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.loop import many
from sparsebandits.loop.turns import UNASKED, Turn
from sparsebandits.storage.events import Decided, DecidedMany


def request(transactions: Transactions, order: Order | None = None, stepwise: bool = False) -> Request:
    """Open a request: a plain one, or the next step of an order."""
    relearning.if_due(transactions)
    return transactions.change(_request, transactions, order, stepwise)


def spare_request(transactions: Transactions) -> str:
    """The id of a plain request that no caller knows of."""
    transactions.spare = [id for id in transactions.spare if id in transactions.state.requests]
    return transactions.spare.pop() if transactions.spare else request(transactions).id


def check(transactions: Transactions, calls: list[Call], now: float, contexts: Contexts | None = None) -> None:
    """Refuse these decisions unless all can be made. With `contexts`, one call stands for them all."""
    relearning.if_due(transactions)
    if transactions.ceilings:
        transactions.ceilings.check(transactions.state.loop.encoder, [call.situation for call in calls], contexts)
    checks.check_decisions(transactions.state, calls, now, contexts)


def decide(transactions: Transactions, calls: list[Call]) -> list[Decision]:
    """Make these decisions from what is known now, or none of them."""
    check(transactions, calls, now := time.time())
    return transactions.change(_decide, transactions, calls, now)


def decide_many(
    transactions: Transactions, contexts: Contexts, arms: Sequence[Name], own_ids: Any, units: Any
) -> list[Receipt]:
    """The same, where the loop takes these arms by the batch."""
    check(transactions, [Call(Situation(contexts[0], arms), top=len(contexts))], now := time.time(), contexts)
    return transactions.change(
        _decide_many, transactions, DecidedMany(transactions.token, now, contexts, arms, own_ids, units)
    )


def _request(transactions: Transactions, order: Order | None, stepwise: bool) -> Request:
    state = transactions.state
    reading = requesting.reading_for(state, order)
    if order is not None:
        order = (
            requesting.next_step(state, order)
            if order.earlier
            else requesting.first_step(state, order, reading, stepwise)
        )
    id = requesting.enter(state, transactions.token, reading, order)
    if transactions.journal:
        transactions.journal.note_request(id, state.loop.logged(reading), order, time.time())
    return Request(id, tuple(requesting.requested_names(state, id)))


def _decide(transactions: Transactions, calls: list[Call], now: float) -> list[Decision]:
    state, aheads = transactions.state, [0, *itertools.accumulate(call.top for call in calls)]
    _catch_up(transactions, aheads[-1], now)
    # The policy answers for every row before any is issued, so that a refusal issues nothing.
    pages = [_page(transactions, call, now, ahead) for call, ahead in zip(calls, aheads, strict=False)]
    decisions = list[Decision]()
    for page, turns in pages:
        page, first = page._replace(is_same_call=True) if decisions else page, state.ledger.issued + 1
        decisions += ledger_entries.issue(state, page, turns)
        if transactions.journal:
            transactions.journal.note_page(first, page, turns, decisions[-1].held_out)
        else:
            transactions.recent.note(first, page.situation.context, state.loop.problem.features)
    return decisions


def _page(transactions: Transactions, call: Call, now: float, ahead: int) -> tuple[Decided, list[Turn]]:
    state, (situation, request, order, top, own_id, unit) = transactions.state, call
    bought = order.bought if order else None if request is None else requesting.requested_names(state, request)
    reading = UNASKED if request is None else transactions.kept(state.requests[request])
    rule = scoring.assignment(state, situation.arms, [unit], 1, now, ahead)
    turns = state.loop.fill_page(situation, reading, [None] * top, requesting.read_for(state, call), rule)
    logged = state.loop.logged(turns[0].reading) if transactions.journal else None
    positions, cost = [turn.position() for turn in turns], requesting.cost_of(state, bought or [])
    return Decided(
        transactions.token, now, positions, situation, request, logged, cost, bought, own_id, False, unit
    ), turns


def _decide_many(transactions: Transactions, batch: DecidedMany) -> list[Receipt]:
    state, count = transactions.state, len(batch.contexts)
    _catch_up(transactions, count, batch.made_at)
    rule, first = scoring.assignment(state, batch.arms, batch.units, count, batch.made_at), state.ledger.issued + 1
    turns = many.decide_many(state.loop, batch.contexts, batch.arms, None, rule)
    receipts = ledger_entries.issue_many(state, batch, turns)
    if transactions.journal:
        transactions.journal.note_batch(first, batch, turns, np.concatenate([run.held_out for run in receipts]))
    else:
        transactions.recent.note(first, batch.contexts, state.loop.problem.features)
    return receipts


def _catch_up(transactions: Transactions, decisions: int, now: float) -> None:
    rewarding.catch_up(transactions, decisions, now)
    if transactions.state.scorebook.room <= 0:
        summed = scoring.fold(transactions.state)
        if transactions.journal:
            transactions.journal.note_fold(summed)
