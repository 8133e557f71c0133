"""What features cost: a user's price list, checked, and as a problem holds it."""

import contextlib
import decimal
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.cells import clean_name, level_of
from sparsebandits.core.errors import InputError, listed, notices, quoted, unknown
from sparsebandits.core.problem import NO_GROUP, Problem
from sparsebandits.core.types import Name

_KEYS = ("cost", "group", "discounted_cost")
_MOST = 1e12


class PriceList(NamedTuple):
    """`discounts` has the group and the discounted cost of each feature in a group where any is cheaper."""

    costs: dict[Name, float]
    discounts: dict[Name, tuple[Name, float]]

    @classmethod
    def of(cls, given: Any) -> "PriceList":
        """From a mapping of each feature to its cost, or to its `cost`, `group` and `discounted_cost`."""
        if not hasattr(given, "items"):
            raise InputError("`costs` must map the names of features to numbers, or be a table of them.")
        costs, grouped = dict[Name, float](), dict[Name, tuple[Name, float]]()
        for key, price in given.items():
            name, entry = clean_name(key, "a feature"), price if isinstance(price, Mapping) else {"cost": price}
            for stray in entry.keys() - _KEYS:
                raise unknown(f"key in the price of {quoted(name)}:", stray, _KEYS)
            cost = costs[name] = _amount("cost", name, entry.get("cost"))
            lower = (
                cost
                if (given_lower := entry.get("discounted_cost")) is None
                else _amount("discounted cost", name, given_lower)
            )
            if lower > cost:
                raise InputError(f"The discounted cost of {quoted(name)} is {lower:g}, above its cost of {cost:g}.")
            if entry.get("group") not in (None, ""):
                grouped[name] = clean_name(entry["group"], "a group"), lower
            elif lower < cost:
                raise InputError(f"{quoted(name)} has a discounted cost but no group, so nothing could earn it.")
        earning = {group for name, (group, lower) in grouped.items() if lower < costs[name]}
        sizes = Counter(group for group, _ in grouped.values())
        if lone := [name for name, (group, _) in grouped.items() if group in earning and sizes[group] == 1]:
            notices.warning(f"Each of these is alone in its group, so it never gets its discount: {listed(lone)}.")
        return cls(costs, {name: entry for name, entry in grouped.items() if entry[0] in earning})

    def as_mapping(self) -> dict[Name, Any]:
        """What `of` would take."""
        grouped = self.discounts.items()
        return self.costs | {name: dict(zip(_KEYS, (self.costs[name], *rest), strict=True)) for name, rest in grouped}


def _amount(what: str, name: Name, value: Any) -> float:
    if isinstance(value, numbers.Real | decimal.Decimal) and not isinstance(value, bool):
        with contextlib.suppress(OverflowError):
            if 0 <= float(value) <= _MOST:
                return float(value)
    raise InputError(f"The {what} of {quoted(name)} must be a number, 0 or more and at most 1e12, not {quoted(value)}.")


def priced(prices: PriceList | None, names: Sequence[Name], budget: float | None, rate: float | None) -> Problem:
    """A problem with these terms. An unlisted feature costs 1. Files spell a numbered feature as text."""
    problem = Problem(budget=budget, reward_per_cost=rate)
    if prices is None:
        return problem
    if not problem.is_priced:
        raise InputError("Costs have no effect without a budget or `reward_per_cost`. Give one, or no costs.")
    known: dict[Name, int] = {level_of(str(name)): position for position, name in enumerate(names)}
    known.update((name, position) for position, name in enumerate(names))
    positions = {name: known.get(name, known.get(level_of(str(name)), -1)) for name in prices.costs}
    costs = problem.costs = np.full(len(names), np.nan)
    for name, position in positions.items():
        if position < 0:
            raise unknown("feature in the costs", name, names)
        if costs[position] == costs[position] != prices.costs[name]:
            raise InputError(f"The costs give {quoted(names[position])} two prices, once as {quoted(name)}.")
        costs[position] = prices.costs[name]
    if unlisted := np.flatnonzero(np.isnan(costs)).tolist():
        notices.warning(f"These features have no price, and cost 1 each: {listed(names[i] for i in unlisted)}.")
        costs[unlisted] = 1.0
    if prices.discounts:
        codes: dict[Name, int] = {}
        problem.groups, problem.discounted = np.full(len(names), NO_GROUP), costs.copy()
        for name, (group, lower) in prices.discounts.items():
            problem.groups[positions[name]] = codes.setdefault(group, len(codes))
            problem.discounted[positions[name]] = lower
    return problem
