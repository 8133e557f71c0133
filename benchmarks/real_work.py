"""The default on labelled tables, rare clicks and prices, beside its rivals. Needs the `peers` extra."""

from common import SEED, alone, main, peak_megabytes, show

# isort: split
import collections
import functools
import json
import logging
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import problems
import rivals
from peers import ready_matrix

import sparsebandits as sb
from sparsebandits.environments.embedded import Embedded

#: Each finished run is kept here, so that a study can stop and go on. Delete it to measure afresh.
RUNS = Path("results") / "real-work"
OURS = ("auto", "spike-slab")
#: The best of the grid in `subspace.py tuning`.
TUNED_GP_UCB = {"type": "gp-ucb", "kernel": "matern", "width": 0.25}
FITS = {"LightGBM": lambda: rivals.lightgbm, "forest": lambda: rivals.forest, "kernel": rivals.Kernel}


class Ours:
    """`sb.Agent` behind the two calls that the rivals have."""

    def __init__(self, policy, seed, **settings):
        logging.disable()
        self.agent = sb.Agent(policy=policy, seed=seed, **settings)

    def decide(self, context, arms):
        decision = self.agent.decide(context, arms)
        return decision.id, list(decision.probabilities).index(decision.arm)

    def reward(self, ticket, reward):
        self.agent.reward(ticket, reward)


def played(contestant, rounds, delay=0):
    """The expected reward of each round's choice, and the CPU µs a round."""
    rounds, waiting, earned = list(rounds), collections.deque(), []
    began = time.process_time()
    for context, arms, means, rewards in rounds:
        ticket, arm = contestant.decide(context, arms)
        earned.append(means[arm])
        waiting.append((ticket, rewards.item(arm)))
        if len(waiting) > delay:
            contestant.reward(*waiting.popleft())
    return np.array(earned), 1e6 * (time.process_time() - began) / len(rounds)


def on_table(who, name, seed):
    if who not in FITS:
        earned, micros = played(Ours(who, seed), problems.table_pass(name, seed))
        return earned.mean(), micros
    source, order = problems.labelled(name), problems.shuffled(name, seed)
    matrix, payoffs = ready_matrix(source.frame)[order, 1:], np.eye(source.arms)[source.labels[order]]
    rivals.play_in_batches(FITS[who](), matrix[:100], payoffs[:100], seed)  # imports come before the clock starts
    began = time.process_time()
    earned = payoffs[np.arange(len(matrix)), rivals.play_in_batches(FITS[who](), matrix, payoffs, seed)]
    return earned.mean(), 1e6 * (time.process_time() - began) / len(earned)


def on_clicks(who, strength, seed):
    contestant = rivals.VowpalWabbitItems(seed) if who == "Vowpal Wabbit" else Ours(who, seed)
    earned, micros = played(contestant, problems.clicks(strength, seed), problems.CLICK_DELAY)
    return earned.sum(), micros


def on_prices(who, signal, seed):
    rounds = list(problems.pricing(signal, seed))
    earned, micros = played(Ours(who, seed), rounds)
    return earned.sum() / sum(offered.means for offered in rounds).max(), micros


def on_branin(who, rotate, seed):
    environment, policy = Embedded(contexts="fresh", rotate=rotate), TUNED_GP_UCB if who == "gp-ucb" else who
    environment.start(np.random.default_rng(seed))
    rounds = [environment.round() for _ in range(2000)]
    earned, micros = played(Ours(policy, seed), ((None, r.arm_features, r.means, r.rewards) for r in rounds))
    return np.mean([offered.means.max() for offered in rounds]) - earned.mean(), micros


def kept(run, *arguments):
    path = RUNS / ("-".join(map(str, (run.__name__, *arguments))) + ".json")
    if not path.exists():
        RUNS.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run(*arguments)))
    return json.loads(path.read_text())


def study(run, contestants, cases, seeds, digits):
    """Print a table with a row for each case, and give its figures: cases × contestants × seeds × (score, µs)."""
    jobs = [(who, case, SEED + seed) for case in cases for who in contestants for seed in range(seeds)]
    with ProcessPoolExecutor(2) as pool:
        found = list(pool.map(functools.partial(kept, run), *zip(*jobs, strict=True)))
    figures = np.reshape(found, (len(cases), len(contestants), seeds, 2))
    show("", *contestants)
    for case, row in zip(cases, figures.mean(axis=2), strict=True):
        show(case, *(f"{score:,.{digits}f}" for score, _ in row))
    show("mean", *(f"{score:,.{digits}f}" for score in figures[..., 0].mean(axis=(0, 2))))
    show("median µs a round", *(f"{micros:,.0f}" for micros in np.median(figures[..., 1].mean(axis=2), axis=0)))
    return figures


def bake_off():
    """Mean reward over one shuffled pass of each table."""
    return study(on_table, [*OURS, *FITS], problems.BAKE_OFF, 2, 3)


def clicks():
    """Expected clicks, by how much users differ."""
    return study(on_clicks, [*OURS, "Vowpal Wabbit"], [1.0, 0.1], 10, 0)


def pricing():
    """Expected revenue over that of the best fixed price."""
    return study(on_prices, OURS, problems.SIGNALS, 10, 3)


def branin():
    """Regret a round on Branin with fresh contexts, by whether its subspace is rotated."""
    return study(on_branin, [*OURS, "subspace-gp", "gp-ucb"], [False, True], 5, 1)


def long_run(rounds=100_000):
    rng, names, agent = np.random.default_rng(SEED), [f"f{n}" for n in range(100)], sb.Agent(range(10), seed=SEED)
    slopes, seconds, regrets = rng.normal(size=(10, 4)), np.zeros((rounds, 2)), np.zeros(rounds)
    for step in range(rounds):
        x = rng.normal(size=100)
        context, means = dict(zip(names, x.tolist(), strict=True)), slopes @ [x[0], abs(x[1]), x[2] * x[3], x[4] > 0]
        began = time.perf_counter()
        decision = agent.decide(context)
        decided = time.perf_counter()
        agent.reward(decision.id, means[decision.arm] + rng.normal())
        seconds[step], regrets[step] = (
            (decided - began, time.perf_counter() - decided),
            means.max() - means[decision.arm],
        )
    return seconds, regrets, peak_megabytes()


def endurance():
    """100,000 rounds of a curved reward, with 100 features and 10 arms."""
    seconds, regrets, megabytes = alone(long_run)
    show("decide, 99th percentile", f"{1e3 * np.quantile(seconds[:, 0], 0.99):.2f} ms")
    show("longest call", f"{1e3 * seconds.max():.0f} ms")
    show("µs a round, by fifths", ", ".join(f"{1e6 * part.sum(axis=1).mean():.0f}" for part in np.split(seconds, 5)))
    show("regret a round, by fifths", ", ".join(f"{part.mean():.3f}" for part in np.split(regrets, 5)))
    show("peak memory", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    main(__doc__, bake_off, clicks, pricing, branin, endurance)
