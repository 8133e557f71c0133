"""The protocol of a problem that experiments can play."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sparsebandits.core.records import Situation
from sparsebandits.core.types import Indices, Matrix, Name, Random, Vector


@dataclass(eq=False, kw_only=True)
class Round(Situation):
    """What is on offer, and what each arm would pay.

    Attributes:
        context: What all arms share: a dict of numbers and text, or a vector.
        arms: Their names, if they have any.
        arm_features: A matrix with a row for each arm, or a dict for each.
        means: Each arm's reward without noise.
        rewards: Each arm's reward with it.
    """

    means: Vector
    rewards: Vector


class Environment(ABC):
    """Makes rounds. Set `features` and `arms`, and write `round`.

    The constructor takes parameters; `start` follows on a shallow copy for each trial. Only the runner
    sees an environment, so the truth that it declares is safe from policies.

    Attributes:
        features: The number of features, or their names.
        arms: The number of arms in a round.
        length: The most rounds that a trial can have, and the horizon where none is given.
        box: The range of every feature, if `probe` answers at any point.
        relevant: Positions of the features that move the reward, where known. Reports then give precision and recall.
        subspace: Orthonormal rows that span the directions that move it. Reports then give alignment.
        best_fixed: The expected reward of the best single arm. If None, that arm is found in hindsight.
    """

    features: int | Sequence[Name]
    arms: int
    length: int | None = None
    box: tuple[float, float] | None = None

    relevant: Indices | None = None
    subspace: Matrix | None = None
    best_fixed: float | None = None

    def start(self, rng: Random) -> None:
        """Draw one trial's problem, and set what is known of its truth.

        Args:
            rng: The only source of randomness, here and in `round`; else policies do not meet the same rounds.
        """
        self.rng = rng

    @abstractmethod
    def round(self) -> Round:
        """The next round. It must not depend on what was played."""

    def probe(self, point: Vector) -> float:
        """The noise-free reward at any point. The runner adds the round's noise.

        Args:
            point: A value for every feature.
        """
        raise NotImplementedError
