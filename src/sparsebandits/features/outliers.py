"""Keeping one outlying reward from spoiling all that is learned."""

import itertools
import math
from collections.abc import Iterable

from sparsebandits.core.errors import notices
from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.numerics.standardising import ALARMING, ENOUGH_VALUES, outlier_threshold

# Where all rewards have been equal, as before a first click, nothing else says what an outlier is.
_GUESSED_RANGE = 10.0

#: An example and its reward.
Feedback = tuple[Example, float]


class Outliers(Stateful):
    """Holds back a reward far outside the range of the others, until another shows that such rewards are real.

    Clipping it would bias the mean for good, and rare large revenues are often the mean.
    """

    def __init__(self) -> None:
        self.low, self.high, self.count = math.inf, -math.inf, 0
        self.held: list[Feedback] = []

    def expect(self, rewards: Iterable[float]) -> None:
        """Take the range of a whole history beforehand, less its highest and its lowest reward."""
        ranked = sorted(rewards)
        if len(ranked) >= ENOUGH_VALUES:
            self.low, self.high = min(self.low, ranked[1]), max(self.high, ranked[-2])
            self.count = max(self.count, len(ranked))

    def passed(self, example: Example, reward: float) -> list[Feedback]:
        """What to learn now that this reward has come."""
        if self.low <= reward <= self.high:
            self.count += 1
            return [(example, reward)]
        if self._is_outlier(reward) and not any(self._are_alike(reward, earlier) for _, earlier in self.held):
            self._hold((example, reward))
            return []
        self._admit(reward)
        released = [held for held in self.held if not self._is_outlier(held[1])]
        self.held = [held for held in self.held if self._is_outlier(held[1])]
        for _, earlier in released:
            self._admit(earlier)
        return [*released, (example, reward)]

    def reconsidered(self, feedbacks: list[Feedback]) -> list[Feedback]:
        """The first rows less any that would have been held back had it come last, which is held back now."""
        if self.count > len(feedbacks):  # a whole history has given the range
            return feedbacks
        self.low, self.high = math.inf, -math.inf
        self.expect(reward for _, reward in feedbacks)
        verdicts = [self._is_outlier(reward) for _, reward in feedbacks]
        for feedback in itertools.compress(feedbacks, verdicts):
            self._hold(feedback)
        feedbacks = [feedback for feedback, is_outlier in zip(feedbacks, verdicts, strict=True) if not is_outlier]
        self.low, self.high = min(feedback[1] for feedback in feedbacks), max(feedback[1] for feedback in feedbacks)
        ranked = sorted(reward for _, reward in feedbacks)
        low, high = ranked[2], ranked[-3]
        for pair in (ranked[:2], ranked[-2:]):
            if min(max(reward - high, low - reward) for reward in pair) > ALARMING * (high - low) > 0:
                notices.warning(
                    f"Rewards of {pair[0]:g} and {pair[1]:g} are far outside all the others, {low:g} to {high:g}. "
                    "Since there are two, they count."
                )
        return feedbacks

    def _hold(self, feedback: Feedback) -> None:
        if self.high > self.low and self._ranges_beyond(feedback[1]) > ALARMING:
            notices.warning(
                f"A reward of {feedback[1]:g} is far outside all the others, {self.low:g} to {self.high:g}. "
                "It is set aside, and will count once a second one shows that it was no slip."
            )
        self.held.append(feedback)

    def _admit(self, reward: float) -> None:
        self.low, self.high, self.count = min(self.low, reward), max(self.high, reward), self.count + 1

    def _is_outlier(self, reward: float) -> bool:
        is_judged = self.high > self.low or self.count >= ENOUGH_VALUES
        return is_judged and self._ranges_beyond(reward) > outlier_threshold(self.count)

    def _are_alike(self, reward: float, earlier: float) -> bool:
        """Whether the earlier one is on the same side, and large enough to vouch for this one."""
        is_same_side = (reward > self.high) == (earlier > self.high)
        return is_same_side and self._ranges_beyond(reward) < ALARMING * self._ranges_beyond(earlier)

    def _ranges_beyond(self, reward: float) -> float:
        return max(reward - self.high, self.low - reward) / (self.high - self.low or _GUESSED_RANGE)
