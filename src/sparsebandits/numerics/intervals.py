"""Intervals for a mean."""

import math
from typing import NamedTuple

from sparsebandits.core.types import Vector

# A confidence sequence is tightest, at 3.04 standard errors, after about eight times this many observations.
_TUNED_FOR = 60.0


class Interval(NamedTuple):
    """An estimate and its 95% limits, which are NaN where there are too few values for them."""

    value: float
    low: float
    high: float

    def within(self, least: float, most: float) -> "Interval":
        """The same, with its limits cut to what is possible, but never so far that they would leave out its value."""
        low, high = (min(max(limit, least), most) for limit in self[1:])
        return Interval(self.value, min(low, self.value), max(high, self.value))


def mean_interval(values: Vector, among: int = 1, shared: float = 0.0) -> Interval:
    """The mean, with Student's interval, wide enough for all of `among` such intervals to hold at once (Bonferroni).

    `shared` is a well-known variance that all the values have in common, and that their spread cannot show.
    """
    from scipy.special import stdtrit

    if len(values) < 2:
        return Interval(float(values[0]) if len(values) else math.nan, math.nan, math.nan)
    mean, own = float(values.mean()), float(values.var(ddof=1)) / len(values)
    freedom = (len(values) - 1) / max(own / (own + shared) if shared else 1.0, 0.2) ** 2  # Satterthwaite (1946)
    margin = float(stdtrit(freedom, 1 - 0.025 / among)) * math.sqrt(own + shared)
    return Interval(mean, mean - margin, mean + margin)


def anytime_margin(error: float, count: float, among: int = 1) -> float:
    """Half the width of a 95% interval that holds at all times, for a mean of `count` with this standard error.

    It is the asymptotic confidence sequence of Waudby-Smith and others (2021).
    """
    scaled = count / _TUNED_FOR
    return error * math.sqrt((1 + 1 / scaled) * math.log((scaled + 1) * (among / 0.05) ** 2))
