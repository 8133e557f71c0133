"""The Gaussian that stands in for the posterior between refits."""

from dataclasses import dataclass

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Vector
from sparsebandits.models.sparse.term_loops import absorb, absorb_many, forecast
from sparsebandits.models.sparse.terms import Terms

_JOINT = np.array([JOINT_MODEL])


@dataclass(eq=False)
class WorkingModel(Stateful):
    """For each model, a mean and covariance over a few terms and an intercept; the last model is the prior.

    All is in standardised rewards. `unread_variances` is the noise variance that each term adds where it is unread.
    """

    terms: Terms
    means: Matrix
    covariances: Matrix
    unread_variances: Vector
    noise: float

    def __post_init__(self) -> None:
        self.covariances = np.ascontiguousarray(self.covariances)  # or its loops would be compiled a second time

    @classmethod
    def blank(cls) -> "WorkingModel":
        """Intercepts alone, with nothing seen."""
        return cls(Terms.none(), np.zeros((1, 1)), np.ones((1, 1, 1)), np.zeros(0), 1.0)

    def forecast(self, offer: Offer, factors: Vector) -> tuple[Vector, Vector]:
        """Each arm's mean and standard deviation."""
        models = _JOINT if offer.models is None else offer.models
        return forecast(
            *offer.cells(),
            offer.reading is not None,
            factors,
            models,
            self.terms.columns,
            self.terms.shapes,
            self.means,
            self.covariances,
        )

    def update(self, example: Example, reward: float) -> float:
        """Condition on one standardised reward, and return the error of its prediction beforehand."""
        model = example.model + 1
        self._reach(model)
        return absorb(
            example.values,
            example.columns,
            example.reading is not None,
            example.note or 0.0,
            reward,
            self.noise / example.weight,
            self.terms.columns,
            self.terms.shapes,
            self.unread_variances,
            self.means[model],
            self.covariances[model],
        )

    def update_many(self, examples: Examples, rewards: Vector) -> Vector:
        """The same for each of many in turn."""
        self._reach(int(examples.models.max()) + 1)
        rows, noises = self.terms.design(examples.offer()), self.noise / examples.weights
        return absorb_many(rows, examples.models + 1, rewards, noises, self.means, self.covariances)

    def _reach(self, line: int) -> None:
        if line + 1 >= len(self.means):
            source = np.minimum(np.arange(line + 2 + line // 4), len(self.means) - 1)
            self.means, self.covariances = self.means[source], self.covariances[source]
