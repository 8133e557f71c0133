"""Decisions as they were answered, and finding again those that the caller gave ids of its own."""

import bisect
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Name


@dataclass(eq=False)
class Receipt(Stateful):
    """A run of decisions among the same `arms`, as arrays. `probabilities` are decisions × arms."""

    ids: list[str]
    arms: Sequence[Name]
    positions: Indices
    probabilities: Matrix
    exact: bool
    read: tuple[Name, ...] = ()
    cost: float = 0.0
    made_at: float = 0.0

    def played(self) -> Matrix:
        """The probability that each played arm had."""
        return self.probabilities[np.arange(len(self.ids)), self.positions]


class Receipts(Stateful):
    """The latest `limits.OWN_IDS` decisions that had the caller's ids, and all that wait, under their first numbers."""

    def __init__(self) -> None:
        self.runs: OrderedDict[int, Receipt] = OrderedDict()

    def add(self, first: int, receipt: Receipt, oldest_waiting: int) -> None:
        """Keep a run. Those that it leaves no room for go, if they are older than all that waits."""
        numbers, firsts = self._index()
        self.runs[first] = receipt
        numbers.update(zip(receipt.ids, range(first, first + len(receipt.ids)), strict=True))
        firsts.append(first)
        if len(numbers) > 1.1 * limits.OWN_IDS:  # a tenth at a time, since `firsts` is slow to shorten
            self.drop(lambda first, run: len(numbers) > limits.OWN_IDS and first + len(run.ids) <= oldest_waiting)

    def drop(self, may_go: Callable[[int, Receipt], bool]) -> None:
        """Forget some runs."""
        numbers, firsts = self._index()
        for first in firsts:
            if may_go(first, self.runs[first]):
                for id in self.runs.pop(first).ids:
                    del numbers[id]
        firsts[:] = self.runs

    def numbers(self) -> dict[str, int]:
        """The number behind each id."""
        return self._index()[0] if self.runs else {}

    def find(self, number: int) -> tuple[Receipt, int] | None:
        """The run that holds a decision, and its row there."""
        if not self.runs or not (place := bisect.bisect(firsts := self._index()[1], number)):
            return None
        run, row = self.runs[firsts[place - 1]], number - firsts[place - 1]
        return (run, row) if row < len(run.ids) else None

    def _index(self) -> tuple[dict[str, int], list[int]]:
        if self not in _indexes:
            numbers = {id: number for first, run in self.runs.items() for number, id in enumerate(run.ids, first)}
            _indexes[self] = numbers, list(self.runs)
        return _indexes[self]


# An index is neither stored nor copied, but made again when it is first needed.
_indexes: weakref.WeakKeyDictionary[Receipts, tuple[dict[str, int], list[int]]] = weakref.WeakKeyDictionary()
