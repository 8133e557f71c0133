"""The Gaussian process behind GP-UCB (Srinivas et al. 2010)."""

import math
from dataclasses import dataclass

from sparsebandits.core.errors import InputError
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.models.gp.gaussian_process import IsotropicGP
from sparsebandits.models.gp.posteriors import RESOLUTION, DensePosterior, SpanningPosterior
from sparsebandits.numerics.cholesky import pivots

MOST_ROWS = 5_000
_ADVICE = "Use bkb (the model sketched-gp), whose time a round is bounded."
# The kernel matrix is factorised to its numerical rank: up to this share of the noise's variance.
_NEGLIGIBLE = 1e-7
_ALWAYS_DENSE = 256


def ucb_beta(norm: float, information_gain: float, rounds: float, delta: float) -> float:
    """β = 2‖f‖² + 300 γ log³(t/δ) (Srinivas et al. 2010, theorem 3)."""
    return 2 * norm**2 + 300 * information_gain * math.log(rounds / delta) ** 3


@dataclass
class ExactGP(IsotropicGP):
    """The exact Gaussian-process posterior, for up to 5,000 rounds; scales that are not given are learned.

    Where the kernel matrix has low numerical rank, as in a small subspace, only that rank is paid for.

    Args:
        kernel: With r = distance / `length`: "rbf" is exp(−r²/2), "rq" is (1 + r²/2α)^−α, and "matern" is 2^(1−ν)/Γ(ν)
            s^ν K_ν(s) with s = √(2ν) r.
        length: By default learned, with each column first divided by its range.
        noise: The reward's standard deviation; by default learned.
        signal: The prior's standard deviation. If given, the prior mean is 0; otherwise both are learned.
        nu: Matérn's ν.
        alpha: The rational quadratic's α.
        delta: The probability that the "theory"'s bound may fail.
        norm: A bound on the reward's norm in the kernel's Hilbert space, for the "theory".
    """

    def start(self, problem: Problem, rng: Random) -> None:
        if problem.horizon is not None and problem.horizon > MOST_ROWS:
            raise InputError(
                f"keeps an exact posterior, which is limited to {MOST_ROWS:,} rounds, "
                f"but the horizon is {problem.horizon:,}.\n{_ADVICE}"
            )
        super().start(problem, rng)

    def check_room(self, width: int, rows: int) -> None:
        if self.history.size + rows > MOST_ROWS:
            raise InputError(f"An exact Gaussian process is limited to {MOST_ROWS:,} rewards. {_ADVICE}")

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.check_room(len(row), 1)
        super().update(row, reward, weight)

    def rebuild(self, points: Matrix, targets: Vector, weights: Vector) -> None:
        kernel, ridge = self.covariance, self.scales.ridge
        if len(points) > _ALWAYS_DENSE:
            spanning = pivots(kernel(points, points), self._tolerance())
            # A row of a dictionary costs about 1.7 rows of the dense form.
            if len(spanning) < 0.6 * len(points):
                self.posterior = SpanningPosterior(kernel, ridge, points[spanning], points, targets, weights)
                return
        self.posterior = DensePosterior(kernel, ridge, points, targets, weights)

    def absorb(self, point: Vector, target: float, weight: float) -> None:
        self.posterior.add(point, target, weight, self._tolerance())

    def radius(self) -> float:
        """√β, where `norm` bounds the reward's norm in the kernel's Hilbert space."""
        return math.sqrt(ucb_beta(self.norm, max(self.posterior.information_gain, 0), self.count + 1, self.delta))

    def gauges(self) -> dict[str, float]:
        return {"information gain": self.posterior.information_gain}

    def _tolerance(self) -> float:
        return max(_NEGLIGIBLE * min(self.scales.ridge, 1.0), RESOLUTION)
