"""The default on real tables of rewards and in worlds that change, beside its rivals. Needs the `peers` extra."""

from common import main, show

# isort: split
import functools
import logging
import time

import contestants
import numpy as np
import polars as pl
import rivals
import worlds
from peers import ready_matrix
from real_work import Ours, played, study
from releases import ROOT

import sparsebandits as sb

FORGETFUL = "linucb, half-life 1,000"
#: It plays uniformly until it is scored, so its rows cover every arm and cost it nothing.
UNIFORM_ROWS, CURVE_SCORED_FROM = "LightGBM after uniform play", 160_000
ON_TABLES = ("auto", "Thompson, no context", "LinUCB", "forest", "Vowpal Wabbit")
IN_CHANGE = ("auto", FORGETFUL, "Vowpal Wabbit")
#: Vowpal Wabbit's `gamma_scale`: the best of 3, 10 and 1,000 on tuning seeds, both on the tables and in change.
GAMMA = 10
#: Suited to 200,000 rows, where the bake-off's 30 trees would be a straw man.
LARGE_LIGHTGBM = functools.partial(
    rivals.lightgbm, trees=150, learning_rate=0.1, min_data_in_leaf=10, feature_fraction=1
)


def earned_by(who, rounds, seed):
    """The expected reward of each choice, and the CPU µs a round. Other libraries get standardised inputs."""
    if who in ("auto", FORGETFUL):
        return played(Ours(who, seed) if who == "auto" else Ours("linucb", seed, half_life=1000), rounds)
    contexts, _, means, rewards = zip(*rounds, strict=True)
    matrix, means = ready_matrix(pl.from_dicts(contexts, infer_schema_length=None)), np.array(means)
    rewards, shape = (rewards - np.mean(rewards)) / np.std(rewards), (matrix.shape[1], means.shape[1], True)
    began = time.process_time()
    if who == UNIFORM_ROWS:
        drawn = np.random.default_rng(seed).integers(shape[1], size=CURVE_SCORED_FROM)
        own = [np.flatnonzero(drawn == arm) for arm in range(shape[1])]
        scores = LARGE_LIGHTGBM([matrix[rows] for rows in own], [rewards[rows, arm] for arm, rows in enumerate(own)])
        arms = np.append(drawn, scores(matrix[CURVE_SCORED_FROM:]).argmax(axis=1))
    elif who in ("forest", "LightGBM"):
        arms = rivals.play_in_batches(
            rivals.forest if who == "forest" else LARGE_LIGHTGBM, matrix[:, 1:], rewards, seed
        )
    else:
        rival = {
            "Thompson, no context": lambda: rivals.Thompson(means.shape[1], seed),
            "LinUCB": lambda: contestants.Textbook(*shape, (20.0, 0.6)),
            "Vowpal Wabbit": lambda: contestants.VowpalWabbit(*shape, GAMMA),
        }[who]()
        arms = list(map(rival.play, matrix, rewards))
    return means[np.arange(len(means)), arms], 1e6 * (time.process_time() - began) / len(means)


def scored(who, rounds, seed, first=0):
    """From the `first` round on: 0 for uniform play, and 1 for the best arm of every round."""
    rounds = list(rounds)
    (earned, micros), means = earned_by(who, rounds, seed), np.array([offered.means for offered in rounds[first:]])
    return (earned[first:].mean() - means.mean()) / (means.max(axis=1).mean() - means.mean()), micros


def on_decisions(who, name, seed):
    return scored(who, worlds.decisions(name, seed), seed)


def on_change(who, kind, seed):
    return scored(who, worlds.change(kind, seed), seed)


def on_stream(who, name, seed):
    earned, micros = earned_by(who, list(worlds.stream(name)), seed)
    return earned.mean(), micros


def on_curve(who, _, seed):
    return scored(who, worlds.curved(seed), seed, first=CURVE_SCORED_FROM)


