"""A small tree on raw values that sorts rows by their best arm, and can be read as rules."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.cells import as_typed
from sparsebandits.core.contexts import Coded, Column
from sparsebandits.core.errors import quoted
from sparsebandits.core.types import Indices, Mask, Matrix, Name

_DEPTH, _QUANTILES = 3, 20
# A leaf has at least this share of the rows, and this many.
_LEAST_SHARE, _FEWEST_ROWS = 0.05, 10
# A split stays if it gains this share of the rows, and this many times the root of its own rows, which luck might.
_LEAST_GAIN, _LUCK = 0.02, 1.5


class Item(NamedTuple):
    """Names the column that says whether a list or a text has one item or word."""

    feature: Name
    item: str


class Condition(NamedTuple):
    """That a feature equals a `value`, or is at most that if it `is_bound`. None stands for a missing value."""

    feature: Name | Item
    value: float | str | None
    is_bound: bool = False
    is_negated: bool = False
    #: Whether any row lacked the feature.
    may_lack: bool = False

    def holds(self, column: Column) -> Mask:
        """For each row."""
        found: Any
        if isinstance(column, Coded):
            found = np.array([cell == self.value for cell in column.cells])[column.codes]
        elif self.value is None:
            found = column != column
        else:
            found = (np.less_equal if self.is_bound else np.equal)(column, self.value)
        return np.asarray(found != self.is_negated)

    def __str__(self) -> str:
        if isinstance(self.feature, Item):
            verb = "has" if bool(self.value) != self.is_negated else "lacks"
            return f"{self.feature.feature} {verb} {quoted(self.feature.item)}"
        value = (
            "missing"
            if self.value is None
            else quoted(self.value)
            if isinstance(self.value, str)
            else as_typed(self.value)
        )
        if self.is_bound:
            side = f"above {value}{' or missing' * self.may_lack}" if self.is_negated else f"at most {value}"
            return f"{self.feature} is {side}"
        return f"{self.feature} is {'not ' * self.is_negated}{value}"


Rule = tuple[Condition, ...]


def rules_for(columns: Mapping[Name | Item, Column], scores: Matrix, rows: Indices) -> list[Rule]:
    """The leaves for these rows, whose `scores` (rows × arms) are on the scale of 0 to 1.

    It grows by variance, since a split may pay only with the next; and is then pruned by what the best arms gain.
    """
    least = max(_LEAST_SHARE * len(rows), _FEWEST_ROWS)
    conditions = [own for name, column in columns.items() for own in _conditions(name, column, rows, least)]
    if not conditions:
        return [()]
    tests, scores = np.array([own.holds(columns[own.feature])[rows] for own in conditions], np.float32), scores[rows]

    def grown(here: Mask, depth: int) -> tuple[list[Rule], float]:
        count, totals = np.count_nonzero(here), scores[here].sum(axis=0)
        sizes, sums = tests[:, here].sum(axis=1), tests[:, here] @ scores[here]
        falls = ((sums - sizes[:, None] * totals / count) ** 2).sum(axis=1) / np.maximum(sizes * (count - sizes), 1)
        falls *= np.minimum(sizes, count - sizes) >= least
        if depth == _DEPTH or not falls[best := int(falls.argmax())]:
            return [()], float(totals.max())
        (yes, first), (no, second) = (grown(here & (tests[best] == side), depth + 1) for side in (1, 0))
        if first + second - totals.max() < max(_LEAST_GAIN * len(rows), _LUCK * math.sqrt(count)):
            return [()], float(totals.max())
        sides = (conditions[best], yes), (conditions[best]._replace(is_negated=True), no)
        return [_tidied((condition, *rule)) for condition, rules in sides for rule in rules], first + second

    return [_named(rule, columns) for rule in grown(np.ones(len(rows), dtype=bool), 0)[0]]


def _named(rule: Rule, columns: Mapping[Name | Item, Column]) -> Rule:
    """Where a rule rules out all of a feature's values but one, it names that one."""
    for name in dict.fromkeys(own.feature for own in rule):
        column, own = columns[name], [condition for condition in rule if condition.feature == name]
        if all(condition.is_negated and not condition.is_bound for condition in own):
            is_left = np.all([condition.holds(column) for condition in own], axis=0)
            left = np.unique((column.codes if isinstance(column, Coded) else column)[is_left]).tolist()
            cell = column.cells[left[0]] if isinstance(column, Coded) else left[0]
            if len(left) == 1 and cell == cell and not isinstance(cell, list):
                rule = (Condition(name, cell), *(condition for condition in rule if condition.feature != name))
    return rule


def _tidied(rule: Rule) -> Rule:
    """Without a first condition that a later one implies."""
    first = rule[0]
    for later in (own for own in rule[1:] if own.feature == first.feature):
        is_same_side = later.is_bound and first.is_bound and later.is_negated == first.is_negated
        if is_same_side or not (later.is_bound or later.is_negated):
            return rule[1:]
    return rule


def _conditions(name: Name | Item, column: Column, rows: Indices, least: float) -> Iterator[Condition]:
    if isinstance(column, Coded):
        common = np.flatnonzero(np.bincount(column.codes[rows]) >= least).tolist()
        yield from (Condition(name, cell) for code in common if not isinstance(cell := column.cells[code], list))
        return
    values = column[rows].astype(np.float64)
    known = values[values == values]
    if may_lack := len(known) < len(values):
        yield Condition(name, None)
    if len(distinct := np.unique(known)) <= 2:
        yield from (Condition(name, value) for value in distinct[::-1].tolist())
        return
    # Bounds are rounded as far as the spread allows, so that people can read them.
    low, *cuts, high = np.quantile(known, np.linspace(0.025, 0.975, _QUANTILES + 1), method="nearest").tolist()
    digits = 2 - math.floor(math.log10((high - low) or np.ptp(distinct)))
    bounds = distinct[:-1].tolist() if len(distinct) <= _QUANTILES else sorted({round(cut, digits) for cut in cuts})
    yield from (Condition(name, bound, is_bound=True, may_lack=may_lack) for bound in bounds)
