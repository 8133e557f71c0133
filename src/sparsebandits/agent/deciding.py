"""Requests and decisions, as changes to an agent and its database."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsebandits.acquisition.order import Order
from sparsebandits.agent import checks, ledger_entries, paying, relearning, requesting, rewarding, scoring
from sparsebandits.agent.answers import Decision, Request
from sparsebandits.agent.paying import Means
from sparsebandits.agent.rationing import Rations
from sparsebandits.agent.receipts import Receipt
from sparsebandits.agent.state import Call
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.loop import many
from sparsebandits.loop.turns import UNASKED, Turn, positions_in
from sparsebandits.storage.events import Billed, Decided, DecidedMany, Tab


def request(transactions: Transactions, order: Order | None = None, stepwise: bool = False) -> Request:
    """Open a request: a plain one, or the next step of an order."""
    relearning.if_due(transactions)
    return transactions.change(_request, transactions, order, stepwise)


def spare_request(transactions: Transactions) -> str:
    """The id of a plain request that no caller knows of."""
    transactions.spare = [id for id in transactions.spare if id in transactions.state.requests]
    return transactions.spare.pop() if transactions.spare else request(transactions).id


def pay_ahead(
    transactions: Transactions, request: str | None, before: Tab | None, names: list[Name], means: Means, now: float
) -> Tab | None:
    """The tab of a decision that has come to buy these features, where those are paid from the purse."""
    if not transactions.state.purse.buys_features:
        return None
    after = Tab(requesting.cost_of(transactions.state, names), means.arm, now)
    transactions.change(_bill, transactions, Billed(request, before, after, now))
    return after


def check(
    transactions: Transactions, calls: list[Call], now: float, contexts: Contexts | None = None
) -> Rations | None:
    """Refuse these decisions unless all can be made. With `contexts`, one call stands for them all."""
    relearning.if_due(transactions)
    state = transactions.state
    if transactions.ceilings:
        transactions.ceilings.check(state.loop.encoder, [call.situation for call in calls], contexts)
    checks.check_decisions(state, calls, now, contexts)
    if state.purse.arm_costs:
        checks.notice_unpriced(state, calls)
    return Rations(state, calls, now, len(contexts) if contexts else 1) if state.purse.limits else None


def decide(transactions: Transactions, calls: list[Call]) -> list[Decision]:
    """Make these decisions from what is known now, or none of them."""
    rations = check(transactions, calls, now := time.time())
    return transactions.change(_decide, transactions, calls, now, rations)


def decide_many(
    transactions: Transactions, contexts: Contexts, arms: Sequence[Name], own_ids: Any, units: Any
) -> list[Receipt]:
    """The same, where the loop takes these arms by the batch."""
    call, now = Call(Situation(contexts[0], arms), top=len(contexts)), time.time()
    rations = check(transactions, [call], now, contexts)
    batch = DecidedMany(transactions.token, now, contexts, arms, own_ids, units)
    return transactions.change(_decide_many, transactions, batch, rations)


def _request(transactions: Transactions, order: Order | None, stepwise: bool) -> Request:
    state, now = transactions.state, time.time()
    tab = paying.tab_of(state, order.earlier[-1]) if order and order.earlier else None
    means = paying.means(state, tab, (order and order.arms) or state.settings.arms, now)
    reading = requesting.reading_for(state, order, None, means.features)
    if order is not None:
        order = (
            requesting.next_step(state, order, means.features)
            if order.earlier
            else requesting.first_step(state, order, reading, stepwise, means.features)
        )
    id = requesting.enter(state, transactions.token, reading, order)
    if transactions.journal:
        transactions.journal.note_request(id, state.loop.logged(reading), order, now)
    names = requesting.requested_names(state, id)
    pay_ahead(transactions, id, tab, order.bought + names if order else names, means, now)
    return Request(id, tuple(names))


def _bill(transactions: Transactions, event: Billed) -> None:
    paying.bill(transactions.state, event)
    if transactions.journal:
        transactions.journal.note_bill(event)


@contextlib.contextmanager
def _paying(transactions: Transactions, rations: Rations | None, contexts: Contexts | None = None) -> Iterator[None]:
    """Tabs are handed back, and a batch is priced. If the policy then refuses a row, nothing has been paid."""
    if rations is None:
        yield
        return
    state, purse = transactions.state, transactions.state.purse.copied()
    try:
        for limit in state.purse.limits.values():
            limit.arrive(rations.now, 0)
        for call in (call for call in rations.calls if call.tab):
            _bill(transactions, Billed(None, call.tab, None, rations.now))
        if rations.left > 1:
            paying.plan(state, planned := rations.planned(contexts))
            if transactions.journal:
                transactions.journal.note_plan(planned)
        yield
    except BaseException:
        state.purse = purse
        raise


def _decide(transactions: Transactions, calls: list[Call], now: float, rations: Rations | None) -> list[Decision]:
    state, aheads = transactions.state, [0, *itertools.accumulate(call.top for call in calls)]
    _catch_up(transactions, aheads[-1], now)
    # The policy answers for every row before any is issued, so that a refusal issues nothing.
    if rations is None:
        pages = [_page(transactions, call, None, now, ahead) for call, ahead in zip(calls, aheads, strict=False)]
    else:
        with _paying(transactions, rations):
            pages = [_page(transactions, call, rations.of_call(row), now, row) for row, call in enumerate(calls)]
    decisions = list[Decision]()
    for page, turns in pages:
        page, first = page._replace(is_same_call=True) if decisions else page, state.ledger.issued + 1
        decisions += (made := ledger_entries.issue(state, page, turns))
        if transactions.journal:
            transactions.journal.note_page(first, page, turns, made[0].held_out, [one.cost for one in made])
        else:
            transactions.recent.note(first, page.situation.context, state.loop.problem.features)
    return decisions


def _page(
    transactions: Transactions, call: Call, kept: list[int] | None, now: float, ahead: int
) -> tuple[Decided, list[Turn]]:
    state, (situation, request, order, top, own_id, unit, _), offered = transactions.state, call, None
    if kept is not None and len(kept) < situation.size():
        situation, offered, top = situation.among(kept), situation.arms, min(top, len(kept))
    arms, bought = situation.arms, requesting.bought(state, call)
    reading = UNASKED if request is None else transactions.kept(state.requests[request])
    rule, charges = scoring.assignment(state, arms, [unit], 1, now, ahead), paying.charges(state, arms)
    turns = state.loop.fill_page(situation, reading, [None] * top, requesting.read_for(state, call), rule, charges)
    logged = state.loop.logged(turns[0].reading) if transactions.journal else None
    positions = [turn.position() for turn in turns]
    cost = requesting.cost_of(state, bought) + paying.arm_cost(state, arms, positions[0])
    paying.pay(state, arms, positions, cost, now)
    facts = situation, request, logged, cost, bought if order or request else None, own_id, False, unit, offered
    return Decided(transactions.token, now, positions, *facts), turns


def _decide_many(transactions: Transactions, whole: DecidedMany, rations: Rations | None) -> list[Receipt]:
    state, runs, done, receipts = transactions.state, [], 0, list[Receipt]()
    _catch_up(transactions, len(whole.contexts), now := whole.made_at)
    with _paying(transactions, rations, whole.contexts):
        while done < len(whole.contexts):
            batch = whole if rations is None else _next_run(whole, done, *rations.of_rows())
            rule = scoring.assignment(state, batch.arms, batch.units, len(batch.contexts), now, done)
            turns = many.decide_many(
                state.loop, batch.contexts, batch.arms, None, rule, paying.charges(state, batch.arms)
            )
            paying.pay(state, batch.arms, positions_in(turns), None, now)
            runs.append((batch, turns))
            done += len(batch.contexts)
    for batch, turns in runs:
        first = state.ledger.issued + 1
        receipts += (made := ledger_entries.issue_many(state, batch, turns))
        if transactions.journal:
            held_out, costs = (
                np.concatenate([run.held_out for run in made]),
                np.concatenate([run.costs for run in made]),
            )
            transactions.journal.note_batch(first, batch, turns, held_out, costs)
        else:
            transactions.recent.note(first, batch.contexts, state.loop.problem.features)
    return receipts


def _next_run(whole: DecidedMany, done: int, kept: list[int], count: int) -> DecidedMany:
    """Under limits a batch goes in runs that cannot pass one, and each is priced in the light of those before."""
    own, offered = slice(done, done + count), whole.arms if len(kept) < len(whole.arms) else None
    labels = whole.own_ids and whole.own_ids[own], whole.units and whole.units[own]
    arms = [whole.arms[position] for position in kept]
    return DecidedMany(whole.token, whole.made_at, whole.contexts.take(own), arms, *labels, None, done > 0, offered)


def _catch_up(transactions: Transactions, decisions: int, now: float) -> None:
    rewarding.catch_up(transactions, decisions, now)
    if transactions.state.scorebook.room <= 0:
        summed = scoring.fold(transactions.state)
        if transactions.journal:
            transactions.journal.note_fold(summed)
