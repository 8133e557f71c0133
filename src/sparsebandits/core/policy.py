"""The protocol of a policy."""

from abc import ABC, abstractmethod

from sparsebandits.core.errors import InputError
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Choice, Example, Offer, Probe, Reading
from sparsebandits.core.state import Stateful
from sparsebandits.core.types import Matrix, Random, Vector


class Policy(Stateful, ABC):
    """Chooses arms and learns from their rewards. Only `decide` and `learn` must be written.

    The constructor takes parameters and does no work; `start` follows once, on a copy. Rewards may
    come late, out of order or never. `predict`, `relevance`, `subspace` and `gauges` must not change
    what the policy does next.
    """

    #: Whether numbers in a context arrive standardised. If not, they are only shifted.
    standardised = True
    #: Whether a live agent should hold BLAS to one thread round every call. That costs some microseconds.
    uses_blas = True
    #: The width past which the policy refuses rows. Near it, a live agent tries each call on a copy.
    most_columns: int | None = None

    def start(self, problem: Problem, rng: Random) -> None:
        """Get ready to play, or raise InputError to refuse the problem. Draw from `rng` alone."""
        self.problem = problem
        self.rng = rng

    def request(self) -> Reading | None:
        """The features to read for the next decision; None reads them all."""
        return None

    @abstractmethod
    def decide(self, offer: Offer) -> Choice | Probe:
        """The chance of each offered arm."""

    @abstractmethod
    def learn(self, example: Example, reward: float) -> None:
        """Take in the reward of an earlier decision, or of one that another policy made."""

    def fade(self, factor: float) -> None:
        """Multiply the weight of all that was learned. A factor of 1 asks whether this is possible."""
        raise InputError("cannot forget, so it takes no half-life.")

    def predict(self, offer: Offer) -> tuple[Vector, Vector] | None:
        """Each arm's expected reward and its standard deviation (NaN if unknown), where there is a model."""
        return None

    def relevance(self) -> Vector | None:
        """How much each feature matters, from 0 to 1, where the policy has a view."""
        return None

    def subspace(self) -> Matrix | None:
        """Orthonormal rows, rank × width, that span the directions found to move the reward."""
        return None

    def gauges(self) -> dict[str, float]:
        """Figures that a report plots over time, by their axis label."""
        return {}
