"""A policy of your own against ours, on 1,797 real handwritten digits (Alpaydin and Kaynak 1998)."""

import numpy as np

import sparsebandits as sb


@sb.register("gradient-greedy")
class GradientGreedy(sb.Policy):
    """Greedy on linear models that take one normalised gradient step for each reward."""

    def __init__(self, rate: float = 0.5) -> None:
        self.rate = rate
        self.weights: dict[int, np.ndarray] = {}

    def model(self, number: int) -> np.ndarray:
        """The weights of one arm, or for -1 those that all arms share. Rows widen as new levels appear."""
        known = self.weights.get(number, np.zeros(0))
        return np.pad(known, (0, self.problem.width - len(known)))

    def decide(self, offer: sb.Offer) -> sb.Choice:
        numbers = [-1] if offer.models is None else offer.models.tolist()
        scores = np.concatenate([offer.dense() @ self.model(number) for number in numbers])
        return sb.Choice(sb.best_of(scores))

    def learn(self, example: sb.Example, reward: float) -> None:
        weights, row = self.model(example.model), example.dense(self.problem.width)
        self.weights[example.model] = weights + self.rate * (reward - row @ weights) * row / (1 + row @ row)


if __name__ == "__main__":  # the rest is skipped when this file is loaded as a plug-in
    import matplotlib.pyplot as plt
    import polars as pl
    from sklearn.datasets import load_digits

    sb.testing.check_policy("gradient-greedy")

    digits = load_digits()
    table = pl.DataFrame(digits.data, schema=digits.feature_names).with_columns(digit=digits.target)
    results = sb.compare(table, "digit", policies=["gradient-greedy", "linucb", "auto"], trials=3, jobs=1)
    print(results)

    regrets = results.rounds().group_by("policy", "round").agg(pl.col("regret").mean()).sort("policy", "round")
    for (policy,), own in regrets.group_by("policy", maintain_order=True):
        plt.plot(own["regret"].cum_sum(), label=policy)
    plt.gca().set(xlabel="round", ylabel="wrong digits so far")
    plt.legend()
    plt.savefig("my_policy.png")
