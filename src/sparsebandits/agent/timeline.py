"""What an agent has done over time, in memory that does not grow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Name, Vector

_MOST_PERIODS = 32
_MOST_ARMS = 64
# In seconds.
_SHORTEST_PACE = 60.0


@dataclass(eq=False)
class Period(Stateful):
    """A run of decisions, with their `rewards` so far and the `total` of those. `arms` counts only the commonest."""

    began_at: float
    decisions: int = 0
    rewards: int = 0
    total: float = 0.0
    cost: float = 0.0
    arms: dict[Name | None, int] = field(default_factory=dict)

    def count(self, arm: Name | None, decisions: int) -> None:
        """Count decisions for one arm."""
        self.decisions += decisions
        if arm in self.arms or len(self.arms) < _MOST_ARMS:
            self.arms[arm] = self.arms.get(arm, 0) + decisions

    def joined(self, later: "Period") -> "Period":
        """One period in the place of two."""
        sums = [getattr(self, part) + getattr(later, part) for part in ("decisions", "rewards", "total", "cost")]
        arms = (Counter(self.arms) + Counter(later.arms)).most_common(_MOST_ARMS)
        return Period(self.began_at, sums[0], sums[1], sums[2], sums[3], dict(arms))


class Timeline(Stateful):
    """Periods of `span` decisions each, from number `first` on. When there are too many, they are joined in pairs."""

    def __init__(self) -> None:
        self.first = self.span = 1
        self.periods: list[Period] = []

    def note_decision(self, now: float, arm: Name | None, cost: float) -> None:
        """Count the next decision."""
        period = self._open_period(now)
        period.cost += cost
        period.count(arm, 1)

    def note_decisions(self, now: float, arms: Sequence[Name], positions: Indices, costs: Vector) -> None:
        """Count the next ones, which played these positions among arms of these costs."""
        while len(positions):
            period = self._open_period(now)
            own, positions = np.split(positions, [self.span - period.decisions])
            for position, count in Counter(own.tolist()).items():
                period.count(arms[position], count)
                period.cost += count * costs.item(position)

    def spent(self) -> float:
        """What features and arms have cost in all."""
        return sum(period.cost for period in self.periods)

    def pace(self) -> float:
        """The decisions a second of late; 0 while too little time has passed to tell."""
        later = self.periods[len(self.periods) // 2 :]
        seconds = later[-1].began_at - later[0].began_at if later else 0.0
        return self.span * (len(later) - 1) / seconds if seconds >= _SHORTEST_PACE else 0.0

    def _open_period(self, now: float) -> Period:
        if not self.periods or self.periods[-1].decisions == self.span:
            if len(self.periods) == _MOST_PERIODS:
                self.periods = list(map(Period.joined, self.periods[::2], self.periods[1::2]))
                self.span *= 2
            self.periods.append(Period(now))
        return self.periods[-1]

    def note_rewards(self, numbers: Indices, rewards: Vector) -> None:
        """Count rewards in the periods of their decisions, none of which is from before `first`."""
        places = (numbers - self.first) // self.span
        for period, count, total in zip(self.periods, np.bincount(places), np.bincount(places, rewards), strict=False):
            period.rewards, period.total = period.rewards + int(count), period.total + float(total)

    def note_reward(self, number: int, reward: float, count: int = 1) -> None:
        """Count a reward in the period of its decision, or a change in so many."""
        if number >= self.first:
            period = self.periods[(number - self.first) // self.span]
            period.rewards += count
            period.total += reward
