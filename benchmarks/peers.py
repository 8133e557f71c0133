"""Reward, time and peak memory beside other libraries. Needs the `peers` extra."""

from common import SEED, TABLES, TUNING_SEED, alone, main, peak_megabytes, show, table, thesis

# isort: split
import itertools
import subprocess
import sys
import time

import numpy as np
from contestants import CONTESTANTS

import sparsebandits as sb
from sparsebandits.environments.sparse_linear import SparseLinear

#: A timing run stops after this long, and its figure is then for the rounds that it made.
PATIENCE = 2.0
MOST_DENSE_FEATURES = 2000


def ready_matrix(frame):
    """A table as the peers need it: standardised numbers, marks for missing, common levels one-hot, and a one."""
    import polars as pl

    from sparsebandits.core.cells import quantity_in

    columns = [np.ones(len(frame))]
    for column in frame.get_columns():
        if column.dtype == pl.String and all(quantity_in(text) is not None for text in column.drop_nulls().unique()):
            column = pl.Series([text and quantity_in(text) for text in column], dtype=pl.Float64)
        if column.dtype == pl.String:
            levels = column.fill_null("").to_numpy()
            columns += [
                levels == level
                for level, count in zip(*np.unique(levels, return_counts=True), strict=True)
                if count >= 20
            ]
        else:
            columns += [column.is_null().to_numpy()] if column.null_count() else []
            numbers = column.fill_null(strategy="mean").to_numpy()
            if len(np.unique(numbers)) > 2:
                numbers = (numbers - numbers.mean()) / numbers.std()
            columns.append(numbers)
    return np.column_stack(columns).astype(float)


def table_rounds(name, seed, trials):
    """Shuffled passes, as raw mappings, as ready vectors, and as each arm's reward."""
    from sparsebandits.experiments.experiment import load

    arena = load({"environments": [table(name)], "policies": ["uniform"]}).arenas[0]
    source, rng = arena.environment, np.random.default_rng(seed)
    ready, payoffs = ready_matrix(source.frame), np.eye(source.arms)[source.labels]
    orders = [rng.permutation(source.length)[: arena.horizon] for _ in range(trials)]
    return [(source.frame[order].to_dicts(), ready[order], payoffs[order]) for order in orders]


def timed(who, setting, shape, rounds, patience=np.inf):
    """Mean reward, total regret, CPU µs a round, and the rounds made. Making the rounds is not timed."""
    kind = CONTESTANTS[who][0]
    rounds = iter(rounds)
    first = list(itertools.islice(rounds, 5))
    spare = kind(*shape, setting)
    for given, _, rewards in first:  # imports and compiled code are loaded before the clock starts
        spare.play(given, rewards)
    del spare
    contestant, seconds, earned, lost, made = kind(*shape, setting), 0.0, 0.0, 0.0, 0
    for given, means, rewards in itertools.chain(first, rounds):
        began = time.process_time()
        arm = contestant.play(given, rewards)
        seconds += time.process_time() - began
        earned, lost, made = earned + means[arm], lost + means.max() - means[arm], made + 1
        if seconds > patience:
            break
    return earned / made, lost, 1e6 * seconds / made, made


def on_table(who, setting, passes):
    runs = [
        timed(
            who,
            setting,
            (ready.shape[1], payoffs.shape[1], True),
            zip(raw if who == "auto" else ready, payoffs, payoffs, strict=True),
        )
        for raw, ready, payoffs in passes
    ]
    return *np.mean(runs, axis=0), peak_megabytes()


def on_thesis(who, setting, seed, horizon, problem, patience):
    environment = SparseLinear(**problem)
    environment.start(np.random.default_rng([seed, 0]))
    rounds = ((r.arm_features, r.means, r.rewards) for r in (environment.round() for _ in range(horizon)))
    return *timed(who, setting, (environment.features, environment.arms, False), rounds, patience), peak_megabytes()


