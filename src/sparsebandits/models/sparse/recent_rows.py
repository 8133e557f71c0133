"""The recent rows, in compressed form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandits.core.examples import Examples
from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.models.sparse.column_moments import ColumnMoments

MOST_ROWS = 8192
MOST_CELLS = 3_000_000
# However wide the rows, finding a few features among very many takes about this many of them.
_FEWEST_ROWS = 200
# Thousands of examples would take a snapshot far longer to write than a few arrays do.
_ROWS_A_BATCH = 64
_SIZE, _PARTIAL, _LINE, _REWARD, _WEIGHT, _FACTOR, _UNWATCHED = range(7)


class RecentRows(Stateful):
    """Row r holds `values[starts[r]:starts[r + 1]]`. Its other columns are unread if it is partial, else zero."""

    def __init__(self) -> None:
        self.starts: Indices = np.zeros(1, dtype=np.intp)
        self.columns: Indices = np.zeros(0, dtype=np.intp)
        self.values: Vector = np.zeros(0)
        self.partial: Mask = np.zeros(0, dtype=bool)
        self.models: Indices = np.zeros(0, dtype=np.intp)
        self.rewards: Vector = np.zeros(0)
        self.weights: Vector = np.zeros(0)
        self.factors: Vector = np.zeros(0)
        self.fresh: list[tuple[Example, float]] = []
        #: Fresh rows that have been packed: their columns, their values, and facts × rows.
        self.batches: list[tuple[Indices, Vector, Matrix]] = []
        #: The rows in those batches, and the cells of all rows.
        self.batched = self.cells = 0

    def __len__(self) -> int:
        return len(self.rewards) + self.batched + len(self.fresh)

    def add(self, example: Example, reward: float) -> None:
        """Keep a row. It joins the arrays at the next `settle`."""
        self.fresh.append((example, reward))
        self.cells += len(example.values)
        if len(self.fresh) >= _ROWS_A_BATCH:
            self._pack()

    def add_many(self, examples: Examples, rewards: Vector) -> None:
        """Keep these rows, without their zeros."""
        if self.fresh:
            self._pack()
        is_held, facts = examples.rows != 0, np.zeros((7, len(rewards)))
        facts[[_SIZE, _LINE, _REWARD, _WEIGHT]] = is_held.sum(axis=1), examples.models + 1, rewards, examples.weights
        facts[_UNWATCHED], values = 1, examples.rows[is_held]
        self.batches.append((np.broadcast_to(examples.columns, is_held.shape)[is_held], values, facts))
        self.batched, self.cells = self.batched + len(rewards), self.cells + len(values)

    def room(self, width: int) -> int:
        """How many more rows of this width it is sure to take before it is full, or else 1."""
        by_cells = max(-((self.cells - MOST_CELLS) // width), _FEWEST_ROWS - len(self))
        return max(min(MOST_ROWS - len(self), by_cells), 1)

    def is_full(self) -> bool:
        """Whether it is time to let the older half go."""
        return len(self) >= MOST_ROWS or (self.cells >= MOST_CELLS and len(self) >= _FEWEST_ROWS)

    def settle(self, moments: ColumnMoments, width: int) -> None:
        """Move the fresh rows into the arrays. Those with no note, which nothing has watched, join the `moments`."""
        if self.fresh:
            self._pack()
        if not self.batches:
            return
        used = int(self.starts[-1])
        if self.cells > len(self.values):  # doubling spares a wide problem a copy at every refit
            full = max(MOST_CELLS, self.cells * _FEWEST_ROWS // len(self))
            room = max(self.cells, min(2 * self.cells, full + full // 8))
            self.columns, self.values = _moved(self.columns[:used], room), _moved(self.values[:used], room)
        (columns, values, parts), self.batches, self.batched = zip(*self.batches, strict=True), [], 0
        new, facts = slice(used, self.cells), np.hstack(parts)
        np.concatenate(columns, out=self.columns[new])
        np.concatenate(values, out=self.values[new])
        sizes, partial, unwatched = facts[_SIZE].astype(np.intp), facts[_PARTIAL] > 0, facts[_UNWATCHED] > 0
        self.starts = np.concatenate([self.starts, used + sizes.cumsum()])
        self.partial = np.concatenate([self.partial, partial])
        self.models = np.concatenate([self.models, facts[_LINE].astype(np.intp)])
        self.rewards = np.concatenate([self.rewards, facts[_REWARD]])
        self.weights = np.concatenate([self.weights, facts[_WEIGHT]])
        self.factors = np.concatenate([self.factors, facts[_FACTOR]])
        if unwatched.any():
            cells = slice(None) if unwatched.all() else unwatched.repeat(sizes)
            full_rows = int(np.count_nonzero(unwatched & ~partial))
            moments.add_cells(self.columns[new][cells], self.values[new][cells], width, full_rows)

    def cells_of(self, chosen: Mask) -> tuple[Indices, Indices, Vector]:
        """The starts, columns and values of these settled rows."""
        sizes, used = np.diff(self.starts), slice(self.starts[-1])
        cells = slice(None) if chosen.all() else chosen.repeat(sizes)
        return np.append(0, sizes[chosen].cumsum()), self.columns[used][cells], self.values[used][cells]

    def keep(self, kept: Mask) -> None:
        """Forget the other rows. All rows must be settled."""
        self.starts, columns, values = self.cells_of(kept)
        self.cells = len(values)
        self.columns[: self.cells], self.values[: self.cells] = columns, values
        self.partial, self.models, self.rewards = self.partial[kept], self.models[kept], self.rewards[kept]
        self.weights, self.factors = self.weights[kept], self.factors[kept]

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        self.weights *= factor
        for example, _ in self.fresh:
            example.weight *= factor
        for _, _, facts in self.batches:
            facts[_WEIGHT] *= factor

    def _pack(self) -> None:
        rows, self.fresh = self.fresh, []
        facts = [
            (len(e.values), e.reading is not None, e.model + 1, reward, e.weight, e.note or 0.0, e.note is None)
            for e, reward in rows
        ]
        cells = np.concatenate([e.columns for e, _ in rows]), np.concatenate([e.values for e, _ in rows])
        self.batches.append((*cells, np.array(facts).T))
        self.batched += len(rows)


def _moved(used: NDArray[Any], room: int) -> NDArray[Any]:
    larger = np.zeros(room, dtype=used.dtype)
    larger[: len(used)] = used
    return larger
