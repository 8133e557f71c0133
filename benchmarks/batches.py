"""Work by the batch, against the last release in the same run. All times are CPU seconds on one thread."""

from common import SEED, main, peak_megabytes, show

# isort: split
import collections
import contextlib
import os
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
from releases import RELEASE, source_of, worker

ROWS = int(os.environ.get("ROWS", 100_000))
ARMS, FEATURES, HISTORY = list("abcde"), 20, 5000


def table(rows, seed):
    """A frame of features, and each arm's expected reward, which is curved in four of them."""
    import polars as pl

    x = np.random.default_rng(seed).normal(size=(rows, FEATURES))
    a, b, c, d = x[:, :4].T
    means = np.column_stack([np.sin(2 * a), b * c, np.abs(d) - 0.8, np.tanh(a * b), 0.5 * (c > 0)])
    return pl.DataFrame({f"f{n}": x[:, n] for n in range(FEATURES)}), means


def noisy(means, arms, seed):
    return means[np.arange(len(arms)), arms] + np.random.default_rng(seed).normal(0, 0.3, len(arms))


def history(rows, seed):
    """The same, with a random arm and its reward in each row."""
    import polars as pl

    (frame, means), arms = table(rows, seed), np.random.default_rng(seed + 1).integers(len(ARMS), size=rows)
    return frame.with_columns(arm=pl.Series(np.array(ARMS)[arms]), reward=noisy(means, arms, seed + 2))


def trained(path=None, **settings):
    import sparsebandits as sb

    settings = {"seed": SEED, "max_pending": 1_000_000} | settings
    agent = sb.Agent(ARMS, **settings) if path is None else sb.Agent.open(path, ARMS, **settings)
    agent.warm_start(history(HISTORY, SEED))
    return agent


def timed(work, *arguments):
    began = time.process_time()
    found = work(*arguments)
    return time.process_time() - began, found


def regret(agent, rows=3000):
    """What the arms that it thinks best give up, on new rows."""
    frame, means = table(rows, SEED + 10)
    best = [np.argmax([p.mean for p in agent.predict(row).values()]) for row in frame.to_dicts()]
    return float(np.mean(means.max(axis=1) - means[np.arange(rows), best]))


def _mailing(is_durable):
    """The last release has no calls to reward or to predict a batch, so it gets a loop."""
    with tempfile.TemporaryDirectory() as folder:
        agent, (frame, means) = trained(Path(folder) / "agent.db" if is_durable else None), table(ROWS, SEED + 3)
        predict = getattr(agent, "predict_many", lambda frame: [*map(agent.predict, frame.iter_rows(named=True))])
        reward = getattr(agent, "reward_many", lambda ids, rewards: [*map(agent.reward, ids, rewards.tolist())])
        predict(frame[:100])
        found = {} if is_durable else {"predict_many": timed(predict, frame)[0]}
        found["decide_many"], sends = timed(agent.decide_many, frame)
        ids, arms = [send.id for send in sends], np.array([ARMS.index(send.arm) for send in sends])
        found["reward_many"] = timed(reward, ids, noisy(means, arms, SEED + 4))[0]
        found["regret of the batch"] = float(np.mean(means.max(axis=1) - means[np.arange(ROWS), arms]))
        found["regret afterwards"] = regret(agent)
        agent.close()
    return found


def _warm_start():
    import sparsebandits as sb

    trained()
    agent = sb.Agent(ARMS, seed=SEED)
    return {"warm_start": timed(agent.warm_start, history(ROWS, SEED + 5))[0], "regret afterwards": regret(agent)}


