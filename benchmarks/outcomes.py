"""Learning from outcomes that come late, never, or wrong."""

from common import SEED, main, show

# isort: split
import collections
import heapq
import itertools
import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import problems
from shops import OTHER_SHOPS, SHOPS, play

import sparsebandits as sb

logging.disable()
SETTINGS = {
    "no settings": {},
    "a window of 6,000": {"expire_after": 6000, "default_reward": 0},
    "a window of a million": {"expire_after": 10**6, "default_reward": 0},
}


def over_seeds(run, count, *arguments):
    with ProcessPoolExecutor(2) as pool:
        return np.array([*pool.map(run, range(SEED, SEED + count), *map(itertools.repeat, arguments))])


def in_shop(seed, shop, settings):
    return play(sb.Agent(range(len(shop.probabilities)), seed=seed, **settings), shop, seed)


def _table(listed, settings):
    show("Shop", *settings)
    for name, shop in listed.items():
        found = (over_seeds(in_shop, 10, shop, own).T for own in settings.values())
        show(name, *(f"{scores.mean():.2f}, {scores.min():.2f}, {errors.mean():.2f}" for scores, errors in found))


def shops():
    """The mean score, the worst seed's score, and the mean error of the favourite's prediction."""
    _table(SHOPS, SETTINGS)


def other_shops():
    """The same for five more shops."""
    _table(OTHER_SHOPS, {"no settings": {}})


def on_clicks(seed, strength, sends_zeros):
    agent, waiting, earned = sb.Agent(seed=seed), collections.deque(), 0.0
    for context, arms, means, rewards in problems.clicks(strength, seed):
        decision = agent.decide(context, arms)
        earned += means[arm := list(arms).index(decision.arm)]
        waiting.append((decision.id, rewards.item(arm)))
        if len(waiting) > problems.CLICK_DELAY and ((told := waiting.popleft())[1] or sends_zeros):
            agent.reward(*told)
    return earned


def clicks():
    """Expected clicks, by how much users differ and by what is reported."""
    show("Strength", "Zeros too", "Clicks alone", "Ratio")
    for strength in (1.0, 0.1):
        every, alone = (over_seeds(on_clicks, 30, strength, zeros) for zeros in (True, False))
        ratio, margin = alone.mean() / every.mean(), 1.96 * np.std(alone - every) / np.sqrt(len(every)) / every.mean()
        show(strength, f"{every.mean():.0f}", f"{alone.mean():.0f}", f"{ratio:.2f} ± {margin:.2f}")


def judged_in_mid_run(seed, rounds, wait):
    """Whether either of two equal arms gets a verdict, where one sells at once and the other after this mean wait."""
    rng, coming = np.random.default_rng(seed), []
    with tempfile.TemporaryDirectory() as folder:
        with sb.Agent.open(path := Path(folder) / "a.db", ["a", "b"], policy="uniform", seed=seed, sync=False) as agent:
            for step in range(rounds):
                decision = agent.decide({"x": rng.normal()})
                if rng.random() < 0.1:
                    heapq.heappush(coming, (step + rng.exponential(wait if decision.arm == "b" else 1), decision.id))
                while coming and coming[0][0] <= step:
                    agent.reward(heapq.heappop(coming)[1], 1)
            naive = agent.log().select("x", "arm", "probability", pl.col("reward").fill_null(0))
        found = [sb.evaluate(log, policies=["fixed:a", "fixed:b"], jobs=1).estimates for log in (path, naive)]
    return [each.filter(estimator="dr")["verdict"].str.contains("^(better|worse)").any() for each in found]


def verdicts():
    """Logs in mid-run, of 100, with a false verdict: as `evaluate` reads them, and with all silence taken for 0."""
    show("Decisions", "The slow arm's mean wait", "False verdicts", "With silence as 0")
    for rounds, wait in ((3000, 600), (6000, 600), (6000, 3000)):
        show(rounds, wait, *over_seeds(judged_in_mid_run, 100, rounds, wait).sum(axis=0))


def routed(seed):
    """Three models, each best for a third of the prompts. For a day, a broken grader turns every grade over."""
    rng = np.random.default_rng(seed)

    def work(agent, rounds, is_broken=False):
        topics, qualities = rng.integers(3, size=rounds).tolist(), []
        for topic in topics:
            decision = agent.decide({"topic": f"topic {topic}", "length": rng.normal()})
            qualities.append(0.85 if decision.arm == topic else 0.55)
            agent.reward(decision.id, (rng.random() < qualities[-1]) != is_broken)
        return np.mean(qualities[-500:])

    with (
        tempfile.TemporaryDirectory() as folder,
        sb.Agent.open(f"{folder}/a.db", range(3), seed=seed, sync=False) as agent,
    ):
        before, began = work(agent, 2000), time.time()
        broken = work(agent, 2000, is_broken=True)
        agent.retract(since=began)
        return before, broken, work(agent, 500)


def retraction():
    """A router's quality before a day of bad rewards, at its end, and just after `retract`."""
    show(*(f"{quality:.3f}" for quality in over_seeds(routed, 10).mean(axis=0)))


if __name__ == "__main__":
    main(__doc__, shops, other_shops, clicks, verdicts, retraction)
