"""The service over loopback, with 8 clients, 50 features and 10 arms. Every reply waits for the disk."""

from common import SEED, main, show

# isort: split
import asyncio
import collections
import contextlib
import datetime as dt
import itertools
import json
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import sparsebandits as sb

CLIENTS, FEATURES, ARMS = 8, 50, 10
WEIGHTS = np.random.default_rng(SEED).normal(size=(ARMS, 5))
REWARDS = {
    "labels": lambda means, rng: 1.0 * (means == means.max()),
    "clicks": lambda means, rng: 1.0 * (rng.random() < 1 / (1 + np.exp(2 - means / 2))),
    "amounts": lambda means, rng: means + rng.normal(),
}


def rounds(kind, count, seed=0):
    """Contexts, of which five features matter, and what each arm would earn."""
    rng, names = np.random.default_rng([SEED, seed]), [f"f{n}" for n in range(FEATURES)]
    for row in rng.normal(size=(count, FEATURES)).round(4):
        yield dict(zip(names, row.tolist(), strict=True)), REWARDS[kind](WEIGHTS @ row[:5], rng).tolist()


def started(path, port):
    command = [sys.executable, "-m", "sparsebandits", "serve", path, "--port", str(port)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while "Serving on" not in (line := process.stderr.readline()):
        assert line, "the service did not start"
    return process


@contextlib.contextmanager
def database(policy, kind="labels", played=0):
    """An agent that has played so many rounds, and a free port."""
    with tempfile.TemporaryDirectory() as folder:
        with sb.Agent.open(path := Path(folder) / "agent.db", range(ARMS), policy=policy, seed=0, sync=False) as agent:
            for context, rewards in rounds(kind, played, seed=1):
                decision = agent.decide(context)
                agent.reward(decision.id, rewards[decision.arm])
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        yield path, port


@contextlib.contextmanager
def serving(*options):
    with database(*options) as (path, port), started(path, port) as process:
        try:
            yield process, port
        finally:
            process.terminate()


class Caller:
    """A client that is as light as can be, so that it is the service that is measured."""

    keys = itertools.count()

    def __init__(self, streams, keyed):
        (self.reader, self.writer), self.keyed = streams, keyed

    async def call(self, path, body):
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        head += f"Idempotency-Key: {next(self.keys)}\r\n" * self.keyed
        self.writer.write(f"{head}\r\n{body}".encode())
        head = await self.reader.readuntil(b"\r\n\r\n")
        reply = await self.reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head[9:12] == b"200", reply
        return json.loads(reply)

    async def play(self, body, rewards):
        """When the decision came."""
        decision, came = await self.call("/v1/decide", body), time.perf_counter()
        await self.call("/v1/reward", json.dumps({"id": decision["id"], "reward": rewards[decision["arm"]]}))
        return came


def shared_among_clients(port, work, items, keyed=False):
    """The seconds in which the clients get through the items."""

    async def client(source):
        caller = Caller(await asyncio.open_connection("127.0.0.1", port), keyed)
        for item in source:
            await work(caller, *item)
        caller.writer.close()

    async def everyone(source):
        await asyncio.gather(*(client(source) for _ in range(CLIENTS)))

    began = time.perf_counter()
    asyncio.run(everyone(iter(items)))
    return time.perf_counter() - began


def bodies(kind, count, seed=0):
    return [(json.dumps({"context": context}), rewards) for context, rewards in rounds(kind, count, seed)]


def throughput():
    """Calls a second over 10,000 decisions and their rewards, with and without idempotency keys."""
    rows = bodies("labels", 10_000)
    for policy in ("spike-slab", "auto"):
        with serving(policy, "labels", 2000) as (_, port):
            rates = [2 * len(rows) / shared_among_clients(port, Caller.play, rows, keyed) for keyed in (False, True)]
        show(policy, *(f"{rate:,.0f}" for rate in rates))


def latency():
    """`decide` at 200 a second for a minute, each rewarded, with auto after 20,000 rounds: median, p99 and most ms.

    Times count from when a call was due, so that one which had to wait for a free client is not let off.
    """

    async def timed(caller, due, body, rewards):
        await asyncio.sleep(due - time.perf_counter())
        times.append(1e3 * (await caller.play(body, rewards) - due))

    for kind in REWARDS:
        with serving("auto", kind, 20_000) as (_, port):
            rows, times, start = bodies(kind, 12_000), [], time.perf_counter() + 0.5
            shared_among_clients(port, timed, [(start + n / 200, *row) for n, row in enumerate(rows)], keyed=True)
        show(kind, *(f"{ms:.1f}" for ms in np.quantile(times, [0.5, 0.99, 1])))


def kills():
    """100 kills under load. Rewards are summed, so that one which was applied twice would show."""
    acknowledged, stop, rng = collections.Counter(), threading.Event(), np.random.default_rng(SEED)

    def client(remote, seed):
        for context, _ in itertools.cycle(rounds("labels", 1000, seed)):
            decision = remote.decide(context)
            acknowledged[decision.id] += 1
            assert remote.reward(decision.id, 1) == "applied"
            if stop.is_set():
                return

    with tempfile.TemporaryDirectory() as folder, database("spike-slab") as (_, port):
        settings = {"policy": "spike-slab", "combine": "sum", "expire_after": 2000}
        sb.Agent.open(path := Path(folder) / "agent.db", range(ARMS), **settings).close()
        remote = sb.connect(f"http://127.0.0.1:{port}", timeout=120)
        clients = [threading.Thread(target=client, args=(remote, seed)) for seed in range(CLIENTS)]
        for thread in clients:
            thread.start()
        for _ in range(100):
            with started(path, port) as process:
                time.sleep(rng.uniform(0.5, 1.5))
                process.kill()
        with started(path, port) as process:
            stop.set()
            for thread in clients:
                thread.join()
            process.terminate()
        log = sb.Agent.load(path).log()
    paid = dict(zip(log["id"], log["reward"].fill_null(log["reward_so_far"]).fill_null(0), strict=True))
    lost = sum(not paid.get(id) for id in acknowledged)
    twice = len(paid.keys() - acknowledged.keys()) + sum(reward > 1 for reward in paid.values())
    show(f"{2 * len(acknowledged):,} calls acknowledged", f"{lost} lost", f"{twice} applied twice")


def upkeep():
    """A backup, then a prune beside an open reader, under full load: seconds for each, and the longest call in ms."""
    with database("auto", "labels", 60_000) as (path, port), started(path, port) as process:
        remote, took = sb.connect(f"http://127.0.0.1:{port}", Path(f"{path}.key").read_text(), timeout=120), []
        megabytes, rows, times = path.stat().st_size / 1e6, bodies("labels", 1000), []

        def operate():
            with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:
                reader.execute("BEGIN").execute("SELECT count(*) FROM decisions")
                for call in (remote.backup, lambda: remote.prune(dt.timedelta(0))):
                    began = time.perf_counter()
                    call()
                    took.append(time.perf_counter() - began)
            time.sleep(1)

        async def timed(caller, *row):
            began = time.perf_counter()
            times.append(await caller.play(*row) - began)

        (operator := threading.Timer(1, operate)).start()
        seconds = shared_among_clients(
            port, timed, itertools.takewhile(lambda _: operator.is_alive(), itertools.cycle(rows))
        )
        process.terminate()
    rate = f"{2 * len(times) / seconds:,.0f} calls a second"
    show(f"{megabytes:.0f} MB", rate, *(f"{each:.1f} s" for each in took), f"{1e3 * max(times):.0f} ms")


def memory():
    """The service's resident MB after each tenth of 300,000 calls to auto, with idempotency keys."""
    with serving("auto") as (process, port):
        sizes = []
        for seed in range(10):
            shared_among_clients(port, Caller.play, bodies("labels", 15_000, seed), keyed=True)
            sizes.append(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024)
    show(*sizes)


def batches(rows=5000, calls=10):
    """Decisions and rewards a second through the batch routes, synced to the disk, from one caller."""
    from batches import ARMS, history, noisy, table

    async def run(port):
        caller, spent = Caller(await asyncio.open_connection("127.0.0.1", port, limit=2**26), True), np.zeros(2)
        for seed in range(calls + 1):
            frame, means = table(rows, seed)
            body, began = json.dumps({"rows": frame.to_dicts()}), time.perf_counter()
            made = await caller.call("/v1/decide_many", body)
            decided = time.perf_counter()
            made = made["decisions"]
            rewards = noisy(means, [ARMS.index(decision["arm"]) for decision in made], seed).tolist()
            body, rewarding = json.dumps({"ids": [d["id"] for d in made], "rewards": rewards}), time.perf_counter()
            await caller.call("/v1/reward_many", body)
            spent += np.array([decided - began, time.perf_counter() - rewarding]) * (seed > 0)
        return rows * calls / spent

    with database("auto") as (path, port):
        path = path.with_name("curved.db")
        with sb.Agent.open(path, ARMS, seed=0) as agent:
            agent.warm_start(history(5000, 0))
        with started(path, port) as process:
            try:
                rates = asyncio.run(run(port))
            finally:
                process.terminate()
    show("Decisions", "Rewards")
    show(*(f"{rate:,.0f}" for rate in rates))


if __name__ == "__main__":
    main(__doc__, throughput, batches, latency, kills, upkeep, memory)
