"""A policy of your own. Load it with --plugin, or import it."""

import numpy as np

import sparsebandits as sb


@sb.register("gradient-greedy")
class GradientGreedy(sb.Policy):
    """Greedy on linear models that take one normalised gradient step for each reward."""

    def __init__(self, rate: float = 0.5) -> None:
        self.rate = rate
        self.weights: dict[int, np.ndarray] = {}

    def model(self, number: int) -> np.ndarray:
        """Weights for one arm, or -1 for the joint model. Rows widen as new levels appear."""
        known = self.weights.get(number, np.zeros(0))
        return np.pad(known, (0, self.problem.width - len(known)))

    def decide(self, offer: sb.Offer) -> sb.Choice:
        numbers = [-1] if offer.models is None else offer.models.tolist()
        scores = np.concatenate([offer.dense() @ self.model(number) for number in numbers])
        return sb.Choice(sb.best_of(scores))

    def learn(self, example: sb.Example, reward: float) -> None:
        weights, row = self.model(example.model), example.dense(self.problem.width)
        self.weights[example.model] = weights + self.rate * (reward - row @ weights) * row / (1 + row @ row)
