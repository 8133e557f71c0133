"""Which kinds of row each arm has been played in."""

from dataclasses import dataclass

import numpy as np

from sparsebandits.core.records import Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.drift.leading_terms import LeadingTerms
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.models.window import Window
from sparsebandits.numerics.jit import compiled, helper

# In standard deviations: an odd row is no new kind of row.
_CLIP = 4.0
_UNCOVERED = -1
# A row with this many times the usual leverage is of a kind of its own, and each play in it counts as only one.
_NEW_KIND = 10.0


@dataclass(eq=False)
class Coverage(Stateful):
    """A row's leverage in a ridge regression on an arm's own rows, for each of the most played arms.

    The regression has each term and its absolute value. So rows on one side of a feature's mean say little of the
    other side, however sure a straight line through them is.
    """

    terms: Terms
    #: Each model + 1's place in the arrays below. The last serves all later models.
    places: Indices
    covariances: Matrix
    #: Each arm's rows, and the sum of their leverages.
    sums: Matrix

    @classmethod
    def none(cls) -> "Coverage":
        """It finds every row alike."""
        return cls(Terms.none(), np.array([_UNCOVERED]), np.zeros((0, 1, 1)), np.zeros((0, 2)))

    @classmethod
    def of(cls, window: Window, leading: LeadingTerms) -> "Coverage":
        """A term counts by its share."""
        if leading.is_joint or not (by_arm := window.rows_by_arm()):
            return cls.none()
        values, weights = window.matrix(leading.terms, np.arange(len(window))).clip(-_CLIP, _CLIP), window.rows.weights
        roots = np.sqrt(np.concatenate([[1.0], leading.shares, leading.shares]))
        rows = np.column_stack([np.ones(len(values)), values, np.abs(values)]) * roots * np.sqrt(weights)[:, None]
        inverses = np.linalg.inv([rows[own].T @ rows[own] + np.eye(len(roots)) for own in by_arm.values()])
        places, counts = np.full(max(by_arm) + 2, _UNCOVERED), [weights[own].sum() for own in by_arm.values()]
        places[list(by_arm)] = np.arange(len(by_arm))
        sums = np.column_stack([counts, len(roots) - inverses.trace(axis1=1, axis2=2)])
        return cls(leading.terms, places, inverses * np.outer(roots, roots), sums)

    def likeness(self, offer: Offer) -> Matrix:
        """Rounds × named arms: the share of an arm's rewards that came in rounds like this one."""
        assert offer.models is not None
        places = self.places.take(offer.models + 1, mode="clip")
        return _likeness(self.terms.design(offer), places, self.covariances, self.sums)

    def add(self, rows: Offer, models: Indices) -> None:
        """Count rows in which these models were played."""
        if len(self.sums):
            _add(self.terms.design(rows), self.places.take(models + 1, mode="clip"), self.covariances, self.sums)


@helper
def _fill(row: Vector, values: Vector) -> None:
    row[0], count = 1.0, len(row) // 2
    for term in range(count):
        row[1 + term] = min(max(values[term], -_CLIP), _CLIP)
        row[1 + count + term] = abs(row[1 + term])


@helper
def _leverage(row: Vector, covariance: Matrix, gain: Vector) -> float:
    leverage = 0.0
    for i in range(len(row)):
        total = 0.0
        for j in range(len(row)):
            total += covariance[i, j] * row[j]
        gain[i], leverage = total, leverage + total * row[i]
    return leverage


@compiled
def _likeness(values: Matrix, places: Indices, covariances: Matrix, sums: Matrix) -> Matrix:
    found, (row, gain) = np.ones((len(values), len(places))), np.empty((2, covariances.shape[1]))
    for at in range(len(values)):
        _fill(row, values[at])
        for arm, place in enumerate(places):
            if place != _UNCOVERED:
                rows, usual = sums[place, 0], sums[place, 1]
                leverage = _leverage(row, covariances[place], gain) * (1 + rows)
                found[at, arm] = 1 / max(leverage / usual, 1.0, leverage - _NEW_KIND * usual)
    return found


@compiled
def _add(values: Matrix, places: Indices, covariances: Matrix, sums: Matrix) -> None:
    row, gain = np.empty((2, covariances.shape[1]))
    for at, place in enumerate(places):
        if place != _UNCOVERED:
            _fill(row, values[at])
            covariance, variance = covariances[place], 1 + _leverage(row, covariances[place], gain)
            sums[place, 0] += 1
            for i in range(len(row)):
                for j in range(len(row)):
                    covariance[i, j] -= gain[i] * gain[j] / variance
