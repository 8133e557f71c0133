"""A user's scikit-learn regressor as a model."""

from typing import Any

import numpy as np

from sparsebandits.core.errors import InputError
from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.models.row_store import RowStore
from sparsebandits.numerics.schedule import Geometric

_SAMPLE_ROWS = 5000
_ROWS_TO_INSIST = 50


class ForeignRegressor(Model):
    """Refits a clone on a bounded sample of rows, on a geometric schedule.

    One that has `partial_fit` is instead given every row, and refitted only to take in new columns.
    """

    def __init__(self, regressor: object) -> None:
        check_regressor(regressor)
        self.regressor = regressor

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.sample = RowStore()
        self.schedule = Geometric(1.25)
        self.fitted: Any = None
        self.fitted_width = 0

    def predict(self, rows: Matrix) -> Vector:
        if self.fitted is None:
            return np.zeros(len(rows))
        return np.asarray(self.fitted.predict(rows[:, : self.fitted_width]), dtype=np.float64).ravel()

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.sample.add_to_sample(row, reward, weight, _SAMPLE_ROWS, self.rng)
        incremental = self.fitted is not None and hasattr(self.fitted, "partial_fit")
        if self.schedule.tick() and not (incremental and self.fitted_width == self.width):
            self._refit()
        elif incremental:
            self.fitted.partial_fit(row[None, : self.fitted_width], [reward])

    def _refit(self) -> None:
        rows, rewards, _ = map(np.array, self.sample.arrays())
        method = "partial_fit" if hasattr(self.regressor, "partial_fit") else "fit"
        if (fitted := fitted_clone(self.regressor, rows, rewards, self.rng, method)) is not None:
            self.fitted, self.fitted_width = fitted, self.width

    def importance(self) -> Vector | None:
        return importance_of(self.fitted)


def check_regressor(regressor: object) -> None:
    """Refuse an object that is no regressor."""
    for method in ("fit", "predict"):
        if isinstance(regressor, type) or not hasattr(regressor, method):
            what = f"the class {regressor.__name__}" if isinstance(regressor, type) else type(regressor).__name__
            raise InputError(
                f"A regressor is an object with `fit` and `predict`, and {what} has no `{method}` to call."
            )


def fitted_clone(regressor: object, rows: Matrix, rewards: Vector, rng: Random, method: str = "fit") -> Any:
    """A clone that is seeded and has learned these rows; None if they are few, and it says too few."""
    from sklearn.base import clone

    fitted = clone(regressor, safe=False)
    settings = fitted.get_params() if hasattr(fitted, "get_params") else {}
    if unseeded := [key for key, value in settings.items() if key.endswith("random_state") and value is None]:
        fitted.set_params(**dict.fromkeys(unseeded, int(rng.integers(2**31))))
    try:
        getattr(fitted, method)(rows, rewards)
        fitted.predict(rows[:1])
    except ValueError:  # neighbours and cross-validation need some rows before they can fit at all
        if len(rows) >= _ROWS_TO_INSIST:
            raise
        return None
    return fitted


def importance_of(fitted: object) -> Vector | None:
    """How much a fitted regressor makes of each column, if it says."""
    weights = getattr(fitted, "feature_importances_", getattr(fitted, "coef_", None))
    return None if weights is None else np.abs(np.ravel(weights))
