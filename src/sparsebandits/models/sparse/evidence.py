"""Sums of products of terms and rewards: all that the sampler needs of the rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.sparse.recent_rows import RecentRows
from sparsebandits.models.sparse.term_loops import design
from sparsebandits.models.sparse.terms import Terms

ONE, REWARD = -2, -1


class Rows:
    """Some rows of the history, sorted by model, with the precision of each."""

    def __init__(self, history: RecentRows, count: int, precisions: Vector, rewards: Vector, models: int) -> None:
        self.history = history
        self.order: Indices = history.models[:count].argsort(kind="stable")
        self.models = history.models[self.order]
        self.precisions, self.rewards = precisions[self.order], rewards[self.order]
        bounds = self.models.searchsorted(np.arange(models + 1)).tolist()
        self.by_model = [slice(low, high) for low, high in pairwise(bounds)]

    def matrix(self, terms: Terms) -> Matrix:
        """Rows × (the terms, a one, the reward)."""
        kept = self.history
        found = design(
            kept.starts,
            kept.columns,
            kept.values,
            kept.partial,
            kept.factors,
            self.order,
            terms.columns,
            terms.shapes,
        )
        found[:, REWARD] = self.rewards
        return found


@dataclass(eq=False)
class Evidence(Stateful):
    """For each model, the weighted Gram matrix of (terms, one, reward), and the number of rows behind it."""

    terms: Terms
    grams: Matrix
    rows: float

    @classmethod
    def none(cls) -> "Evidence":
        """No rows."""
        return cls(Terms.none(), np.zeros((0, 2, 2)), 0.0)

    def plus(self, rows: Rows, terms: Terms) -> "Evidence":
        """This evidence and the rows', over the given terms. A term that this lacks counts as unread in it."""
        matrix = rows.matrix(terms)
        if rows.precisions.min() != 1 or rows.precisions.max() != 1:
            matrix *= np.sqrt(rows.precisions)[:, None]
        grams = np.zeros((len(rows.by_model), len(terms) + 2, len(terms) + 2))
        for gram, part in zip(grams, rows.by_model, strict=True):
            if part.stop > part.start:
                np.matmul(matrix[part].T, matrix[part], out=gram)
        if self.rows:
            _, old, new = np.intersect1d(self.terms.numbers, terms.numbers, assume_unique=True, return_indices=True)
            old, new = np.append(old, [ONE, REWARD]), np.append(new, [ONE, REWARD])
            grams[: len(self.grams), new[:, None], new] += self.grams[:, old[:, None], old]
        return Evidence(terms, grams, self.rows + float(rows.history.weights[rows.order].sum()))

    def shift_rewards(self, scale: float, shift: float) -> None:
        """Restate the sums for rewards that are now scale × reward + shift."""
        self.grams[:, REWARD] = scale * self.grams[:, REWARD] + shift * self.grams[:, ONE]
        self.grams[:, :, REWARD] = scale * self.grams[:, :, REWARD] + shift * self.grams[:, :, ONE]

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        self.grams *= factor
        self.rows *= factor
