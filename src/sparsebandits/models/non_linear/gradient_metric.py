"""A metric that is the square root of a fit's mean outer product of gradients."""

import math
from typing import Any

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.linear import carried

# No input's squared gradient counts as less than this share of the largest, so that it can come back.
_LEAST_SLOPE = 1e-4
# The metric mixes this many leading inputs, once there are _MIXING_ROWS rows for each, and more under noise.
_MIXED_INPUTS, _MIXING_ROWS, _MIXING_NOISE = 48, 3.0, 30.0
_CLIP = 6.0
_SCALING_ROWS = 500


class GradientMetric(Stateful):
    """It stretches each input, and mixes the leading ones. Two mapped rows lie about 1 apart."""

    def __init__(self) -> None:
        self.inputs: Indices = np.zeros(0, dtype=np.intp)
        #: Each input's mean squared gradient, as a share of the largest.
        self.slopes: Vector = np.zeros(0)
        #: The steepest inputs' numbers, and the correlations of their gradients.
        self.leading: Indices = np.zeros(0, dtype=np.intp)
        self.correlations: Matrix = np.zeros((0, 0))
        self.stretches: Vector = np.zeros(0)
        self.mixed: Indices = np.zeros(0, dtype=np.intp)
        self.mixing: Matrix = np.zeros((0, 0))

    def renew(self, points: Matrix, inputs: Indices, noise: float) -> None:
        """Take up the last gradients, for these inputs. Correlations count so far as the rows can bear them."""
        usual = float(np.median(self.slopes)) if len(self.slopes) else 1.0
        self.slopes, self.inputs = carried(self.slopes, self.inputs, inputs, usual), inputs
        sizes = self.slopes / (self.slopes.max() or 1.0) + _LEAST_SLOPE
        _, self.mixed, held = np.intersect1d(inputs, self.leading, assume_unique=True, return_indices=True)
        needed = _MIXING_ROWS * sizes.sum() ** 2 / (sizes @ sizes) * (1 + _MIXING_NOISE * noise)
        trust, roots = len(points) / (len(points) + needed), np.sqrt(sizes[self.mixed])
        correlations = trust * self.correlations[held[:, None], held] + (1 - trust) * np.eye(len(held))
        values, vectors = np.linalg.eigh(correlations * np.outer(roots, roots))
        self.stretches, self.mixing = sizes**0.25, vectors * np.maximum(values, 0) ** 0.25
        scale = math.sqrt(2 * self.mapped(points[-_SCALING_ROWS:]).var(axis=0).sum()) or 1.0
        self.stretches /= max(scale, 0.1)
        self.mixing /= max(scale, 0.1)

    def mapped(self, points: Matrix) -> Any:
        """The points under the metric, in single precision."""
        points = np.minimum(np.maximum(points, -_CLIP), _CLIP)
        mapped = points * self.stretches
        mapped[:, self.mixed] = points[:, self.mixed] @ self.mixing
        return mapped.astype(np.float32)

    def follow(self, mapped_gradients: Matrix) -> None:
        """Note a fit's gradients in the mapped points, for the next `renew`."""
        gradients = mapped_gradients * self.stretches
        gradients[:, self.mixed] = mapped_gradients[:, self.mixed] @ self.mixing.T
        slopes = (gradients**2).sum(axis=0) + 1e-100
        leading = np.sort(np.argsort(-slopes, kind="stable")[:_MIXED_INPUTS])
        standard = gradients[:, leading] / np.sqrt(slopes[leading])
        self.slopes, self.leading, self.correlations = (
            slopes / slopes.max(),
            self.inputs[leading],
            standard.T @ standard,
        )
