"""Real tables of rewards, worlds that change, and worlds that hide their best arm. Each yields `Round`s."""

import functools

import numpy as np
import polars as pl
from common import DATA
from problems import Round

DECISIONS = ("sat12", "sat11", "bnsl", "yeast", "routerdc", "jester", "mushroom")
CHANGES = ("still", "switch", "walk", "outage", "sale")
STREAMS = ("electricity", "outdoor")
#: In seconds: a solver that takes this long earns nothing.
CUTOFFS = {"sat12": 1200, "sat11": 5000, "bnsl": 7200}
_PREFIX = "reward:"


@functools.cache
def rewarded(name):
    """A table's contexts, its arms, and rows × arms of rewards."""
    table = pl.read_parquet(DATA / "decisions" / f"{name}.parquet")
    paid = [column for column in table.columns if column.startswith(_PREFIX)]
    return table.drop(paid), [column.removeprefix(_PREFIX) for column in paid], table[paid].to_numpy().astype(float)


def decisions(name, seed, rows=3000):
    """One shuffled pass."""
    contexts, arms, rewards = rewarded(name)
    order = np.random.default_rng(seed).permutation(len(contexts))[:rows]
    for context, paid in zip(contexts[order].iter_rows(named=True), rewards[order], strict=True):
        yield Round(context, arms, paid, paid)


def stream(name, seed=None):
    """A labelled table in the order of time."""
    table = pl.read_parquet(DATA / "streams" / f"{name}.parquet")
    arms, labels = np.unique(table["label"].cast(pl.String).to_numpy(), return_inverse=True)
    for context, payoff in zip(table.drop("label").iter_rows(named=True), np.eye(len(arms))[labels], strict=True):
        yield Round(context, arms.tolist(), payoff, payoff)


def change(kind, seed, rounds=16_000):
    """Five arms whose logits depend on a segment and on two of seven numbers."""
    rng, arms = np.random.default_rng(seed), list("abcde")

    def drawn():
        return rng.normal(size=(5, 6)) * [0.5, 0.5, 0.5, 0.5, 0.4, 0.4]

    weights = drawn()
    best = weights[:, :4].mean(axis=1).argmax()
    for step in range(rounds):
        if kind == "switch" and step == rounds // 2:
            weights = drawn()
        if kind == "walk":
            weights = np.sqrt(1 - 4 / rounds) * weights + np.sqrt(4 / rounds) * drawn()
        segment, numbers = rng.integers(4), rng.normal(size=7)
        sale = 1.2 * (kind == "sale" and step // 1000 % 4 == 3)
        means = 1 / (1 + np.exp(1.5 - sale - weights[:, segment] - weights[:, 4:] @ numbers[:2]))
        means[best] *= not (kind == "outage" and 4 * step // rounds == 2)
        context = {"segment": f"segment {segment}"} | {f"x{n}": x for n, x in enumerate(numbers.tolist())}
        yield Round(context, arms, means, 1.0 * (rng.random() < means))


def keen(seed, rounds=6000):
    """`streak` is offered only to the keen, for whom `plain` is better, though it is poor for all others."""
    rng = np.random.default_rng(seed)
    for is_keen, age in zip((rng.random(rounds) < 0.3).tolist(), rng.normal(size=rounds).tolist(), strict=True):
        means = np.array([0.7, 0.5] if is_keen else [0.1])
        yield Round(
            {"keen": is_keen, "age": age}, ["plain", "streak"][: len(means)], means, 1.0 * (rng.random() < means)
        )


def newcomer(seed, rounds=9000):
    """A sale lifts every arm for the first third. Then comes an arm that is better, but pays less than they did."""
    rng = np.random.default_rng(seed)
    for step, age in enumerate(rng.normal(size=rounds).tolist()):
        means = np.array([0.5, 0.45] if step < rounds // 3 else [0.2, 0.17, 0.3])
        yield Round({"age": age}, ["old", "older", "new"][: len(means)], means, 1.0 * (rng.random() < means))


def sure_winner(seed, rounds=200):
    """One of eight arms always pays, and the others never do."""
    rng = np.random.default_rng(seed)
    payoff = np.eye(8)[rng.integers(8)]
    for values in rng.normal(size=(rounds, 5)).tolist():
        yield Round(dict(enumerate(values)), list(range(8)), payoff, payoff)


def relabelled(rounds):
    """The same rounds, but half way each arm starts to pay what the next one did."""
    rounds = list(rounds)
    for step, (context, arms, means, rewards) in enumerate(rounds):
        yield Round(context, arms, *(np.roll(part, 2 * step // len(rounds)) for part in (means, rewards)))


def solver_prices(name):
    """Measured seconds by group. In the SAT tables every other group requires the preprocessing."""
    prices = pl.read_csv(DATA / "decisions" / f"{name}-prices.csv")
    is_later = (pl.col("group") != "Pre") & (pl.col("group") == "Pre").any()
    return prices.with_columns(requires=pl.when(is_later).then(pl.lit("Pre")))


def curved(seed, rounds=200_000):
    """Ten arms that weigh a slope, a kink, a product and a step, among 20 numbers. The noise has a deviation of 1."""
    rng, arms, names = np.random.default_rng(seed), list(range(10)), [f"x{n}" for n in range(20)]
    slopes = rng.normal(size=(10, 4))
    for x in rng.normal(size=(rounds, 20)).tolist():
        means = slopes @ [x[0], abs(x[1]), x[2] * x[3], x[4] > 0]
        yield Round(dict(zip(names, x, strict=True)), arms, means, means + rng.normal())


def favourites(seed, users=1000, visits=18):
    """Each user's favourite of three arms pays with a chance of 0.9, and the others of 0.1."""
    rng = np.random.default_rng(seed)
    means = 0.1 + 0.8 * np.eye(3)[rng.integers(3, size=users)]
    for user in rng.permutation(np.arange(users).repeat(visits)).tolist():
        yield Round({"user": f"user {user}"}, list("abc"), means[user], 1.0 * (rng.random(3) < means[user]))
