"""An environment of your own. Load it with --plugin, or import it."""

import numpy as np

import sparsebandits as sb


@sb.register("clicks")
class Clicks(sb.Environment):
    """Items with Gaussian features, three of which set the chance of a click."""

    def __init__(self, features: int = 30, arms: int = 10) -> None:
        self.features, self.arms = features, arms

    def start(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.relevant = rng.choice(self.features, 3, replace=False)  # lets the report show precision and recall

    def round(self) -> sb.Round:
        items = self.rng.normal(size=(self.arms, self.features))
        chances = 1 / (1 + np.exp(2 - items[:, self.relevant].sum(axis=1)))
        return sb.Round(arm_features=items, means=chances, rewards=1.0 * (self.rng.random() < chances))
