"""All of an agent's limits: which arms they still allow, and what each arm is charged."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Name, Vector
from sparsebandits.numerics.spread import Spread
from sparsebandits.spending.limit import HIGHEST_LEVEL, Batch, Limit
from sparsebandits.spending.periods import Period, PeriodLimit

#: The key of the limit on money. A cap's is its arm.
MONEY = None
# However much is left, a lump costs this many standard deviations over the root of the rewards so far. That is
# about the least gain that they could show, so little is spent on an arm that only ties a free one.
_LEAST_PRICE, _FIRST_REWARDS = 9.0, 400
# The buyer of features has its own test of their worth, and needs only this share of that price.
_FEATURES_SHARE = 0.15
# A batch sets a price from its own forecasts once it can afford so many lumps.
_FEWEST_LUMPS = 5.0
# That price is nearly right, and is steered only this much as hard, since any wobble gives to the wrong rows.
_PLANNED_DAMPING = 0.15
# In lumps: the rounding of a sum.
_ROUNDING = 1e-9


class Spending(NamedTuple):
    """What an agent has spent, and what its money is worth.

    Attributes:
        spent: On features and arms: in this period, or else since `spend` was set. Open requests are included.
        allowed: The most that it could have spent in the same time; infinity with no `spend`.
        reward_per_cost: The price that makes the money last. By its forecasts, one more unit would bring about this.
        shares: Each capped arm's share of the decisions since its cap was set.
    """

    spent: float
    allowed: float
    reward_per_cost: float
    shares: dict[Name, float]

    def as_json(self) -> dict[str, Any]:
        """The same as plain data. Arms stand in a list, so that they keep their types."""
        shares = [{"arm": arm, "share": share} for arm, share in self.shares.items()]
        return self._asdict() | {"allowed": self.allowed if self.allowed < math.inf else None, "shares": shares}


class Terms(NamedTuple):
    """An agent's settings, as far as they concern its purse. `dearest_feature` is 0 where features are free."""

    caps: Mapping[Name, float]
    arm_costs: Mapping[Name, float]
    spend: float | None
    period: Period | None
    reward_per_cost: float | None
    dearest_feature: float


