"""Shops whose outcomes come late, or never. Only sales are reported, unless a shop says otherwise."""

import heapq
from typing import NamedTuple

import numpy as np


class Shop(NamedTuple):
    """For each arm a probability of a sale, its amount, and its mean wait in decisions, which is exponential."""

    probabilities: tuple[float, ...]
    amounts: tuple[float, ...] | float = 1.0
    waits: tuple[float, ...] | float = 0.0
    rounds: int = 12_000
    #: A zero is reported after so many decisions, and no sale comes later.
    zeros_after: int | None = None
    #: Decisions come so many at once, and their sales before the next.
    batch: int = 1
    #: The standard deviation of the logarithm of an amount.
    scatter: float = 0.0

    def means(self):
        """Each arm's expected reward, over the sales that are reported."""
        is_cut = self.zeros_after is not None
        in_time = -np.expm1(-self.zeros_after / np.maximum(self.waits, 1e-9)) if is_cut and self.zeros_after else 1
        return np.multiply(self.probabilities, self.amounts) * in_time


SHOPS = {
    "sales only": Shop((0.02, 0.10, 0.04), (50, 30, 30), rounds=4000),
    "slow winner": Shop((0.10, 0.15), waits=(1, 600)),
    "late zeros": Shop((0.10, 0.15), waits=(1, 600), zeros_after=3000),
    "weekly": Shop((0.03, 0.03, 0.03, 0.08), batch=3000),
}
#: Nothing was chosen on these, except on the last.
OTHER_SHOPS = {
    "slow loser": Shop((0.12, 0.07, 0.06), waits=(5, 900, 50)),
    "all slow, with amounts": Shop((0.05, 0.09, 0.05), (40, 45, 30), 400, scatter=0.5),
    "most buy": Shop((0.45, 0.6, 0.75), waits=(10, 30, 200), rounds=4000),
    "rare": Shop((0.004, 0.012), waits=100, rounds=30_000),
    "daily, with amounts": Shop((0.03, 0.06, 0.03), 25, (0, 1500, 500), batch=500, scatter=0.7),
}


def play(agent, shop, seed, looks=(0.25, 0.5, 1.0)):
    """The score over the last half, and the largest relative error of the most played arm's prediction."""
    rng, count, means = np.random.default_rng([seed, 7]), len(shop.probabilities), shop.means()
    amounts, waits = np.broadcast_to(shop.amounts, count), np.broadcast_to(shop.waits, count)
    played, coming, errors = [], [], []
    while len(played) < shop.rounds:
        contexts = [{"x": x} for x in rng.normal(size=shop.batch).tolist()]
        decisions = agent.decide_many(contexts) if shop.batch > 1 else [agent.decide(contexts[0])]
        now = len(played) + len(decisions)
        for decision in decisions:
            played.append(arm := decision.arm)
            is_sale, wait = rng.random() < shop.probabilities[arm], int(rng.exponential(waits[arm]))
            amount = amounts[arm] * rng.lognormal(-(shop.scatter**2) / 2, shop.scatter)
            if is_sale and (shop.zeros_after is None or wait <= shop.zeros_after):
                heapq.heappush(coming, (now + wait, decision.id, float(amount)))
            elif shop.zeros_after is not None:
                heapq.heappush(coming, (now + shop.zeros_after, decision.id, 0.0))
        while coming and coming[0][0] <= now:
            agent.reward(*heapq.heappop(coming)[1:])
        if any(now - shop.batch < share * shop.rounds <= now for share in looks):
            favourite = int(np.bincount(played).argmax())
            errors.append(abs(agent.predict({"x": 0.0})[favourite].mean / means[favourite] - 1))
    earned = means[played[len(played) // 2 :]].mean()
    return float((earned - means.mean()) / (means.max() - means.mean())), max(errors)
