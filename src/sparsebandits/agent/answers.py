"""What an agent gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sparsebandits.core.types import Name

Status = Literal["applied", "duplicate", "expired"]


@dataclass(frozen=True, slots=True)
class Decision:
    """The arm to play, and the id by which to send its reward.

    `probabilities` maps each offered arm to the chance that it had. `exact` is False where the policy
    can only estimate them. `read` names the features that were bought for it, in order, and `cost` is their sum, with
    discounts. What was in hand is in neither.

    On a page, `slot` counts from 0, the chances are among the arms that the slots above left, and the first slot
    has all that was bought.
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
    """

    id: str
    features: tuple[Name, ...]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)


class Prediction(NamedTuple):
    """An arm's expected reward, and the standard deviation of that estimate; NaN if the model has none."""

    mean: float
    uncertainty: float
