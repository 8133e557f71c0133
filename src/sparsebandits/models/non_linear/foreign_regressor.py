"""A user's scikit-learn regressor as an expert's method."""

from typing import Any

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.foreign import fitted_clone, importance_of
from sparsebandits.models.non_linear.regressor import Regressor, Task


class ForeignMethod(Regressor):
    """A clone for each task. It has no uncertainty of its own, so that is taken to be the standard error of a mean."""

    def __init__(self, regressor: object) -> None:
        self.regressor = regressor
        #: For each task: its clone, or None while it has too few rows; its mean reward; and the standard error of that.
        self.fits: list[tuple[Any, float, float]] = []
        self.inputs = 0

    def fit(self, points: Matrix, inputs: Indices, tasks: list[Task], noise: float, rng: Random) -> None:
        fits = []
        for task in tasks:
            # Not every regressor takes weights, so a row that has decayed is kept with that probability.
            is_kept = rng.random(len(task.rows)) * task.weights.max() <= task.weights
            rows, targets = points[task.rows[is_kept]], task.targets[is_kept, 0]
            fits.append((fitted_clone(self.regressor, rows, targets, rng), targets.mean(), (noise / len(rows)) ** 0.5))
        self.fits, self.inputs = fits, len(inputs)

    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        means = [np.full(len(points), mean) if fit is None else fit.predict(points) for fit, mean, _ in self.fits]
        return np.column_stack(means), np.tile([error for *_, error in self.fits], (len(points), 1))

    def importance(self) -> Vector:
        known = [
            found for fit, *_ in self.fits if (found := importance_of(fit)) is not None and len(found) == self.inputs
        ]
        total: Vector = np.sum(known, axis=0) if known else np.ones(self.inputs)
        return total
