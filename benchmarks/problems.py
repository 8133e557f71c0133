"""The problems that the default is measured on. Each yields rounds of raw values, with the truth beside them."""

import datetime as dt
import functools
import logging
from typing import Any, NamedTuple

import numpy as np
from common import DATA, TABLES

SUITE = """basehock chess churn credit letter madelon magic magic-buried nursery optdigits phoneme satimage segment
segment-buried"""
BAKE_OFF = [*TABLES, *SUITE.split()]
PRICES = np.array([60, 100, 150, 220])
SIGNALS = ("linear", "hump", "hour", "text", "tags")
CLICK_DELAY = 100
GATE_PRICES = {"sign": 0, "test": 50} | {f"cheap {n}": 5 for n in range(6)} | {f"dear {n}": 50 for n in range(3)}
PAYING = "spambase dna optdigits chess mushroom segment churn satimage".split()  # noqa: SIM905
_FREE = ("Gender", "Race", "Ethnicity", "Age", "Height", "Weight")
_CHEAP = ("Diabetes", "Congestive", "Valve", "Aspirin", "Simvastatin", "Atorvastatin", "Amiodarone", "Carbamazepine",
          "Phenytoin", "Current", "Target")  # fmt: skip


class Round(NamedTuple):
    """`arms` is a list of names, or maps names to features; `means` and `rewards` follow its order."""

    context: dict[str, Any]
    arms: Any
    means: np.ndarray
    rewards: np.ndarray


@functools.cache
def labelled(name):
    """A table of the bake-off, as `compare` reads it."""
    from sparsebandits.environments.table import LabelledTable

    logging.disable()
    if name in TABLES:
        return LabelledTable(DATA / f"{name}.csv", **TABLES[name])
    if name == "thyroid":
        return LabelledTable(DATA / "priced" / "thyroid.csv", "class")
    return LabelledTable(DATA / "suite" / f"{name}.parquet", "label")


def shuffled(name, seed, rows=5000):
    """The rows of one pass."""
    return np.random.default_rng(seed).permutation(labelled(name).length)[:rows]


def table_pass(name, seed, rows=5000):
    """Reward 1 for the right label."""
    source, order = labelled(name), shuffled(name, seed, rows)
    payoffs = np.eye(source.arms)[source.labels[order]]
    for context, payoff in zip(source.frame[order].iter_rows(named=True), payoffs, strict=True):
        yield Round(context, source.names, payoff, payoff)


def warfarin_prices():
    """Made-up prices: nothing for what a glance shows, 5 for a question, and 50 for a genotype."""
    names, by_first_word = labelled("warfarin").features, dict.fromkeys(_FREE, 0) | dict.fromkeys(_CHEAP, 5)
    prices = {name: by_first_word[name.split()[0]] for name in names if name.split()[0] in by_first_word}
    return prices | {name: 50 for name in names if name.endswith("consensus")}


def junk(seed, rounds=3000):
    """The sign of x names the better arm, and two other features say nothing."""
    rng = np.random.default_rng(seed)
    for x, first, second in rng.normal(size=(rounds, 3)).tolist():
        means = np.array([x, -x])
        yield Round({"x": x, "junk1": first, "junk2": second}, ["a", "b"], means, means + 0.5 * rng.normal())


def gate(seed, rounds=4000):
    """Where `sign` is high, 3 rounds in 10, `test` names the right arm. Elsewhere it is the first."""
    rng = np.random.default_rng(seed)
    for values in rng.random((rounds, len(GATE_PRICES))).tolist():
        context = dict(zip(GATE_PRICES, values, strict=True))
        payoff = np.eye(2)[int(context["sign"] > 0.7 and context["test"] > 0.5)]
        yield Round(context, ["wait", "treat"], payoff, payoff)


def pair(seed, rounds=4000):
    """The right arm is whether the signs of two features agree. Neither says anything alone, nor do six others."""
    rng = np.random.default_rng(seed)
    for values in rng.normal(size=(rounds, 8)).tolist():
        payoff = np.eye(2)[int(values[2] * values[5] > 0)]
        yield Round(dict(enumerate(values)), ["differ", "agree"], payoff, payoff)


def clicks(strength, seed, rounds=20_000):
    """Fifty items with rare clicks, one of them replaced every 200 rounds. `strength` scales how much users differ."""
    rng = np.random.default_rng(seed)
    taste, count = rng.normal(size=(4, 5)), 50 + rounds // 200
    kind, (own, price, quality) = rng.integers(5, size=count), rng.normal(size=(3, count))
    items = [{"kind": f"kind {kind[n]}", "price": price.item(n), "quality": quality.item(n)} for n in range(count)]
    shown = np.arange(50)
    for step in range(rounds):
        if step % 200 == 0:
            if step:
                shown[rng.integers(50)] = 49 + step // 200
            arms = {f"item {n}": items[n] for n in shown}
        segment, (age, *useless) = rng.integers(4), rng.normal(size=4).tolist()
        context = {"segment": f"segment {segment}", "age": age} | {f"other {n}": x for n, x in enumerate(useless)}
        personal = 0.6 * taste[segment, kind[shown]] + 0.2 * age * price[shown]
        means = 1 / (1 + np.exp(4 - 0.35 * own[shown] - 0.2 * quality[shown] - strength * personal))
        yield Round(context, arms, means, 1.0 * (rng.random() < means))


def pages(appeals, with_features, seed, rounds=4000):
    """Twelve items, each with a chance of a click within `appeals` for each of two segments. Features say nothing."""
    rng = np.random.default_rng(seed)
    chances = rng.uniform(*appeals, (2, 12))
    items = {item: {"price": rng.normal(), "kind": "abc"[item % 3]} for item in range(12)}
    for segment in rng.integers(2, size=rounds).tolist():
        visitor, means = {"segment": "xy"[segment], "age": rng.normal()}, chances[segment]
        yield Round(visitor, items if with_features else list(items), means, 1.0 * (rng.random(12) < means))


def pricing(signal, seed, rounds=5000):
    """Four prices, a visitor whose means show in one raw value, and a heavy-tailed revenue."""
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        context, wealth = _visitor(signal, rng)
        chances = 0.6 / (1 + np.exp((PRICES - 120 * np.exp(wealth)) / 25))
        revenues = (rng.random() < chances) * PRICES * rng.lognormal(-0.5, 1)
        yield Round(context, PRICES.tolist(), chances * PRICES, revenues)


def _visitor(signal, rng):
    if signal in ("linear", "hump"):
        age, income = rng.uniform(18, 80), rng.normal()
        wealth = 0.5 * income if signal == "linear" else 1.35 * np.exp(-(((age - 49) / 14) ** 2)) - 0.55
        return {"age": age, "income": income}, wealth
    if signal == "hour":
        moment = dt.datetime(2025, 3, 1) + dt.timedelta(days=rng.uniform(0, 60))
        return {"time": moment}, 0.5 if moment.hour >= 17 or moment.hour < 3 else -0.5
    is_rich = rng.random() < 0.5
    words = [f"word{n}" for n in rng.choice(200, 4, replace=False)]
    words.insert(rng.integers(5), "luxury" if is_rich else "cheap")
    return {"query": " ".join(words)} if signal == "text" else {"visit": {"tags": words}}, is_rich - 0.5
