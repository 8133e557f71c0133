"""Whether an owner can believe `lift`, `health` and `evaluate`."""

from common import DATA, SEED, main, show

# isort: split
import collections
import functools
import itertools
import logging
import math
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import sparsebandits as sb

logging.disable()
#: Decisions are made so many at a time, which is much quicker.
RUNS, BATCH = 200, 25
ARMS, SEGMENTS = ["coupon", "email", "nothing"], ["student", "worker", "retired"]
#: Segments × arms.
MEANS = np.array([[0.6, 0.1, 0.1], [0.3, 0.5, 0.5], [0.3, 0.5, 0.5]])
DESIGNS = {"a tenth held out": {"holdout": 0.1, "baseline": "nothing"}, "no hold-out": {}}
NULLS = ("plain", "drifting base rate", "late sales", "heavy tails", "15 visits a unit")


def over_runs(function, *arguments, runs=RUNS):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return np.array(list(pool.map(functools.partial(function, *arguments), range(SEED, SEED + runs))), dtype=float)


def null_run(world, design, seed, rounds=2500):
    """Whether any look excluded 0, and whether the last had an interval. Late sales are slower for coupons."""
    rng, due, has_erred = np.random.default_rng(seed), collections.defaultdict(list), False
    agent, has_units = sb.Agent(ARMS, seed=seed, explore=0.02, sticky=True, **DESIGNS[design]), world == NULLS[4]
    users, own = rng.permutation(rounds) // (15 if has_units else 1), rng.beta(1, 1, rounds)
    for first in range(0, rounds, BATCH):
        rows = [{"segment": SEGMENTS[user % 3], "who": user} for user in users[first : first + BATCH].tolist()]
        sends = agent.decide_many(rows, unit="who")
        rates = {NULLS[1]: 0.4 + 0.3 * math.sin(first / 300), NULLS[2]: 0.15, NULLS[4]: own[users[first:][:BATCH]]}
        rewards = (rng.random(BATCH) < rates.get(world, 0.3)) * (
            rng.lognormal(0, 1.5, BATCH) if world == NULLS[3] else 1
        )
        if world == NULLS[2]:
            for send in itertools.compress(sends, rewards):
                due[(first + int(rng.exponential(200 if send.arm == "coupon" else 20))) // BATCH].append(send.id)
            agent.reward_many(due.pop(first // BATCH, []), 1)
        else:
            agent.reward_many(sends.ids, rewards)
        if (first + BATCH) % 100 == 0:
            lift = agent.lift()
            has_erred |= lift.low > 0 or lift.high < 0
    return has_erred, math.isfinite(lift.low)


def equal_arms():
    """Of runs of 2,500 decisions with a look at every 100: the share that ever excluded 0 (and had an interval)."""
    show("world", *DESIGNS)
    for world in NULLS:
        show(world, *("{:.1%} ({:.0%})".format(*over_runs(null_run, world, own).mean(axis=0)) for own in DESIGNS))


def visits(agent, rng, count=100):
    """Decisions in the world of coupons, and the expected rewards of those that were not held out."""
    earned = []
    for segments in rng.integers(3, size=(count // BATCH, BATCH)):
        sends = agent.decide_many([{"segment": SEGMENTS[own], "age": rng.normal(40, 10)} for own in segments])
        means = MEANS[segments, [*map(ARMS.index, sends.arms)]]
        agent.reward_many(sends.ids, rng.random(BATCH) < means)
        earned += [mean for mean, send in zip(means, sends, strict=True) if not send.held_out]
    return earned


def coupon_run(design, rounds, seed):
    rng, agent = np.random.default_rng(seed), sb.Agent(ARMS, seed=seed, explore=0.02, **DESIGNS[design])
    rival, earned, is_found, is_true = MEANS[:, 2].mean() if DESIGNS[design] else MEANS.mean(), [], False, True
    for _ in range(rounds // 100):
        earned += visits(agent, rng)
        lift = agent.lift()
        is_found, is_true = is_found or lift.low > 0, is_true and lift.low <= np.mean(earned) - rival <= lift.high
    return is_found, is_true, lift.high - lift.value


def coupons():
    """The world of coupons: how often the lift was found, how often every look held the truth, and the last margin."""
    for design, rounds in zip(DESIGNS, (3000, 8100), strict=True):
        found, true, margin = over_runs(coupon_run, design, rounds).mean(axis=0)
        show(design, f"{rounds:,} decisions", f"{found:.1%}", f"{true:.1%}", f"±{margin:.3f}")


def healthy_run(is_late, seed, rounds=100_000):
    rng, agent = np.random.default_rng(seed), sb.Agent(ARMS, seed=seed, explore=0.02, holdout=0.1)
    due, findings = collections.defaultdict(list), 0
    for step in range(rounds):
        segment = rng.integers(3)
        context = {"segment": SEGMENTS[segment], "hour": step // 100 % 24, "spend": rng.lognormal(0, 2), "step": step}
        decision = agent.decide(context | ({"age": rng.normal(40, 10)} if rng.random() < 0.7 else {}))
        reward = rng.random() < MEANS[segment, ARMS.index(decision.arm)] / (10 if is_late else 1)
        if reward or not is_late:
            due[step + is_late * int(rng.exponential(300))].append((decision.id, reward))
        for pair in due.pop(step, ()):
            agent.reward(*pair)
        findings += len(agent.health()) if step % 250 == 0 else 0
    return findings


def healthy():
    """Findings in all, over two healthy runs of 100,000 decisions with a look at every 250."""
    for name, is_late in (("rewards at once", False), ("late sales", True)):
        show(name, int(over_runs(healthy_run, is_late, runs=2).sum()))


def is_told(evaluation):
    verdicts = evaluation.estimates.filter(estimator="dr")["verdict"]
    return [verdict.startswith(("better", "worse")) for verdict in verdicts]


def coin_flips(seed, rows=2000):
    rng = np.random.default_rng(seed)
    log = {"x": rng.normal(size=rows), "arm": rng.choice(["a", "b"], rows), "reward": rng.integers(2, size=rows)}
    return is_told(sb.evaluate(pl.DataFrame(log | {"probability": 0.5}), policies=["auto"], jobs=1))[0]


def kept_arms(unit, seed):
    rng = np.random.default_rng(seed)
    users, arms, rates = rng.permutation(1500) // 15, rng.choice(["a", "b"], 100), rng.beta(1, 1, 100)
    log = {"user": users, "x": rng.normal(size=1500), "arm": arms[users], "reward": rng.binomial(1, rates[users])}
    return is_told(sb.evaluate(pl.DataFrame(log | {"probability": 0.5}), unit=unit, policies=["fixed:a"], jobs=1))[0]


def advised(seed, rounds=8100):
    """The share of the single arms with a verdict: at the default `explore`, and at the most that was advised."""
    rng, explore, found = np.random.default_rng(seed), 0.02, []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            with sb.Agent.open(path := Path(folder) / "a.db", ARMS, seed=seed, explore=explore, sync=False) as agent:
                visits(agent, rng, rounds)
            evaluation = sb.evaluate(path, policies=[f"fixed:{arm}" for arm in ARMS], jobs=1)
        found.append(np.mean(is_told(evaluation)))
        explore = max(map(float, re.findall(r"explore=([\d.]+\d)", str(evaluation.advice))), default=explore)
    return found


def verdicts():
    """The share of `evaluate`'s verdicts that are false; and how many of three single arms get one."""
    show("auto on coin flips", f"{over_runs(coin_flips).mean():.1%}")
    for name, unit in (("100 users keep their arms", "user"), ("the same, not declared", None)):
        show(name, f"{over_runs(kept_arms, unit, runs=600).mean():.1%}")
    show("verdicts at 0.02, and as advised", *(f"{share:.0%}" for share in over_runs(advised, runs=20).mean(axis=0)))


def hillstrom():
    """Each e-mail's lift over none: the plain difference of means, `evaluate`'s, and a uniform agent's on a replay."""
    table = pl.read_parquet(DATA / "decisions" / "hillstrom.parquet")
    arms, plain = (
        ["No E-Mail", "Mens E-Mail", "Womens E-Mail"],
        dict(table.group_by("arm").agg(pl.mean("reward")).rows()),
    )
    judged = dict(sb.evaluate(table).estimates.filter(estimator="dr")["policy", "value"].rows())
    # Each decision is answered by the next row of the trial that had its arm.
    agent, count = sb.Agent(arms, "uniform", seed=SEED), int(0.97 * len(table))
    sends, rows = agent.decide_many(np.zeros((count, 1))), {arm: iter(table.filter(arm=arm)["reward"]) for arm in arms}
    agent.reward_many(sends.ids, [next(rows[arm]) for arm in sends.arms])
    for arm in arms[1:]:
        found = plain[arm] - plain[arms[0]], judged[f"fixed:{arm}"] - judged[f"fixed:{arms[0]}"]
        show(arm, *(f"{lift:.3f}" for lift in (*found, agent.lift(arms[0]).value - agent.lift(arm).value)))


def long_log(rows=1_000_000, batch=50_000):
    """Seconds for a look at a running agent with a million rows in its log."""
    rng = np.random.default_rng(SEED)
    with tempfile.TemporaryDirectory() as folder, sb.Agent.open(Path(folder) / "a.db", ARMS, holdout=0.1) as agent:
        for _ in range(rows // batch):
            segments = rng.integers(3, size=batch)
            sends = agent.decide_many(pl.DataFrame({"segment": np.take(SEGMENTS, segments), "age": rng.random(batch)}))
            agent.reward_many(sends.ids, rng.random(batch) < MEANS[segments, [*map(ARMS.index, sends.arms)]])
        for name, look in (
            ("lift", agent.lift),
            ("health", agent.health),
            ("page", lambda: sb.inspect(agent, out=folder)),
        ):
            look()
            began = time.perf_counter()
            look()
            show(name, f"{time.perf_counter() - began:.2f}")


if __name__ == "__main__":
    main(__doc__, equal_arms, coupons, healthy, verdicts, hillstrom, long_log)
