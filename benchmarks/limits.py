"""Caps on arms, and limits on money."""

from common import DATA, SEED, main, show

# isort: split
import datetime as dt
import functools
import itertools
import logging
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

import numpy as np
import problems
import worlds
from scipy.optimize import linprog
from scipy.special import expit

import sparsebandits as sb

ARMS, CAP = ["plain", "mail", "voucher"], 0.1
THYROID_PRICES = DATA / "priced" / "thyroid-prices.csv"
RATES = (0.0001, 0.0003, 0.0006, 0.001, 0.0015, 0.0017, 0.002, 0.003, 0.005)
#: Made up: the cost of one answer, for the models in the order of their mean score, the worst first.
MODEL_PRICES = (1, 1, 2, 3, 5, 8, 15)
JANUARY = dt.datetime(2030, 1, 1, tzinfo=dt.UTC).timestamp()
#: The traffic at some days into the month, against its least.
SWINGS = {
    "daily": lambda days: 2 - np.cos(2 * np.pi * days),
    "weekly": lambda days: np.where(days % 7 < 5, 3.0, 1.0),
    "both": lambda days: (1.366 - 0.366 * np.cos(2 * np.pi * days)) * np.where(days % 7 < 5, 1.732, 1.0),
    "it triples in mid-month": lambda days: np.where(days < 15, 1.0, 3.0),
    "it falls to a third": lambda days: np.where(days < 15, 3.0, 1.0),
}


def each_seed(run, cases, seeds, first):
    """Cases × seeds × whatever a run gives."""
    jobs = [(*case, seed) for case in cases for seed in range(first, first + seeds)]
    with ProcessPoolExecutor(2, get_context("spawn"), logging.disable) as pool:
        return np.reshape(list(pool.map(run, *zip(*jobs, strict=True))), (len(cases), seeds, -1))


def customers(rng, count):
    """Their features, and the chance that each buys with each arm."""
    x = rng.normal(size=(count, 8))
    return x, expit(-1.5 + 0.5 * x[:, :1] + np.column_stack([0 * x[:, 0], 0.5 * x[:, 1], 1 + x[:, 2]]))


