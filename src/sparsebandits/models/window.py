"""The rows that experts are fitted on."""

import copy

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector
from sparsebandits.models.sparse.column_moments import ColumnMoments
from sparsebandits.models.sparse.recent_rows import RecentRows
from sparsebandits.models.sparse.term_loops import design
from sparsebandits.models.sparse.terms import Terms

_LEAST_WEIGHT = 1e-12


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

    def is_two_valued(self) -> bool:
        """Whether each reward is a success or a failure."""
        rewards = self.rows.rewards
        return bool(np.all((rewards == rewards.min()) != (rewards == rewards.max())))
