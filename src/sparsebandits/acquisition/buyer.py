"""Buying features while they pay, and trying the others ever more rarely. docs/auto.md gives the method."""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.acquisition.affordable import NOTHING, best_for_money
from sparsebandits.acquisition.buying_loops import trial_values
from sparsebandits.acquisition.feature_search import search_worth
from sparsebandits.acquisition.information import Belief
from sparsebandits.core.basket import Basket
from sparsebandits.core.problem import NO_GROUP, Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Random, Vector
from sparsebandits.numerics.linear import lengthened

# With no reward per cost, a feature that takes the whole budget must still gain this, or luck would keep junk in
# favour. Where the dearest takes a share of it, that share of this is the price of all of it.
_WHOLE_BUDGET = 0.02
# With this much left to gain, the classes alone forecast, since no other expert has met such a round.
_LARGE_GAIN = 0.1
# Features that together cost less than this are bought in one step, since waiting could save no more.
_TRIFLE = 0.005
# Before it stops, it looks this many features ahead to a second one.
_PAIRS = 2
# A feature is due _TRIAL_READS × (1 + rounds / _TRIAL_ROUNDS)^¼ / (1 + features / _TRIAL_FEATURES)^_TRIAL_WIDTH reads:
# early reads pay back longest, and among many features each is less likely to matter.
_TRIAL_READS, _TRIAL_ROUNDS, _TRIAL_FEATURES, _TRIAL_WIDTH = 350, 2000, 20, 0.75
# What a read is worth to a feature that has just had its due.
_TRIAL_WORTH = 0.005
# A trial bids at most twice its price plus this, so that under a budget it takes only what known features leave.
_TRIAL_BID = 0.0005
# In this share of the rounds the least read may outbid them, or one that takes the whole budget might go untried.
_BOLD_SHARE = 0.15
# No feature gains much more than this, so a dearer one is not worth trying.
_MOST_BID = 1.5
# Trials are worth less where the reward is already sure, but no less than if this much were in doubt.
_LEAST_DOUBT = 0.2
# Each unit of variance that a feature seems to explain is worth this much learning, at first. A test that tells
# the sick from the well must be bought for a while before it shows which treatment they need.
_PROMISE = 3.0
# Its multiples, less their whole parts, spread most evenly.
_GOLDEN = (math.sqrt(5) - 1) / 2


class RewardScale(NamedTuple):
    """The rewards' standard deviation, in which values and prices are counted, and what trials depend on.

    `doubt` is the deviation that is left of a reward. With rare successes it takes more reads to see an
    effect: `difficulty` times as many. Where rewards have two values, `success` is the gap between them.
    """

    scale: float
    doubt: float
    difficulty: float
    success: float | None


