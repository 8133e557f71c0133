"""Policy trees, judged by five folds of their own. The part `tables` needs EconML, from the `peers` extra."""

from common import DATA, SEED, TABLES, main, show

# isort: split
import functools
import logging
import time
import warnings

import numpy as np
import polars as pl
import problems
import worlds
from limits import THYROID_PRICES, each_seed
from peers import ready_matrix
from scipy import stats

import sparsebandits as sb
from sparsebandits.acquisition.prices import PriceList, priced
from sparsebandits.files.costs import read_costs
from sparsebandits.files.tables import read_table

FOLDS, DEPTHS = 5, (2, 4)


def folds_of(count, seed):
    """The training rows and the test rows of each fold."""
    places = np.random.default_rng(seed).permutation(count) % FOLDS
    return [(np.flatnonzero(places != fold), np.flatnonzero(places == fold)) for fold in range(FOLDS)]


def thyroid_run(seed, rate=0.001):
    table, found = pl.read_csv(DATA / "priced" / "thyroid.csv"), []
    names = table.columns[:-1]
    terms = priced(PriceList.of(read_costs(THYROID_PRICES)), names, None, rate)
    for training, test in folds_of(len(table), seed):
        tree, nets = sb.fit_tree(table[training], label="class", costs=THYROID_PRICES, reward_per_cost=rate), []
        for row in table[test].iter_rows(named=True):
            bought = []
            arm = tree.decide(read=lambda name, row=row, bought=bought: bought.append(names.index(name)) or row[name])
            nets.append((arm == row["class"]) - rate * terms.cost(bought))
        found.append((np.mean(nets), tree.value, tree.leaves))
    return *np.mean(found, axis=0), max(leaves for *_, leaves in found)


def warfarin_run(seed):
    target, bins, drop = TABLES["warfarin"].values()
    table = read_table(DATA / "warfarin.csv").frame.filter(pl.col(target).cast(pl.Float64, strict=False) > 0)
    doses, found = np.array(problems.labelled("warfarin").names)[problems.labelled("warfarin").labels], []
    for training, test in folds_of(len(table), seed):
        tree = sb.fit_tree(table[training], label=target, bins=bins, drop=drop)
        given = [tree.decide(row) for row in table[test].iter_rows(named=True)]
        found.append((np.mean(given == doses[test]), tree.value, tree.leaves))
    return *np.mean(found, axis=0), max(leaves for *_, leaves in found)


def labelled(first=SEED):
    """With every label. Thyroid's figure is net of its tests, at 0.001 a dollar."""
    show("", "on the test folds", "by its own `value`", "mean leaves", "most leaves")
    for name, run in (("thyroid", thyroid_run), ("warfarin", warfarin_run)):
        found = each_seed(run, [()], 4, first)[0]
        show(
            name,
            *(f"{own:.4f}" for own in found[:, :2].mean(axis=0)),
            f"{found[:, 2].mean():.1f}",
            int(found[:, 3].max()),
        )


def rivals_arms(matrix, rewards, played, training, test, seed):
    """EconML's tree of each depth, from every reward or else from the `played` arm's, whose true chance it is told."""
    from econml.policy import DRPolicyTree, PolicyTree
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import RandomForestRegressor

    warnings.simplefilter("ignore")
    for depth in DEPTHS:
        if played is None:
            tree = PolicyTree(max_depth=depth, random_state=seed).fit(matrix[training], rewards[training])
        else:
            forest = RandomForestRegressor(50, min_samples_leaf=5, max_features=0.3, random_state=seed)
            models = {"model_regression": forest, "model_propensity": DummyClassifier(), "min_propensity": 0}
            tree = DRPolicyTree(max_depth=depth, random_state=seed, **models)
            tree.fit(rewards[training, played[training]], played[training], X=matrix[training])
        yield tree.predict(matrix[test])


def our_arms(table, terms, contexts, arms, seed):
    for depth in DEPTHS:
        tree = sb.fit_tree(table, depth=depth, seed=seed, **terms)
        yield [arms.index(str(tree.decide(row))) for row in contexts.iter_rows(named=True)]


@functools.cache
def _matrix(name):
    return ready_matrix(worlds.rewarded(name)[0])[:, 1:]


