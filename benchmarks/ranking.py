"""Ranked pages: 12 items, two segments, and slots worth 1, 0.6 and 0.35."""

from common import SEED, main, show

# isort: split
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import sparsebandits as sb

WORTH = np.array([1, 0.6, 0.35])
APPEALS = {"common clicks": (0.05, 0.6), "rarer clicks": (0.02, 0.3)}


def share_of_best(policy, appeal, with_features, seed, pages=4000):
    """The expected clicks of the last 1,000 pages, over those of each segment's best page."""
    rng = np.random.default_rng(seed)
    chances = rng.uniform(*APPEALS[appeal], (2, 12))
    items = {item: {"price": rng.normal(), "kind": "abc"[item % 3]} for item in range(12)}
    agent, earned, best = sb.Agent(range(12), policy, seed=seed), [], []
    for segment in rng.integers(2, size=pages).tolist():
        visitor = {"segment": "xy"[segment], "age": rng.normal()}
        page = agent.rank(visitor, items if with_features else None, top=3)
        clicks = WORTH * chances[segment, [decision.arm for decision in page]]
        for decision, chance in zip(page, clicks, strict=True):
            agent.reward(decision.id, rng.random() < chance)
        earned.append(clicks.sum())
        best.append(WORTH @ np.sort(chances[segment])[:-4:-1])
    return sum(earned[-1000:]) / sum(best[-1000:])


def pages(first=SEED, policies=("auto", "spike-slab", "linucb")):
    """The share of the best page's clicks over the last 1,000 of 4,000 pages: the mean and the least of 20 seeds."""
    with ProcessPoolExecutor(2) as pool:
        for case in itertools.product(policies, APPEALS, (False, True)):
            jobs = [pool.submit(share_of_best, *case, seed) for seed in range(first, first + 20)]
            shares = [job.result() for job in jobs]
            show(*case[:2], "with features" if case[2] else "by name", f"{np.mean(shares):.3f}", f"{min(shares):.3f}")


if __name__ == "__main__":
    main(__doc__, pages)
