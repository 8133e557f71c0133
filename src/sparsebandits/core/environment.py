"""The protocol of a problem that experiments can play."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sparsebandits.core.records import Situation
from sparsebandits.core.types import Indices, Matrix, Name, Random, Vector


@dataclass(eq=False, kw_only=True)
class Round(Situation):
    """What is on offer, and what each arm would pay: `means` without noise, `rewards` with it."""

    means: Vector
    rewards: Vector


class Environment(ABC):
    """Makes rounds. Set `features` and `arms`, and write `round`.

    The constructor takes parameters; `start` follows on a shallow copy for each trial. Only the runner
    sees an environment, so the truth that it declares is safe from policies.
    """

    #: The number of features, or their names.
    features: int | Sequence[Name]
    #: The number of arms in a round.
    arms: int
    #: The most rounds that a trial can have, and the horizon where none is given.
    length: int | None = None
    #: The range of every feature, if `probe` answers at any point.
    box: tuple[float, float] | None = None

    #: The truth, where known; `start` may set it. Positions of the features that move the reward,
    relevant: Indices | None = None
    #: orthonormal rows that span the directions that do,
    subspace: Matrix | None = None
    #: and the expected reward of the best single arm. If None, that arm is found in hindsight.
    best_fixed: float | None = None

    def start(self, rng: Random) -> None:
        """Draw one trial's problem. Draw from `rng` alone, here and in `round`."""
        self.rng = rng

    @abstractmethod
    def round(self) -> Round:
        """The next round. It must not depend on what was played."""

    def probe(self, point: Vector) -> float:
        """The noise-free reward at any point. The runner adds the round's noise."""
        raise NotImplementedError
