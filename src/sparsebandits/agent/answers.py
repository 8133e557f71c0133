"""What an agent gives back."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, overload

import numpy as np

from sparsebandits.agent.receipts import Receipt
from sparsebandits.core.types import Name

if TYPE_CHECKING:
    import polars as pl

Status = Literal["applied", "duplicate", "conflict", "expired"]


@dataclass(frozen=True, slots=True)
class Decision:
    """The arm to play, and the id by which to send its reward.

    Attributes:
        id: What `reward` takes.
        arm: Its name, or its row in a matrix.
        probability: The probability that it had.
        probabilities: Each offered arm's probability; on a page, among the arms that the slots above left. It is 0
            for an arm that a cap or `spend` did not allow.
        exact: False where the policy can only estimate those probabilities.
        read: The features that were bought for it, in order. On a page the first slot has them all.
        cost: Their sum, with discounts, and the arm's cost. What was in hand is in neither.
        slot: Its place on a page, from 0.
        held_out: Whether it belongs to the hold-out, and so got the baseline or a random arm.
    """

    id: str
    arm: Name
    probability: float
    probabilities: dict[Name, float]
    exact: bool
    read: tuple[Name, ...] = ()
    cost: float = 0.0
    slot: int = 0
    held_out: bool = False


def decision_in(receipt: Receipt, row: int) -> Decision:
    """One decision of a run."""
    arm, each = (
        receipt.arms[receipt.positions[row]],
        dict(zip(receipt.arms, receipt.probabilities[row].tolist(), strict=True)),
    )
    return Decision(
        receipt.ids[row],
        arm,
        each[arm],
        each,
        receipt.exact,
        receipt.read,
        receipt.costs.item(row),
        0,
        receipt.held_out.item(row),
    )


def receipt_of(decision: Decision, made_at: float = 0.0) -> Receipt:
    """A run of one."""
    arms, each = list(decision.probabilities), np.array([[*decision.probabilities.values()]])
    position = np.array([arms.index(decision.arm)])
    return Receipt(
        [decision.id],
        arms,
        position,
        each,
        decision.exact,
        np.array([decision.held_out]),
        np.array([decision.cost], dtype=np.float64),
        decision.read,
        made_at,
    )


class Decisions(Sequence[Decision]):
    """The decisions of a batch, in the order of its rows. They are held as arrays until one is asked for."""

    def __init__(self, runs: list[Receipt], order: list[int] | None = None) -> None:
        self._runs, self._firsts = runs, [0, *itertools.accumulate(len(run.ids) for run in runs)]
        #: For each row, its place in the runs, end to end.
        self._order = range(self._firsts[-1]) if order is None else order

    @property
    def ids(self) -> list[str]:
        """What `reward_many` takes."""
        ids = [id for run in self._runs for id in run.ids]
        return [ids[place] for place in self._order]

    @property
    def arms(self) -> list[Name]:
        """The arm to play for each row."""
        arms = [run.arms[position] for run in self._runs for position in run.positions.tolist()]
        return [arms[place] for place in self._order]

    def frame(self) -> "pl.DataFrame":
        """The columns `id`, `arm` and `probability`. Arms are text unless all are numbers."""
        import polars as pl

        arms, played = self.arms, np.concatenate([[], *(run.played() for run in self._runs)])[list(self._order)]
        named = pl.Series(arms, dtype=pl.Int64 if arms and str not in map(type, arms) else pl.String, strict=False)
        return pl.DataFrame({"id": pl.Series(self.ids, dtype=pl.String), "arm": named, "probability": played})

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, row: int) -> Decision: ...
    @overload
    def __getitem__(self, row: slice) -> list[Decision]: ...
    def __getitem__(self, row: int | slice) -> Decision | list[Decision]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        run = bisect.bisect(self._firsts, place := self._order[row]) - 1
        return decision_in(self._runs[run], place - self._firsts[run])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __add__(self, other: Sequence[Decision]) -> list[Decision]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Decision]) -> list[Decision]:
        return [*other, *self]

    def __repr__(self) -> str:
        return f"<{len(self):,} decisions>"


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
