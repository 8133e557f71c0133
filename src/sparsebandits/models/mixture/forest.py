"""A forest that learns which inputs to try its splits on."""

import math
from typing import Any

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.mixture import constants
from sparsebandits.models.mixture.regressor import Regressor, Task
from sparsebandits.numerics.linear import carried
from sparsebandits.numerics.trees import Tree, grow, vote

_DRAWS, _URN = 8192, 1024
# What the earlier forests found of the inputs decays by this much with each new one.
_MEMORY = 0.25


class Forest(Regressor):
    """Each tree tries the inputs by what they gained in the trees before it, as in Basu and others (2018)."""

    def __init__(self) -> None:
        self.inputs: Indices = np.zeros(0, dtype=np.intp)
        self.gains: Matrix = np.zeros((2, 0))
        self.starts: Indices = np.zeros((0, 0, 2), dtype=np.intp)
        #: The parts of all the trees, end to end.
        self.trees: list[Any] = []

    def fit(self, points: Matrix, inputs: Indices, tasks: list[Task], noise: float, rng: Random) -> None:
        self.gains, self.inputs = _MEMORY * carried(self.gains.T, self.inputs, inputs).T.copy(), inputs
        by_column, count = np.ascontiguousarray(points.T, dtype=np.float32), len(inputs)
        tries = min(math.ceil(constants.TRIES * math.sqrt(count)), constants.MOST_TRIES)
        shrinkage = constants.SHRINKAGE * noise / max(1 - noise, constants.LEAST_SIGNAL)
        least = max(2.0, shrinkage, len(points) / constants.MOST_LEAVES)
        weighted = [np.vstack([t.targets.T * t.weights, t.weights]).astype(np.float32, order="C") for t in tasks]
        grown: list[list[Tree]] = [[] for _ in tasks]
        for number in range(constants.TREES):
            if number % 4 == 0:
                urn = self._urn(rng)
            draws = rng.random(min(_DRAWS, 4 * tries * len(points) + 8))
            for task, sums, trees in zip(tasks, weighted, grown, strict=True):
                data = by_column, task.rows, sums, task.level
                trees.append(grow(*data, urn, tries, least, shrinkage, draws, self.gains))
        trees = [tree for forest in grown for tree in forest]
        sizes = np.array([(len(tree[0]), len(tree[3])) for tree in trees])
        self.starts = (sizes.cumsum(axis=0) - sizes).reshape(len(tasks), -1, 2)
        self.trees = [np.concatenate(parts) for parts in zip(*trees, strict=True)]

    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        means, deviations = vote(np.ascontiguousarray(points, dtype=np.float32), self.starts, *self.trees)
        return means, constants.TREE_DEVIATION * deviations

    def importance(self) -> Vector:
        found: Vector = np.maximum(self.gains[0], 0) / (self.gains[1] + 1e-9)
        return found

    def _urn(self, rng: Random) -> Indices:
        """Inputs, each about as often as it should be tried."""
        worth = self.importance() + 1e-12
        probabilities = (1 - constants.BLIND_TRIES) * worth / worth.sum() + constants.BLIND_TRIES / len(worth)
        marks = (np.arange(_URN) + rng.random()) / _URN
        urn: Indices = np.minimum(probabilities.cumsum().searchsorted(marks), len(worth) - 1)
        return urn
