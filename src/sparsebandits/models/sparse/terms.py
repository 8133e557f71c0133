"""The functions of columns that a sparse model is linear in."""

from dataclasses import dataclass

import numpy as np

from sparsebandits.core.records import Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix
from sparsebandits.models.sparse.term_loops import design

#: Term 2c is column c itself, term 2c + 1 its compressed twin, and this one the rows' common factor.
FACTOR_TERM = -2


@dataclass(eq=False)
class Terms(Stateful):
    """Terms by rising number, with their shapes as `numerics.term_loops` lays them out."""

    numbers: Indices
    shapes: Matrix

    def __post_init__(self) -> None:
        self.columns: Indices = self.numbers >> 1

    def __len__(self) -> int:
        return len(self.numbers)

    def of_offer(self, offer: Offer) -> Matrix:
        """The offer's rows × these terms. An unread one is at its mean."""
        return self.design(offer)[:, :-2]

    def design(self, offer: Offer) -> Matrix:
        """The same, then a column of ones and a spare one."""
        count = offer.rows.shape[0]
        partial, factors, order = np.full(count, offer.reading is not None), np.zeros(count), np.arange(count)
        return design(*offer.cells(), partial, factors, order, self.columns, self.shapes)

    def take(self, positions: Indices) -> "Terms":
        """The terms at these rising positions."""
        return Terms(self.numbers[positions], self.shapes.take(positions, axis=1))

    def positions_of(self, numbers: Indices) -> Indices:
        """Where the terms with these numbers stand, for those that are here."""
        places = self.numbers.searchsorted(numbers)
        return places[self.numbers.searchsorted(numbers, side="right") > places]

    def joined(self, other: "Terms") -> "Terms":
        """Both sets of terms; where both have one, the other's shape holds."""
        if not len(other):
            return self
        numbers, first = np.unique(np.concatenate([other.numbers, self.numbers]), return_index=True)
        return Terms(numbers, np.hstack([other.shapes, self.shapes]).take(first, axis=1))

    @classmethod
    def none(cls) -> "Terms":
        """No terms."""
        return cls(np.zeros(0, dtype=np.intp), np.zeros((6, 0)))
