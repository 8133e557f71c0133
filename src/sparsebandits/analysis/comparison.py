"""One target against a log, with intervals that allow for what the logger hardly ever tried."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsebandits.analysis.estimators import Sampling, doubly_robust_terms
from sparsebandits.core.types import Mask, Vector
from sparsebandits.numerics.empirical_likelihood import highest_mean
from sparsebandits.numerics.intervals import Interval

# (1.96 + 0.84)²: a difference of this many variances of its estimate is found four times in five.
_POWER = 7.85
# Past this many times the rows, a larger weight changes no bound.
_BOUNDLESS = 100
_ROUNDING = 1e-12
# Probabilities that were written to two digits make weights of 1 err by this much.
_ROUNDED = 0.02


@dataclass(frozen=True)
class Comparison:
    """One number a row. The `target_probabilities` and the logger's `probabilities` are those of the logged arm.

    `others` is the target's highest probability of another of the `arms`. Where it is `lacking` features that the
    logger did not read, its choice is unknown. Rewards are taken to lie between `lowest` and `highest`.
    """

    lowest: float
    highest: float
    sampling: Sampling
    rewards: Vector
    probabilities: Vector
    arms: Vector
    target_probabilities: Vector
    others: Vector
    expected: Vector
    fitted: Vector
    lacking: Mask
    #: Whether each half of the rows is scored by what was learned from the other.
    is_cross_fitted: bool = False

    @cached_property
    def weights(self) -> Vector:
        """The target's probability of the logged arm, over the logger's."""
        return self.target_probabilities / np.maximum(self.probabilities, 1e-100)

    @cached_property
    def terms(self) -> Vector:
        """Each row's doubly robust estimate."""
        return doubly_robust_terms(self.weights, self.rewards, self.expected, self.fitted)

    @cached_property
    def heaviest(self) -> float:
        """The largest weight that any row could have had.

        An arm that was not played had at most its share of what the played one left. Among several, it may have
        had as little as the rarest arm that was ever played.
        """
        least = (1 - self.probabilities) / np.maximum(self.arms - 1, 1)
        least = np.where(self.arms > 2, np.minimum(least, self.probabilities.min()), least)
        possible = self.others / np.maximum(least, 1 / (_BOUNDLESS * len(least)))
        return float(max(possible.max(), self.weights.max(), 1.0))

    def value(self) -> Interval:
        """The target's mean reward."""
        return self._interval(np.zeros(len(self.rewards)), 0.0)

    def gain(self, charges: Vector | float = 0.0) -> Interval:
        """That less the logger's, and less any further `charges` for what the target reads."""
        return self._interval(self.rewards + charges, 1.0)

    def needs(self, gain: float) -> tuple[float, float]:
        """To find a gain of this size four times in five: the rows at this exploration, or the `explore` at these rows.

        A row in which the two differ adds the noise of a reward, over the logger's probability of the other arm.
        """
        noise, weights = self.sampling.mean(((self.rewards - self.fitted) / gain) ** 2), self.weights
        apart = self.sampling.mean(np.abs(weights - 1) * (weights < 1)) * noise
        excess = np.maximum(weights - 1, 0)
        usual = float(excess @ weights / excess.sum()) if excess.any() else 1.0
        if excess.sum() < (1 - weights[weights < 1]).sum() / 4:  # then the large weights have yet to come
            usual = min(self.heaviest, len(weights))
        apart *= _POWER * (1 + self.is_cross_fitted)
        return apart * usual, apart * float(self.arms.mean()) / len(weights)

    def _interval(self, less: Vector, of_logged: float) -> Interval:
        """`less` is taken from each row's term. It holds the logged reward `of_logged` times."""
        sampling, span = self.sampling, self.highest - self.lowest
        value, rest = sampling.mean(self.terms - less), sampling.mean(less - of_logged * self.rewards)
        is_logger = np.abs(self.weights - 1).max() < _ROUNDED  # no reweighting could balance such controls
        controls = sampling.units(np.where(self.lacking | is_logger, 0.0, self.weights - 1))
        if len(controls) < 2 or not span:
            return Interval(value, math.nan, math.nan)
        size = 1.0 if sampling.counts is None else sampling.counts.max() / sampling.counts.mean()
        differs = self.others > 0
        modelled = np.clip(self.expected[differs] if differs.any() else self.expected, self.lowest, self.highest)
        bounds = []
        for side, edge in ((-1, self.lowest), (1, self.highest)):
            terms = np.where(self.lacking, edge, self.terms) - less
            mean = sampling.mean(terms)
            # Rows that could have come: the logged arm with the largest weight, or with none, and any reward.
            unseen = [
                (
                    size * side * (model + weight * (reward - model) - of_logged * reward - rest - mean),
                    size * (weight - 1),
                )
                for weight in ((0.0, self.heaviest) if differs.any() or self.heaviest > 1 else (1.0,))
                for model in (modelled.min(), modelled.max())
                for reward in (self.lowest, self.highest)
            ]
            bounds.append(
                mean + side * highest_mean(side * sampling.units(terms - mean), controls, np.array(unseen), 2 * span)
            )
        if self.is_cross_fitted:  # the halves' errors may then be the same, which doubles the variance at most
            bounds = [value + (bound - value) * math.sqrt(2) for bound in bounds]
        possible = (-span - rest, span - rest) if of_logged else (self.lowest, self.highest)
        value, low, high = np.clip([value, min(bounds[0], value), max(bounds[1], value)], *possible).tolist()
        rounding = _ROUNDING * max(abs(self.lowest), abs(self.highest))  # which must not make a verdict
        return Interval(*(figure if abs(figure) > rounding else 0.0 for figure in (value, low, high)))
