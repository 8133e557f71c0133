"""The steps by which a policy buys features one after another, held to the budget from outside."""

import math
from collections.abc import Callable

from sparsebandits.core.basket import Basket
from sparsebandits.core.errors import InputError
from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Offer, Reading

#: The offer as it looks with just these features read.
Preview = Callable[[Reading], Offer]


def next_step(policy: Policy, basket: Basket, preview: Preview | None) -> list[int]:
    """The features to read next; none when it is time to decide. Changes nothing.

    Those that cost nothing come first, unasked, and those that a purchase makes free come with it. With no `preview`,
    it is the only step, and names all of them.
    """
    free, problem = _free(basket), basket.problem
    if basket.costs.min(initial=math.inf) == math.inf or (free and preview is not None):
        return free
    basket = basket.plus(free)
    wanted: list[int] = policy.next_features(basket, preview and preview(Reading(basket.read()))).tolist()
    if len(set(wanted)) < len(wanted) or math.inf in map(basket.costs.item, wanted):
        raise InputError("asked for a feature that it has read, or cannot buy.")
    wanted = list(map(int, problem.with_required(wanted, basket.held + basket.bought)))
    if (cost := problem.cost(basket.bought + wanted)) > basket.spent + basket.left:
        raise InputError(f"asked for features that cost {cost:g}, but the budget is {basket.most:g}.")
    return free + wanted + ([] if problem.groups is None else _free(basket.plus(wanted)))


def _free(basket: Basket) -> list[int]:
    found: list[int] = (basket.costs == 0).nonzero()[0].tolist()
    return found


def fill(policy: Policy, basket: Basket, preview: Preview | None) -> Basket:
    """Take every step, where all the values are at hand."""
    while step := next_step(policy, basket, preview):
        basket = basket.plus(step)
        if preview is None:
            break
    return basket
