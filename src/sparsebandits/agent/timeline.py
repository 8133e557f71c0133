"""What an agent has done over time, in memory that does not grow."""

from collections import Counter
from dataclasses import dataclass, field

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Name

_MOST_PERIODS = 32
_MOST_ARMS = 64


@dataclass(eq=False)
class Period(Stateful):
    """A run of decisions, with their `rewards` so far and the `total` of those. `arms` counts only the commonest."""

    began_at: float
    decisions: int = 0
    rewards: int = 0
    total: float = 0.0
    cost: float = 0.0
    arms: dict[Name | None, int] = field(default_factory=dict)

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
        if not self.periods or self.periods[-1].decisions == self.span:
            if len(self.periods) == _MOST_PERIODS:
                self.periods = list(map(Period.joined, self.periods[::2], self.periods[1::2]))
                self.span *= 2
            self.periods.append(Period(now))
        period = self.periods[-1]
        period.decisions += 1
        period.cost += cost
        if arm in period.arms or len(period.arms) < _MOST_ARMS:
            period.arms[arm] = period.arms.get(arm, 0) + 1

    def note_reward(self, number: int, reward: float) -> None:
        """Count a reward in the period of its decision."""
        if number >= self.first:
            period = self.periods[(number - self.first) // self.span]
            period.rewards += 1
            period.total += reward
