"""Findings on features: the latest contexts against earlier ones."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from sparsebandits.core.cells import MISSING, level_of
from sparsebandits.core.contexts import Coded, Column, Contexts
from sparsebandits.core.errors import listed
from sparsebandits.core.types import Indices, Name, Vector
from sparsebandits.monitoring.findings import Finding

#: The latest so many contexts are set against the earlier half of the others.
LATEST = 100
_ABSENT, _NUMBER, _TEXT, _LIST = range(4)
_KINDS = {_NUMBER: "numbers", _TEXT: "text", _LIST: "lists"}
# A feature has changed if what held for the first share of its values now holds for no more than the second.
_USUAL, _NOW = 0.9, 0.4
# A value that follows the last by this correlation is a clock, a counter or a sorted column, which may move.
_FOLLOWS = 0.3


def on_features(contexts: Contexts, for_sale: Collection[Name]) -> Iterator[Finding]:
    """One finding for each kind of change, which names its features. One that is `for_sale` may go unread."""
    if len(contexts) < 3 * LATEST:
        return
    earlier, latest = np.arange((len(contexts) - LATEST) // 2), np.arange(len(contexts) - LATEST, len(contexts))
    changed = defaultdict[tuple[str, str], list[Name]](list)
    for name, column in contexts.columns.items():
        if (change := _change(*_kinds_and_numbers(column), earlier, latest)) and not (
            name in for_sale and change[0] == "feature-missing"
        ):
            changed[change].append(name)
    for (code, what), names in changed.items():
        yield Finding(code, f"In the last {LATEST} decisions, {listed(names)} {what}.")


def _change(kinds: Indices, numbers: Vector, earlier: Indices, latest: Indices) -> tuple[str, str] | None:
    before, now = (np.bincount(kinds[rows], minlength=4) / len(rows) for rows in (earlier, latest))
    had, has, usual = 1 - before[_ABSENT], 1 - now[_ABSENT], 1 + int(before[1:].argmax())
    if had >= 0.5 and has <= _NOW * had and not _follows(1.0 * (kinds[earlier] == _ABSENT)):
        return "feature-missing", "went missing"
    if min(had, has) < 0.2 or before[usual] < _USUAL * had:
        return None
    if now[usual] <= _NOW * has:
        return "feature-kind", f"changed from {_KINDS[usual]} to {_KINDS[1 + int(now[1:].argmax())]}"
    old, new = (own[own == own] for own in (numbers[earlier], numbers[latest]))
    if usual != _NUMBER or not len(new) or _follows(old.argsort().argsort() if len(np.unique(old)) > 20 else old):
        return None
    low, high = np.quantile(old, [0.01, 0.99])
    if low == high:
        return None
    if np.mean((low <= new) & (new <= high)) <= _NOW:
        return "feature-range", f"was mostly {'above' if np.median(new) > np.median(old) else 'below'} its usual range"
    if not np.ptp(new) and np.mean(old == new[0]) < 0.5:
        return "feature-range", "was stuck at one value"
    return None


def _follows(values: Any) -> bool:
    centred = values - values.mean()
    return bool(centred[1:] @ centred[:-1] > _FOLLOWS * (centred @ centred))


def _kinds_and_numbers(column: Column) -> tuple[Indices, Vector]:
    if not isinstance(column, Coded):
        return np.where(column == column, _NUMBER, _ABSENT), column.astype(np.float64)
    kinds, numbers = np.array([*map(_kind_and_number, column.cells)]).T
    return kinds.astype(np.intp)[column.codes], numbers[column.codes]


def _kind_and_number(cell: Any) -> tuple[int, float]:
    if isinstance(cell, str):
        return _ABSENT if level_of(cell) in MISSING else _TEXT, np.nan
    return (_ABSENT, np.nan) if cell is None else (_LIST, np.nan) if isinstance(cell, list) else (_NUMBER, float(cell))
