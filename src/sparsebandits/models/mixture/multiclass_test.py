"""Whether exactly one arm pays in each round, as with labels."""

import math

from sparsebandits.core.stateful import Stateful
from sparsebandits.models.mixture import constants


class MulticlassTest(Stateful):
    """A sequential test (Wald 1945) on the rounds in which the greedy arm was not played.

    If one arm wins, the others can pay only as often as the greedy arm's probability leaves.
    """

    def __init__(self) -> None:
        #: The log likelihood ratio, in nats, against one arm's winning.
        self.against = 0.0

    def observe(self, has_paid: bool, greedy_probability: float) -> None:
        """Count the outcome of an arm that was played though the greedy arm was expected to pay more often."""
        most = min(max(1 - greedy_probability, 0.0), 0.5) + constants.NON_GREEDY_SLACK
        step = math.log1p(constants.NON_GREEDY_EXCESS / (most if has_paid else most - 1))
        self.against = min(max(self.against + step, -constants.MOST_NATS), constants.MOST_NATS)

    def is_refuted(self) -> bool:
        """Whether the other arms have paid too often."""
        return self.against > constants.REFUTED

    def trust(self) -> float:
        """From 0 to 1, how well their failures have borne it out."""
        return min(max(-self.against / constants.TRUSTED, 0.0), 1.0)

    def decay(self, factor: float) -> None:
        """Multiply the weight of every round."""
        self.against *= factor
