import contextlib
import random
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from pathlib import PureWindowsPath

import numpy as np
import pytest
from support import drive, patient, python, stored

import sparsebandits as sb
from sparsebandits.agent import requesting
from sparsebandits.storage import database, journal


def query(path, text):
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
        return connection.execute(text).fetchall()


def count(path, table):
    return query(path, f"SELECT count(*) FROM {table}")[0][0]


def test_a_database_replays_to_the_state_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_EVENTS_A_SNAPSHOT", 50)
    monkeypatch.setattr(journal, "_SNAPSHOT_BYTES_AN_EVENT", 10**9)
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
        assert 0 < count(tmp_path / "a.db", "events") < 100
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
        ("newer.db", "PRAGMA user_version = 99", "newer"),
    ):
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute(statement)
        before = (tmp_path / name).read_bytes()
        with pytest.raises(sb.InputError, match=message):
            sb.Agent.open(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_full_disk_gives_an_error_and_leaves_the_agent_as_it_was(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], seed=0) as agent:
        twin, connection = sb.Agent(["a", "b"], seed=0, explore=0.02), agent._transactions.journal.connection
        connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(OSError, match="full"):
            for step in range(1000):
                agent.decide(patient(step)[0])
                twin.decide(patient(step)[0])
        connection.execute("PRAGMA max_page_count = 100000")
        assert len(agent.pending()) == len(twin.pending())
        assert drive(agent, 0, 50) == drive(twin, 0, 50)


