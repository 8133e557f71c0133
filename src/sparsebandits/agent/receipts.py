"""Decisions as they were answered, and finding again those that the caller gave ids of its own."""

import bisect
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsebandits.agent.ledger import Ledger
from sparsebandits.core import limits
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Name, Vector


@dataclass(eq=False)
class Receipt(Stateful):
    """A run of decisions among the same `arms`, as arrays. `probabilities` are decisions × arms."""

    ids: list[str]
    arms: Sequence[Name]
    positions: Indices
    probabilities: Matrix
    exact: bool
    held_out: Mask
    costs: Vector
    read: tuple[Name, ...] = ()
    made_at: float = 0.0

    def among(self, offered: Sequence[Name]) -> "Receipt":
        """The same for a wider offer, whose other arms had no chance."""
        places = np.flatnonzero([*map(set(self.arms).__contains__, offered)])
        probabilities = np.zeros((len(self.ids), len(offered)))
        probabilities[:, places] = self.probabilities
        return replace(self, arms=list(offered), positions=places[self.positions], probabilities=probabilities)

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
            for start in firsts:
                if len(numbers) <= limits.OWN_IDS or start + len(self.runs[start].ids) > oldest_waiting:
                    break
                for id in self.runs.pop(start).ids:
                    del numbers[id]
            firsts[:] = self.runs

    def forget(self, before: float, ledger: Ledger) -> None:
        """Forget the ids of the settled decisions from before a moment. In a run that must stay, ours replace them."""
        waiting = set(ledger.numbers()) if self.runs else set()
        for first, run in [(first, run) for first, run in self.runs.items() if run.made_at < before]:
            if waiting.isdisjoint(range(first, first + len(run.ids))):
                del self.runs[first]
            else:
                ids = [id if number in waiting else ledger.id_of(number) for number, id in enumerate(run.ids, first)]
                self.runs[first] = replace(run, ids=ids)
        _indexes.pop(self, None)

    def forget_numbers(self, numbers: Sequence[int], ledger: Ledger) -> None:
        """Put our own ids in the place of the caller's for these decisions."""
        for number in numbers:
            if found := self.find(number):
                run, row = found  # a copy, since the caller holds the same run
                self.runs[number - row] = replace(run, ids=[*run.ids[:row], ledger.id_of(number), *run.ids[row + 1 :]])
        _indexes.pop(self, None)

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
