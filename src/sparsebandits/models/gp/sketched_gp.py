"""The sketched Gaussian process behind BKB (Calandriello et al. 2019)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Positive, Random, Vector
from sparsebandits.models.gp.gaussian_process import Dictionary, IsotropicGP
from sparsebandits.models.gp.posteriors import NystromPosterior, redundancy
from sparsebandits.numerics.cholesky import pivots

DICTIONARY = 300
OVERSAMPLE = 10.0
#: ε: the theory takes the sketch's variance to be within (1 + ε)/(1 − ε) times the exact one.
ACCURACY = 0.7
# Resampling is due once new rows have brought this share of the effective dimension.
_STALE = 0.5


def inclusion_probabilities(leverages: Vector, oversample: float) -> Vector:
    """min(1, q̄ σ̃²), where σ̃² is a row's posterior variance over the noise's (Calandriello et al. 2019)."""
    return np.minimum(oversample * leverages, 1)


def bkb_radius(norm: float, dimension: float, rounds: float, delta: float) -> float:
    """β̃/σ = 2√(α log(t) Σσ̃² + log(1/δ)) + (1 + 1/√(1 − ε)) F (Calandriello et al. 2019, theorem 2)."""
    alpha = (1 + ACCURACY) / (1 - ACCURACY)
    from_noise = 2 * math.sqrt(alpha * math.log(rounds) * dimension - math.log(delta))
    return from_noise + (1 + 1 / math.sqrt(1 - ACCURACY)) * norm


@dataclass
class SketchedGP(IsotropicGP):
    """A Gaussian process sketched on at most `dictionary` rows, clipped proportion to their variance.

    Other parameters are as in `gp`.

    Args:
        oversample: The papers' q̄.
        resample: "always" redraws the dictionary after every reward, as published. "lazy" gives each new row its own
            draw, and redraws all once their summed variance reaches half the effective dimension (after Calandriello et
            al. 2020).
        dictionary: The most rows in the sketch. The theory's bounds hold only while this is not reached.
    """

    oversample: Positive = OVERSAMPLE
    resample: Literal["lazy", "always"] = "lazy"
    dictionary: Dictionary = DICTIONARY

    def start(self, problem: Problem, rng: Random) -> None:
        #: The rows of the history that are in the dictionary, before they are placed.
        self.members: Matrix = np.zeros((0, 0))
        super().start(problem, rng)

    def widen(self, width: int) -> None:
        super().widen(width)
        self.members = np.pad(self.members, ((0, 0), (0, width - self.members.shape[1])))

    def rebuild(self, points: Matrix, targets: Vector, weights: Vector) -> None:
        # The scales or weights have changed, so the variances to draw by are worked out afresh.
        self._project(np.vstack([self.members, self.history.arrays()[0][-1:]]), points, targets, weights)
        self._resample(points, targets, weights)

    def absorb(self, point: Vector, target: float, weight: float) -> None:
        assert isinstance(self.posterior, NystromPosterior)
        held, noise = len(self.members), self.scales.ridge / weight
        # A variance clears this bar with the inclusion probability.
        bar = self.rng.random() * noise / self.oversample if held < self.dictionary else math.inf
        variance = self.posterior.offer(point, target, weight, self._tolerance(), bar)
        if len(self.posterior.points) > held:
            self.members = np.vstack([self.members, self.history.arrays()[0][-1]])
        self.accumulated += min(variance / noise, 1.0)
        if self.resample == "always" or self.accumulated > max(_STALE * self.dimension, 1.0):
            self._resample(*self.observations())

    def radius(self) -> float:
        """The theory's width, where `norm` bounds the reward's norm in the kernel's Hilbert space."""
        return bkb_radius(self.norm, self.dimension + self.accumulated, self.count + 1, self.delta)

    def gauges(self) -> dict[str, float]:
        return {"dictionary size": float(len(self.members))}

    def _tolerance(self) -> float:
        return redundancy(self.scales.ridge, self.count)

    def _resample(self, points: Matrix, targets: Vector, weights: Vector) -> None:
        leverages = self.posterior.marginals(points)[1] * weights / self.scales.ridge
        #: Σσ̃², the effective dimension; no row of an exact posterior counts for more than 1.
        self.dimension = float(np.minimum(leverages, 1).sum())
        self.accumulated = 0.0
        drawn = np.flatnonzero(self.rng.random(len(points)) < inclusion_probabilities(leverages, self.oversample))
        if len(drawn) > 3 * self.dictionary:
            drawn = self.rng.choice(drawn, 3 * self.dictionary, replace=False)
        self._project(self.history.arrays()[0][drawn], points, targets, weights)

    def _project(self, candidates: Matrix, points: Matrix, targets: Vector, weights: Vector) -> None:
        """Sketch all rows on the candidates. Pivoting does the work of the paper's pseudo-inverse."""
        placed = self.placed(candidates)
        kept = pivots(self.covariance(placed, placed), self._tolerance())[: self.dictionary]
        self.members = candidates[kept]
        self.posterior = NystromPosterior(self.covariance, self.scales.ridge, placed[kept], points, targets, weights)
