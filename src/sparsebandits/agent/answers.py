"""What an agent gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sparsebandits.core.types import Name

Status = Literal["applied", "duplicate", "expired"]


@dataclass(frozen=True, slots=True)
class Decision:
    """The arm to play, and the id by which to send its reward.

    Attributes:
        id: What `reward` takes.
        arm: Its name, or its row in a matrix.
        probability: The probability that it had.
        probabilities: Each offered arm's probability; on a page, among the arms that the slots above left.
        exact: False where the policy can only estimate those probabilities.
        read: The features that were bought for it, in order. On a page the first slot has them all.
        cost: Their sum, with discounts. What was in hand is in neither.
        slot: Its place on a page, from 0.
    """

    id: str
    arm: Name
    probability: float
    probabilities: dict[Name, float]
    exact: bool
    read: tuple[Name, ...] = ()
    cost: float = 0.0
    slot: int = 0


@dataclass(frozen=True, slots=True)
class Request:
    """The features worth reading for one decision. Iterate over it, then hand it, or its id, to `decide`.

    A stepwise one goes back to `request` as `after`, until one comes that is empty.

    Attributes:
        id: Stands for the request, across restarts too.
        features: The names to read.
    """

    id: str
    features: tuple[Name, ...]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)


class Prediction(NamedTuple):
    """What an arm is thought to pay.

    Attributes:
        mean: The expected reward.
        uncertainty: The standard deviation of that estimate; NaN if the model has none.
    """

    mean: float
    uncertainty: float
