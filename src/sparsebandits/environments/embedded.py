"""The problems of Chizi (2025): a function of a few directions, hidden among many features."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le, Len

from sparsebandits.core import limits
from sparsebandits.core.environment import Environment, Round
from sparsebandits.core.errors import InputError
from sparsebandits.core.types import Count, Matrix, NonNegative, Random, Vector
from sparsebandits.environments.functions import LANDSCAPES, Landscape, Pointwise

# The thesis's spread of 0.1 on a box 20 wide.
_SPREAD = 1 / 200
_CLUSTER_PAIRS = 64
_BOX_PAIRS = 2**15
_BOX_CELLS = 2**22

Box = Annotated[list[Annotated[float, Ge(-1e12), Le(1e12)]], Len(2, 2)]


class Embedded(Environment):
    """A reward that varies along a few directions among many features (Chizi 2025); it can be probed.

    Other parameters are as in `sparse-linear`.

    Args:
        function: "linear" is 8x₀ + 32x₁ − 16x₄ − 45 on [−10, 10], of rank 1 where the thesis says 3. "branin" is
            −Branin((x₀ + x₂)/√2, (x₁ + x₃)/√2) on [−5, 15]. "hartmann6" is on x₀ to x₅ and [0, 1]. From Python it may
            be a callable of the first `rank` coordinates.
        contexts: "clustered" arms are Gaussian about fixed centres, with a spread of 1/200 of the box. "fresh" ones are
            uniform and new each round.
        rotate: Whether to turn the subspace at random about the box's centre.
        rank: How many coordinates a callable takes.
        box: The [low, high] of every feature; by default the function's own, and [−1, 1] for a callable.
    """

    def __init__(
        self,
        function: Literal["linear", "branin", "hartmann6"] | Callable[[Vector], float] = "branin",
        features: Count = 25,
        arms: Count = 100,
        noise: NonNegative = 0.1,
        contexts: Literal["clustered", "fresh"] = "clustered",
        rotate: bool = False,
        rank: Count | None = None,
        box: Box | None = None,
    ) -> None:
        limits.at_most("features", features, limits.FEATURES)
        limits.at_most("arms", arms, limits.ARMS)
        limits.at_most("values in a round (arms × features)", arms * features, limits.ROUND_CELLS)
        self.landscape = _landscape(function, rank, features)
        self.low, self.high = self.box = self.landscape.box if box is None else (box[0], box[1])
        if not self.low < self.high:
            raise InputError(f"The box must run from low to high, and {box} does not.")
        self.features, self.arms = features, arms
        self.shape = (arms, features)
        self.noise, self.contexts, self.rotate = noise, contexts, rotate
        self.deviation = _SPREAD * (self.high - self.low)

    def start(self, rng: Random) -> None:
        super().start(rng)
        leading = self.landscape.directions
        directions = np.pad(leading, ((0, 0), (0, self.shape[1] - leading.shape[1])))
        self.middle = (self.low + self.high) / 2
        self.origin = self.middle * directions.sum(axis=1)
        if self.rotate:
            basis, triangle = np.linalg.qr(rng.standard_normal(directions.T.shape))
            directions = (basis * np.sign(np.diag(triangle))).T
        else:
            self.relevant = np.flatnonzero(leading.any(axis=0))
        self.subspace = self.directions = directions
        if self.contexts == "clustered":
            self.centres = rng.uniform(self.low, self.high, self.shape)
            self.best_fixed = self._best_cluster()
        else:
            self.best_fixed = self._mean_over_box()

    def round(self) -> Round:
        if self.contexts == "clustered":
            rows = self.centres + self.deviation * self.rng.standard_normal(self.shape)
        else:
            rows = self.rng.uniform(self.low, self.high, self.shape)
        means = self.landscape.reward(self._coordinates(rows))
        return Round(arm_features=rows, means=means, rewards=means + self.noise * self.rng.standard_normal())

    def probe(self, point: Vector) -> float:
        return float(self.landscape.reward(self._coordinates(point[None]))[0])

    def _coordinates(self, rows: Matrix) -> Matrix:
        points: Matrix = self.origin + (rows - self.middle) @ self.directions.T
        return points

    def _best_cluster(self) -> float:
        """The highest expected reward of an arm. Mirrored, whitened draws make it exact for cubics."""
        rank = len(self.directions)
        pairs = max(_CLUSTER_PAIRS, rank)
        half = np.linalg.qr(self.rng.standard_normal((pairs, rank)))[0] * np.sqrt(pairs) * self.deviation
        centres = self._coordinates(self.centres)
        totals = sum(self.landscape.reward(centres + offset) for offset in np.vstack([half, -half]))
        return float(np.max(totals)) / (2 * pairs)

    def _mean_over_box(self) -> float:
        """Every fresh arm's expected reward, by mirrored draws of the features that count."""
        directions = self.directions[:, self.directions.any(axis=0)]
        pairs = min(_BOX_PAIRS, max(_BOX_CELLS // directions.shape[1], 32))
        half = (self.rng.uniform(self.low, self.high, (pairs, directions.shape[1])) - self.middle) @ directions.T
        return float(self.landscape.reward(self.origin + np.vstack([half, -half])).mean())


def _landscape(function: str | Callable[[Vector], float], rank: int | None, features: int) -> Landscape:
    if isinstance(function, str):
        if rank is not None:
            raise InputError(f'"{function}" has its own rank. Remove rank, which is for a callable.')
        needed = LANDSCAPES[function].directions.shape[1]
        if features < needed:
            raise InputError(f'"{function}" needs at least {needed} features, not {features}.')
        return LANDSCAPES[function]
    if rank is None:
        raise InputError("A function of your own needs rank, the number of coordinates that it takes.")
    if rank > features:
        raise InputError(f"rank is {rank}, but there are only {features} features.")
    limits.at_most("values in the subspace (rank × features)", rank * features, limits.ROUND_CELLS)
    return Landscape(Pointwise(function), np.eye(rank), (-1.0, 1.0))
