"""The expert that supposes exactly one arm to pay in each round, as with labels."""

import math
from collections.abc import Mapping

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.expert import Expert
from sparsebandits.models.non_linear.expert import NO_OUTPUT, NonLinear
from sparsebandits.models.non_linear.regressor import Regressor, Task
from sparsebandits.models.window import MOST_ARMS, Window

# A failure's win is shared as if this much probability lay evenly on all arms, so that each gets some.
_UNKNOWN_WINNER = 0.6
# Least squares blurs probabilities, so they are raised to whichever of these powers has forecast best.
_SHARPENINGS = (1.0, 1.4, 2.0, 3.0)


class Multiclass(NonLinear):
    """If it is right, every reward teaches every arm; if not, its forecasts soon cost it its weight.

    A success says that the others would have failed. A failure shares the win among them, by the last fit.
    """

    is_multiclass = True

    def __init__(self, regressor: Regressor, guide: str | None = None) -> None:
        super().__init__(regressor)
        #: The expert whose fit shares out the wins, if not its own. Trees would only learn their own guesses by heart.
        self.guide = guide
        #: A failure's and a success's reward, in the regressor's units.
        self.failure, self.success = 0.0, 1.0
        self.losses: Vector = np.zeros(len(_SHARPENINGS))

    def expected(self, outputs: Matrix) -> Matrix:
        return self._sharpened(outputs, _SHARPENINGS[self.losses.argmin()])

    def forecasts_made(self, window: Window) -> Vector:
        made, rows = super().forecasts_made(window), window.newest()
        if len(rows := rows[made == made]):
            outputs = self.regressor.forecast(window.matrix(self.terms, rows), False)[0]
            played = np.arange(len(rows)), window.rows.models[rows] - 1
            rewards = (window.rows.rewards[rows] - self.centre) / self.scale
            errors = [self._sharpened(outputs, power)[played] - rewards for power in _SHARPENINGS]
            self.losses = self.losses * (1 - window.new / window.seen) ** 4 + np.vecdot(errors, errors)
        return made

    def tasks(self, window: Window, rewards: Vector, experts: Mapping[str, Expert]) -> tuple[Indices, list[Task]]:
        rows, arms = window.rows, int(window.rows.models.max())
        if not 2 <= arms <= MOST_ARMS or (values := window.two_values()) is None:
            return self.outputs, []
        failed = np.flatnonzero(rows.rewards < sum(values) / 2)
        blind = len(rewards) / arms  # the wins that even blind play would have had
        if len(rewards) - len(failed) < blind - 2.5 * math.sqrt(blind * (1 - 1 / arms)):
            return self.outputs, []
        wins, shares = np.eye(arms)[rows.models - 1], np.full((len(failed), arms), _UNKNOWN_WINNER / arms)
        guide = experts.get(self.guide or "", self)
        assert isinstance(guide, Multiclass)
        if arms > 2 and len(guide.terms) and len(failed):
            probabilities = guide._probabilities(
                guide.regressor.forecast(window.matrix(guide.terms, failed), False)[0]
            )[:, :arms]
            shares[:, : probabilities.shape[1]] += probabilities
        shares *= 1 - wins[failed]
        wins[failed] = shares / shares.sum(axis=1, keepdims=True)
        centre, scale = window.reward_scale()
        self.failure, self.success = ((value - centre) / scale for value in values)
        targets = self.failure + (self.success - self.failure) * wins
        task = Task(np.arange(len(window)), targets, rows.weights, np.average(targets, axis=0, weights=rows.weights))
        return np.array([NO_OUTPUT, *range(arms), NO_OUTPUT]), [task]

    def _probabilities(self, outputs: Matrix) -> Matrix:
        found: Matrix = np.maximum((outputs - self.failure) / (self.success - self.failure), 1e-9)
        return found

    def _sharpened(self, outputs: Matrix, power: float) -> Matrix:
        probabilities = self._probabilities(outputs) ** power
        found: Matrix = self.failure + probabilities * (
            (self.success - self.failure) / probabilities.sum(axis=1, keepdims=True)
        )
        return found
