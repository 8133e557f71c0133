"""A forest that learns which inputs to try its splits on."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.non_linear.regressor import Regressor, Task
from sparsebandits.numerics.linear import carried
from sparsebandits.numerics.trees import Singles, Tree, grow, grow_by_arm, vote

# Sixteen trees were a little worse, and time grows with them.
_TREES = 24
# A split is the best of _TRIES × √inputs, within a bound on time.
_TRIES, _MOST_TRIES = 1.5, 16
# This share of the tries ignores what is known, so that a feature which matters only beside others is found.
_BLIND_TRIES = 0.25
# A node is drawn towards its parent by this many imagined rows for each unit of noise over signal.
_SHRINKAGE = 2.0
# It supposes at least this share of signal: a forest that is shrunk flat can never learn that it was wrong to be.
_LEAST_SIGNAL = 0.15
# About the most leaves that a tree may have, and the most leaves × arms. They bound its time and a saved agent's size.
_MOST_LEAVES, _LEAF_CELLS = 1500, 32_000
# Trees differ by more than their mean errs.
_TREE_DEVIATION = 0.5
_DRAWS, _URN = 8192, 1024
# What the earlier forests found of the inputs decays by this much with each new one.
_MEMORY = 0.25


class Forest(Regressor):
    """All arms share its trees, so an arm with few rows is told apart where the others' rows show that it matters.

    Each tree tries the inputs by what they gained in the trees before it, as in Basu and others (2018).
    """

    most_tasks = 256

    def __init__(self) -> None:
        self.inputs: Indices = np.zeros(0, dtype=np.intp)
        self.gains: Matrix = np.zeros((2, 0))
        self.starts: Indices = np.zeros((0, 0, 2), dtype=np.intp)
        #: The parts of all the trees, end to end.
        self.trees: list[Any] = []

    def fit(self, points: Matrix, inputs: Indices, tasks: list[Task], noise: float, rng: Random) -> None:
        self.gains, self.inputs = _MEMORY * carried(self.gains.T, self.inputs, inputs).T.copy(), inputs
        by_column, count = np.ascontiguousarray(points.T, dtype=np.float32), len(inputs)
        tries = min(math.ceil(_TRIES * math.sqrt(count)), _MOST_TRIES)
        shrinkage = _SHRINKAGE * noise / max(1 - noise, _LEAST_SIGNAL) + 1e-3
        leaves = min(_MOST_LEAVES, _LEAF_CELLS / sum(task.targets.shape[1] for task in tasks))
        least, grower, trees = max(2.0, shrinkage, len(points) / leaves), self.grower(by_column, tasks), list[Tree]()
        for number in range(_TREES):
            if number % 4 == 0:
                urn = self._urn(rng)
            draws = rng.random(min(_DRAWS, 4 * tries * len(points) + 8))
            trees.append(grower(urn, tries, least, shrinkage, draws, self.gains))
        sizes = np.array([(len(tree[0]), len(tree[3])) for tree in trees])
        self.starts = (sizes.cumsum(axis=0) - sizes)[None]
        self.trees = [np.concatenate(parts) for parts in zip(*trees, strict=True)]

    def grower(self, by_column: Singles, tasks: list[Task]) -> Callable[..., Tree]:
        """What grows one tree, given how to search for its splits."""
        rows, targets, weights, levels = map(np.concatenate, zip(*tasks, strict=True))
        arms = np.repeat(np.arange(len(tasks)), [len(task.rows) for task in tasks])
        return functools.partial(grow_by_arm, by_column, rows, arms, targets.ravel(), weights, levels)

    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        means, deviations = (part.reshape(len(points), self.starts.shape[0], 2, -1) for part in self._votes(points))
        deviations = np.sqrt((_TREE_DEVIATION * deviations[:, :, 0]) ** 2 + means[:, :, 1])
        return means[:, :, 0].reshape(len(points), -1), deviations.reshape(len(points), -1)

    def _votes(self, points: Matrix) -> tuple[Matrix, Matrix]:
        return vote(np.ascontiguousarray(points, dtype=np.float32), self.starts, *self.trees)

    def importance(self) -> Vector:
        found: Vector = np.maximum(self.gains[0], 0) / (self.gains[1] + 1e-9)
        return found

    def _urn(self, rng: Random) -> Indices:
        """Inputs, each about as often as it should be tried."""
        worth = self.importance() + 1e-12
        probabilities = (1 - _BLIND_TRIES) * worth / worth.sum() + _BLIND_TRIES / len(worth)
        marks = (np.arange(_URN) + rng.random()) / _URN
        urn: Indices = np.minimum(probabilities.cumsum().searchsorted(marks), len(worth) - 1)
        return urn


class MulticlassForest(Forest):
    """The same for one task, in which every row has a target for every output."""

    def grower(self, by_column: Singles, tasks: list[Task]) -> Callable[..., Tree]:
        (task,) = tasks
        weighted = np.vstack([task.targets.T * task.weights, task.weights]).astype(np.float32, order="C")
        return functools.partial(grow, by_column, task.rows, weighted, task.level)

    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        means, deviations = self._votes(points)
        return means, _TREE_DEVIATION * deviations
