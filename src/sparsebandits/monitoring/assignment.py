"""Overruling a policy's draw: for the share that is held out, and for units that keep their arms.

A decision's probabilities are those from before it was known whether its unit is held out, and which arm the unit
drew at first. So a log can be weighted by them as ever, provided that units are counted and not rows.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Name, Vector
from sparsebandits.numerics.luck import luck

#: Keys are integers below this, which a float holds exactly.
KEYS = 2**53


class Design(NamedTuple):
    """The share that is held out, and its arm; for how many seconds a unit keeps its arm; and the floor."""

    holdout: float
    baseline: Name | None
    sticky: float
    explore: float

    def holds_out(self, keys: Any) -> Any:
        """Whether each key is held out. One that is, is so under any larger share too."""
        return keys < self.holdout * KEYS

    def forced(self, arms: Sequence[Name]) -> Vector:
        """Each arm's share of the decisions that the policy has no say in."""
        return self.explore * (1 - self.holdout) / len(arms) + self.holdout * _held(self.position(arms), len(arms))

    def position(self, arms: Sequence[Name] | None) -> int:
        """Where the baseline stands in an offer, or else −1."""
        return (
            arms.index(self.baseline)
            if arms is not None and self.baseline is not None and self.baseline in arms
            else -1
        )


def _held(position: int, size: int) -> Vector:
    """What the hold-out plays in an offer of this size, where the baseline has this position or else −1."""
    return np.eye(1, size, position)[0] if position >= 0 else np.full(size, 1 / size)


class Units(Stateful):
    """Knows each unit by a salted digest, its key. A decision with no unit has a key of its own."""

    def __init__(self, salt: int) -> None:
        self.salt = salt
        #: By key, oldest first: when it drew, its arm (None if held out), and the offer with its probabilities.
        self.kept: OrderedDict[int, tuple[float, Name | None, Sequence[Name], Vector]] = OrderedDict()

    def key(self, unit: str | None, number: int) -> int:
        """That of a unit, or else of the decision with this number."""
        if unit is None:
            return int(luck(self.salt + number)) % KEYS
        found = hashlib.blake2b(unit.encode(errors="surrogatepass"), digest_size=8, salt=self.salt.to_bytes(8))
        return int.from_bytes(found.digest()) % KEYS

    def keys(self, units: Sequence[str | None] | None, first: int, count: int) -> Indices:
        """The same for the decisions from the `first` number on."""
        if units is None:
            return np.asarray(luck(np.arange(first, first + count, dtype=np.uint64) + self.salt) % KEYS, dtype=np.intp)
        return np.fromiter(map(self.key, units, range(first, first + count)), np.intp, count)

    def forget(self, before: float) -> None:
        """Let the units go that drew before a moment."""
        while self.kept and next(iter(self.kept.values()))[0] <= before:
            self.kept.popitem(last=False)


class Assignment:
    """Serves the slots of one page, or the rows of one batch, in their order. `labels` are the rows' units."""

    def __init__(
        self,
        units: Units,
        design: Design,
        arms: Sequence[Name] | None,
        labels: Sequence[str | None] | None,
        first: int,
        count: int,
        now: float,
    ) -> None:
        self.units, self.design, self.arms, self.first, self.now = units, design, arms, first, now
        self.keys, self.done = units.keys(labels, first, count), 0
        self.is_sticky = np.zeros(count, dtype=bool)
        if design.sticky and arms is not None and labels is not None:
            self.is_sticky[:] = [label is not None for label in labels]
        #: The probability that the page is held out, given its slots so far.
        self.share = design.holdout
        if design.sticky < math.inf:
            units.forget(now - design.sticky)

    def __call__(self, probabilities: Matrix, drawn: Indices, left: list[int] | None) -> tuple[Matrix, Indices]:
        """The probabilities and the arms of the next rows; or of a lower slot, for which these positions are `left`."""
        rows = np.arange(self.done, self.done + len(drawn)) if left is None else np.zeros(1, dtype=np.intp)
        keys, is_sticky, size = self.keys[rows], self.is_sticky[rows], probabilities.shape[1]
        is_held, probabilities, drawn = self.design.holds_out(keys), probabilities.copy(), drawn.copy()
        for row in is_sticky.nonzero()[0].tolist() if left is None else ():
            drawn[row] = self._kept(keys.item(row), probabilities[row], drawn.item(row), is_held[row])
        position = self.design.position(self.arms)
        position = position if left is None else left.index(position) if position in left else -1
        if position >= 0:
            drawn[is_held] = position
        else:
            seeds = keys + self.first + self.done + np.arange(len(keys))
            drawn[is_held] = luck(seeds[is_held].astype(np.uint64)) % size
            if left is None and (is_kept := is_held & is_sticky).any():  # by name, so that the offer's order is nothing
                names = np.array([self.units.key(repr(arm), 0) for arm in self.arms or ()])
                drawn[is_kept] = luck((keys[is_kept, None] + names).astype(np.uint64)).argmax(axis=1)
        share, self.done = self.design.holdout if left is None else self.share, self.done + len(drawn)
        probabilities = (1 - share) * probabilities + share * (held := _held(position, size))
        self.share = min(share * held[drawn[0]] / max(probabilities[0, drawn[0]], 1e-300), 1.0)
        return probabilities, drawn

    def _kept(self, key: int, probabilities: Vector, drawn: int, is_held: bool) -> int:
        """A unit's arm. Its `probabilities` become those of its first draw, and today's where that arm is gone."""
        assert self.arms is not None
        arms, earlier = self.arms, self.units.kept.get(key)
        if earlier is not None and (is_held or earlier[1] is not None):
            _, arm, offered, odds = earlier
            places = dict(zip(offered, odds.tolist(), strict=True))
            carried = np.array([places.get(name, 0.0) for name in arms])
            probabilities[:] = carried + max(1 - carried.sum(), 0.0) * probabilities
            if is_held or arm in arms:
                return drawn if arm is None or is_held else arms.index(arm)
        self.units.kept.pop(key, None)
        self.units.kept[key] = self.now, None if is_held else arms[drawn], arms, probabilities.copy()
        return drawn
