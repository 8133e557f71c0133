"""Kills, retries, a full disk, overload, and stopping."""

import contextlib
import os
import resource
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import stored, wait_until

import sparsebandits as sb
from sparsebandits.models.mixture import mixture
from sparsebandits.numerics import background

SUMMED = {"arms": ["a", "b"], "policy": "linucb", "combine": "sum", "expire_after": 10**6}
PLUG_IN = """
import pathlib, time
import numpy as np
import sparsebandits as sb

class Gated(sb.Policy):
    '''Decides only while a file is there, and fails on an offer of three.'''

    def decide(self, offer):
        pathlib.Path(__file__).with_name("entered").touch()
        while not pathlib.Path(__file__).with_name("gate").exists():
            time.sleep(0.01)
        return sb.Choice(np.ones(offer.arms) / (offer.arms % 3 or {}["no such key"]))

    def learn(self, example, reward):
        pass

sb.register("gated")(Gated)
"""


@pytest.fixture
def gated(serve, tmp_path):
    (tmp_path / "gated.py").write_text(PLUG_IN)
    return serve({"arms": ["a", "b"], "policy": "gated"}, "--plugin", tmp_path / "gated.py")


def test_a_key_gives_the_first_reply_after_a_kill_and_for_a_day(serve):
    served = serve(SUMMED)
    first = served.call("/v1/decide", '{"context": {"x": 1, "y": 2}}', Idempotency_Key="one")
    reward = {"id": first[1]["id"], "reward": 5}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: served.call("/v1/reward", reward, Idempotency_Key="two"), range(6)))
    assert replies == [(200, {"status": "applied"})] * 6
    served.kill()
    with contextlib.closing(sqlite3.connect(served.path)) as connection, connection:
        connection.execute("UPDATE replies SET made_at = made_at - 3600 * (21 + 2 * rowid)")
    served = serve(SUMMED)
    assert served.call("/v1/decide", '{"context":{"y":2,"x":1}}', Idempotency_Key="one") == first
    for path, body in (("/v1/decide", {"context": {"x": 2}}), ("/v1/explain", {"context": {"x": 1, "y": 2}})):
        assert served.call(path, body, Idempotency_Key="one")[0] == 409
    assert served.call("/v1/reward", reward, Idempotency_Key="two")[0] == 200  # 25 hours on, it is a new call
    assert sb.Agent.load(served.path).log()["reward_so_far"].to_list() == [10]


def test_clients_that_retry_through_kills_lose_nothing_and_repeat_nothing(serve):
    served, acknowledged, stop = serve(SUMMED), [], threading.Event()

    def client(remote):
        while not stop.is_set():
            acknowledged.append(id := remote.decide({"x": 1}).id)
            assert remote.reward(id, 1) == "applied"

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(client, served.remote) for _ in range(6)]
        try:
            for _ in range(2):
                wanted = len(acknowledged) + 100
                wait_until(lambda wanted=wanted: len(acknowledged) > wanted)
                served.kill()
                served = serve(SUMMED, port=served.port)
        finally:
            stop.set()
    assert [client.result() for client in clients] == [None] * 6
    assert sorted(sb.Agent.load(served.path).log().select("id", "reward_so_far").rows()) == [
        (id, 1) for id in sorted(acknowledged)
    ]


def test_a_full_disk_gives_503_and_loses_nothing(serve):
    served, acknowledged = serve(SUMMED), []
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
    while (reply := served.call("/v1/decide", {}, Idempotency_Key=str(len(acknowledged))))[0] == 200:
        acknowledged.append(reply[1]["id"])
    assert reply[0] == served.call("/health")[0] == 503 and "not recorded" in reply[1]["error"]
    assert served.remote.status()["decisions"] == len(acknowledged) > 0 and served.call("/health")[0] == 503
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert served.call("/health")[0] == 200  # at once, and with no call to prove it
    acknowledged.append(served.call("/v1/decide", {}, Idempotency_Key=str(len(acknowledged)))[1]["id"])
    served.kill()
    assert sb.inspect(served.path).pending == acknowledged


def test_overload_is_refused_while_the_writer_is_still_busy(gated, tmp_path):
    with ThreadPoolExecutor(300) as pool:
        calls = [pool.submit(gated.call, "/v1/decide", {}) for _ in range(300)]
        try:
            wait_until(lambda: sum(call.done() for call in calls) >= 300 - 257)
            assert {call.result()[0] for call in calls if call.done()} == {429} and gated.call("/health")[0] == 200
        finally:
            (tmp_path / "gate").touch()
    statuses = [call.result()[0] for call in calls]
    assert set(statuses) <= {200, 429, 503} and gated.remote.status()["decisions"] == statuses.count(200) > 0


def test_a_policys_failure_costs_only_its_own_call(gated, tmp_path):
    with ThreadPoolExecutor(9) as pool:
        calls = [pool.submit(gated.call, "/v1/decide", {"arms": [*range(1 + n % 3)]}) for n in range(9)]
        wait_until((tmp_path / "entered").exists)
        (tmp_path / "gate").touch()
    replies = [call.result() for call in calls]
    assert [status for status, _ in replies] == [200, 200, 500] * 3
    assert sorted(map(str, (reply["id"] for status, reply in replies if status == 200))) == sorted(
        id for (id,) in sqlite3.connect(gated.path).execute("SELECT id FROM decisions")
    )