class Purse(Stateful):
    """A *use* is what an arm takes from each limit, in their order: its cost from the money, and 1 from its own cap."""

    def __init__(self) -> None:
        self.limits: dict[Name | None, Limit] = {}
        self.arm_costs: dict[Name, float] = {}
        #: The least that money is worth, if the user has said; a lump of money; and whether that also buys features.
        self.rate: float | None = None
        self.lump, self.buys_features = 1.0, False
        #: The rows of the call at hand, and how many of them are left; and the limits that it has priced itself.
        self.rows = self.left = 1
        self.planned: list[Name | None] = []

    def __bool__(self) -> bool:
        return bool(self.limits or self.arm_costs)

    def set_terms(self, terms: Terms) -> None:
        """A limit that changes holds from now on, with no savings. A period's spending so far still counts."""
        shares: dict[Name | None, float] = {arm: share for arm, share in terms.caps.items() if share < 1}
        shares |= {} if terms.spend is None else {MONEY: terms.spend}
        self.limits = {
            key: _renewed(self.limits.get(key), share, terms.period if key is MONEY else None)
            for key, share in shares.items()
        }
        self.arm_costs, self.rate = dict(terms.arm_costs), terms.reward_per_cost
        self.lump = max([terms.dearest_feature, *self.arm_costs.values()]) or 1.0
        self.buys_features = terms.spend is not None and terms.dearest_feature > 0

    def copied(self) -> "Purse":
        """A copy that later payments leave as it is."""
        found = copy.copy(self)
        found.limits = {key: copy.copy(limit) for key, limit in self.limits.items()}
        return found

    def costs(self, arms: Sequence[Name]) -> Vector:
        """An arm with no price is free."""
        return np.array([self.arm_costs.get(arm, 0.0) for arm in arms])

    def uses(self, arms: Sequence[Name]) -> Matrix:
        """Arms × limits."""
        columns = [self.costs(arms) if key is MONEY else [arm == key for arm in arms] for key in self.limits]
        return np.array(columns, dtype=np.float64).reshape(-1, len(arms)).T

    def room(self, decisions: int, now: float) -> Vector:
        """What so many more decisions may use together."""
        found: Vector = [limit.room(decisions, now) for limit in self.limits.values()] + _ROUNDING * self._lumps()
        return found

    def reserves(self, use: Vector, now: float) -> Vector:
        """What is kept for later calls, so that each can have an arm of this use."""
        return np.array([limit.reserve(base, now) for limit, base in zip(self.limits.values(), use, strict=True)])

    def prices(self, spread: Spread) -> Vector:
        """The reward that a unit of each limit is worth."""
        levels = [max(limit.level, self._lowest(key, spread)) for key, limit in self.limits.items()]
        found: Vector = np.exp(levels) * spread.deviation() / self._lumps()
        return found

    def reward_per_cost(self, spread: Spread) -> float:
        """The same for money."""
        return float(self.prices(spread)[-1]) if MONEY in self.limits else self.rate or 0.0

    def charges(self, arms: Sequence[Name], spread: Spread) -> Vector:
        """The reward that each arm must bring to pay for itself, beyond the cheapest."""
        found: Vector = self.uses(arms) @ self.prices(spread)
        if MONEY not in self.limits:
            found += self.costs(arms) * (self.rate or 0.0)
        found -= found.min()
        return found

    def is_binding(self, key: Name | None, spread: Spread) -> bool:
        """Whether a limit's price has had time to settle, and has done so well above the least."""
        limit = self.limits[key]
        return limit.experience > 4 * _FEWEST_LUMPS and limit.level > self._lowest(key, spread) + math.log(2)

    def begin(self, rows: int, now: float, levels: Mapping[Name | None, tuple[float, float]]) -> None:
        """Hear of a batch, with the level that it has worked out for some limits, and the lumps that this rests on."""
        self.rows, self.left, self.planned = rows, rows, [*levels]
        for limit in self.limits.values():
            limit.arrive(now, rows)
            limit.saved = limit.bank
        for key, (level, lumps) in levels.items():
            self.limits[key].level, self.limits[key].experience = level, max(self.limits[key].experience, lumps)

    def pay(self, uses: Matrix, played: Indices, features: float, now: float, spread: Spread) -> None:
        """Pay for these arms of an offer, and for the features that were bought for them."""
        count, totals, bases = len(played), uses[played].sum(axis=0).tolist(), uses.min(axis=0).tolist()
        for (key, limit), lump, total, base in zip(self.limits.items(), self._lumps(), totals, bases, strict=True):
            limit.arrive(now, count * (self.rows == 1))
            # Where features are bought, a decision's pace was counted with its first purchase.
            is_counted = key is MONEY and self.buys_features
            wanted = 0.0 if is_counted else count * limit.pace(lump, base, Batch(self.rows, self.left), now)
            damping = _PLANNED_DAMPING if key in self.planned else 1.0
            limit.steer(total - base * count, wanted, lump, self._lowest(key, spread), damping)
            limit.pay(total + features * (key is MONEY), count)
        self.left -= count
        if self.left < 1:
            self.rows, self.left, self.planned = 1, 1, []

    def steer_by_features(self, cost: float, base: float, is_first: bool, now: float, spread: Spread) -> None:
        """Move the price of money as soon as features are asked for, since their decision may be a long way off."""
        limit = self.limits[MONEY]
        wanted = limit.pace(self.lump, base, Batch(), now) * is_first
        limit.steer(cost, wanted, self.lump, self._lowest(MONEY, spread))

    def stride(self, uses: Matrix, now: float) -> int:
        """How many rows of a batch may be decided at one price, before it should be steered."""
        paces = zip(self.limits.values(), self._paces(uses, now) / self._lumps(), strict=True)
        return max(int(min([self.left, *(0.5 / limit.gain() / max(pace, 1e-9) for limit, pace in paces)])), 1)

    def levels_for(
        self, means: Matrix, uses: Matrix, forced: Vector, rows: int, now: float, spread: Spread
    ) -> dict[Name | None, tuple[float, float]]:
        """For `begin`: the prices at which the best arms of rows with these `means` would use what a batch can afford.

        An arm that a row does not offer has a mean of minus infinity. `forced` is each arm's share that is not chosen.
        """
        (trial := self.copied()).begin(rows, now, {})
        paces, found = trial._paces(uses, now), {}
        extra = uses - uses.min(axis=0)
        for place, (key, limit) in [*enumerate(trial.limits.items())] * min(len(trial.limits), 3):
            lumps = paces[place] * rows / trial._lumps()[place]
            if lumps < _FEWEST_LUMPS or (key is MONEY and self.buys_features):
                continue
            low, high = self._lowest(key, spread), HIGHEST_LEVEL
            while high - low > 0.005:
                limit.level = (low + high) / 2
                chosen = extra[(means - uses @ trial.prices(spread)).argmax(axis=1), place].mean()
                is_over = chosen * (1 - forced.sum()) + forced @ extra[:, place] > paces[place]
                low, high = (limit.level, high) if is_over else (low, limit.level)
            found[key] = limit.level, float(min(lumps, rows))
        return found

    def spending(self, spent: float, now: float, spread: Spread) -> Spending:
        """`spent` stands where money has no limit."""
        allowed, caps = math.inf, {key: limit for key, limit in self.limits.items() if key is not MONEY}
        if money := copy.copy(self.limits.get(MONEY)):
            money.arrive(now, 0)
            spent, allowed = money.used, money.total if isinstance(money, PeriodLimit) else money.used + money.bank
        shares = {arm: cap.used and cap.share * cap.used / (cap.used + max(cap.bank, 0)) for arm, cap in caps.items()}
        return Spending(spent, max(allowed, spent), self.reward_per_cost(spread), shares)

    def _paces(self, uses: Matrix, now: float) -> Vector:
        parts, batch = (
            zip(self.limits.values(), self._lumps(), uses.min(axis=0), strict=True),
            Batch(self.rows, self.left),
        )
        return np.array([limit.pace(lump, base, batch, now) for limit, lump, base in parts])

    def _lumps(self) -> Vector:
        return np.array([self.lump if key is MONEY else 1.0 for key in self.limits])

    def _lowest(self, key: Name | None, spread: Spread) -> float:
        if key is MONEY and self.rate:
            return math.log(self.rate * self.lump / spread.deviation())
        share = _FEATURES_SHARE if key is MONEY and self.buys_features else 1.0
        return math.log(share * _LEAST_PRICE) - math.log(spread.count + _FIRST_REWARDS) / 2


def _renewed(old: Limit | None, amount: float, period: Period | None) -> Limit:
    if isinstance(old, PeriodLimit) and old.period == period:
        old.total, old.bank = amount, amount - old.used
        return old
    if type(old) is Limit and period is None and old.share == amount:
        return old
    new = Limit(amount) if period is None else PeriodLimit(amount, period)
    new.level = old.level if old else 0.0
    return new
