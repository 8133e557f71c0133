"""Who can read what an agent stores, and what is there to be read."""

import contextlib
import datetime as dt
import os
import pickle
import re
import shutil
import sqlite3
import subprocess
import threading
import time

import numpy as np
import pytest
from support import ROOT, stored, wait_until

import sparsebandits as sb
from sparsebandits.agent import pruning
from sparsebandits.storage import journal

NOW = dt.timedelta(0)


@pytest.fixture(autouse=True)
def as_other_systems_are(monkeypatch):
    """A mask that hides nothing, and a SQLite that, unlike Debian's, overwrites nothing unless it is told to."""

    def connect(*arguments, real=sqlite3.connect, **options):
        (connection := real(*arguments, **options)).execute("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}


def secrets_in(folder):
    """The numbers of the people of whom something can be read."""
    # Closing a file in this process would drop SQLite's locks on it. A -wal file may go while it is read.
    data = subprocess.run(["cat", *folder.iterdir()], capture_output=True).stdout
    return {int(number) for number in re.findall(rb"(?i)(?:secret|(?<![\d.])77000)(\d{4})", data)}


def person(n):
    secret = f"Secret{n:04}"
    return {
        "email": f"{secret}@example.org",
        "prompt": f"please tell {secret} what the best dose of this would be",
        "tags": [secret, "common"],
        "notes": [f"about {secret}"],
        "account": 770000000 + n,
        "phone": f"77000{n:04}",
        "mixed": secret if n % 2 else n,
        "x": n % 7,
    }


KINDS = {"account": "category", "notes": "text"}


def test_all_that_holds_an_agent_is_owner_only(tmp_path):
    (tmp_path / "old.sb").touch(0o644)
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="uniform") as agent:
        agent.decide()
        agent.backup(tmp_path / "copy.db")
        agent.save(tmp_path / "new.sb")
        agent.save(tmp_path / "old.sb")
        names = ["a.db", "a.db-wal", "a.db-shm", "a.db.lock", "copy.db", "new.sb", "old.sb"]
        assert modes(tmp_path) == dict.fromkeys(names, 0o600)


def test_a_database_that_the_world_could_read_is_closed_to_it_and_a_groups_is_left(tmp_path):
    path, _ = stored("v2", "subsets", tmp_path)
    assert modes(tmp_path)["agent.db"] == modes(tmp_path)["agent.db-wal"] == 0o644
    with sb.Agent.open(path):
        assert set(modes(tmp_path).values()) == {0o600}
    path.chmod(0o640)
    with sb.Agent.open(path):
        assert modes(tmp_path)["agent.db"] == modes(tmp_path)["agent.db-wal"] == 0o640


def test_a_results_folders_copy_of_a_table_is_owner_only(tmp_path):
    sb.compare({"x": [1, 2] * 5, "y": ["a", "b"] * 5}, "y", policies=["uniform"], trials=1, jobs=1, out=tmp_path)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("*.parquet")} == {0o600}


def use_in_every_way(agent):
    """People 0 to 399. It gives a decision that waits, and an open request."""
    history = [person(n) | {"arm": "a", "reward": n % 2} for n in range(30)]
    agent.warm_start(history, drop=["phone"], kinds={"email": "category"})  # in a table, digits are a number
    for n in range(30, 380):
        decision = agent.decide(person(n))
        if n % 3:
            agent.reward(decision.id, n % 2)
    request = agent.request(person(380), {"a": person(381), "b": {}})
    for n in range(382, 400):
        decision = agent.decide(arms={f"arm {n}": person(n), "b": {}})
    return decision, request


@pytest.mark.parametrize("policy", ["auto", "linucb"])
def test_nothing_of_anyone_can_be_read_after_pruning_and_no_reward_is_lost(tmp_path, monkeypatch, policy):
    monkeypatch.setattr(journal, "_EVENTS_A_SNAPSHOT", 150)
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy=policy, kinds=KINDS, seed=0, sync=False) as agent:
        waiting, request = use_in_every_way(agent)
        assert secrets_in(tmp_path) == set(range(400))
        assert agent.prune(NOW) == 368 and agent.log().is_empty() and secrets_in(tmp_path) == set()
        assert agent.reward(waiting.id, 1) == agent.reward(agent.decide(request=request).id, 1) == "applied"
        replayed = sb.Agent.load(tmp_path / "a.db").predict(person(5))
        assert replayed["a"] == pytest.approx(agent.predict(person(5))["a"], abs=1e-12)
        agent.backup(tmp_path / "copy.db")
    assert secrets_in(tmp_path) == set()


