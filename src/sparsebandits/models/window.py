"""The rows that experts are fitted on."""

import copy
from collections.abc import Iterable

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector
from sparsebandits.models.sparse.column_moments import ColumnMoments
from sparsebandits.models.sparse.recent_rows import RecentRows
from sparsebandits.models.sparse.term_loops import design
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.numerics.column_sums import explained
from sparsebandits.numerics.linear import lengthened

#: A bound on the time of a refit: the arms for each of which an expert does much work.
MOST_ARMS = 64
_LEAST_ARM_ROWS = 3
_LEAST_WEIGHT = 1e-12
#: Rewards count as one value if rounding them to it would move their mean by no more than this share.
ROUNDING = 0.01


class Window(Stateful):
    """A bounded sample of the rewarded rows. The last `new` of those that are settled have not been fitted yet."""

    def __init__(self, problem: Problem, rng: Random) -> None:
        self.problem = problem
        self.rng = rng
        self.rows = RecentRows()
        self.moments = ColumnMoments()
        self.priorities: Vector = np.zeros(0)
        self.seen = self.new = 0

    def __len__(self) -> int:
        return len(self.rows.rewards)

    def add(self, example: Example, reward: float) -> None:
        """Keep a row. It joins the others at the next `settle`."""
        own = copy.copy(example)  # since its weight will fade
        own.note = None
        self.rows.add(own, reward)

    def unsettled(self) -> int:
        """How many rows have been added since the last `settle`."""
        return len(self.rows) - len(self)

    def settle(self) -> None:
        """Take in the rows that were added. Early ones get priority, since only they tried the arms that lost."""
        self.new = self.unsettled()
        self.rows.settle(self.moments, self.problem.width)
        order = self.seen + 1 + np.arange(self.new)
        self.priorities = np.append(self.priorities, 1 / (np.sqrt(order) * (1 - self.rng.random(self.new))))
        self.seen += self.new

    def newest(self) -> Indices:
        """The positions of the new rows."""
        return np.arange(len(self) - self.new, len(self))

    def leaving(self, rows: int) -> Mask:
        """So many rows that should make room."""
        keys = self.priorities * self.rows.weights
        found = np.zeros(len(keys), dtype=bool)
        found[keys.argsort()[:rows]] = True
        return found

    def drop(self, leaving: Mask) -> None:
        """Forget these rows."""
        self.rows.keep(~leaving)
        self.priorities = self.priorities[~leaving]

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row, but stop short of zero."""
        self.rows.decay(factor)
        self.rows.weights = np.maximum(self.rows.weights, _LEAST_WEIGHT)

    def matrix(self, terms: Terms, positions: Indices) -> Matrix:
        """These rows × the terms."""
        rows = self.rows
        stored = (rows.starts, rows.columns, rows.values, rows.partial, rows.factors)
        return design(*stored, positions, terms.columns, terms.shapes)[:, :-2]

    def terms(self, compressed: bool) -> Terms:
        """One term for each column that varies. A long tail may be `compressed`."""
        terms = self.moments.terms(None, alike=False)
        is_twin = terms.numbers & 1 == 1
        return terms.take(np.flatnonzero(~(np.roll(is_twin, -1) if compressed else is_twin)))

    def rows_by_arm(self, most: int = MOST_ARMS) -> dict[int, Indices]:
        """The rows of each model + 1 that has enough to show a slope, the most played first."""
        counts, order = np.bincount(self.rows.models), self.rows.models.argsort(kind="stable")
        lines, ends = np.argsort(-counts, kind="stable")[:most], counts.cumsum()
        return {line: order[ends[line] - counts[line] : ends[line]] for line in lines[counts[lines] >= _LEAST_ARM_ROWS]}

    def explained(self, groups: Iterable[Indices]) -> Vector:
        """For each column, the rewards' squares that it alone would explain within these groups of rows."""
        rows, centres = self.rows, lengthened(self.moments.standard(slice(None))[0], self.problem.width)
        stored, gains = (rows.starts, rows.columns, rows.values, rows.partial), np.zeros(len(centres))
        for own in groups:
            rewards, weights = rows.rewards[own], rows.weights[own]
            gains += explained(*stored, own, weights, rewards - rewards @ weights / weights.sum(), centres)
        return gains

    def read_values(self, columns: Indices, positions: Indices) -> Matrix:
        """These rising rows × these columns, with NaN for what was not read."""
        chosen = np.zeros(len(self), dtype=bool)
        chosen[positions] = True
        starts, held, values = self.rows.cells_of(chosen)
        wanted, copies = np.unique(columns, return_inverse=True)
        places = np.full(self.problem.width, len(wanted))  # the last takes all that is not wanted
        places[wanted] = np.arange(len(wanted))
        found = np.zeros((len(wanted) + 1, len(positions))).T
        found[self.rows.partial[chosen]] = np.nan
        found[np.arange(len(positions)).repeat(np.diff(starts)), places[held]] = values
        return found[:, copies]

    def reward_scale(self) -> tuple[float, float]:
        """The rewards' mean and standard deviation; the latter is 0 if rounding is all it shows."""
        rewards, weights = self.rows.rewards, self.rows.weights
        mean = float(rewards[-1] + np.average(rewards - rewards[-1], weights=weights))
        deviation = float(np.sqrt(np.average((rewards - mean) ** 2, weights=weights)))
        return mean, deviation if deviation > 1e-12 * abs(mean) + 1e-100 else 0.0

    def two_values(self) -> tuple[float, float] | None:
        """The rewards of a failure and of a success, if every reward is all but one or the other."""
        rewards = self.rows.rewards
        is_high = rewards > rewards.mean()
        if is_high.all() or not is_high.any():
            return None
        low, high = float(np.median(rewards[~is_high])), float(np.median(rewards[is_high]))
        rounding = np.minimum(np.abs(rewards - low), np.abs(rewards - high)).mean()
        return (low, high) if rounding <= ROUNDING * (rewards.mean() - low) else None
