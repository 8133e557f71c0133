"""Whether exactly one arm pays in each round, as with labels."""

import math

from sparsebandits.core.stateful import Stateful

# If one arm wins, another than the favourite pays at most what the favourite's probability leaves, plus the first of
# these for the error in that. The test sets against it a rate which is higher by the second.
_NON_GREEDY_SLACK, _NON_GREEDY_EXCESS = 0.08, 0.25
# The nats by which a multiclass problem is fully trusted, and ruled out; and a bound that lets either be undone.
_TRUSTED, _REFUTED, _MOST_NATS = 5.0, 2.0, 8.0


class MulticlassTest(Stateful):
    """A sequential test (Wald 1945) on the rounds in which the greedy arm was not played.

    If one arm wins, the others can pay only as often as the greedy arm's probability leaves.
    """

    def __init__(self) -> None:
        #: The log likelihood ratio, in nats, against one arm's winning.
        self.against = 0.0

    def observe(self, has_paid: bool, greedy_probability: float) -> None:
        """Count the outcome of an arm that was played though the greedy arm was expected to pay more often."""
        most = min(max(1 - greedy_probability, 0.0), 0.5) + _NON_GREEDY_SLACK
        step = math.log1p(_NON_GREEDY_EXCESS / (most if has_paid else most - 1))
        self.against = min(max(self.against + step, -_MOST_NATS), _MOST_NATS)

    def is_refuted(self) -> bool:
        """Whether the other arms have paid too often."""
        return self.against > _REFUTED

    def trust(self) -> float:
        """From 0 to 1, how well their failures have borne it out."""
        return min(max(-self.against / _TRUSTED, 0.0), 1.0)

    def decay(self, factor: float) -> None:
        """Multiply the weight of every round."""
        self.against *= factor
