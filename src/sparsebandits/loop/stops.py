"""Noticing that a feed of rewards has stopped, so that its silence is not held against the arms."""

import math

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Vector
from sparsebandits.numerics.linear import lengthened

# Silence counts until this many rewards are overdue. From the second number on it is no accident.
_PATIENCE, _SURE = 3.0, 12.0


class Stops(Stateful):
    """All vectors are by arm, in decisions that are counted by the probability that their rewards would have come.

    After a stop its rewards may yet come, or be lost. They are taken for lost once as many again have come in the
    usual way. Two stops in a row are no stops: rewards have become rarer.
    """

    def __init__(self) -> None:
        #: What the feed has lost; what fell in the last stop, until that is known; and what falls in a silence now.
        self.lost = self.doubtful = self.silent = np.zeros(0)
        #: The rewards that the last stop lacked; and since then, those that were expected and those that came.
        self.lacked = self.expected = self.came = 0.0
        #: The numbers of the decisions before and at the end of each stop, the doubtful one included.
        self.spans: list[tuple[int, int]] = []
        self.is_stopped = False

    def note(self, exposure: Vector, expected: float, came: int, span: tuple[int, int]) -> None:
        """Hear of the `exposure` since the last review that had rewards, how many it should have had, and did."""
        self.silent = exposure * (came == 0) * max(1 - _PATIENCE / max(expected, _PATIENCE), 0)
        self.is_stopped = came == 0 and expected > _SURE
        if not came:
            return
        is_stop = expected > max(_SURE, 2 * (came + 3 * math.sqrt(came)))
        if self.lacked:
            self.expected, self.came = self.expected + expected, self.came + came
            has_caught_up = self.came - self.expected - 2 * math.sqrt(self.expected) > self.lacked / 2
            if is_stop or has_caught_up:
                self.doubtful, self.lacked, self.spans = np.zeros(0), 0.0, self.spans[:-1]
            elif self.expected > self.lacked:
                self.lost, self.doubtful, self.lacked = _sum(len(exposure), self.lost, self.doubtful), np.zeros(0), 0.0
        elif is_stop:
            self.lacked, self.expected, self.came = expected - came, 0.0, 0.0
            last = span[0] + round((span[1] - span[0]) * self.lacked / expected)
            self.doubtful, self.spans = exposure * (self.lacked / expected), [*self.spans, (span[0], last)]

    def unheard(self, width: int, with_silent: bool = True) -> Vector:
        """What does not count."""
        return _sum(width, self.lost, self.doubtful, self.silent * with_silent)


def _sum(width: int, *parts: Vector) -> Vector:
    found: Vector = np.sum([lengthened(part, width) for part in parts], axis=0)
    return found
