"""What an agent gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sparsebandits.core.types import Name


@dataclass(frozen=True, slots=True)
class Decision:
    """The arm to play, and the id by which to send its reward.

    `probabilities` maps each offered arm to the chance that it had. `exact` is False where the policy
    can only estimate them.
    """

    id: str
    arm: Name
    probability: float
    probabilities: dict[Name, float]
    exact: bool


@dataclass(frozen=True, slots=True)
class Request:
    """The features worth reading for one decision. Iterate over it, then hand it, or its id, to `decide`."""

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
