"""Which features a non-linear expert really needs."""

import numpy as np
from scipy.special import expit

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Vector
from sparsebandits.models.expert import IRRELEVANCE
from sparsebandits.models.non_linear.expert import NonLinear
from sparsebandits.models.window import Window
from sparsebandits.numerics.linear import lengthened

# Permutation importance tests this many features on this many new rows at each review, and keeps this share of
# the earlier tests.
_PERMUTED_FEATURES, _PERMUTED_ROWS, _PERMUTATION_MEMORY = 16, 128, 0.9


class PermutationImportance(Stateful):
    """How much worse it forecasts rows that it has not learned when one feature is shuffled (Breiman 2001).

    A useless feature loses nothing on average, however much the expert has made of it.
    """

    def __init__(self) -> None:
        #: For each feature, the sum of the rows' losses, and its variance if the feature is useless.
        self.losses: Matrix = np.zeros((0, 2))

    def test(self, expert: NonLinear, window: Window) -> None:
        """Try the features that the expert makes the most of, on the window's new rows."""
        rows = window.newest()[-_PERMUTED_ROWS:]
        if not len(expert.terms) or len(rows) < 2:
            return
        owners = window.problem.owners[0, expert.terms.columns]
        worth = np.bincount(owners + 1, expert.regressor.importance())[1:]  # a slot is no feature
        features = np.argsort(-worth, kind="stable")[: min(_PERMUTED_FEATURES, np.count_nonzero(worth))]
        rows = rows[window.rng.permutation(len(rows))[: len(rows) // 2 * 2]]
        points, tried = window.matrix(expert.terms, rows), []
        # Rows swap in pairs, so that a pair's loss is symmetric about 0 if the feature is useless. Only those that read
        # it swap, since whether it was read tells of the other features.
        pairs = np.zeros((len(features), len(rows) // 2, 2), dtype=np.intp)
        for own, is_own in zip(pairs, owners == features[:, None], strict=True):
            read = np.flatnonzero(points[:, is_own].any(axis=1) | ~window.rows.partial[rows])
            held = own[: len(read) // 2] = read[: len(read) // 2 * 2].reshape(-1, 2)
            tried.append(points.copy())
            tried[-1][np.ix_(held.ravel(), is_own)] = points[np.ix_(held[:, ::-1].ravel(), is_own)]
        forecasts = expert.played(np.vstack([points, *tried]), np.tile(window.rows.models[rows], len(features) + 1))
        errors = np.nan_to_num(forecasts.reshape(-1, len(rows)) - window.rows.rewards[rows]) ** 2
        losses = (errors[1:] - errors[0])[np.arange(len(features))[:, None, None], pairs].sum(axis=2)
        losses *= pairs.any(axis=2)
        # The root keeps one outlying pair from drowning the rest.
        losses = np.sign(losses) * np.sqrt(np.abs(losses) / (errors.mean() + 1e-300))
        self.decay(_PERMUTATION_MEMORY)
        self.losses = lengthened(self.losses, window.problem.features)
        self.losses[features] += np.column_stack([losses.sum(axis=1), (losses**2).sum(axis=1)])

    def decay(self, factor: float) -> None:
        """Multiply the weight of every test so far."""
        self.losses *= factor

    def relevance(self, features: int) -> Vector:
        """From 0 to 1 for each feature: the probability that a score as high as its own is no accident."""
        total, variance = lengthened(self.losses, features).T
        scores = np.maximum(total, 0) / np.sqrt(variance + 1e-9)
        found: Vector = expit(scores**2 / 2 - IRRELEVANCE) * (scores > 0)
        return found
