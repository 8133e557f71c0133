"""Intervals for a mean."""

import math
from typing import NamedTuple

from sparsebandits.core.types import Vector


class Interval(NamedTuple):
    """An estimate and its 95% limits, which are NaN where there are too few values for them."""

    value: float
    low: float
    high: float


def mean_interval(values: Vector) -> Interval:
    """The mean, with Student's interval."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return Interval(float(values[0]) if len(values) else math.nan, math.nan, math.nan)
    mean, margin = (
        float(values.mean()),
        float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / len(values) ** 0.5,
    )
    return Interval(mean, mean - margin, mean + margin)
