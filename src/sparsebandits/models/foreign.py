"""A user's scikit-learn regressor as a model."""

from typing import Any

import numpy as np

from sparsebandits.core.errors import InputError
from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.models.sample import RowSample
from sparsebandits.numerics.schedule import Geometric

_SAMPLE_ROWS = 5000
_ROWS_TO_INSIST = 50


class ForeignRegressor(Model):
    """Refits a clone on a bounded sample of rows, on a geometric schedule.

    One that has `partial_fit` is instead given every row, and refitted only to take in new columns.
    """

    def __init__(self, regressor: object) -> None:
        if not hasattr(regressor, "fit"):
            raise InputError(f"A regressor needs `fit` and `predict`, and {type(regressor).__name__} has no `fit`.")
        self.regressor = regressor

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.sample = RowSample(_SAMPLE_ROWS, rng)
        self.schedule = Geometric(1.25)
        self.fitted: Any = None
        self.fitted_width = 0

    def predict(self, rows: Matrix) -> Vector:
        if self.fitted is None:
            return np.zeros(len(rows))
        return np.asarray(self.fitted.predict(rows[:, : self.fitted_width]), dtype=np.float64).ravel()

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.sample.add(row, reward, weight)
        incremental = self.fitted is not None and hasattr(self.fitted, "partial_fit")
        if self.schedule.tick() and not (incremental and self.fitted_width == self.width):
            self._refit()
        elif incremental:
            self.fitted.partial_fit(row[None, : self.fitted_width], [reward])

    def _refit(self) -> None:
        from sklearn.base import clone

        rows, rewards, _ = self.sample.arrays(self.width)
        regressor = clone(self.regressor, safe=False)
        settings = regressor.get_params() if hasattr(regressor, "get_params") else {}
        if unseeded := [key for key, value in settings.items() if key.endswith("random_state") and value is None]:
            regressor.set_params(**dict.fromkeys(unseeded, int(self.rng.integers(2**31))))
        try:
            getattr(regressor, "partial_fit", regressor.fit)(rows, rewards)
            regressor.predict(rows[:1])
        except ValueError:  # neighbours and cross-validation need some rows before they can fit at all
            if len(rows) >= _ROWS_TO_INSIST:
                raise
        else:
            self.fitted, self.fitted_width = regressor, self.width

    def importance(self) -> Vector | None:
        weights = getattr(self.fitted, "feature_importances_", getattr(self.fitted, "coef_", None))
        return None if weights is None else np.abs(np.ravel(weights))