def _evaluate():
    import sparsebandits as sb

    def evaluate(rows):
        return sb.evaluate(history(rows, SEED + 6).with_columns(probability=1 / len(ARMS)), policies=["auto"], jobs=1)

    evaluate(2000)
    return {"evaluate": timed(evaluate, ROWS // 2)[0]}


def _csv():
    """From the file to columns of numbers and levels."""
    import polars as pl

    from sparsebandits.files.columns import ColumnParser
    from sparsebandits.files.tables import read_table

    def ours(path):
        return ColumnParser(table := read_table(path)).features(table.frame.columns)

    with tempfile.TemporaryDirectory() as folder:
        history(ROWS, SEED)[:, -10:].write_csv(path := Path(folder) / "table.csv")
        readers = {"ours": ours, "Polars": pl.read_csv}
        return {name: min(timed(read, path)[0] for _ in range(5)) for name, read in readers.items()}


def _singles():
    """Microseconds a round."""
    import problems

    import sparsebandits as sb

    def play(rounds, delay):
        agent, waiting = sb.Agent(seed=SEED), collections.deque()
        for context, arms, _, rewards in rounds:
            decision = agent.decide(context, arms)
            waiting.append((decision.id, rewards.item(list(arms).index(decision.arm))))
            if len(waiting) > delay:
                agent.reward(*waiting.popleft())

    cases = {name: (list(problems.table_pass(name, SEED)), 0) for name in ("churn", "magic", "letter")}
    cases["clicks"] = list(problems.clicks(1, SEED, 10_000)), problems.CLICK_DELAY
    for rounds, delay in cases.values():
        play(rounds[:400], delay)
    return {name: 1e6 * timed(play, *case)[0] / len(case[0]) for name, case in cases.items()}


def catalogue(pages, arms=5000):
    """A visitor for each page, and the same items."""
    rng = np.random.default_rng(SEED)
    kinds, (prices, qualities) = rng.integers(5, size=arms).tolist(), rng.normal(size=(2, arms)).tolist()
    items = {
        f"item {n}": {"kind": f"kind {kinds[n]}", "price": prices[n], "quality": qualities[n]} for n in range(arms)
    }
    visitors = [{"segment": f"segment {rng.integers(4)}", "age": rng.normal()} for _ in range(pages)]
    return visitors, items, rng


def _pages(pages=300):
    """The median of the last hundred pages."""
    import sparsebandits as sb

    (visitors, items, rng), times = catalogue(pages), []
    with tempfile.TemporaryDirectory() as folder:
        with sb.Agent.open(path := Path(folder) / "agent.db", seed=SEED, sync=False) as agent:
            for visitor in visitors:
                spent, page = timed(agent.rank, visitor, items, 5)
                times.append(spent)
                for decision in page:
                    agent.reward(decision.id, rng.random() < 0.1 + 0.1 * np.tanh(items[decision.arm]["quality"]))
        with contextlib.closing(sqlite3.connect(path)) as connection:
            logged = connection.execute("SELECT sum(length(data)) FROM snapshots").fetchone()[0]
        return {"ms a page": 1000 * np.median(times[-100:]), "KB a page": (path.stat().st_size - logged) / pages / 1000}


def _first_use():
    import sparsebandits as sb

    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        return {"seconds": timed(lambda: sb.Agent(ARMS).decide({"age": 64}))[0]}


def compare(function, *arguments):
    """A row for each of the function's figures. `ONLY=1` skips the release."""
    found = []
    for commit in (None,) if os.environ.get("ONLY") else (RELEASE, None):
        with worker(source_of(commit)) as process:
            found.append(process.submit(function, *arguments).result())
    show("", "1.1", "Now", "Ratio")
    show(*["---"] * 4)
    for name, now in found[-1].items():
        show(name, f"{found[0][name]:.3f}", f"{now:.3f}", f"{found[0][name] / now:.1f}")


def mailing():
    """Predicting, deciding and rewarding 100,000 rows."""
    compare(_mailing, False)


def durable():
    """The same with a database."""
    compare(_mailing, True)


def warm_start():
    """Learning from 100,000 rows of history."""
    compare(_warm_start)


def evaluation():
    """Judging `auto` on a log of 50,000 rows."""
    compare(_evaluate)


def csv():
    """Reading 100,000 rows of ten columns."""
    compare(_csv)


def singles():
    """One `decide` and its `reward`, in µs, on three tables and on clicks."""
    compare(_singles)


def pages():
    """The top 5 of 5,000 arms with features, with a database."""
    from rivals import VowpalWabbitItems

    compare(_pages)
    (visitors, items, _), wabbit = catalogue(20), VowpalWabbitItems(SEED)
    show("Vowpal Wabbit, ms", f"{1000 * np.median([timed(wabbit.decide, each, items)[0] for each in visitors]):.1f}")


def first_use():
    """The first decision on a new machine, which compiles."""
    compare(_first_use)


def rivals():
    """Scoring all arms of 100,000 rows with Vowpal Wabbit, which is linear, and with a LightGBM model for each arm."""
    import lightgbm
    import vowpalwabbit

    past, rows = history(HISTORY, SEED), table(ROWS, SEED + 3)[0].to_numpy()
    parts = [part.to_numpy() for part in past.partition_by("arm", include_key=False)]
    models = [lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(part[:, :-1], part[:, -1]) for part in parts]
    show("LightGBM", f"{timed(lambda: [model.booster_.predict(rows, num_threads=1) for model in models])[0]:.2f}")
    wabbit = vowpalwabbit.Workspace(f"--cb_explore {len(ARMS)} --quiet")
    lines = ["| " + " ".join(f"f{n}:{x:.5g}" for n, x in enumerate(row)) for row in rows.tolist()]
    show("Vowpal Wabbit, from ready text", f"{timed(lambda: [*map(wabbit.predict, lines)])[0]:.2f}")


def _waiting():
    agent, frame = trained(expire_after=10**7, default_reward=0), table(ROWS, SEED + 3)[0]
    for _ in range(1_000_000 // ROWS):
        agent.decide_many(frame)
    megabytes, context = peak_megabytes(), frame.row(0, named=True)
    agent.configure(expire_after=10, max_pending=2_000_000)
    calls = []
    while agent._transactions.state.ledger.waiting > 10:
        calls.append(timed(agent.decide, context)[0])
    return megabytes, len(calls), max(calls)


def waiting():
    """A million waiting decisions, which then all expire with a default reward."""
    with worker(source_of()) as process:
        megabytes, calls, longest = process.submit(_waiting).result()
    show("Peak memory (MB)", "Calls until all are learned", "Longest call (ms)")
    show(f"{megabytes:.0f}", calls, f"{1000 * longest:.0f}")


if __name__ == "__main__":
    main(__doc__, mailing, durable, warm_start, evaluation, csv, singles, pages, first_use, rivals, waiting)
