"""Whether intervals and verdicts can be believed, on adaptive logs and on tables with nothing to learn."""

from common import SEED, alone, main, peak_megabytes, show

# isort: split
import functools
import itertools
import json
import logging
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import sparsebandits as sb
from sparsebandits.analysis.comparison import Comparison
from sparsebandits.analysis.estimators import PLAIN

logging.disable()
#: From the chances of success of "a" and "b" to their mean rewards, and from those to a draw.
REWARDS = {
    "0/1": (1.0, lambda means, rng: 1.0 * (rng.random(means.shape) < means)),
    "rare": (0.03, lambda means, rng: 1.0 * (rng.random(means.shape) < means)),
    "heavy-tailed": (
        1.0,
        lambda means, rng: (rng.random(means.shape) < means) * rng.lognormal(-1.125, 1.5, means.shape),
    ),
}


def chances_of(x):
    """The arm "a" pays 0.7. "b" pays 0.95 in the tails, which no line can show, and else 0.2."""
    return np.column_stack([np.full(len(x), 0.7), np.where(np.abs(x) > 2, 0.95, 0.2)])


#: The best rule departs where the logger has stopped looking. The other loses a little, on a sixth of the rows.
RULES = {"best": lambda x: 1 * (np.abs(x) > 2), "worse": lambda x: 1 * (x > 1)}


def lines(x, arms, rewards, basis):
    """Each arm's ridge regression, as a function of x."""
    design = basis(x)
    weights = [
        np.linalg.solve(design[own].T @ design[own] + np.eye(design.shape[1]), design[own].T @ rewards[own])
        for own in (arms == 0, arms == 1)
    ]
    return lambda at: basis(at) @ np.transpose(weights)


def straight(x):
    return np.column_stack([np.ones(len(x)), x])


def binned(x):
    return np.eye(8)[np.digitize(x, np.arange(-3, 4))]


def greedy_log(basis, floor, x, draws, rng, soft=False):
    """A logger that refits as its log grows by a tenth. If `soft`, its chances are SquareCB's, and vary by row."""
    arms, chances, start = np.zeros(len(x), dtype=int), np.zeros((len(x), 2)), 0
    while start < len(x):
        part, seen = slice(start, start + 20 + start // 10), np.arange(start)
        gaps = np.diff(lines(x[seen], arms[seen], draws[seen, arms[seen]], basis)(x[part]))[:, 0]
        other = (
            1 / (2 + 10 * np.sqrt(start) * np.abs(gaps) / (draws[seen, arms[seen]].std() + 1e-9))
            if soft and start
            else 0.5 * (gaps == 0)
        )
        second = np.where(gaps > 0, 1 - other, other) * (1 - floor) + floor / 2
        chances[part], arms[part], start = (
            np.column_stack([1 - second, second]),
            rng.random(len(second)) < second,
            part.stop,
        )
    return arms, chances


def auto_log(floor, x, draws, rng):
    agent, arms, chances = sb.Agent([0, 1], explore=floor, seed=int(rng.integers(2**31))), [], []
    for value, rewards in zip(x.tolist(), draws, strict=True):
        decision = agent.decide({"x": value})
        agent.reward(decision.id, rewards[decision.arm])
        arms.append(decision.arm)
        chances.append(list(decision.probabilities.values()))
    return np.array(arms), np.array(chances)


LOGGERS = {
    "linear greedy": functools.partial(greedy_log, straight),
    "binned greedy": functools.partial(greedy_log, binned),
    "SquareCB": functools.partial(greedy_log, straight, soft=True),
}


def logged(logger, floor, rows, kind, seed):
    """x, the arms, their rewards and their chances; and each rule's true value and gain on these rows."""
    rng, (scale, draw), row = np.random.default_rng([seed, rows]), REWARDS[kind], np.arange(rows)
    means = scale * chances_of(x := rng.normal(size=rows))
    draws = draw(means, rng)
    arms, chances = logger(floor, x, draws, rng)
    values = {name: means[row, rule(x)].mean() for name, rule in RULES.items()}
    truths = {name: (value, value - (chances * means).sum(axis=1).mean()) for name, value in values.items()}
    return x, arms, draws[row, arms], chances[row, arms], truths


def outcomes(truths, value, gain):
    """Whether each interval holds the truth, and whether the gain's shows it the wrong way or the right way."""
    side = np.sign(truths[1]) * (1 if gain[0] > 0 else -1 if gain[1] < 0 else 0)
    return value[0] <= truths[0] <= value[1], gain[0] <= truths[1] <= gain[1], side < 0, side > 0


def with_a_straight_model(logger, floor, rows, kind, seed):
    """The intervals alone, under a reward model that is cross-fitted but wrong where it matters."""
    x, arms, rewards, chances, truths = logged(LOGGERS[logger], floor, rows, kind, seed)
    modelled, row, found = np.zeros((rows, 2)), np.arange(rows), []
    for half in (row % 2 == 0, row % 2 == 1):
        modelled[half] = lines(x[~half], arms[~half], rewards[~half], straight)(x[half])
    for name, rule in RULES.items():
        same, bounds = 1.0 * (rule(x) == arms), (0, rewards.max() or 1)
        parts = (rewards, chances, np.full(rows, 2), same, 1 - same, modelled[row, rule(x)], modelled[row, arms])
        compared = Comparison(*bounds, PLAIN, *parts, np.zeros(rows, dtype=bool))
        found.append(outcomes(truths[name], compared.value()[1:], compared.gain()[1:]))
    return found


def evaluated(x, arms, rewards, chances, rules):
    policies = [
        functools.partial(lambda rule, context, _: int(rule(np.array(context["x"]))), rule) for rule in rules.values()
    ]
    for policy, name in zip(policies, rules, strict=True):
        policy.__name__ = name
    table = pl.DataFrame({"x": x, "arm": arms, "reward": rewards, "probability": chances})
    return sb.evaluate(table, policies=policies, jobs=1).estimates.filter(estimator="dr").rows(named=True)


def end_to_end(floor, rows, kind, seed):
    *log, truths = logged(auto_log, floor, rows, kind, seed)
    found = evaluated(*log, RULES)
    return [outcomes(truths[r["policy"]], (r["low"], r["high"]), (r["gain_low"], r["gain_high"])) for r in found]


def table_of(run, cells, logs, first):
    show("", "value covered", "gain covered", "wrong way", "best found", "worse found")
    with ProcessPoolExecutor(2) as pool:
        for cell in cells:
            found = np.mean(
                list(pool.map(functools.partial(run, *cell), range(first, first + logs), chunksize=10)), axis=0
            )
            shares = (*found[:, :2].min(axis=0), found[:, 2].max(), *found[:, 3])
            show(", ".join(map(str, cell)), *(f"{share:.1%}" for share in shares))


def grid(logs=200, first=SEED):
    """Logs of three adaptive loggers, by floor, rows and rewards. Each share is the worse of two rules'."""
    table_of(with_a_straight_model, itertools.product(LOGGERS, (0.02, 0.2), (1000, 5000, 20_000), REWARDS), logs, first)


def on_auto(logs=100, first=SEED):
    """The same through `evaluate`, on logs that `auto` made."""
    table_of(end_to_end, itertools.product((0.02, 0.2), (1000,), REWARDS), logs, first)


def _is_found(seed):
    """Elsewhere the arms pay alike, so the rule gains 0.25 × 0.9 × 2/9, and nothing from the logger's exploring."""
    rng = np.random.default_rng(seed)
    x, arms = rng.random(5000), 1 * (rng.random(5000) < 0.1)
    rewards = 1.0 * (rng.random(5000) < 0.4 + 2 / 9 * arms * (x < 0.25))
    (found,) = evaluated(x, arms, rewards, np.where(arms, 0.1, 0.9), {"rule": lambda x: x < 0.25})
    return found["verdict"] == "better than the logged policy"


def power(logs=100, first=SEED):
    """How often a rule that gains 0.05, by departing in a quarter of 5,000 rows, is found at a floor of 0.2."""
    with ProcessPoolExecutor(2) as pool:
        show(f"{sum(pool.map(_is_found, range(first, first + logs)))} of {logs}")


def _shows_a_difference(seed):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.normal(size=(rows := (200, 600)[seed % 2], 8))).with_columns(
        label=rng.integers(2, size=rows)
    )
    policies = ["auto", "spike-slab", "linucb", "greedy", "uniform"]
    return (sb.compare(table, "label", policies=policies, seed=seed, jobs=1).summary["behind_low"] > 0).any()


