"""Scores summed in memory that does not grow, and the intervals that follow from the sums."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix
from sparsebandits.monitoring import contrasts
from sparsebandits.monitoring.contrasts import FITTED, IS_CLUSTERED, KEY, REWARD
from sparsebandits.numerics.intervals import Interval, anytime_margin
from sparsebandits.numerics.linear import resized

#: Units fall into so many buckets by their keys. The spread among those allows for a unit's many visits.
BUCKETS = 256
#: There is no interval until a rival has been played in so many.
FEWEST_PLAYS = 10
_ROUNDING = 1e-12
_TRUST, _SCORE, _ERROR, _PLAYS = range(4)
_ROWS, _CLUSTERED, _SQUARES, _SPREAD, _TRUST_SQUARED, _OWN, _EARNED = range(7)


@dataclass(eq=False)
class Sums(Stateful):
    """`buckets` is 4 × buckets × rivals, and `totals` 7 × rivals. Sums of rows add, and can be taken away again."""

    buckets: Matrix
    totals: Matrix

    @classmethod
    def none(cls) -> "Sums":
        """Those of no rows."""
        return cls(np.zeros((4, BUCKETS, 0)), np.zeros((7, 0)))

    @classmethod
    def of(cls, table: Matrix) -> "Sums":
        """From rows that all have a reward and a fitted value."""
        (gaps, weights, spreads, trust), count = contrasts.scores_in(table), len(table)
        errors, is_own = (table[:, REWARD] - table[:, FITTED])[:, None], ~contrasts.is_held_out(table)
        places = table[:, KEY].astype(np.intp) % BUCKETS
        members = scipy.sparse.csc_array((np.ones(count), places, np.arange(count + 1)), (BUCKETS, count))
        is_used = trust > 0
        is_play = is_used & ((weights < 0) | (spreads < 1))
        buckets = [members @ part for part in (trust, trust * (gaps + weights * errors), trust * errors, 1.0 * is_play)]
        parts = (is_used, is_used * table[:, IS_CLUSTERED, None], (trust * errors) ** 2, trust**2 * spreads, trust**2)
        totals = [*(part.sum(axis=0) for part in parts), is_own @ trust, (is_own * table[:, REWARD]) @ trust]
        return cls(np.array(buckets), np.array(totals, dtype=np.float64))

    def plus(self, other: "Sums", sign: int = 1) -> "Sums":
        """Both together; or with a sign of −1, these without the others."""
        rivals = max(self.totals.shape[1], other.totals.shape[1])
        pairs = (self.buckets, other.buckets), (self.totals, other.totals)
        shapes = (4, BUCKETS, rivals), (7, rivals)
        return Sums(*(resized(a, s) + sign * resized(b, s) for (a, b), s in zip(pairs, shapes, strict=True)))

    def rows(self, rival: int) -> int:
        """How many decisions bear on a rival."""
        return round(self.totals[_ROWS, rival]) if rival < self.totals.shape[1] else 0

    def plays(self, rival: int) -> int:
        """In how many buckets it was played."""
        return int(np.count_nonzero(self.buckets[_PLAYS, :, rival] > 0.5)) if self.rows(rival) else 0

    def earned(self, rival: int) -> float:
        """The agent's mean reward in those decisions, but for the hold-out's."""
        own, earned = self.totals[_OWN:, rival].tolist() if self.rows(rival) else (0.0, 0.0)
        return earned / own if own > 1e-9 else math.nan

    def noise(self, rival: int) -> float:
        """The root mean squared error of the fitted values."""
        return math.sqrt(max(self.totals[_SQUARES, rival], 0.0) / self.totals[_TRUST_SQUARED, rival])

    def lift(self, rival: int, among: int = 1) -> Interval:
        """The mean score, with limits that hold at all times for `among` such intervals at once.

        A rival that is seldom played has large weights, and until they come the scores' own spread is too small. So
        the variance is at least what the design would give if every arm's rewards varied as they have on the whole.
        """
        if not self.rows(rival):
            return Interval(math.nan, -math.inf, math.inf)
        (trust, scores, errors, _), totals = self.buckets[:, :, rival], self.totals[:, rival]
        total, used = trust.sum(), int(np.count_nonzero(trust > 1e-9))
        value = float(scores.sum() / total)
        rounding = _ROUNDING * float(
            np.fmax(self.noise(rival), abs(self.earned(rival)))
        )  # which must not make a verdict
        if self.plays(rival) < FEWEST_PLAYS or self.noise(rival) <= rounding:
            return Interval(value if abs(value) > rounding else 0.0, -math.inf, math.inf)
        seen, by_units = (
            ((own - trust * own.sum() / total) ** 2).sum() * used / (used - 1) for own in (scores, errors)
        )
        effect = max(by_units / totals[_SQUARES], 1.0) if totals[_CLUSTERED] > 0.5 else 1.0
        expected = effect * totals[_SQUARES] * totals[_SPREAD] / totals[_TRUST_SQUARED]
        plays = min(total**2 / totals[_SPREAD], totals[_ROWS]) / effect
        margin = anytime_margin(math.sqrt(max(seen, expected)) / total, plays, among)
        return Interval(
            *(float(own) if abs(own) > rounding else 0.0 for own in (value, value - margin, value + margin))
        )