def test_sigterm_answers_what_is_under_way_and_exits_0(gated, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(gated.call, "/v1/decide", {})
        wait_until((tmp_path / "entered").exists)
        gated.process.terminate()
        time.sleep(0.3)
        (tmp_path / "gate").touch()
    assert (call.result()[0], gated.process.communicate()[1], gated.process.returncode) == (200, "", 0)
    assert not list(tmp_path.glob("*-wal"))


def test_by_default_a_call_returns_only_after_a_sync_that_began_after_its_commit(tmp_path, monkeypatch):
    on_disk = []

    def fsync(_):
        with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
            committed = {id for (id,) in connection.execute("SELECT id FROM decisions")}
        time.sleep(0.02)
        on_disk.append(committed)

    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="uniform") as agent, ThreadPoolExecutor(8) as pool:
        monkeypatch.setattr(os, "fsync", fsync)
        assert all(pool.map(lambda _: agent.decide().id in on_disk[-1], range(80))) and len(on_disk) < 50


@pytest.mark.parametrize("release", ["v1", "v2"])
@pytest.mark.parametrize(("choice", "syncs"), [({}, 3), ({"sync": False}, 0)])
def test_a_stored_agent_syncs_unless_it_is_told_not_to(tmp_path, monkeypatch, release, choice, syncs):
    with sb.Agent.open(stored(release, "subsets", tmp_path)[0], **choice) as agent:
        synced = []
        monkeypatch.setattr(os, "fsync", synced.append)
        for _ in range(3):
            agent.request()
        assert len(synced) == syncs


def test_after_a_failed_sync_nothing_more_is_acknowledged(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="uniform") as agent:
        with monkeypatch.context() as patched, pytest.raises(OSError, match="may or may not"):
            patched.setattr(os, "fsync", fail)
            agent.decide()
        with pytest.raises(OSError, match="takes no more calls until"):
            agent.decide()
    assert sb.inspect(tmp_path / "a.db").decisions == 1


FAILING_DISK = """
import os, pathlib

def fsync(file, real=os.fsync, flag=pathlib.Path(__file__).with_name("fail")):
    if flag.exists():
        flag.unlink()
        raise OSError(5, "Input/output error")
    real(file)

os.fsync = fsync
"""


def test_a_failed_sync_stops_the_service_and_a_retry_counts_once(serve, tmp_path):
    (tmp_path / "disk.py").write_text(FAILING_DISK)
    served = serve(SUMMED, "--plugin", tmp_path / "disk.py")
    reward = {"id": served.remote.decide().id, "reward": 5}
    (tmp_path / "fail").touch()
    status, reply = served.call("/v1/reward", reward, Idempotency_Key="one")
    assert status == 504 and "may or may not be stored" in reply["error"]
    with contextlib.suppress(OSError):  # it may have gone already
        assert served.call("/health")[0] == 503
    assert "failed to sync" in served.process.communicate(timeout=60)[1] and served.process.returncode == 1
    assert serve(SUMMED).call("/v1/reward", reward, Idempotency_Key="one") == (200, {"status": "applied"})
    assert sb.Agent.load(served.path).log()["reward_so_far"].to_list() == [5]


def test_a_backup_ends_under_load_and_a_service_is_restored_from_it(serve, tmp_path, caplog):
    served, acknowledged, stop = serve(SUMMED, "--backups", tmp_path / "copies"), [], threading.Event()

    def client():
        while not stop.is_set():
            id = served.remote.decide({"x": 1, "bulk": "x" * 50_000}).id
            served.remote.reward(id, 1)
            acknowledged.append(id)

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            wait_until(lambda: len(acknowledged) > 300)
            before, headers = list(acknowledged), {"Idempotency_Key": "k", "Authorization": f"Bearer {served.key}"}
            replies = list(pool.map(lambda _: served.call("/v1/backup", {}, **headers), range(2)))
            latest = served.remote.backup()
        finally:
            stop.set()
    assert [client.result() for client in clients] == [None] * 4 and replies[0] == replies[1]
    copies = sorted((tmp_path / "copies").iterdir())
    assert [copy.name for copy in copies] == [replies[0][1]["name"], latest]
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "copies", *copies)] == [0o700, 0o600, 0o600]

    served.kill()
    for file in tmp_path.glob("agent.db*"):
        file.unlink()
    copies[0].rename(served.path)
    paid = dict(sb.Agent.load(served.path).log().select("id", "reward_so_far").rows())
    assert {paid[id] for id in before} == {1} and not caplog.text
    assert serve(SUMMED).remote.reward(before[0], 1) == "applied"


def test_a_folder_for_backups_that_cannot_be_made_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(sb.InputError, match="folder for backups"):
        sb.serve(tmp_path / "a.db", port=0, backups=tmp_path / "file" / "copies")
    assert not (tmp_path / "a.db").exists()


@pytest.mark.parametrize("settings", [{}, {"half_life": 300, "features": ["x", "noise", "colour"], "budget": 2}])
def test_refits_beside_decisions_give_the_agent_that_refits_between_them_do(monkeypatch, settings):
    monkeypatch.setattr(mixture, "_BACKGROUND_FROM", 50)
    monkeypatch.setattr(mixture, "_BACKGROUND_ROWS", 10)
    found, drafts = [], 0
    for place in (contextlib.nullcontext(), background.allowed()):
        agent = sb.Agent(["a", "b"], seed=0, **settings)
        with place:
            for step in range(300):
                context = {"x": (step * 7 % 11 - 5) / 5, "noise": step % 3, "colour": f"c{step // 40}"}
                decision = agent.decide(read=context.get) if settings else agent.decide(context)
                agent.reward(decision.id, (decision.arm == "a") == (abs(context["x"]) < 0.5))
                drafts += agent._transactions.state.loop.policy.own.review is not None
                if step % 37 == 0 and found:
                    agent.__setstate__(agent.__getstate__())
        found.append((agent.predict({"x": 0}), agent.relevance()))
    assert found[0] == found[1] and drafts > 100 and found[0][0]["a"].mean > 0.8 > 0.2 > found[0][0]["b"].mean