@pytest.mark.parametrize("seed", range(3))
def test_pruning_again_and_again_leaves_exactly_the_later_rows(tmp_path, seed):
    rng, moments = np.random.default_rng(seed), []
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy="uniform", sync=False) as agent:
        for last in range(200, 1400, 200):
            for n in range(last - 200, last):
                moments.append(time.time())
                agent.rank({"email": f"secret{n:04}", "bulk": "x" * int(rng.lognormal(4, 2) % 20_000)})
            first = last - int(rng.integers(1, 200))
            agent.prune(moments[first])
            assert secrets_in(tmp_path) == set(range(first, last))


class Plain(sb.Policy):
    def decide(self, offer):
        return sb.Choice(np.full(offer.arms, 1 / offer.arms))

    def learn(self, example, reward):
        pass


@pytest.mark.parametrize("policy", ["auto", Plain()], ids=["auto", "plug-in"])
def test_nothing_of_anyone_can_be_read_in_a_saved_or_pickled_agent(tmp_path, policy):
    use_in_every_way(agent := sb.Agent(["a", "b"], policy, kinds=KINDS))
    agent.save(tmp_path / "a.sb")
    (tmp_path / "a.pickle").write_bytes(pickle.dumps(agent))
    assert secrets_in(tmp_path) == set()


def test_a_loaded_agent_goes_on_from_masked_text_as_the_saved_one_does_from_the_text(tmp_path):
    def items(n):
        return {
            arm: {"title": f"a fine {arm} thing that {n} of us all love", "kind": arm, "size": "60 - 69"}
            for arm in "ab"
        }

    agent, made = sb.Agent(seed=0, kinds=KINDS), []
    for n in range(60):
        agent.reward(agent.decide(person(n % 9), items(n // 30)).id, n % 9 == 4)
    request = agent.request(
        person(4) | {"new": "a text of many more words than it takes", "at": "2025-01-02"}, items(1)
    )
    agent.save(tmp_path / "a.sb")
    for one in (agent, sb.Agent.load(tmp_path / "a.sb")):
        found = [one.explain(person(4), ["a", "b"])]
        for call in [
            {"request": request},
            *[{"context": person(4), "arms": arms} for arms in (items(1), ["a", "b"])] * 9,
        ]:
            one.reward((decision := one.decide(**call)).id, 1)
            found += [decision.probabilities, one.predict(person(4), items(0))]
        made.append(found)
    assert made[0][1:] == made[1][1:]
    assert made[0][0]["a"] == pytest.approx(made[1][0]["a"], abs=1e-9) and max(made[0][0]["a"].values()) > 0.01


def test_an_earlier_releases_levels_are_unreadable_once_it_is_pruned_or_saved_again(tmp_path):
    fixtures = ROOT / "tests" / "fixtures" / "v2"
    assert all(b"green" in (fixtures / name).read_bytes() for name in ("agent.db", "agents/auto.sb"))
    sb.Agent.load(fixtures / "agents" / "auto.sb").save(tmp_path / "a.sb")
    with sb.Agent.open(shutil.copy(fixtures / "agent.db", tmp_path)) as agent:
        agent.prune(time.time() + 1e8)
    assert not any(b"green" in file.read_bytes() for file in tmp_path.iterdir())


@contextlib.contextmanager
def reader_of(path):
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM decisions").fetchall()
        yield


def test_pruning_waits_for_a_reader_while_decisions_go_on(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(pruning, "_PATIENCE", 60)
    with sb.Agent.open(path := tmp_path / "a.db", ["a"], policy="uniform", kinds=KINDS) as agent:
        agent.decide_many(list(map(person, range(50))))
        # Were SQLite left to wait for the reader, under the agent's lock, the decisions below would never come.
        agent._transactions.journal.connection.execute("PRAGMA busy_timeout = 600000")
        with reader_of(path):
            (thread := threading.Thread(target=agent.prune, args=(time.time(),))).start()
            wait_until(lambda: agent.log().is_empty())
            for _ in range(20):
                agent.decide()
                time.sleep(0.01)
            assert thread.is_alive() and secrets_in(tmp_path)
        thread.join()
        assert secrets_in(tmp_path) == set() and len(agent.log()) == 20 and not caplog.text


@pytest.mark.parametrize("meanwhile", ["open", "closed", "reopened"])
def test_what_a_lingering_reader_held_is_overwritten_when_it_ends(tmp_path, monkeypatch, caplog, meanwhile):
    monkeypatch.setattr(pruning, "_PATIENCE", 0)
    agent = sb.Agent.open(path := tmp_path / "a.db", ["a"], policy="uniform", kinds=KINDS)
    agent.decide_many(list(map(person, range(50))))
    with reader_of(path):
        assert agent.prune(NOW) == 50 and "still has the dropped rows open" in caplog.text and secrets_in(tmp_path)
        if meanwhile != "open":
            agent.close()
        if meanwhile == "reopened":
            agent = sb.Agent.open(path)
    with agent:
        wait_until(lambda: not secrets_in(tmp_path))