def chosen(who, score):
    settings = CONTESTANTS[who][1]
    return max(settings, key=score) if len(settings) > 1 else settings[0]


def tables():
    """Means over four real tables. Ours reads raw rows, the peers a ready matrix."""
    found = {who: [] for who in CONTESTANTS}
    for name in TABLES:
        tuning, passes = table_rounds(name, TUNING_SEED, 1), table_rounds(name, SEED, 2)
        for who, figures in found.items():
            setting = chosen(who, lambda setting, who=who, tuning=tuning: on_table(who, setting, tuning)[0])
            figures.append(alone(on_table, who, setting, passes))
    show("", "reward", "µs a round", "MB", "reward by table")
    for who, figures in found.items():
        reward, _, micros, _, megabytes = np.mean(figures, axis=0)
        show(who, f"{reward:.3f}", f"{micros:,.0f}", f"{megabytes:.0f}", np.round(figures, 3)[:, 0])


def synthetic_row(label, horizon, problem, settings):
    cells = []
    for who, setting in settings.items():
        if who not in ("auto", "Vowpal Wabbit") and problem.get("features", 0) > MOST_DENSE_FEATURES:
            cells.append(["not run"] * 3)
            continue
        limit = np.inf if who == "auto" else PATIENCE
        _, regret, micros, made, megabytes = alone(on_thesis, who, setting, SEED, horizon, problem, limit)
        cells.append((f"{regret:,.0f}" * bool(made == horizon), f"{micros:,.0f}", f"{megabytes:.0f}"))
    for quantity, *values in zip(("regret", "µs a round", "MB"), *cells, strict=True):
        show(label, quantity, *values)


def growth():
    """Arm features: regret (where a run finished), µs a round and peak MB, as each size grows."""
    problem = {"means": "feature"}
    settings = {
        who: chosen(who, lambda setting, who=who: on_thesis(who, setting, TUNING_SEED, 300, problem, np.inf)[0])
        for who in CONTESTANTS
        if who != "MABWiser"
    }
    show("", "", *settings)
    for features in (100, 1000, 10_000, 100_000):
        synthetic_row(f"{features:,} features", 1000, {**problem, "arms": 10, "features": features}, settings)
    for arms in (2, 1000):
        synthetic_row(f"{arms:,} arms", 1000, {**problem, "arms": arms}, settings)
    for horizon in (10_000, 100_000):
        synthetic_row(f"{horizon:,} rounds", horizon, {**problem, "arms": 10}, settings)


class Idle(sb.Policy):
    choice = sb.Choice(np.array([0.5, 0.5]))

    def decide(self, offer):
        return self.choice

    def learn(self, example, reward):
        pass


class Still(sb.Environment):
    features, arms = 10, 2
    same = sb.Round(arm_features=np.ones((2, 10)), means=np.zeros(2), rewards=np.zeros(2))

    def round(self):
        return self.same


def runner():
    """The runner's own cost, the gain from a second worker, and the time to --help."""
    from sparsebandits.experiments.trial import Arena, play

    began = time.process_time()
    play(Arena(Still(), 100_000), Idle())
    show("overhead", f"{10 * (time.process_time() - began):.1f} µs a round")
    seconds = []
    for jobs in (1, 2):
        began = time.perf_counter()
        sb.run(
            {"trials": 40, "horizon": 3000, "environments": [thesis("arm")], "policies": ["linucb"]},
            jobs=jobs,
        )
        seconds.append(time.perf_counter() - began)
    show(
        "one and two workers",
        f"{seconds[0]:.1f} s and {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f} times as fast",
    )
    helps = []
    for _ in range(7):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sparsebandits", "--help"], check=True, capture_output=True)
        helps.append(time.perf_counter() - began)
    show("--help", f"{np.median(helps):.2f} s")


if __name__ == "__main__":
    main(__doc__, tables, growth, runner)
