import contextlib
import hashlib
import json
import random
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from support import ROOT, drive, patient

import sparsebandits as sb
from sparsebandits.agent import archive, journal

PRELUDE = f"""import sys, json
sys.path.insert(0, {str(ROOT / "tests")!r})
import sparsebandits as sb
from support import *
"""


def python(code, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )


def test_resuming_in_a_new_process_equals_never_stopping(tmp_path):
    agent = sb.Agent(["a", "b"], seed=3, explore=0.1)
    drive(agent, 0, 500)
    late = agent.decide({"x": 1})
    agent.save(tmp_path / "agent")
    code = "a = sb.Agent.load(sys.argv[1]); a.reward(sys.argv[2], 1); print(json.dumps(drive(a, 500, 1000)))"
    resumed = json.loads(python(code, tmp_path / "agent", late.id).communicate()[0])
    agent.reward(late.id, 1)
    assert [tuple(made) for made in resumed] == drive(agent, 500, 1000)


def test_two_copies_of_one_file_never_share_an_id(tmp_path):
    sb.Agent([1, "1"]).save(tmp_path / "agent")
    first, second = (sb.Agent.load(tmp_path / "agent").decide() for _ in range(2))
    assert first.id != second.id and list(first.probabilities) == [1, "1"]


def test_each_kind_of_bad_file_has_its_own_message(tmp_path):
    sb.Agent(["a"]).save(path := tmp_path / "agent")
    good, version = path.read_bytes(), len(archive.MAGIC)
    for content, message in (
        (good[:-9], "truncated"),
        (good[:version] + b"\x02" + good[version + 1 :], "newer"),
        (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (b"x,y\n1,2\n", "not a saved agent"),
    ):
        path.write_bytes(content)
        with pytest.raises(sb.InputError, match=message):
            sb.Agent.load(path)


KEYS = st.sampled_from(["a", "__class__"])
NODES = st.recursive(
    st.sampled_from(
        [
            0,
            1,
            -1,
            2**70,
            None,
            "object",
            "array",
            "same",
            "list",
            "dict",
            "random",
            "bytes",
            "<f8",
            "|O",
            "Mind",
            "os.system",
        ]
    ),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=12,
)


@given(NODES)
def test_any_content_behind_a_valid_checksum_loads_as_data_or_is_refused(node):
    text = json.dumps(node).encode()
    header = archive._HEADER.pack(1, len(text), 8, hashlib.sha256(text + bytes(8)).digest())
    with contextlib.suppress(sb.InputError):
        assert not callable(archive.unpack(archive.MAGIC + header + text + bytes(8)))


def test_a_foreign_regressor_says_at_once_that_it_cannot_be_saved(tmp_path):
    policy = {"type": "squarecb", "model": Ridge()}
    with pytest.raises(sb.InputError, match=r"cannot be saved.*Ridge"):
        sb.Agent(["a"], policy).save(tmp_path / "agent")
    with pytest.raises(sb.InputError, match="cannot be saved"):
        sb.Agent.open(tmp_path / "agent.db", ["a"], policy=policy)
    assert not list(tmp_path.iterdir())


def test_a_database_replays_to_the_state_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_EVENTS_A_SNAPSHOT", 50)
    rng, settings = (
        np.random.default_rng(0),
        {"features": 6, "budget": 3, "expire_after": 4, "default_reward": 0, "half_life": 30},
    )
    with sb.Agent.open(tmp_path / "a.db", ["a", 7], seed=0, **settings) as agent:
        for step in range(70):
            row = rng.normal(size=6)
            inputs = [
                (row,),
                (dict(enumerate(row)),),
                (None, rng.normal(size=(9, 6))),
                ({0: "red"}, {"a": {1: 2.0}, 7: {1: row[0]}}),
            ]
            decision = agent.decide(*inputs[step % 4], request=agent.request())
            if step % 3:
                agent.reward(decision.id, row[0])
        agent.request()
        copy = sb.Agent.load(tmp_path / "a.db")
        assert 0 < agent._journal.events < 50
        assert (copy.relevance(), copy.pending(), copy.predict(row)) == (
            agent.relevance(),
            agent.pending(),
            agent.predict(row),
        )
        assert list(copy.request()) == list(agent.request())


def test_reopening_uses_the_stored_settings_and_refuses_others(tmp_path):
    with sb.Agent.open(path := tmp_path / "a.db", arms=["a", "'; drop table decisions; --"], policy="linucb") as agent:
        decision = agent.decide({"x": 1})
        with pytest.raises(sb.InputError, match="already open"):
            sb.Agent.open(path)
        with pytest.raises(sb.InputError, match="lose its log"):
            agent.save(path)
        assert sb.inspect(path).pending == [decision.id]
    with pytest.raises(sb.InputError, match="closed"):
        agent.decide()
    with pytest.raises(sb.InputError, match=r"explore=0.02, not 0.5"):
        sb.Agent.open(path, explore=0.5)
    with sb.Agent.open(path, policy={"type": "linucb"}) as agent:
        assert agent.reward(decision.id, 1) == "applied"
        assert min(agent.decide({"x": 1}).probabilities.values()) == pytest.approx(0.01)


def test_another_programs_or_versions_database_is_left_alone(tmp_path):
    sb.Agent.open(tmp_path / "newer.db", ["a"]).close()
    for name, statement, message in (
        ("other.db", "CREATE TABLE t (x)", "not an agent's"),
        ("newer.db", "PRAGMA user_version = 2", "newer"),
    ):
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute(statement)
        before = (tmp_path / name).read_bytes()
        with pytest.raises(sb.InputError, match=message):
            sb.Agent.open(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_full_disk_gives_an_error_and_leaves_the_agent_as_it_was(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], seed=0) as agent:
        twin, connection = sb.Agent(["a", "b"], seed=0, explore=0.02), agent._journal.connection
        connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(OSError, match="full"):
            for step in range(1000):
                agent.decide(patient(step)[0])
                twin.decide(patient(step)[0])
        connection.execute("PRAGMA max_page_count = 100000")
        assert len(agent.pending()) == len(twin.pending())
        assert drive(agent, 0, 50) == drive(twin, 0, 50)


WRITER = """
from sparsebandits.agent import journal
journal._EVENTS_A_SNAPSHOT = 40
agent = sb.Agent.open(sys.argv[1], ["a", "b"], policy="linucb")
for step in range(10**5):
    decision = agent.decide(patient(step)[0])
    print("decided", decision.id, flush=True)
    if step % 2:
        agent.reward(decision.id, 1.0)
        print("rewarded", decision.id, flush=True)
"""


def test_killed_processes_lose_nothing_that_was_acknowledged(tmp_path):
    pauses, lines = random.Random(0), []
    for _ in range(5):
        writer = python(WRITER, tmp_path / "a.db")
        lines.append(writer.stdout.readline())
        with pytest.raises(sb.InputError, match="already open"):
            sb.Agent.open(tmp_path / "a.db")
        assert sb.inspect(tmp_path / "a.db").decisions > 0
        time.sleep(pauses.random() / 10)
        writer.send_signal(signal.SIGKILL)
        lines += [line for line in writer.stdout if line.endswith("\n")]
        writer.wait()
    last = {id: kind for kind, id in map(str.split, lines)}
    with sb.Agent.open(tmp_path / "a.db") as agent:
        statuses = {id: agent.reward(id, 0) for id in last}
    assert all(statuses[id] == "duplicate" for id in last if last[id] == "rewarded")
    # Only a reward that was committed just before a kill, and not yet printed, may be there unasked.
    assert sum(statuses[id] != "applied" for id in last if last[id] == "decided") <= 5
