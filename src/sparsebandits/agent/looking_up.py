"""A decision that buys its features as it goes, through a caller's function."""

import time
from collections.abc import Callable
from typing import Any

from sparsebandits.agent import checks, deciding, ordering, paying, requesting
from sparsebandits.agent.answers import Decision
from sparsebandits.agent.state import Call
from sparsebandits.agent.transactions import Transactions
from sparsebandits.numerics.threads import one_thread


def buy_and_decide(
    transactions: Transactions,
    context: Any,
    arms: Any,
    look_up: Callable[[Any], Any],
    top: int | None,
    id: str | None,
    unit: str | None,
) -> list[Decision]:
    """`look_up` runs outside the lock, and nothing is learned or issued until all its answers are in.

    Under `spend`, each step is paid for before it is read, so that no kill or other caller frees that money.
    """
    with transactions as state, one_thread:
        if id is not None and (earlier := checks.answered(state, id)):
            return [earlier]
        checks.check_has_features(state)
        order, default = ordering.opened(state, context, arms), state.settings.arms
        ordering.check_can_look_up(state, order, look_up)
        deciding.check(transactions, [ordering.paged(Call(order.situation(default), None, order), top)], time.time())
        request = None if state.loop.buyer() else deciding.spare_request(transactions)
        means = paying.means(state, None, order.arms or default, now := time.time())
        order = requesting.first_step(state, order, state.requests.get(request or ""), True, means.features)
        tab = deciding.pay_ahead(transactions, None, None, order.asked, means, now)
    try:
        while order.asked:
            order = ordering.looked_up(order, look_up)
            with transactions as state, one_thread:
                means = paying.means(state, tab, order.arms or default, now := time.time())
                order = requesting.next_step(state, order, means.features)
                if order.asked:
                    tab = deciding.pay_ahead(transactions, None, tab, order.bought + order.asked, means, now)
        with transactions as state:
            if earlier := state.answered(id):  # another thread was quicker
                return [earlier]
            call = Call(order.situation(default), request if request in state.requests else None, order, tab=tab)
            return deciding.decide(transactions, [ordering.paged(call, top, id, unit)])
    except BaseException:
        with transactions.lock:
            transactions.spare += filter(None, [request])
        raise
