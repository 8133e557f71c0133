"""A log of past decisions."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.acquisition.prices import PriceList
from sparsebandits.core.contexts import Contexts, is_ragged
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Indices, Name, Record, Vector
from sparsebandits.files.notation import Notation
from sparsebandits.numerics.intervals import Interval


class Logged(NamedTuple):
    """What was on offer in a row, the features that were read where not all were, and its place on the page.

    `bought` are those of the features read that were not in hand. `given` is the context as a user would know it.
    """

    situation: Situation
    read: list[Name] | None = None
    slot: int = 0
    bought: list[Name] | None = None
    given: Any = None


def as_record(context: Any, features: Sequence[Name]) -> Record:
    """A logged context by name. A vector's positions are the `features` that were declared, or else numbers."""
    if not hasattr(context, "shape"):
        return context or {}
    cells = (context if isinstance(context, np.ndarray) else context.toarray()[0]).tolist()
    return dict(zip(features or range(len(cells)), cells, strict=False))


class Columns(NamedTuple):
    """Plain decisions as arrays. `played` counts among the log's arms, and every row `offers_all` of those or not."""

    contexts: Contexts
    played: Indices
    offers_all: bool


class Log(ABC):
    """For each row, the position of the played arm in its offer, that arm's probability, and its reward."""

    played: Indices
    probabilities: Vector
    rewards: Vector
    #: Every named arm, and the features that were declared to the agent that made the log.
    arms: list[Name]
    features: Sequence[Name] = ()
    #: All its features, where another program has named them.
    names: Sequence[Name] = ()
    kinds: dict[Any, str]
    notations: Mapping[Name, Notation] = {}
    ids: Sequence[str] = ()
    #: Each row's unit or page, where some belong together; and how many rows each stands for, in a sample.
    pages: Indices | None = None
    counts: Vector | None = None
    #: Whether its order may be any, since it does not say when a row was made.
    is_timed = True
    #: What each row's features and arm cost, where any did, and the reward that a unit of that is worth.
    costs: Vector | None = None
    reward_per_cost: float | None = None
    arm_costs: Mapping[Name, float] = {}
    #: What the agent that made it pays for features. Those that it has in hand cost 0.
    prices: PriceList | None = None
    #: Where it has limits, the reward that they make a unit of money worth.
    shadow_price: float | None = None
    remarks: list[str]
    #: Whether too few of its rewards can have come for arms to be compared.
    too_early = False

    def __len__(self) -> int:
        return len(self.rewards)

    def group_by(self, units: Indices) -> None:
        """Count these units, which are numbered from 0, and not rows. The slots of a page have one unit."""
        if units.max() + 1 < len(units):
            self.pages = units

    def reward_range(self) -> tuple[float, float]:
        """The least and the most that a reward is taken to be: those seen, or 0 and 1 where all were one of those."""
        low, high = float(self.rewards.min()), float(self.rewards.max())
        return (0.0, 1.0) if low == high and low in (0, 1) else (low, high)

    def possible(self, interval: Interval) -> Interval:
        """The interval, cut to the range of the rewards."""
        return interval.within(*self.reward_range())

    @functools.cached_property
    def columns(self) -> Columns | None:
        """The rows as arrays, if each read much the same named features, and chose among arms by name alone."""
        found, played, offers_all, places = [], [], True, {arm: place for place, arm in enumerate(self.arms)}
        for (situation, read, slot, *_), arm in zip(self.situations(np.arange(len(self))), self.played, strict=True):
            context, arms, features = situation.context, situation.arms, situation.arm_features
            if read is not None or slot or arms is None or features is not None or type(context) is not dict:
                return None
            found.append(context)
            played.append(places[arms[arm]])
            offers_all &= arms == self.arms
        return None if is_ragged(found) else Columns(Contexts.of(found), np.array(played), offers_all)

    @property
    def contexts(self) -> Contexts | None:
        """The contexts as columns, if every row is a plain decision among all the `arms`."""
        return self.columns.contexts if self.columns and self.columns.offers_all else None

    def as_played(self, rows: Indices) -> Iterator[Logged]:
        """These rows, with only the arm that was played on offer."""
        for row, arm in zip(self.situations(rows), self.played[rows].tolist(), strict=True):
            yield Logged(row.situation.among([arm]), row.read, row.slot)

    @abstractmethod
    def situations(self, rows: Indices) -> Iterator[Logged]:
        """What was on offer in these rows."""
