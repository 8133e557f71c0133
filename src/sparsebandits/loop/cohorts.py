"""How many decisions of each arm have reached each age.

Age has one scale, in doublings. For its first five minutes a decision ages by the calls that have decided since,
so a batch is one moment and a simulation repeats. After that it ages by the clock.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.linear import resized

#: In seconds.
REAL_TIME_FROM = 300.0
#: Ages are told apart to this part of a doubling.
STEP = 1 / 8
_CALL_DOUBLINGS = 40
_NUMBER, _CALL, _TIME = range(3)


class Moment(NamedTuple):
    """How many decisions had been made, and the time in Unix seconds."""

    decisions: int
    time: float


def age_of(calls: Any, seconds: Any) -> Vector:
    """The age after so many calls and seconds."""
    by_clock = _CALL_DOUBLINGS + np.log2(np.maximum(seconds / REAL_TIME_FROM, 1))
    ages: Vector = np.where(seconds >= REAL_TIME_FROM, by_clock, np.log2(1 + np.maximum(calls, 0)))
    return ages


class Cohorts(Stateful):
    """Running counts of the decisions by arm, kept at a few hundred marks, which lie closer the younger they are."""

    def __init__(self) -> None:
        #: For each mark: the number of the last decision, the calls so far, and the time.
        self.marks: Matrix = np.zeros((1, 3))
        #: Marks × arms.
        self.counts: Matrix = np.zeros((1, 1))

    def add_calls(self, ends: Vector, times: Vector) -> None:
        """Mark calls by their last decisions. Each also gets a mark for its start, since time passed before it."""
        last, new = self.marks[-1], np.empty((len(ends), 2, 3))
        new[:, 0, _NUMBER], new[:, 1, _NUMBER] = np.append(last[_NUMBER], ends[:-1]), ends
        new[:, :, _CALL] = last[_CALL] + np.arange(len(ends))[:, None] + (0, 1)
        new[:, :, _TIME] = np.maximum.accumulate(np.maximum(times, last[_TIME]))[:, None]
        self.marks = np.vstack([self.marks, new.reshape(-1, 3)])

    def join_calls(self, after: int) -> None:
        """Take all the calls since this decision for one, which was made at the time of the last."""
        start = int(self.marks[:, _NUMBER].searchsorted(after, "right")) - 1
        if start < len(self.counts):  # the mark of their start may be gone
            self.marks, self.counts = (np.insert(rows, start, rows[start], 0) for rows in (self.marks, self.counts))
            start += 1
        self.marks[start:, _TIME], self.marks[start + 1 :, _CALL] = self.marks[-1, _TIME], self.marks[start, _CALL] + 1

    def count(self, numbers: Indices, arms: Indices, width: int, now: float) -> None:
        """Count the decisions of the calls that were added, and keep the first and the last mark of each age."""
        calls, seconds = self.marks[-1, _CALL] - self.marks[:, _CALL], now - self.marks[:, _TIME]
        since = np.log2(1 + self.marks[-1, _NUMBER] - self.marks[:, _NUMBER])  # so that a large call keeps its marks
        changes = (np.diff(age_of(calls, seconds) // STEP) != 0) | (np.diff(since // STEP) != 0)
        is_kept, old = np.append(True, changes) | np.append(changes, True), len(self.counts)
        self.marks, counts = self.marks[is_kept], resized(self.counts, (old, width))
        first = int(np.count_nonzero(is_kept[:old]))
        ends = self.marks[first:, _NUMBER]
        new = np.bincount(ends.searchsorted(numbers) * width + arms, minlength=len(ends) * width).reshape(-1, width)
        self.counts = np.vstack([counts[is_kept[:old]], counts[-1] + new.cumsum(axis=0)])

    def call_of(self, numbers: Any) -> Any:
        """The call that made each of these decisions."""
        return np.ceil(np.interp(numbers, self.marks[:, _NUMBER], self.marks[:, _CALL]) - 1e-9)

    def ages(self, numbers: Any, decisions: Any, now: Any) -> Vector:
        """The age of each of these decisions at a moment, or at one for each."""
        made_at = np.interp(numbers - 0.5, self.marks[:, _NUMBER], self.marks[:, _TIME])
        return age_of(self.call_of(decisions) - self.call_of(numbers), now - made_at)

    def latest(self) -> float:
        """When the last call was made."""
        return float(self.marks[-1, _TIME])

    def oldest(self, now: float) -> Vector:
        """The age of each arm's first decision."""
        first = self.marks[(self.counts > 0).argmax(axis=0)]
        return age_of(self.marks[-1, _CALL] - first[:, _CALL], now - first[:, _TIME])

    def reached(self, ages: Vector, moment: Moment) -> Matrix:
        """Ages × arms: how many decisions were at least that old at this moment."""
        call = self.call_of(moment.decisions)
        seconds = REAL_TIME_FROM * np.exp2(np.maximum(ages - _CALL_DOUBLINGS, 0))
        by_calls = np.where(ages < _CALL_DOUBLINGS, self._place(_CALL, call - np.rint(np.exp2(ages) - 1)), 0)
        # A millisecond outlasts the rounding of an age, and of a time since 1970.
        places = np.maximum(by_calls, self._place(_TIME, moment.time - seconds + 1e-3))
        # The mark of an old moment may be gone, and its call must not take in later decisions.
        places = np.minimum(places, self._place(_NUMBER, np.array([moment.decisions])))
        below = places.astype(np.intp)
        above = np.minimum(below + 1, len(self.counts) - 1)
        found: Matrix = self.counts[below] + (places - below)[:, None] * (self.counts[above] - self.counts[below])
        return found

    def _place(self, field: int, values: Vector) -> Vector:
        """The last place among the marks, between two if need be, at which a field has each of these values."""
        known = self.marks[:, field]
        below = np.maximum(known.searchsorted(values, "right") - 1, 0)
        spans = np.append(np.diff(known), np.inf)[below]
        found: Vector = below + np.maximum(values - known[below], 0) / np.maximum(spans, 1e-9)
        return found