WRITER = """
from sparsebandits.storage import journal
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
    assert all(statuses[id] in ("duplicate", "conflict") for id in last if last[id] == "rewarded")
    # Only a reward that was committed just before a kill, and not yet printed, may be there unasked.
    assert sum(statuses[id] != "applied" for id in last if last[id] == "decided") <= 5


class Fickle(sb.Policy):
    """Stands for code that has changed: it asks for whichever feature the class says, and notes what it learns."""

    wants = 0

    def start(self, problem, rng):
        super().start(problem, rng)
        self.learned = []

    def request(self):
        return sb.Reading(np.array([self.wants]), note=("asked for", np.array([self.wants])))

    def decide(self, offer):
        return sb.Choice(np.eye(offer.arms)[self.wants])

    def learn(self, example, reward):
        feature = self.problem.owners[0, example.columns[-1]]
        self.learned.append((feature, example.reading.note[1][0], example.arm, reward))


def test_replay_applies_what_was_logged_whatever_the_policy_says_now(tmp_path, monkeypatch):
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy=Fickle(), features=["x", "y"], explore=0) as agent:
        for request in (agent.request(), None):
            agent.reward(agent.decide({"x": 1, "y": 2}, request=request).id, 3)
        still_open = agent.request()
        monkeypatch.setattr(Fickle, "wants", 1)
        state = sb.Agent.load(tmp_path / "a.db")._transactions.state
    assert state.loop.policy.learned == [(0, 0, 0, 3)] * 2 and requesting.requested_names(state, still_open.id) == ["x"]
    assert query(tmp_path / "a.db", "SELECT id, features FROM requests")[-1] == (still_open.id, '["x"]')


def test_a_warm_start_is_logged_and_replayed(tmp_path):
    items, path = {"a": {"price": 1.0}, 7: {"price": 2.0}}, tmp_path / "a.db"
    with sb.Agent.open(path, ["a", 7], seed=0, half_life=50) as agent:
        agent.decide({"x": 1})
        agent.warm_start({"x": [1, None, 3], "arm": ["a", 7, "a"], "reward": [1, 0, 0.5]})
        agent.warm_start({"x": [4, 5], "arm": [7, "a"], "reward": [2, 3]}, arm_features=items)
        assert sb.Agent.load(path).predict({"x": 2}) == agent.predict({"x": 2})
    assert query(path, "SELECT number, after_decision FROM warm_starts") == [(1, 1), (2, 1)]
    rows = query(path, "SELECT arm, reward, context, arm_features FROM warm_start_rows")
    assert (len(rows), rows[1]) == (5, (7, 0, '{"x":null}', None)) and '"price":2.0' in rows[3][3]


class Spoiler(sb.Policy):
    """Changes each example as it learns it, and shares its own list with them all."""

    def start(self, problem, rng):
        super().start(problem, rng)
        self.learned = []

    def decide(self, offer):
        return sb.Choice(np.full(offer.arms, 1 / offer.arms), note=self.learned)

    def learn(self, example, reward):
        example.values += reward
        example.note.append(float(example.values.sum()))


def test_a_snapshot_that_is_written_between_calls_holds_the_moment_that_it_began(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_EVENTS_A_SNAPSHOT", 400)
    monkeypatch.setattr(journal, "_BYTES_A_PIECE", 20_000)
    path = tmp_path / "a.db"
    with sb.Agent.open(path, ["a"], policy=Spoiler()) as agent:
        ids, written = [agent.decide({"x": n}).id for n in range(400)], []
        for id in ids[::-1][:40]:
            agent.reward(id, 1)
            written.append(query(path, "SELECT count(*) FROM snapshots WHERE number = 2")[0][0])
            copy = sb.Agent.load(path)
            assert copy.pending() == agent.pending()
            assert copy._transactions.state.loop.policy.learned == agent._transactions.state.loop.policy.learned
        assert count(path, "events") == 40 and query(path, "SELECT DISTINCT number FROM snapshots") == [(2,)]
        assert written[5] == 0 and max(np.diff(written)) == 1 and written[-1] > 4


def test_snapshots_go_on_past_the_limit_of_a_blob(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_EVENTS_A_SNAPSHOT", 100)
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy="spike-slab") as agent:
        agent._transactions.journal.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 3000)
        drive(agent, 0, 200)
        assert count(tmp_path / "a.db", "events") < 200 and count(tmp_path / "a.db", "snapshots") > 5
        assert sb.Agent.load(tmp_path / "a.db").predict({"x": 1}) == agent.predict({"x": 1})


def test_a_snapshot_that_fails_says_so_and_loses_nothing(tmp_path, caplog):
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy=Spoiler()) as agent:
        agent._transactions.state.loop.policy.learned.append(object())
        decision = agent.decide()
    assert "No snapshot" in caplog.text and "Spoiler.learned" in caplog.text
    assert sb.inspect(tmp_path / "a.db").pending == [decision.id]


def killed(folder, rounds):
    """The files of an open database, as a kill would leave them."""
    code = "a = sb.Agent.open(sys.argv[1], ['a', 'b'], policy='linucb'); drive(a, 0, int(sys.argv[2])); os._exit(0)"
    assert python(code, folder / "a.db", rounds).wait() == 0
    return folder / "a.db"


def assert_refused_and_left_alone(path, message):
    before = path.read_bytes()
    for opener in (sb.Agent.open, sb.Agent.load, sb.evaluate, sb.Agent.open):
        with pytest.raises(sb.InputError, match=message):
            opener(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("cut", [1, 100, 4096, 5000])
def test_a_database_that_is_cut_short_is_refused(tmp_path, cut):
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"]) as agent:
        drive(agent, 0, 50)
    path.write_bytes(path.read_bytes()[:-cut])
    assert_refused_and_left_alone(path, "truncated")


@pytest.mark.parametrize("left", [0, 50, 20_000])
def test_a_database_that_is_cut_short_is_refused_beside_its_log_too(tmp_path, left):
    path = killed(tmp_path, 1)
    path.write_bytes(path.read_bytes()[:left])
    with pytest.raises(sb.InputError, match="truncated"):
        sb.Agent.open(path)


@pytest.mark.parametrize("release", ["v1", "today"])
def test_a_database_without_its_log_does_not_start_blank(tmp_path, release):
    if release == "today":
        copy = shutil.copy(killed(tmp_path, 20), tmp_path / "copy.db")
    else:  # as format 1 began
        with contextlib.closing(sqlite3.connect(copy := tmp_path / "copy.db")) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    assert_refused_and_left_alone(copy, "without its copy.db-wal")


def test_an_older_state_without_its_log_is_warned_of(tmp_path, caplog):
    path, _ = stored("v1", "requests", tmp_path)
    assert python("import os; a = sb.Agent.open(sys.argv[1]); a.request(); os._exit(0)", path).wait() == 0
    shutil.copy(path, tmp_path / "copy.db")
    sb.Agent.load(path)
    assert not caplog.text
    sb.Agent.load(tmp_path / "copy.db")
    assert "latest calls are missing" in caplog.text


def test_a_killed_database_opens_after_any_client_has_folded_its_log_in(tmp_path):
    for rounds in (0, 3):
        with contextlib.closing(sqlite3.connect(path := killed(tmp_path, rounds))) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert sb.inspect(path).decisions == rounds


def test_a_program_that_never_closes_its_agent_leaves_one_sound_file(tmp_path, caplog):
    assert python("a = sb.Agent.open(sys.argv[1], ['a']); a.decide()", tmp_path / "a.db").wait() == 0
    assert sb.inspect(tmp_path / "a.db").decisions == 1 and not caplog.text
    assert {file.name for file in tmp_path.iterdir()} <= {"a.db", "a.db.lock"}


def test_a_reader_does_not_hold_up_opening_or_closing(tmp_path):
    sb.Agent.open(path := tmp_path / "a.db", ["a"]).close()
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM decisions").fetchall()
        for _ in range(2):
            with sb.Agent.open(path) as agent:
                agent.decide()
    assert sb.inspect(path).decisions == 2


def test_backups_of_a_busy_agent_are_sound_and_lose_nothing(tmp_path, caplog):
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy="linucb") as agent:
        made, stop = [agent.decide().id], threading.Event()

        def decide():
            while not stop.wait(0.001):
                made.append(agent.decide({"x": len(made)}).id)

        (writer := threading.Thread(target=decide)).start()
        try:
            for _ in range(8):
                acknowledged = list(made)
                agent.backup(tmp_path / "copy.db")
                assert sb.inspect(tmp_path / "copy.db").pending[: len(acknowledged)] == acknowledged
        finally:
            stop.set()
            writer.join()
        # Another process must still find the writer's locks in place, or it would take the log away.
        assert (
            python(
                "import sqlite3; sqlite3.connect(sys.argv[1]).execute('SELECT * FROM rewards')", tmp_path / "a.db"
            ).wait()
            == 0
        )
        made.append(agent.decide().id)
        assert sb.inspect(tmp_path / "a.db").pending == made
    assert {file.name for file in tmp_path.iterdir()} <= {"a.db", "a.db.lock", "copy.db"} and not caplog.text
    with sb.Agent.open(tmp_path / "copy.db") as copy:
        assert copy.reward(made[0], 1) == "applied"


def test_a_backup_replaces_no_other_database(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a"]) as agent, sb.Agent.open(tmp_path / "b.db", ["a"]) as other:
        other.decide()
        for name, message in (("a.db", "own database"), ("b.db", "in use"), ("none/c.db", "Cannot write")):
            with pytest.raises(sb.InputError, match=message):
                agent.backup(tmp_path / name)
        other.close()
        with pytest.raises(sb.InputError, match="another agent's"):
            agent.backup(tmp_path / "b.db")
    with pytest.raises(sb.InputError, match="Use `save`"):
        sb.Agent().backup(tmp_path / "c.db")


def test_any_path_becomes_a_uri_that_sqlite_takes(tmp_path):
    assert (
        database.uri(PureWindowsPath(r"\\server\share\a b.db"), "mode=ro") == "file:////server/share/a%20b.db?mode=ro"
    )
    assert database.uri(PureWindowsPath(r"C:\a.db"), "mode=ro") == "file:///C:/a.db?mode=ro"
    sb.Agent.open(path := tmp_path / "50% é?#.db", ["a"]).close()
    with contextlib.closing(sqlite3.connect(database.uri(type(path)(f"/{path}"), "mode=ro"), uri=True)) as shared:
        assert shared.execute("SELECT count(*) FROM decisions").fetchone() == (0,)
    assert sb.inspect(path).decisions == 0


def test_a_copy_that_sqlite_made_of_an_open_database_is_not_warned_of(tmp_path, caplog):
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="uniform") as agent:
        decision = agent.decide()
        with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as source:
            source.backup(copy := sqlite3.connect(tmp_path / "copy.db"))
            copy.close()
    assert sb.inspect(tmp_path / "copy.db").pending == [decision.id] and not caplog.text


FORKING = """
agent = sb.Agent.open(sys.argv[1], ["a"], policy="uniform")
if not os.fork():
    print("forked", flush=True)
    sys.stdin.read()
os._exit(0)
"""


def test_a_forked_child_does_not_keep_a_dead_writers_lock(tmp_path):
    with python(FORKING, tmp_path / "a.db", stdin=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == "forked\n" and parent.wait() == 0
        with sb.Agent.open(tmp_path / "a.db") as agent:
            assert agent.decide().arm == "a"