def coin_flips(tables=100):
    """The tables with coin-flip labels, of 200 or 600 rows, on which `compare` shows any of five policies behind."""
    with ProcessPoolExecutor(2) as pool:
        show(f"{sum(pool.map(_shows_a_difference, range(SEED, SEED + tables)))} of {tables}")


def _timed(path, format, policies):
    began = time.perf_counter()
    sb.evaluate(path, format=format, policies=policies, jobs=1)
    return f"{time.perf_counter() - began:.0f} s", f"{peak_megabytes():.0f} MB"


def wabbit_logs(events=200_000):
    """Evaluating uniform on 200,000 events of 10 actions with 4 features, and 10 shared ones, in one process."""
    rng = np.random.default_rng(SEED)
    with tempfile.TemporaryDirectory() as folder:
        paths = {format: Path(folder) / format for format in ("vw", "dsjson")}
        with paths["vw"].open("w") as text, paths["dsjson"].open("w") as dsjson:
            for _ in range(events):
                shared, played = (
                    dict(zip("abcdefghij", rng.normal(size=10).round(3).tolist(), strict=True)),
                    int(rng.integers(10)),
                )
                rows = enumerate(rng.normal(size=(10, 3)).round(3).tolist())
                actions = [{"id": f"item{n}", "p": p, "q": q, "r": r} for n, (p, q, r) in rows]
                cost = -1.0 * (rng.random() < 0.1 + 0.1 * (actions[played]["p"] > 0))
                event = {"_label_cost": cost, "_label_probability": 0.1, "_labelIndex": played, "a": [played + 1]}
                print(
                    json.dumps(event | {"c": {"user": shared, "_multi": [{"item": a} for a in actions]}}), file=dsjson
                )
                print("shared |user", *(f"{name}:{value}" for name, value in shared.items()), file=text)
                for n, action in enumerate(actions):
                    print(
                        f"0:{cost}:0.1" * (n == played),
                        "|item",
                        "id={id} p:{p} q:{q} r:{r}".format(**action),
                        file=text,
                    )
                print(file=text)
        for format, path in paths.items():
            show(format, *alone(_timed, path, format, ["uniform"]))


if __name__ == "__main__":
    main(__doc__, grid, on_auto, power, coin_flips, wabbit_logs)
