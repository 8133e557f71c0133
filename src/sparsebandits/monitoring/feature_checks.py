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
# It is stuck at a value that used to make up less than this share.
_STUCK = 0.8


def on_features(contexts: Contexts, for_sale: Collection[Name]) -> Iterator[Finding]:
    """One finding for each kind of change, which names its features. One that is `for_sale` may go unread."""
    if len(contexts) < 3 * LATEST:
        return
    earlier, latest = np.arange((len(contexts) - LATEST) // 2), np.arange(len(contexts) - LATEST, len(contexts))
    changed = defaultdict[tuple[str, str], list[Name]](list)
    for name, column in contexts.columns.items():
        if (change := _change(*_kinds_and_values(column), earlier, latest)) and not (
            name in for_sale and change[0] == "feature-missing"
        ):
            changed[change].append(name)
    for (code, what), names in changed.items():
        yield Finding(code, f"In the last {LATEST} decisions, {listed(names)} {what}.")


def _change(kinds: Indices, values: Vector, earlier: Indices, latest: Indices) -> tuple[str, str] | None:
    before, now = (np.bincount(kinds[rows], minlength=4) / len(rows) for rows in (earlier, latest))
    had, has, usual = 1 - before[_ABSENT], 1 - now[_ABSENT], 1 + int(before[1:].argmax())
    if had >= 0.5 and has <= _NOW * had and not _follows(1.0 * (kinds[earlier] == _ABSENT)):
        return "feature-missing", "went missing"
    if min(had, has) < 0.2 or before[usual] < _USUAL * had:
        return None
    if now[usual] <= _NOW * has:
        return "feature-kind", f"changed from {_KINDS[usual]} to {_KINDS[1 + int(now[1:].argmax())]}"
    old, new = (values[rows][kinds[rows] == usual] for rows in (earlier, latest))
    distinct, ranks, counts = np.unique(old, return_inverse=True, return_counts=True)
    if len(distinct) == 1 or _follows(ranks):
        return None
    if not np.ptp(new) and np.mean(old == new[0]) < _STUCK:
        return "feature-range", "was stuck at one value"
    if usual != _NUMBER:
        is_recurring = np.mean(counts[ranks] > 1) >= _USUAL
        return ("feature-range", "had mostly new values") if is_recurring and np.isin(new, old).mean() <= _NOW else None
    low, high = np.quantile(old, [0.01, 0.99])
    if low < high and np.mean((low <= new) & (new <= high)) <= _NOW:
        return "feature-range", f"was mostly {'above' if np.median(new) > np.median(old) else 'below'} its usual range"
    return None


def _follows(values: Any) -> bool:
    centred = values - values.mean()
    return bool(centred[1:] @ centred[:-1] > _FOLLOWS * (centred @ centred))


def _kinds_and_values(column: Column) -> tuple[Indices, Vector]:
    """What is no number has a code for its value."""
    if not isinstance(column, Coded):
        return np.where(column == column, _NUMBER, _ABSENT), column.astype(np.float64)
    kinds = np.array([*map(_kind_of, column.cells)])
    values = [cell if isinstance(cell, float | int) else code for code, cell in enumerate(column.cells)]
    return kinds[column.codes], np.array(values, dtype=np.float64)[column.codes]


def _kind_of(cell: Any) -> int:
    if isinstance(cell, str):
        return _ABSENT if level_of(cell) in MISSING else _TEXT
    return _ABSENT if cell is None else _LIST if isinstance(cell, list) else _NUMBER
