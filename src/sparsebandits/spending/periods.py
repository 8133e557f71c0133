"""A total for each day, week, month or duration, which has to last until that is over."""

import datetime as dt
import math
from typing import Literal

import numpy as np

from sparsebandits.core.types import Vector
from sparsebandits.spending.limit import Batch, Limit

#: A length of time is (seconds,).
Period = Literal["day", "week", "month"] | tuple[float]
_DAY, _WEEK = 86_400.0, 7 * 86_400.0
# The traffic is counted so many times in a day, or in a period if that is shorter; and so many counts are kept.
_MARKS, _MOST_MARKS = 24, 24 * 32
# A batch within so many seconds of its usual time is the usual one.
_PUNCTUALITY = 3 * 3600.0
# Months differ in length, so a monthly one may seem this share of its gap early.
_EARLINESS = 0.11
# A day that is this much busier than its match shows a rise that will last, of up to the second factor.
_SURGE, _MOST_SURGE = 1.5, 3.0
# It plans for this much more traffic than it expects.
_MARGIN = 1.03
# At the end of its leeway it aims this much lower, so that the price rises though the leeway holds it back.
_CATCHING_UP = 0.3
# Running out stops all decisions if no arm is free. So the cheapest is provided for this many times the expected
# traffic, and for this share of a whole period's besides.
_SAFETY, _SURPRISE = 1.25, 0.02
# Before the traffic is known, this share of the money may go on the next so many decisions, or on one batch.
_HEAD_START, _FIRST_DECISIONS = 1 / 30, 300


def span_of(period: Period, now: float, first: float) -> tuple[float, float]:
    """When the period at hand began, and when it ends. The calendar is UTC's, and durations count from `first`."""
    if isinstance(period, tuple):
        began = first + math.floor((now - first) / period[0]) * period[0]
        return began, began + period[0]
    day = dt.datetime.fromtimestamp(now, dt.UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if period == "month":
        day = day.replace(day=1)
        return day.timestamp(), (day + dt.timedelta(days=32)).replace(day=1).timestamp()
    began = day.timestamp() - _DAY * day.weekday() * (period == "week")
    return began, began + (_WEEK if period == "week" else _DAY)


class PeriodLimit(Limit):
    """The bank is filled as each period begins. What is left at its end is not carried over."""

    def __init__(self, total: float, period: Period) -> None:
        super().__init__(0.0)
        self.total, self.period, self.bank = total, period, total
        self.began = self.ends = -math.inf
        #: Some moments, oldest first, each with the decisions before it; all the decisions; and the last call.
        self.marks, self.decisions, self.call = np.zeros((2, 0)), 0, (0.0, 0)
        #: How far its purchases have run ahead of the plan, as a share of how far they may.
        self.lead = 0.0

    def room(self, decisions: int, now: float) -> float:
        return self.total if now >= self.ends else max(self.bank, 0.0)  # a total may have been lowered

    def reserve(self, base: float, now: float) -> float:
        if not base or now >= self.ends:
            return 0.0
        ahead = self.ahead(now)
        return base * ahead * (_SAFETY + _SURPRISE * (self.ends - self.began) / (self.ends - now))

    def arrive(self, now: float, decisions: int) -> None:
        if now >= self.ends:
            self.began, self.ends = span_of(self.period, now, self.began if math.isfinite(self.began) else now)
            self.bank, self.used = self.total, 0.0
        if decisions and (not self.marks.size or now >= self.marks[0, -1] + self._spacing()):
            self.marks = np.hstack([self.marks[:, 1 - _MOST_MARKS :], [[now], [self.decisions]]])
        self.decisions, self.call = self.decisions + decisions, (now, decisions) if decisions else self.call

    def holds(self, paid_at: float, now: float) -> bool:
        return self.began <= paid_at and now < self.ends

    def pace(self, lump: float, base: float, batch: Batch, now: float) -> float:
        return self._planned(base, batch, now) * self._restraint()

    def steer(self, spent: float, wanted: float, lump: float, lowest: float, damping: float = 1.0) -> None:
        planned = wanted / self._restraint()
        self.lead = max(self.lead + (spent - planned) / self._leeway(lump), 0.0)
        super().steer(spent, wanted, lump, lowest, damping)

    def at_once(self, lump: float, base: float, now: float) -> float:
        return (1 - self.lead) * self._leeway(lump) + self._planned(base, Batch(), now)

    def _restraint(self) -> float:
        return 1 - _CATCHING_UP * min(self.lead, 1)

    def _leeway(self, lump: float) -> float:
        return max(_HEAD_START * self.total, 2 * lump)

    def _planned(self, base: float, batch: Batch, now: float) -> float:
        if now >= self.ends:
            return 0.0
        spare = self.bank - base * batch.left
        planned = (spare - self.reserve(base, now)) / (batch.left + _MARGIN * self.ahead(now))
        if self.knows_traffic(now):
            return max(planned, 0.0)
        early = _HEAD_START * self.total - self.used - base * batch.left
        return max(planned, early / max(batch.left, _FIRST_DECISIONS - batch.rows), 0.0)

    def knows_traffic(self, now: float) -> bool:
        """Whether it has watched for long enough to say."""
        return bool(self.marks.size and now - self.marks[0, 0] >= _HEAD_START * (self.ends - self.began))

    def ahead(self, now: float) -> float:
        """The decisions still to come in this period, if last week repeats itself; or else yesterday, or all the past.

        They are raised as far as the last day has been busier than its match.
        """
        length, left = self.ends - self.began, self.ends - now
        if not self.marks.size:
            return _MOST_MARKS * left / length
        known, at_hand = now - self.marks.item(0), self.call[1] * (self.call[0] == now)
        for cycle in (cycle for cycle in (_WEEK, _DAY) if cycle <= known):
            start = now - _PUNCTUALITY - cycle
            offsets = [-_DAY, 0, _PUNCTUALITY, 2 * _PUNCTUALITY, (left + _PUNCTUALITY) % cycle, cycle - _DAY, cycle]
            match, first, past, soon, partial, today, last = self._counts(start + np.array(offsets))
            if last > first:  # a mailing may come more seldom than that
                expected = (last - first) * ((left + _PUNCTUALITY) // cycle) + partial - past
                surge = (last - today) / max(first - match, 1) if known >= cycle + _DAY + _PUNCTUALITY else 1.0
                return max(expected - min(at_hand, soon - past), 0) * (min(surge, _MOST_SURGE) if surge > _SURGE else 1)
        counted = self.decisions - self.marks.item(1, 0) - at_hand * self.knows_traffic(now)
        if (gap := known / max(self.marks.shape[1] - 1, 1)) > 2 * _DAY and at_hand > 1:
            left = max(left - _EARLINESS * gap**2 / length, 0) // gap * gap  # whole mailings
        return counted / max(known, length / _MOST_MARKS) * left

    def _counts(self, moments: Vector) -> list[float]:
        """The decisions until each. Those of a mark came before the next one was due."""
        times, counts = self.marks
        places = np.maximum(times.searchsorted(moments, "right") - 1, 0)
        own, shares = np.diff(counts, append=self.decisions)[places], (moments - times[places]) / self._spacing()
        return list((counts[places] + own * shares.clip(0, 1)).tolist())

    def _spacing(self) -> float:
        return min(self.ends - self.began, _DAY) / _MARKS