def capped_run(policy, batch, seed, rounds=10_000):
    rng, agent, played = np.random.default_rng(seed), sb.Agent(ARMS, policy, caps={"voucher": CAP}, seed=seed), []
    (x, means), luck = customers(rng, rounds), rng.random(rounds)
    for first in range(0, rounds, batch):
        decisions = agent.decide_many(x[first : first + batch]) if batch > 1 else [agent.decide(x[first])]
        arms, ids = [ARMS.index(decision.arm) for decision in decisions], [decision.id for decision in decisions]
        sales = luck[first : first + batch] < means[first + np.arange(batch), arms]
        agent.reward_many(ids, sales) if batch > 1 else agent.reward(ids[0], sales[0])
        played += arms
    half, played = means[rounds // 2 :], np.array(played)
    free = half[:, :2].max(axis=1)
    best = np.sort(half[:, 2] - free)[-int(CAP * len(half)) :].sum()
    earned = half[np.arange(len(half)), played[rounds // 2 :]].sum()
    return (earned - free.sum()) / best, np.mean(played == 2)


def caps(first=SEED):
    """A tenth may get the voucher. The score is 0 for the best play with none, and 1 for the best under the cap."""
    cases = [("auto", 1), ("auto", 1000), ("linucb", 1)]
    show("policy", "batch", "score", "worst seed", "share of vouchers")
    for case, found in zip(cases, each_seed(capped_run, cases, 10, first), strict=True):
        show(*case, f"{found[:, 0].mean():.3f}", f"{found[:, 0].min():.3f}", f"{found[:, 1].mean():.2%}")


def thyroid_run(setting, value, seed):
    agent, figures = sb.Agent(costs=THYROID_PRICES, seed=seed, **{setting: value}), []
    for context, arms, _, rewards in problems.table_pass("thyroid", seed, rows=None):
        decision = agent.decide(arms=arms, read=context.get)
        agent.reward(decision.id, reward := rewards[arms.index(decision.arm)])
        figures.append((reward, decision.cost))
    return np.mean(figures, axis=0)


def thyroid(first=SEED):
    """One pass of 7,200 patients under a mean `spend`, beside the best of nine fixed rates that spends no more."""
    fixed = each_seed(thyroid_run, [("reward_per_cost", rate) for rate in RATES], 3, first).mean(axis=1)
    paced = each_seed(thyroid_run, [("spend", spend) for spend in (5, 15, 30)], 3, first).mean(axis=1)
    show("spend", "reward", "spent", "best rate", "its reward", "it spent")
    for spend, (reward, cost) in zip((5, 15, 30), paced, strict=True):
        best = np.where(fixed[:, 1] <= spend, fixed[:, 0], 0).argmax()
        show(spend, f"{reward:.4f}", f"{cost:.1f}", RATES[best], f"{fixed[best, 0]:.4f}", f"{fixed[best, 1]:.1f}")


@functools.cache
def model_prices():
    _, arms, rewards = worlds.rewarded("routerdc")
    return dict(zip(arms, np.array(MODEL_PRICES)[rewards.mean(axis=0).argsort().argsort()].tolist(), strict=True))


def router_run(spend, seed):
    agent, figures = sb.Agent(list(prices := model_prices()), arm_costs=prices, spend=spend, seed=seed), []
    for context, arms, _, rewards in worlds.decisions("routerdc", seed, rows=None):
        decision = agent.decide(context)
        agent.reward(decision.id, reward := rewards[arms.index(decision.arm)])
        figures.append((reward, decision.cost))
    return np.mean(figures, axis=0)


def router(first=SEED):
    """One pass of routerdc, learning included, beside the best fixed mix of models, which is told their true means."""
    means, prices, spends = worlds.rewarded("routerdc")[2].mean(axis=0), [*model_prices().values()], (2, 4, 8)
    show("spend", "reward", "spent", "best fixed mix")
    for spend, found in zip(spends, each_seed(router_run, [(spend,) for spend in spends], 5, first), strict=True):
        mix = -linprog(-means, [prices], [spend], [np.ones(len(means))], [1]).fun
        show(spend, f"{found[:, 0].mean():.3f}", f"{found[:, 1].mean():.2f}", f"{mix:.3f}")


def month_run(swing, plain, gain, seed, rounds=12_000):
    """Each decision costs `plain`, and a voucher 10 more. There is money for a voucher in one of five."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 31, 10_000)
    traffic = SWINGS[swing](grid).cumsum()
    days, total = np.interp(np.sort(rng.random(rounds)), traffic / traffic[-1], grid), rounds * (plain + 2)
    costs = {"plain": plain, "voucher": plain + 10}
    agent = sb.Agent([*costs], arm_costs=costs, spend=total, spend_period="month", seed=seed)
    x, means = customers(rng, rounds)
    means, given, clock = means[:, :1] + [0, gain] * (means[:, 2:] - means[:, :1]), [], [0.0]
    with mock.patch("time.time", lambda: clock[0]):
        for day, context, own in zip(days.tolist(), x, means, strict=True):
            clock[0] = JANUARY + 86_400 * day
            try:
                decision = agent.decide(context)
            except sb.InputError:
                given.append(np.nan)
                continue
            given.append(decision.arm == "voucher")
            agent.reward(decision.id, rng.random() < own[int(given[-1])])
    given = np.array(given, dtype=float)
    gains = np.nan_to_num(given) * (means[:, 1] - means[:, 0])
    spent = np.nansum(plain + 10 * given) / total
    return spent, gains[(days >= 7) & (days < 14)].mean(), gains[days >= 24].mean(), np.isnan(given).mean()


def month(first=SEED):
    """12,000 decisions in a month whose traffic swings threefold, with no history."""
    cases = [(swing, plain, 1) for swing, plain in itertools.product(SWINGS, (0, 1))] + [("both", 0, 0)]
    show("swing", "plain costs", "vouchers pay", "money used", "gain in week 2", "in the last week", "refused")
    for case, found in zip(cases, each_seed(month_run, cases, 3, first).mean(axis=1), strict=True):
        show(*case, f"{found[0]:.1%}", f"{found[1]:.4f}", f"{found[2]:.4f}", f"{found[3]:.1%}")


if __name__ == "__main__":
    main(__doc__, caps, thyroid, router, month)
