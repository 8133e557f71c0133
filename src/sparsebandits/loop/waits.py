"""How long rewards take to come, by arm, from those that have come (after Chapelle 2014).

At each age, the rate of rewards is those that came at that age over the decisions that have reached it. No family of
distributions is assumed, so a wait may be fixed, spread out, or both.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.loop.cohorts import STEP
from sparsebandits.numerics.linear import resized

# An arm's waits are drawn towards those of all arms by this many imagined rewards.
_IMAGINED = 2.0
# Past the oldest decision, rewards are taken to thin out as they did from the first half of its age to the second,
# and at least by this factor.
_SLOWEST_FALL = 0.8
# Zeros come later than other rewards if they do so by this many doublings, beyond chance.
_LATER = 0.5
_FEWEST_ZEROS = 5


class Shares(NamedTuple):
    """Ages × arms: the share of an arm's rewards that come at each age. What is left of 1 comes later than any yet."""

    by_age: Matrix

    def exposure(self, reached: Matrix) -> Vector:
        """For each arm, its decisions, each counted by the probability that its reward would have come."""
        found: Vector = (self.by_age * reached).sum(axis=0)
        return found


class Waits(Stateful):
    """Rewards by the age at which they came. Those that say what silence does, the zeros, are counted apart."""

    def __init__(self) -> None:
        #: The least age in each step of age at which any came, rising.
        self.ages: Vector = np.zeros(0)
        #: Ages × arms, and ages.
        self.rewards: Matrix = np.zeros((0, 1))
        self.zeros: Vector = np.zeros(0)

    def add(self, ages: Vector, arms: Indices, is_zero: Mask, width: int) -> None:
        """Count rewards that came at these ages."""
        every, old = np.append(self.ages, ages), len(self.ages)
        steps, places = np.unique(every // STEP, return_inverse=True)
        self.ages = np.full(len(steps), np.inf)
        np.minimum.at(self.ages, places, every)
        rewards, zeros = np.zeros((len(steps), width)), np.bincount(places[old:], is_zero, len(steps)).astype(float)
        rewards[places[:old]] = resized(self.rewards, (old, width))
        zeros[places[:old]] += self.zeros
        np.add.at(rewards, (places[old:], arms), ~is_zero)
        self.rewards, self.zeros = rewards, zeros

    def shares(self, reached: Matrix, oldest: Vector, is_trickle: bool, margin: float) -> Shares:
        """From the decisions that have `reached` its ages. Only a trickle of rewards shows that more are to come.

        The rate of the latest rewards, from which later ones are extrapolated, is raised by `margin` standard errors.
        """
        totals = self.rewards.sum(axis=0)
        pooled = self._rates(self.rewards.sum(axis=1), reached)
        usual = pooled / pooled.sum()
        means = (totals + _IMAGINED) / (usual @ reached + _IMAGINED / pooled.sum())
        rates = (self.rewards + _IMAGINED * usual[:, None]) / (reached + _IMAGINED / means)
        seen, is_late = rates.sum(axis=0), self.ages[:, None] > oldest - 1
        latest = rates * (is_late & (self.ages[:, None] <= oldest))
        late = latest.sum(axis=0) + margin * np.sqrt((latest**2 / np.maximum(self.rewards, 1)).sum(axis=0))
        fall = np.minimum(late / np.maximum((rates * ~is_late).sum(axis=0), 1e-12), _SLOWEST_FALL)
        # An arm with few rewards may just be slow, which is the less likely the more arms have shown their waits.
        doubt = _IMAGINED / (totals + _IMAGINED) / np.count_nonzero(totals)
        return Shares(rates / (seen * (1 + doubt) + is_trickle * late * fall / (1 - fall)))

    def share_of_zeros(self, reached: Matrix) -> float:
        """The share of all decisions for which a zero is reported in the end."""
        return float(self._rates(self.zeros, reached).sum())

    def are_zeros_later(self, reached: Matrix) -> bool:
        """Whether zeros are reported, but later than other rewards."""
        if self.zeros.sum() < _FEWEST_ZEROS:
            return False
        means, variance = [], 0.0
        for counts in (self.zeros, self.rewards.sum(axis=1)):
            rates = self._rates(counts, reached)
            means.append(mean := np.average(self.ages, weights=rates))
            variance += (1 + np.average((self.ages - mean) ** 2, weights=rates)) / counts.sum()
        return bool(means[0] - means[1] > _LATER + 3 * math.sqrt(variance))

    def have_ended(self, oldest: float) -> bool:
        """Whether the longest wait is so short that rewards cannot still be coming at an even rate."""
        longest = min(2 ** (self.ages[self.rewards.any(axis=1)][-1] - oldest), 1.0)
        return bool((1 - (1 - longest) ** 2) ** self.rewards.sum() < 0.002)

    def _rates(self, counts: Vector, reached: Matrix) -> Vector:
        found: Vector = counts / np.maximum(reached.sum(axis=1), np.maximum(counts, 1))
        return found
