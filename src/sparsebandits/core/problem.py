"""What a policy is told about the problem that it plays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Vector

NO_FEATURE = NO_GROUP = -1


@dataclass(eq=False)
class Problem(Stateful):
    """Sizes and limits, never the truth.

    A *feature* is what a user names and pays to read. A *column* is one number that a policy sees: a category becomes
    several. Both counts grow as a live agent meets new names and levels, and a position never changes its meaning.

    Attributes:
        features: How many there are so far.
        arms: How many are on offer; None where unknown.
        horizon: The number of rounds; None where unknown.
        budget: The most that a round may cost.
        costs: The price of each feature on sale; None where each costs 1.
        box: The range of each feature, where the problem can be probed at any point.
        owners: 2 × width: the feature behind each column and, for a product, the second one; otherwise −1. An arm's
            name is no feature, and stands first in its products.
        reward_per_cost: The reward that a unit of cost is worth.
        groups: Each feature's group, or −1.
        discounted: Each feature's price once another of its group has been bought.
        for_sale: Only this many, the first, can be bought; later ones have only ever been in hand.
        slot_columns: These belong to no feature, and say how far down a ranked page an arm stands.
        half_life: In decisions, where one was given. A policy that forgets by itself then leaves that to `fade`.
        requires: For each feature, the group of which one must be bought before it, or −1.
    """

    features: int = 0
    arms: int | None = None
    horizon: int | None = None
    budget: float | None = None
    costs: Vector | None = None
    box: tuple[float, float] | None = None
    owners: Indices = field(default_factory=lambda: np.empty((2, 0), dtype=np.intp))
    reward_per_cost: float | None = None
    groups: Indices | None = None
    discounted: Vector | None = None
    for_sale: int | None = None
    slot_columns: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    half_life: float | None = None
    requires: Indices | None = None

    @classmethod
    def numeric(cls, features: int, arms: int | None = None, horizon: int | None = None) -> "Problem":
        """A problem whose every feature is one column.

        Parameters are as in `Problem`.
        """
        problem = cls(features, arms, horizon)
        problem.add_columns(np.arange(features))
        return problem

    @property
    def width(self) -> int:
        """The number of columns so far."""
        return int(self.owners.shape[1])

    def add_columns(self, owners: Indices, partners: Indices | None = None) -> Indices:
        """Make one new column for each owner, and return their positions.

        Args:
            owners: The feature behind each.
            partners: For products, the second feature.
        """
        second = np.full(len(owners), NO_FEATURE) if partners is None else partners
        first = self.width
        self.owners = np.hstack([self.owners, np.array([owners, second], dtype=np.intp)])
        return np.arange(first, self.width)

    def is_product(self) -> Mask:
        """Which columns are products of two others."""
        found: Mask = self.owners[1] != NO_FEATURE
        return found

    @property
    def is_priced(self) -> bool:
        """Whether reading is capped or charged for, so that a feature may go unread."""
        return self.budget is not None or self.reward_per_cost is not None

    def on_sale(self) -> Indices:
        """The features that can be bought."""
        return np.arange(self.features if self.for_sale is None else self.for_sale)

    def cost(self, features: Indices | Sequence[int]) -> float:
        """What buying these features, in this order, takes from the budget.

        Args:
            features: Their positions.
        """
        if self.costs is None:
            return len(features)
        features = np.asarray(features, dtype=np.intp)
        if self.groups is None or self.discounted is None:
            return float(self.costs[features].sum())
        groups, paid = self.groups[features].tolist(), self.discounted[features]
        firsts = [*map(groups.index, set(groups))]
        paid[firsts] = self.costs[features[firsts]]
        return float(paid.sum())

    def with_required(self, features: Indices | Sequence[int], known: Sequence[int] = ()) -> Indices:
        """These features in their order, each after the cheapest feature of a group that it requires and lacks.

        Args:
            features: Their positions.
            known: Those that have been bought already, or are in hand.
        """
        return self._with_required(features, known, [])

    def _with_required(self, features: Indices | Sequence[int], known: Sequence[int], preferred: list[int]) -> Indices:
        """The first `preferred` feature of a required group stands in for its cheapest."""
        if self.requires is None or self.groups is None or self.costs is None:
            return np.asarray(features, dtype=np.intp)
        places = np.array(known, dtype=np.intp)
        found, had = dict[int, None](), {NO_GROUP, *self.groups[places[places < len(self.groups)]].tolist()}
        waiting = [int(feature) for feature in features][::-1]
        while waiting:
            if (group := self.requires.item(waiting[-1])) in had:
                had.add(self.groups.item(waiting[-1]))
                found[waiting.pop()] = None
            else:
                members = [one for one in preferred if self.groups[one] == group][:1]
                members = members or np.flatnonzero(self.groups == group).tolist()
                waiting.append(members[self.costs[members].argmin()])
        return np.array([*found], dtype=np.intp)

    def prices_after(self, bought: Sequence[int], held: Sequence[int] = ()) -> Vector:
        """What each feature costs once these have been bought, with all that it requires; infinity if not for sale.

        Args:
            bought: Positions of features.
            held: Those that are in hand. They meet a requirement, but earn no discount.
        """
        prices, sold = np.full(self.features, np.inf), slice(self.for_sale)
        prices[sold] = 1.0 if self.costs is None else self.costs
        if self.groups is None:
            return prices
        had = set(self.groups[list(bought)].tolist()) - {NO_GROUP}
        if self.discounted is not None and had:
            np.copyto(prices[sold], self.discounted, where=[group in had for group in self.groups.tolist()])
        if self.requires is not None:
            for group in set(self.requires.tolist()) - had - {NO_GROUP}:
                dependents = np.flatnonzero(self.requires == group)
                prices[dependents] += self.cost(self.with_required(dependents[:1], [*bought, *held])[:-1])
        return prices

    def cheapest_order(self, features: Indices, held: Sequence[int] = ()) -> Indices:
        """These features and those that they require, in the order that costs least.

        Those that would gain least by a discount come first.

        Args:
            features: Their positions.
            held: Those that are in hand.
        """
        if self.costs is None or self.discounted is None:
            return features
        ordered = features[np.argsort((self.costs - self.discounted)[features].round(9), kind="stable")]
        return self._with_required(ordered, held, ordered.tolist())

    def covers(self, cost: float) -> bool:
        """Whether the budget allows this cost, give or take the rounding of a sum.

        Args:
            cost: That of a whole round.
        """
        return self.budget is None or cost <= self.budget * (1 + 1e-9)

    def columns_of(self, features: Indices) -> Mask:
        """Which columns are known once these features have been read.

        Args:
            features: Their positions.
        """
        read = np.zeros(self.features + 1, dtype=bool)
        read[features] = read[NO_FEATURE] = True
        known: Mask = read[self.owners[0]] & read[self.owners[1]]
        return known

    def per_feature(self, scores: Vector, combine: np.ufunc = np.maximum) -> Vector:
        """Non-negative scores of the leading columns, gathered by feature.

        Args:
            scores: One for each column.
            combine: Joins the scores of a feature's columns.
        """
        gathered = np.zeros(self.features + 1)
        for owners in self.owners:
            combine.at(gathered, owners[: len(scores)], scores)
        return gathered[:-1]
