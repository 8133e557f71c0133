"""The probes of subspace identification: where they go, and what came back."""

import math

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Random, Vector


class Survey(Stateful):
    """For each centre in turn: `repeats` probes of the centre, then one a `step` along each direction."""

    def __init__(self, directions: Matrix, step: float, repeats: int, box: tuple[float, float]) -> None:
        self.directions, self.step, self.repeats, self.box = directions, step, repeats, box
        self.centre: Vector = np.zeros(directions.shape[2])
        self.rewards = np.zeros((len(directions), repeats + directions.shape[1]))
        self.sent = self.answered = 0

    @property
    def size(self) -> int:
        """The number of probes in all."""
        return int(self.rewards.size)

    def next_point(self, arms: Matrix, rng: Random) -> Vector:
        """Probe number `sent`. A centre is a random arm, moved just enough to keep its probes in the box."""
        centre, place = divmod(self.sent, self.rewards.shape[1])
        if place == 0:
            moves = self.step * self.directions[centre]
            low, high = self.box[0] - moves.min(axis=0, initial=0), self.box[1] - moves.max(axis=0, initial=0)
            self.centre = np.clip(arms[rng.integers(len(arms))], low, high)
        self.sent += 1
        if place < self.repeats:
            return self.centre.copy()
        point: Vector = self.centre + self.step * self.directions[centre, place - self.repeats]
        return point

    def record(self, probe: int, reward: float) -> None:
        """Take the reward of a probe, in any order."""
        self.rewards.flat[probe] = reward
        self.answered += 1

    def differences(self) -> Matrix:
        """(f(x + εφ) − f(x))/ε, centres × directions."""
        at_centres = self.rewards[:, : self.repeats].mean(axis=1, keepdims=True)
        slopes: Matrix = (self.rewards[:, self.repeats :] - at_centres) / self.step
        return slopes

    def noise(self) -> float:
        """The noise's standard deviation, from the repeated probes of each centre."""
        return math.sqrt(self.rewards[:, : self.repeats].var(axis=1, ddof=1).mean())
