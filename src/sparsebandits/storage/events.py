"""The facts that a durable agent logs, and that replay applies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.acquisition.order import Order
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Indices, Mask, Matrix, Name, Vector
from sparsebandits.files.notation import Notation
from sparsebandits.loop.turns import LoggedReading


class Requested(NamedTuple):
    """A request was opened. Format 1 did not log its `reading`."""

    token: str
    reading: LoggedReading | None
    order: Order | None = None


class Decided(NamedTuple):
    """A page of decisions was made, most often of one. Its `reading` is None where format 1 did not log it.

    The `cost` is that of the first slot: the features and its arm.
    """

    token: str
    made_at: float
    positions: list[int]
    situation: Situation
    request: str | None
    reading: LoggedReading | None
    cost: float
    bought: list[Name] | None = None
    #: The caller's id for it.
    own_id: str | None = None
    #: Whether the last page was made in the same call.
    is_same_call: bool = False
    unit: str | None = None
    #: All the arms that the caller offered, where a limit withheld some.
    offered: Sequence[Name] | None = None


class DecidedMany(NamedTuple):
    """A decision among the same arms was made for each context. `own_ids` are the caller's for them."""

    token: str
    made_at: float
    contexts: Contexts
    arms: Sequence[Name]
    own_ids: list[str] | None
    units: list[str | None] | None
    positions: Indices | None = None
    is_same_call: bool = False
    offered: Sequence[Name] | None = None


class Planned(NamedTuple):
    """A batch of so many rows was begun under limits, at these prices: see `Purse.begin`."""

    rows: int
    time: float
    levels: dict[Name | None, tuple[float, float]]


class Tab(NamedTuple):
    """What a decision has paid ahead, at some time: for its `features` so far, and for its cheapest `arm`."""

    features: float
    arm: float
    time: float


class Billed(NamedTuple):
    """A tab changed. It belongs to an open `request`, or else to a call that reads as it goes."""

    request: str | None
    before: Tab | None
    after: Tab | None
    time: float


class Combined(NamedTuple):
    """A decision that stays open has had rewards, which come to this."""

    number: int
    reward: float
    time: float = 0.0


class Settled(NamedTuple):
    """A decision got its reward, or expired. With no `reward` it was dropped."""

    number: int
    reward: float | None
    expired: bool
    time: float = 0.0


class SettledMany(NamedTuple):
    """The same for decisions with these rising numbers. The reward of one that was dropped is NaN."""

    numbers: Indices
    rewards: Vector
    expired: Mask
    time: float

    def one(self, place: int) -> Settled:
        """What became of one of them."""
        reward = self.rewards.item(place)
        number, expired = self.numbers.item(place), self.expired.item(place)
        return Settled(number, None if math.isnan(reward) else reward, expired, self.time)


class Reviewed(NamedTuple):
    """The waiting decisions were weighed, and at most so many were learned as zeros."""

    time: float
    most: float
    is_final: bool


class Revised(NamedTuple):
    """Rewards were corrected or retracted: for each, its decision, its arm, and what it was and is. None is no reward.

    A retraction also has the `span` of the decisions that were made meanwhile, whose silence is then unknown;
    and for decisions that wait to be combined, what their rewards come to now.
    """

    changes: list[tuple[int, Name | None, float | None, float | None]]
    span: tuple[int, int] | None = None
    waiting: Sequence[tuple[int, float | None]] = ()
    #: Those of their rows that the scorebook had summed up.
    summed: Matrix | None = None


class Folded(NamedTuple):
    """The scorebook summed up its old rows."""


class Conflicted(NamedTuple):
    """So many rewards came for decisions that had had others."""

    rewards: int


class HistoryRow(NamedTuple):
    """A row of a warm start: a situation of one arm. `features_read` is None unless some features were unread."""

    situation: Situation
    reward: float
    features_read: list[Name] | None
    slot: int = 0


@dataclass(eq=False)
class HistoryColumns:
    """Such rows as arrays, where each `played` one of these `arms` by name alone, and all was read."""

    contexts: Contexts
    arms: list[Name]
    played: Indices
    rewards: Vector

    @classmethod
    def of(cls, rows: Sequence[HistoryRow]) -> "HistoryColumns":
        """From the rows."""
        arms: dict[Name, int] = {}
        played = np.array([arms.setdefault(next(iter(past.situation.arms or ())), len(arms)) for past in rows])
        contexts = Contexts.of([past.situation.context for past in rows])
        return cls(contexts, list(arms), played, np.array([past.reward for past in rows]))


class Taught(NamedTuple):
    """A warm start, whose rows can be gone through more than once. `kinds` are those that were given."""

    rows: Iterable[HistoryRow] | HistoryColumns
    kinds: dict[Name, str]
    #: What its table showed of how features are written.
    notations: dict[Name, Notation]


class Configured(NamedTuple):
    """These fields of the settings were changed."""

    changes: dict[str, Any]


Event = (
    Requested
    | Decided
    | DecidedMany
    | Combined
    | Settled
    | SettledMany
    | Taught
    | Configured
    | Reviewed
    | Revised
    | Conflicted
    | Folded
    | Planned
    | Billed
)