class Buyer(Stateful):
    """A feature is bought if its gain now, and the worth of learning about it, come to more than its price.

    Asking what to buy does not change it.
    """

    def __init__(self, problem: Problem, rng: Random) -> None:
        self.problem = problem
        self.seed = int(rng.integers(2**31))
        self.reads: Vector = np.zeros(problem.features)
        self.rounds = 0.0
        self.heed_prices()

    def heed_prices(self) -> None:
        """Settle what a unit of cost is worth where the user has not said."""
        costs = Basket(self.problem, None).costs
        costs = costs[np.isfinite(costs)]
        room = min(costs.sum(), self.problem.budget or math.inf) or 1.0
        self.least_rate = float(_WHOLE_BUDGET * (costs.max(initial=0) or 1.0) / room**2)

    def count(self, features: Indices) -> None:
        """Note a round in which these features were read."""
        self.reads = lengthened(self.reads, self.problem.features)
        self.reads[features] += 1
        self.rounds += 1

    def decay(self, factor: float) -> None:
        """Old reads count for less, so trials start up again."""
        self.reads *= factor
        self.rounds *= factor

    def untried(self) -> int:
        """How many features that could be bought have never been read."""
        return int(np.count_nonzero((self.reads == 0) & np.isfinite(Basket(self.problem, None).costs)))

    def next_features(self, basket: Basket, belief: Belief | None, reward_scale: RewardScale) -> Indices:
        """One feature; or several that are only on trial, since none of those waits on another's value."""
        rate = self._rate(reward_scale)
        prices, (gains, promise, excess) = rate * basket.costs, np.zeros((3, len(basket.costs)))
        if belief is not None:
            own = belief.features
            gains[own], promise[own], excess[own] = belief.gains, belief.leads, belief.gains - belief.soft
            if reward_scale.success:
                reward_scale = reward_scale._replace(
                    doubt=math.sqrt(max(belief.best * (reward_scale.success - belief.best), 0))
                )
            gains = self._with_discounts(gains, prices, rate)
            if not (gains > prices).any():
                _look_ahead(basket, belief, gains, rate)
        values = gains + self._trial_values(basket, prices, reward_scale, promise)
        wanted = (values > prices).nonzero()[0]
        if not len(wanted):
            return NOTHING
        if len(trifles := self._trifles(basket, wanted[prices[wanted] < _TRIFLE], rate)):
            return trifles
        plan = best_for_money(basket, wanted, (values - prices)[wanted] * (1 - excess[wanted] / values[wanted]))
        if len(plan) == len(wanted):  # with room for all, trials can wait, since they teach most where doubt remains
            best = plan[(gains / prices)[plan].argmax()]
            return np.array([best]) if gains[best] > prices[best] else plan
        is_trial = 2 * gains[plan] < values[plan]
        return plan if is_trial.all() else plan[: max(is_trial.argmin(), 1)]

    def all_at_once(self, basket: Basket, outlook: tuple[Vector, float, float], reward_scale: RewardScale) -> Indices:
        """All the features for a decision, by the share of the rewards' variance that each explains.

        The best arm's mean grows about as the root of all that is explained.
        """
        variances, reads, rate = outlook[0], lengthened(self.reads, self.problem.features), self._rate(reward_scale)
        rng, prices = np.random.default_rng([self.seed, basket.ticket or 0]), rate * basket.costs
        worth = variances if basket.ticket is None else search_worth(*outlook, reads, rng)
        gains = np.zeros(len(prices))
        order = np.lexsort((np.isinf(prices), -variances / prices))[: np.isfinite(prices).sum()]
        gains[order] = np.diff(np.sqrt(np.append(variances[basket.read()].sum(), variances[order]).cumsum()))
        values = self._with_discounts(gains, prices, rate) + self._trial_values(basket, prices, reward_scale, variances)
        # However sure the leaders look, at a falling rate one of the least read goes in before them.
        first: list[int] = []
        if basket.ticket is not None and rng.random() ** 2 * (self.rounds + 1) < 1 and prices.min() < 1:
            first = [int(np.where(prices < 1, reads + rng.random(len(reads)), np.inf).argmin())]
        basket = basket.plus(first)
        wanted = ((values > prices) & np.isfinite(basket.costs)).nonzero()[0]
        return np.append(first, best_for_money(basket, wanted, worth[wanted])).astype(np.intp)

    def falls_short(self, read: Indices, belief: Belief, reward_scale: RewardScale) -> bool:
        """Whether a feature is unread that would gain much, and that it would have bought or most often has."""
        is_large = belief.gains > _LARGE_GAIN
        if not is_large.any():
            return False
        for_sale = read[read < len(self.problem.on_sale())]
        prices = self._rate(reward_scale) * Basket(self.problem, None, (), for_sale.tolist()).costs[belief.features]
        prices[self.reads[belief.features] > self.rounds / 2] = 0
        return bool(np.any((belief.gains > prices + _LARGE_GAIN) & ~np.isin(belief.features, read)))

    def _rate(self, reward_scale: RewardScale) -> float:
        rate = self.problem.reward_per_cost
        return rate / reward_scale.scale if rate else self.least_rate

    def _trifles(self, basket: Basket, cheap: Indices, rate: float) -> Indices:
        """All of these, if they are too cheap to weigh one by one. Under a budget nothing is."""
        if self.problem.budget is not None or len(cheap) < 2:
            return NOTHING
        bill = self.problem.cost(basket.bought + cheap.tolist()) - basket.spent
        return cheap if rate * bill < _TRIFLE and bill <= basket.left else NOTHING

    def _trial_values(self, basket: Basket, prices: Vector, reward_scale: RewardScale, promise: Vector) -> Vector:
        """Luck moves all features together, so that they are tried in the same rounds, and pairs can show."""
        if basket.ticket is None:
            return np.zeros(len(prices))
        reads, luck = lengthened(self.reads, len(prices)), (self.seed + basket.ticket) * _GOLDEN % 1
        due = _TRIAL_READS * reward_scale.difficulty * (1 + self.rounds / _TRIAL_ROUNDS) ** 0.25
        due /= (1 + len(prices) / _TRIAL_FEATURES) ** _TRIAL_WIDTH
        fair = _TRIAL_WORTH * max(reward_scale.doubt, _LEAST_DOUBT) * (2 * luck + 1e-9)
        bids = 2 * prices + _TRIAL_BID
        if luck > 1 - _BOLD_SHARE and not basket.spent:
            bids[np.where(prices < _MOST_BID, reads, np.inf).argmin()] = _MOST_BID
        return trial_values(reads, np.minimum(bids, _MOST_BID), _PROMISE * promise, due, fair, luck)

    def _with_discounts(self, gains: Vector, prices: Vector, rate: float) -> Vector:
        """The first of a group is also worth the discounts that it earns on others that are then worth having."""
        groups, discounted = self.problem.groups, self.problem.discounted
        if groups is None or discounted is None:
            return gains
        own, price = gains[: len(groups)], prices[: len(groups)]
        earned = np.maximum(np.minimum(own, price) - rate * discounted, 0) * ((groups != NO_GROUP) & np.isfinite(price))
        own += (np.bincount(groups + 1, earned)[groups + 1] - earned) * (earned > 0)
        return gains


def _look_ahead(basket: Basket, belief: Belief, gains: Vector, rate: float) -> None:
    """Raise the gains of the likeliest few features to what they would bring with a second."""
    prices = rate * basket.costs[belief.features]
    hopes = np.where(prices < belief.most, (gains[belief.features] + 1e-3 * belief.most) / prices, 0)
    for first in np.argsort(-hopes, kind="stable")[: min(_PAIRS, np.count_nonzero(hopes))].tolist():
        then = basket.plus([belief.features.item(first)])
        with_another = belief.gain_with_another(first, rate * then.costs[belief.features])
        gains[belief.features[first]] = max(gains[belief.features[first]], with_another)
