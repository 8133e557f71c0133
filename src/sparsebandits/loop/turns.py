"""What the loop takes from a log, and gives back of a decision."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.records import Example, Reading
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Name, Vector


class Unasked(enum.Enum):
    """Stands for the reading of a decision that had no request, so that the policy is asked then."""

    UNASKED = enum.auto()


UNASKED = Unasked.UNASKED


class LoggedReading(NamedTuple):
    """A reading by the names of its features, or None for all of them."""

    features: list[Name] | None
    note: Any = None


@dataclass(eq=False)
class Played(Stateful):
    """All that learning will need of a decision. `time` is the loop's clock."""

    example: Example
    time: int

    def copied(self) -> "Played":
        """A copy to be learned while the decision goes on waiting, since a policy may change what it is given."""
        return Played(replace(self.example, values=self.example.values.copy()), self.time)


@dataclass(eq=False)
class Turn(Played):
    """One decision. A probe has no `arm`, and its example is the point. If the loop took steps, it has `bought`.

    Below the first slot of a page, `arm` and `probabilities` go by the positions that were `left` in the offer.
    """

    arm: int | None
    probabilities: list[float]
    exact: bool
    reading: Reading | None
    bought: list[int] | None
    left: list[int] | None = None
    means: Vector | None = None

    def position(self) -> int:
        """Where its arm stood in the whole offer."""
        assert self.arm is not None
        return self.arm if self.left is None else self.left[self.arm]


class Turns(NamedTuple):
    """Many decisions among the same arms, at the `times` of the loop's clock. `probabilities` are rounds × arms."""

    examples: Examples
    times: Indices
    probabilities: Matrix
    exact: bool
    means: Matrix | None


def positions_in(parts: list[Turns]) -> Indices:
    """Where each decision's arm stood in the offer."""
    return np.concatenate([part.examples.arms for part in parts])


#: Takes the probabilities of some rounds, the arms that were drawn, and for a page's lower slot the positions that
#: are left. Gives the probabilities and the arms that are to stand.
Overrule = Callable[[Matrix, Indices, list[int] | None], tuple[Matrix, Indices]]
