"""What features cost: a user's price list, checked, and as a problem holds it."""

import contextlib
import decimal
import graphlib
import numbers
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.cells import clean_name, level_of
from sparsebandits.core.errors import InputError, listed, notices, quoted, unknown
from sparsebandits.core.problem import NO_GROUP, Problem
from sparsebandits.core.types import Name

_KEYS = ("cost", "group", "discounted_cost", "requires")
_MOST = 1e12


class PriceList(NamedTuple):
    """`discounts` has the group and the discounted cost of each feature in a group where any is cheaper or that is
    required. `requires` has the group of which one feature must be bought first.
    """

    costs: dict[Name, float]
    discounts: dict[Name, tuple[Name, float]]
    requires: dict[Name, Name]

    @classmethod
    def of(cls, given: Any) -> "PriceList":
        """From a mapping of each feature to its cost, or to its `cost`, `group`, `discounted_cost` and `requires`."""
        if not hasattr(given, "items"):
            raise InputError("`costs` must map the names of features to numbers, or be a table of them.")
        costs, grouped, requires = dict[Name, float](), dict[Name, tuple[Name, float]](), dict[Name, Name]()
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
            if entry.get("requires") not in (None, ""):
                requires[name] = clean_name(entry["requires"], "a group")
        _check_requirements(requires, {name: group for name, (group, _) in grouped.items()}, costs)
        earning = {group for name, (group, lower) in grouped.items() if lower < costs[name]}
        sizes = Counter(group for group, _ in grouped.values())
        if lone := [name for name, (group, _) in grouped.items() if group in earning and sizes[group] == 1]:
            notices.warning(f"Each of these is alone in its group, so it never gets its discount: {listed(lone)}.")
        kept = earning | set(requires.values())
        return cls(costs, {name: entry for name, entry in grouped.items() if entry[0] in kept}, requires)

    def as_mapping(self) -> dict[Name, Any]:
        """What `of` would take."""
        found: dict[Name, Any] = dict(self.costs)
        for name in self.discounts.keys() | self.requires.keys():
            values = self.costs[name], *self.discounts.get(name, (None, None)), self.requires.get(name)
            found[name] = {key: value for key, value in zip(_KEYS, values, strict=True) if value is not None}
        return found


def _check_requirements(requires: Mapping[Name, Name], groups: Mapping[Name, Name], features: Container[Name]) -> None:
    needs: dict[Name, set[Name]] = {group: set() for group in groups.values()}
    for name, group in requires.items():
        if group not in needs:
            if group in features:
                raise InputError(f"{quoted(name)} requires the feature {quoted(group)}. Give that a `group` to name.")
            raise unknown(f"group that {quoted(name)} requires:", group, needs)
        if name in groups:
            needs[groups[name]].add(group)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        circle = listed(error.args[1][1:])
        raise InputError(f"These groups require themselves: {circle}. Give what comes first its own group.") from None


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
        raise InputError("Costs have no effect without a budget, `spend` or `reward_per_cost`. Give one.")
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
        if prices.requires:
            problem.requires = np.full(len(names), NO_GROUP)
            for name, group in prices.requires.items():
                problem.requires[positions[name]] = codes[group]
    return problem
