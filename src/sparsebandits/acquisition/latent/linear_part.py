"""The sparse model as it stood at one refit, for classes to build on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsebandits.acquisition.latent.codes import Codes
from sparsebandits.core.records import Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.models.window import Window
from sparsebandits.numerics.trees import Singles


@dataclass(eq=False)
class Linear(Stateful):
    """`weights` are arms × terms. An unread term adds nothing to an arm's level."""

    terms: Terms
    weights: Matrix
    levels: Vector

    @classmethod
    def frozen(cls, learner: SparseLearner, arms: int, floor: float, unit: float) -> Self:
        """The first named arms' model as it is now, for rewards of `floor` + `unit` × its forecasts."""
        weights = learner.working.means.take(np.arange(1, arms + 1), axis=0, mode="clip") * (learner.scale / unit)
        return cls(learner.working.terms, weights[:, :-1].copy(), weights[:, -1] + (learner.centre - floor) / unit)

    def of_offer(self, offer: Offer) -> Vector:
        """Each arm's forecast."""
        found: Vector = self.weights @ self.terms.of_offer(offer)[0] + self.levels
        return found

    def of_rows(self, window: Window, positions: Indices) -> Matrix:
        """Rows × arms of forecasts."""
        return window.matrix(self.terms, positions) @ self.weights.T + self.levels

    def by_slot(self, window: Window, positions: Indices, codes: Codes, coded: Indices) -> Singles:
        """Arms × slots: what a feature adds to each arm, on average over the rows with that code."""
        marks, owners = codes.marks(coded), window.problem.owners[0, self.terms.columns]
        means = marks.T @ window.matrix(self.terms, positions) / np.maximum(marks.sum(axis=0), 1)[:, None]
        is_own = codes.features.repeat(codes.sizes)[:, None] == owners
        found: Singles = (self.weights @ (means * is_own).T).astype(np.float32, order="C")
        return found
