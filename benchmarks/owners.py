"""Whether an owner can believe `lift`, `health` and `evaluate`."""

from common import DATA, SEED, main, show

# isort: split
import collections
import functools
import logging
import math
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import sparsebandits as sb

logging.disable()
RUNS = int(os.environ.get("RUNS", "200"))
ARMS, SEGMENTS = ["coupon", "email", "nothing"], ["student", "worker", "retired"]
#: Segments × arms.
MEANS = np.array([[0.6, 0.1, 0.1], [0.3, 0.5, 0.5], [0.3, 0.5, 0.5]])
DESIGNS = {"a tenth held out": {"holdout": 0.1, "baseline": "nothing"}, "no hold-out": {}}
NULLS = ("plain", "drifting base rate", "late sales", "heavy tails", "15 visits a unit")


def over_runs(function, *arguments, runs=RUNS):
    with ProcessPoolExecutor(2) as pool:
        return np.array(list(pool.map(functools.partial(function, *arguments), range(SEED, SEED + runs))), dtype=float)


def null_run(world, design, seed, rounds=3000):
    """Whether any look excluded 0, and whether the last had an interval. Late sales are ten times slower for coupons."""
    rng, due, has_erred = np.random.default_rng(seed), collections.defaultdict(list), False
    agent = sb.Agent(ARMS, seed=seed, explore=0.02, sticky=world == NULLS[4], **DESIGNS[design])
    users, own = rng.permutation(rounds) // 15, rng.beta(1, 1, rounds)
    for step in range(rounds):
        unit = users.item(step) if world == NULLS[4] else None
        decision = agent.decide({"segment": SEGMENTS[step % 3 if unit is None else unit % 3]}, unit=unit)
        rate = {NULLS[1]: 0.4 + 0.3 * math.sin(step / 300), NULLS[2]: 0.15, NULLS[4]: own[unit or 0]}.get(world, 0.3)
        reward = (rng.random() < rate) * (rng.lognormal(0, 1.5) if world == NULLS[3] else 1.0)
        if world != NULLS[2]:
            agent.reward(decision.id, reward)
        elif reward:
            due[step + int(rng.exponential(200 if decision.arm == "coupon" else 20))].append(decision.id)
        for id in due.pop(step, ()):
            agent.reward(id, 1.0)
        if step % 100 == 99:
            lift = agent.lift()
            has_erred |= lift.low > 0 or lift.high < 0
    return has_erred, math.isfinite(lift.low)


def equal_arms():
    """Of runs of 3,000 decisions with a look at every 100: the share that ever excluded 0 (and had an interval)."""
    show("world", *DESIGNS)
    for world in NULLS:
        show(world, *("{:.1%} ({:.0%})".format(*over_runs(null_run, world, own).mean(axis=0)) for own in DESIGNS))


def visit(agent, rng):
    """One decision in the world of coupons, and its expected reward, or None if it was held out."""
    segment = rng.integers(3)
    decision = agent.decide({"segment": SEGMENTS[segment], "age": rng.normal(40, 10)})
    agent.reward(decision.id, rng.random() < (mean := MEANS[segment, ARMS.index(decision.arm)]))
    return None if decision.held_out else mean


def coupon_run(design, rounds, seed):
    rng, agent = np.random.default_rng(seed), sb.Agent(ARMS, seed=seed, explore=0.02, **DESIGNS[design])
    rival, earned, is_found, is_true = MEANS[:, 2].mean() if DESIGNS[design] else MEANS.mean(), [], False, True
    for _ in range(rounds // 100):
        earned += filter(None, [visit(agent, rng) for _ in range(100)])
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
    """Findings in all, over four healthy runs of 100,000 decisions with a look at every 250."""
    for name, is_late in (("rewards at once", False), ("late sales", True)):
        show(name, int(over_runs(healthy_run, is_late, runs=4).sum()))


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
                for _ in range(rounds):
                    visit(agent, rng)
            evaluation = sb.evaluate(path, policies=[f"fixed:{arm}" for arm in ARMS], jobs=1)
        found.append(np.mean(is_told(evaluation)))
        explore = max(map(float, re.findall(r"explore=([\d.]+\d)", str(evaluation.advice))), default=explore)
    return found


def verdicts():
    """The share of `evaluate`'s verdicts that are false; and how many of three single arms get one."""
    show("auto on coin flips", f"{over_runs(coin_flips).mean():.1%}")
    for name, unit in (("100 users keep their arms", "user"), ("the same, not declared", None)):
        show(name, f"{over_runs(kept_arms, unit).mean():.1%}")
    show("verdicts at 0.02, and as advised", *(f"{share:.0%}" for share in over_runs(advised, runs=20).mean(axis=0)))


def hillstrom():
    """Each e-mail's lift over none: the plain difference of means, `evaluate`'s, and a uniform agent's on a replay."""
    table = pl.read_parquet(DATA / "decisions" / "hillstrom.parquet")
    raise NotImplementedError(table)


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
