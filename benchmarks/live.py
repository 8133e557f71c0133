"""Speed, memory and durability of the live agent, and the speed of evaluation."""

from common import SEED, alone, main, peak_megabytes, show

# isort: split
import collections
import itertools
import multiprocessing
import os
import signal
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from contestants import Ours, VowpalWabbit

import sparsebandits as sb


def rounds(count, features=100):
    """Mappings of numbers, of which the first three say which of three arms pays."""
    rng, names = np.random.default_rng(SEED), [f"f{n}" for n in range(features)]
    for _ in range(count):
        row = rng.normal(size=features)
        yield dict(zip(names, row.tolist(), strict=True)), np.eye(3)[(row[:3] + rng.normal(size=3)).argmax()]


def speed():
    """decide plus reward with 3 arms and a mapping of 100 features, over 20,000 rounds."""
    rows = list(rounds(20_000))
    with tempfile.TemporaryDirectory() as folder:
        ours, quick, durable = (Ours(100, 3, True, policy) for policy in ("auto", "spike-slab", None))
        durable.agent = sb.Agent.open(Path(folder) / "agent.db", arms=range(3), seed=0)
        for name, contestant in (
            ("auto", ours),
            ("spike-slab", quick),
            ("Vowpal Wabbit", VowpalWabbit(100, 3, True, 1000)),
            ("SQLite", durable),
        ):
            began = time.perf_counter()
            for row in rows:
                contestant.play(*row)
            each = (time.perf_counter() - began) / len(rows)
            show(name, f"{1e6 * each:.0f} µs", f"{1 / each:,.0f} pairs a second")
        durable.agent.close()


def syncing():
    """What waiting for the disk costs: µs for a decision and its reward with 20 features, without and with `sync`."""
    rows = list(rounds(5000, 20))
    for policy in ("spike-slab", "auto"):
        times = {False: [], True: []}
        for sync in (False, True) * 3:
            with (
                tempfile.TemporaryDirectory() as folder,
                sb.Agent.open(Path(folder) / "agent.db", range(3), policy=policy, seed=0, sync=sync) as agent,
            ):
                began = time.perf_counter()
                for context, rewards in rows:
                    decision = agent.decide(context)
                    agent.reward(decision.id, rewards[decision.arm])
                times[sync].append(1e6 * (time.perf_counter() - began) / len(rows))
        show(policy, *(f"{np.median(each):,.0f}" for each in times.values()))


def pauses():
    """The time of `decide` on a durable agent with 100 features, while 20,000 decisions wait for their rewards."""
    with tempfile.TemporaryDirectory() as folder, sb.Agent.open(Path(folder) / "agent.db", range(3)) as agent:
        times, waiting = [], collections.deque()
        for context, _ in rounds(40_000):
            began = time.perf_counter()
            waiting.append(agent.decide(context).id)
            times.append(1e3 * (time.perf_counter() - began))
            if len(times) > 20_000:
                agent.reward(waiting.popleft(), 0.0)
    show(f"p99 {np.quantile(times[20_000:], 0.99):.1f} ms", f"longest {max(times[20_000:]):.0f} ms")


def _million():
    ours, peaks, source = Ours(20, 3, True, "spike-slab"), [], rounds(1_000_000, 20)
    for _ in range(10):
        for row in itertools.islice(source, 100_000):
            ours.play(*row)
        peaks.append(f"{peak_megabytes():.0f}")
    return peaks


def memory():
    """Peak MB after each tenth of a million decisions of spike-slab on 20 features."""
    show(*alone(_million))


def _write_until_killed(path, pipe):
    with sb.Agent.open(path, arms=range(3)) as agent:
        for context, rewards in rounds(10**6, 5):
            decision = agent.decide(context)
            os.write(pipe, f"decided {decision.id}\n".encode())
            agent.reward(decision.id, rewards[decision.arm])
            os.write(pipe, f"rewarded {decision.id}\n".encode())


def kills():
    """200 kills at random moments, opening and recovery included."""
    spare, rng, said = Ours(5, 3, True, None), np.random.default_rng(SEED), []
    for row in rounds(20, 5):  # so that the forked writers start with their code loaded
        spare.play(*row)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "agent.db"
        for _ in range(200):
            listen, pipe = os.pipe()
            writer = multiprocessing.get_context("fork").Process(target=_write_until_killed, args=(path, pipe))
            writer.start()
            os.close(pipe)
            time.sleep(rng.uniform(0, 1.2))
            writer.kill()
            writer.join()
            assert writer.exitcode == -signal.SIGKILL
            with os.fdopen(listen) as lines:
                said += map(str.split, lines)
        with sb.Agent.open(path) as agent:
            logged = {id for (id,) in sqlite3.connect(path).execute("SELECT id FROM decisions")}
            known = ("duplicate", "conflict")
            lost = sum(
                id not in logged or (kind == "rewarded" and agent.reward(id, 0) not in known) for kind, id in said
            )
    show(f"{len(said):,} calls acknowledged", f"{lost} lost")


def simulated_log(rows, seed, features=3):
    """A logger that leans on a feature, with chances down to 0.05. Every fixed arm, and uniform, earns 0.3."""
    rng = np.random.default_rng([SEED, seed])
    contexts = rng.uniform(-1, 1, (rows, features))
    chances = np.where(contexts[:, :1] > 0, [0.8, 0.15, 0.05], [0.1, 0.3, 0.6])
    arms, row = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1), np.arange(rows)
    rewards = rng.random(rows) < 0.3 + 0.25 * contexts[row, arms]
    return pl.DataFrame(contexts).with_columns(arm=arms, reward=1.0 * rewards, probability=chances[row, arms])


def large_log():
    """Evaluating auto and uniform on a CSV file of a million rows and 10 features, on two cores."""
    with tempfile.TemporaryDirectory() as folder:
        simulated_log(1_000_000, 0, 10).write_csv(Path(folder) / "log.csv")
        began = time.perf_counter()
        sb.evaluate(Path(folder) / "log.csv", policies=["auto", "uniform"], out=Path(folder) / "out", jobs=2)
        show(f"{time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main(__doc__, speed, syncing, pauses, kills, memory, large_log)
