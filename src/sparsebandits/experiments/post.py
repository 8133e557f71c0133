"""How a trial's rewards reach its policy: at once or late, and all of them or only the successes."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Random
from sparsebandits.loop.feedback import Feedbacks
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.silence import Silence
from sparsebandits.loop.turns import Turn


class Reporting(NamedTuple):
    """A reward is `delay` rounds late, plus an exponential wait whose mean may differ by arm."""

    delay: int = 0
    mean_delay: float | list[float] = 0.0
    drop_zeros: bool = False


class Post:
    """Carries the rewards of one trial. Where zeros are dropped, silence is weighed as a live agent weighs it."""

    def __init__(self, reporting: Reporting, loop: Loop, rng: Random) -> None:
        self.reporting, self.loop, self.rng = reporting, loop, rng
        self.coming: list[tuple[int, int, float]] = []
        self.waiting: dict[int, Turn] = {}
        self.silence, self.held, self.rounds = Silence(), Feedbacks(), 0

    def send(self, turn: Turn, reward: float) -> None:
        """Post a round's reward, and have the loop learn whatever is due before the next round."""
        (delay, means, drop_zeros), self.rounds = self.reporting, self.rounds + 1
        if means:
            delay += int(self.rng.exponential() * (means[turn.arm or 0] if isinstance(means, list) else means))
        self.waiting[self.rounds] = turn
        if drop_zeros:
            self.silence.decided(self.silence.column_of(turn.arm), 0.0)
        if reward or not drop_zeros:
            heapq.heappush(self.coming, (self.rounds + delay, self.rounds, reward))
        while self.coming and self.coming[0][0] <= self.rounds:
            self._deliver(*heapq.heappop(self.coming)[1:])
        if drop_zeros and self.silence.is_due("auto", 0.0, True):
            self._review()

    def _deliver(self, number: int, reward: float) -> None:
        turn, silence = self.waiting.pop(number), self.silence
        if self.reporting.drop_zeros:
            if silence.are_counted(np.array([number]))[0]:
                self.loop.wait_again(np.array([turn.example.model]))
            silence.close(number, silence.column_of(turn.arm), 0.0, reward, True)
        if silence.holds("auto"):
            self.held.singles.append((turn, reward))
        else:
            self.loop.learn(turn, reward)

    def _review(self) -> None:
        zeros, spared, last, is_overdrawn = self.silence.review("auto", 0.0, math.inf)
        for numbers, reward in ((spared, None), (zeros, 0.0)):
            self.held.singles += [(self.waiting[number].copied(), reward) for number in numbers.tolist()]
        self.held.teach(self.loop, last, is_overdrawn)
        for number in {*zeros.tolist(), *spared.tolist()}.difference(number for _, number, _ in self.coming):
            del self.waiting[number]  # only to free its memory: nothing more will come
