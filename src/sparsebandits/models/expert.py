"""What a mixture asks of an expert."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from sparsebandits.core.records import Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask, Vector
from sparsebandits.models.window import Window

# The log odds against a feature's mattering, before any evidence: most do not.
IRRELEVANCE = 4.0
#: The names of the experts that others rely on. `policies/experts.py` lists them all.
SPARSE, GLM, LATENT_CLASSES = "sparse", "hierarchical-glm", "latent-classes"


def no_view(offer: Offer) -> tuple[Vector, Vector]:
    """The forecast of an expert that has nothing to say."""
    return np.full(offer.rounds * offer.arms, np.nan), np.full(offer.rounds * offer.arms, np.nan)


class Expert(Stateful, ABC):
    """Forecasts rewards, in their own units. NaN says that it has no view of an arm."""

    #: Whether it is a linear model; and whether it supposes that exactly one arm pays in each round.
    is_linear = is_multiclass = False
    #: Whether even a small fit takes long.
    is_slow = False
    #: It is not fitted before there have been so many rewards.
    first_rows = 0

    @abstractmethod
    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        """Each arm's expected reward in each round; and the standard deviation of that estimate, if it is wanted."""

    @abstractmethod
    def forecasts_made(self, window: Window) -> Vector:
        """What it expected of each of the window's new rows, before it had learned that row."""

    def has_fit(self) -> bool:
        """Whether it has a view of any arm yet."""
        return True

    def advise(self, relevance: Vector, is_multiclass: bool) -> None:
        """Hear what a review found: how surely each feature matters, and whether one arm wins each round."""

    def update(self, example: Example, reward: float, is_used: bool) -> None:
        """Learn one reward between refits, if it can. `is_used` says whether its forecasts of this arm are."""

    def refit(self, window: Window, experts: Mapping[str, "Expert"]) -> None:
        """Do the heavy work, on the window's settled rows. It may build on the other experts."""

    def fold(self, window: Window, leaving: Mask) -> None:
        """Keep what it can of rows that are about to leave the window."""

    def decay(self, factor: float) -> None:
        """Multiply the weight of whatever it keeps apart from the window."""