def on_favourites(who, way, seed):
    rounds, agent = list(worlds.favourites(seed)), Ours(who, seed)
    began = time.process_time()
    if way == "live":
        played(agent, rounds)
    else:
        arms = np.random.default_rng(seed + 1).integers(3, size=len(rounds))
        rows = [r.context | {"arm": r.arms[a], "reward": r.rewards[a]} for r, a in zip(rounds, arms, strict=True)]
        agent.agent.warm_start(pl.from_dicts(rows))
    micros, users = 1e6 * (time.process_time() - began) / len(rounds), {r.context["user"]: r for r in rounds}.values()
    found = [agent.agent.predict(user.context, user.arms) for user in users]
    best = [max(forecasts, key=lambda arm: forecasts[arm].mean) for forecasts in found]
    return np.mean([arm == user.arms[user.means.argmax()] for arm, user in zip(best, users, strict=True)]), micros


def on_solvers(way, name, seed):
    logging.disable()
    cutoff, prices, seconds, deciding = worlds.CUTOFFS[name], worlds.solver_prices(name), [], 0.0
    terms = {"costs": prices, "reward_per_cost": 1 / cutoff} if way == "buying" else {}
    agent, bill = sb.Agent(seed=seed, **terms), prices.unique("group")["cost"].sum() * (way == "reading all")
    for context, arms, means, _ in worlds.decisions(name, seed):
        began = time.process_time()
        given = {"read": context.get} if terms else {"context": context if bill else {}}
        decision = agent.decide(arms=arms, **given)
        deciding += time.process_time() - began
        agent.reward(decision.id, reward := means[arms.index(decision.arm)])
        seconds.append(cutoff * (1 - reward) + (decision.cost if terms else bill))
    return np.mean(seconds), 1e6 * deciding / len(seconds)


def tables():
    """The score over one shuffled pass of each table of rewards."""
    return study(on_decisions, ON_TABLES, worlds.DECISIONS, 12, 3)


def change():
    """The score over 16,000 rounds."""
    return study(on_change, IN_CHANGE, worlds.CHANGES, 4, 3)


def streams():
    """Mean reward over one pass, in the order of time."""
    return study(on_stream, IN_CHANGE, worlds.STREAMS, 2, 3)


def curve():
    """The score over the last fifth of 200,000 rounds of a curved reward."""
    study(on_curve, ["auto", "LightGBM", UNIFORM_ROWS], ["curve"], 2, 3)


def favourites():
    """The share of 1,000 users whose favourite is found from 18 rows each: of its own choosing, or of uniform play."""
    study(on_favourites, ["auto"], ["live", "warm start"], 2, 3)


def solvers():
    """Seconds an instance, of the solver and of the features. The times are those of `decide` alone."""
    figures = study(on_solvers, ["buying", "reading all", "reading nothing"], list(worlds.CUTOFFS), 8, 0)
    show("ms a decision that buys", *(f"{micros / 1e3:.1f}" for micros in figures[:, 0, :, 1].mean(axis=1)))


def picture():
    """Draw docs/real-work.png from the first three studies."""
    from sparsebandits.reports import style

    panels = {
        "a": ("Real decisions", worlds.DECISIONS, ON_TABLES, tables(), "score: 0 is uniform play, 1 the best arm"),
        "b": ("Simulated change", worlds.CHANGES, IN_CHANGE, change(), "score"),
        "c": ("Real streams", worlds.STREAMS, IN_CHANGE, streams(), "mean reward"),
    }
    looks = style.line_styles(list(dict.fromkeys((*ON_TABLES, *IN_CHANGE))))
    with style.drawing():
        figure, handles = style.Figure(figsize=(10, 5), layout="constrained"), {}
        for key, axes in figure.subplot_mosaic("ab;ac", height_ratios=[5, 2]).items():
            title, names, players, figures, measure = panels[key]
            for who, scores in zip(players, figures[..., 0].mean(axis=2).T, strict=True):
                size = {"markersize": 10 if who == "auto" else 5, "zorder": 3 - (who == "auto")}
                (handles[who],) = axes.plot(scores, range(len(names)), **looks[who] | size | {"linestyle": ""})
            axes.set(
                title=title, xlabel=measure, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6)
            )
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles))
        (ROOT / "docs" / "real-work.png").write_bytes(style.finished(figure, "", "").files["png"])


if __name__ == "__main__":
    main(__doc__, tables, change, streams, curve, favourites, solvers, picture)