def table_run(name, is_log, is_ours, seed):
    contexts, arms, rewards = worlds.rewarded(name)
    played = np.random.default_rng([seed, 1]).integers(len(arms), size=len(rewards)) if is_log else None
    if is_log:
        earned = rewards[np.arange(len(rewards)), played]
        table, terms = contexts.with_columns(arm=np.array(arms)[played], reward=earned, probability=1 / len(arms)), {}
    else:
        table = contexts.hstack(pl.DataFrame(rewards, [f"reward:{arm}" for arm in arms]))
        terms = {"rewards": "reward:*"}
    chosen = np.zeros((len(DEPTHS), len(rewards)), dtype=int)
    for training, test in folds_of(len(rewards), seed):
        if is_ours:
            chosen[:, test] = list(our_arms(table[training], terms, contexts[test], arms, seed))
        else:
            chosen[:, test] = list(rivals_arms(_matrix(name), rewards, played, training, test, seed))
    gains = rewards[np.arange(len(rewards)), chosen].mean(axis=1) - rewards.mean()
    return gains / (rewards.max(axis=1).mean() - rewards.mean())


def tables(first=SEED, seeds=3):
    """The score is 0 for uniform play and 1 for the best arm of every row."""
    for is_log in (False, True):
        columns = (f"{who}, depth {depth}" for depth in DEPTHS for who in ("ours", "EconML"))
        show("from a uniform log" if is_log else "from every reward", *columns)
        cases = [(name, is_log, is_ours) for name in worlds.DECISIONS for is_ours in (True, False)]
        found = each_seed(table_run, cases, seeds, first).mean(axis=1).reshape(-1, 2, len(DEPTHS))
        for name, row in zip([*worlds.DECISIONS, "mean"], [*found, found.mean(axis=0)], strict=True):
            show(name, *(f"{score:.3f}" for score in row.T.ravel()))


def made_up_run(lead, is_log, seed, rows=2000):
    """Three arms pay 0 or 1. The first gains the `lead` where x0 is above 0, and loses it elsewhere."""
    rng = np.random.default_rng(seed)
    x, played = rng.normal(size=(rows + 20_000, 10)), rng.integers(3, size=rows)
    means = 0.5 + np.outer(np.sign(x[:, 0]), [lead, 0, 0])
    rewards, table = 1.0 * (rng.random((rows, 3)) < means[:rows]), dict(enumerate(x[:rows].T))
    if is_log:
        tree = sb.fit_tree(
            table | {"arm": played, "reward": rewards[np.arange(rows), played], "probability": np.full(rows, 1 / 3)}
        )
    else:
        tree = sb.fit_tree(table | {f"r{arm}": rewards[:, arm] for arm in range(3)}, rewards="r*")
    truth = (
        means[np.arange(rows, len(x)), [int(tree.decide(row)) for row in x[rows:].tolist()]].mean()
        if tree.leaves > 1
        else 0.5
    )
    return tree.leaves == 1, tree.low <= truth <= tree.high, tree.value - truth, truth


def noise(first=SEED):
    """2,000 rows of ten features, over 200 runs each."""
    cases = [(lead, is_log) for lead in (0.0, 0.1) for is_log in (True, False)]
    show("lead", "from a log", "one leaf", "interval holds the truth", "mean error", "true value")
    for case, found in zip(cases, each_seed(made_up_run, cases, 200, first).mean(axis=1), strict=True):
        show(*case, f"{found[0]:.1%}", f"{found[1]:.1%}", f"{found[2]:+.4f}", f"{found[3]:.4f}")


def speed(rows=100_000):
    """CPU seconds for 100,000 rows of 100 features and three arms, beside one of scikit-learn's regression trees."""
    from sklearn.tree import DecisionTreeRegressor

    logging.disable()
    rng = np.random.default_rng(SEED)
    x, played = rng.normal(size=(rows, 100)), rng.integers(3, size=rows)
    rewards = np.column_stack([x[:, 0], np.abs(x[:, 1]), x[:, 2] * (x[:, 3] > 0)]) + stats.norm.rvs(
        size=(rows, 3), random_state=rng
    )
    frame = pl.DataFrame(x)
    known = frame.hstack(pl.DataFrame(rewards, ["r0", "r1", "r2"]))
    log = frame.with_columns(arm=played, reward=rewards[np.arange(rows), played], probability=1 / 3)
    sb.fit_tree(log[:500])  # so that nothing is left to compile

    def seconds(work, *arguments, **keywords):
        began = time.process_time()
        work(*arguments, **keywords)
        return f"{time.process_time() - began:.1f}"

    show("depth", "from every reward", "from a log", "scikit-learn")
    for depth in (2, 5):
        ours = seconds(sb.fit_tree, known, rewards="r*", depth=depth), seconds(sb.fit_tree, log, depth=depth)
        show(depth, *ours, seconds(DecisionTreeRegressor(max_depth=depth).fit, x, rewards))


if __name__ == "__main__":
    main(__doc__, labelled, tables, noise, speed)
