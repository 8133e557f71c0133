"""Fitting a wish list of features into the budget."""

from collections.abc import Sequence

import numpy as np

from sparsebandits.core.basket import Basket
from sparsebandits.core.errors import InputError
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Indices, Random, Vector

NOTHING: Indices = np.zeros(0, dtype=np.intp)
_DEFAULT_SHARE = 0.4


def affordable(wishes: Indices, problem: Problem, most: int | None = None, held: Sequence[int] = ()) -> Indices:
    """The first `most` wishes that the budget covers, passing over any that costs more than is left."""
    if problem.budget is None:
        return problem.with_required(wishes[:most], held)
    if problem.costs is None:
        return wishes[: int(problem.budget)][:most]
    taken: list[int] = []
    spent = 0.0
    prices = problem.prices_after([], held)
    for feature in wishes.tolist():
        if most is not None and len(taken) >= most:
            break
        if problem.covers(spent + prices.item(feature)) and (problem.requires is None or feature not in taken):
            taken += problem.with_required([feature], [*taken, *held] if problem.requires is not None else ()).tolist()
            spent += prices.item(feature)
            prices = prices if problem.groups is None else problem.prices_after(taken, held)
    return np.array(taken, dtype=np.intp)


def best_for_money(basket: Basket, features: Indices, values: Vector) -> Indices:
    """Those that the budget covers, by their value for money; or with the most valuable first, if that brings more."""
    costs, problem = basket.costs[features], basket.problem
    with np.errstate(divide="ignore"):  # a discount can make a feature free
        order = np.argsort(-values / costs, kind="stable")
    if problem.costs is None or costs.sum() <= basket.left:
        return features[order[: int(min(basket.left, len(order))) if problem.costs is None else None]]
    plans = []
    for wishes in (order, np.append(values.argmax(), order[order != values.argmax()])):
        taken, spent, prices = list[int](), 0.0, costs.tolist()
        for place in wishes.tolist():
            if spent + prices[place] <= basket.left:
                taken, spent = [*taken, place], spent + prices[place]
                if problem.groups is not None:
                    bought = basket.plus(features[taken].tolist()).bought
                    prices = problem.prices_after(bought, basket.held)[features].tolist()
        plans.append(taken)
    return features[max(plans, key=lambda taken: values[taken].sum())]


def subset_size(subset: int | None, problem: Problem) -> int:
    """The number of features in one model: as given, else what the budget buys, else 40% of them."""
    if subset is None and problem.budget is not None:
        subset = int(problem.budget) if problem.costs is None else problem.features
    elif subset is None:
        subset = max(round(_DEFAULT_SHARE * problem.features), 1)
    return min(subset, problem.features)


def check_subset(subset: int | None, problem: Problem) -> None:
    """Refuse a subset that the budget could never cover."""
    if subset is not None and problem.costs is None and not problem.covers(min(subset, problem.features)):
        raise InputError(f"has a subset of {subset}, but the budget is {problem.budget:g}. Lower it, or leave it out.")


def ranked(scores: Vector, rng: Random) -> Indices:
    """Positions from the highest score down, with ties in random order."""
    return np.lexsort((rng.random(len(scores)), -scores))


def weighted_order(weights: Vector, rng: Random) -> Indices:
    """Positions as drawn one by one without replacement, in proportion to their weights."""
    return ranked(np.log(np.maximum(weights, 1e-300)) + rng.gumbel(size=len(weights)), rng)
