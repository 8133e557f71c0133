"""The log as a frame: moving to another policy, erasing a person, pruning, and history."""

import datetime as dt
import json
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import command, drive, patient, stored

import sparsebandits as sb
from sparsebandits.agent.logs.frame import entries_in
from sparsebandits.files.tables import read_table

SHAPES = {
    "record": lambda rows: ({"x": rows[0, 0], "cost": "ab"[int(rows[0, 1] > 0)], "tags": {"u", "v"}}, ["a", 7, "7"]),
    "vector": lambda rows: (rows[0], [1, 2, 3]),
    "items": lambda rows: ({"x": rows[0, 0]}, {n: {"price": rows[n, 1]} for n in range(3)}),
    "matrix": lambda rows: (rows[0], rows),
    "sparse": lambda rows: (scipy.sparse.csr_array(rows[:1]), ["a", "b", "c"]),
}


def played(path, shape, rounds=150, **options):
    """The first arm on offer pays by the first number, and the others do not."""
    agent = sb.Agent.open(path, policy="uniform", seed=0, **options)
    for rows in np.random.default_rng(0).normal(size=(rounds, 3, 2)):
        for decision in agent.rank(*SHAPES[shape](rows), top=2):
            position = list(SHAPES[shape](rows)[1]).index(decision.arm) if shape != "matrix" else decision.arm
            agent.reward(decision.id, rows[position, 1] if shape == "matrix" else rows[0, 0] * (position == 0))
    agent.decide(*SHAPES[shape](rows))
    return agent


@pytest.mark.parametrize("shape", SHAPES)
def test_a_log_is_taken_whole_in_every_shape(tmp_path, shape):
    with played(tmp_path / "old.db", shape) as old:
        (log := old.log()).write_parquet(tmp_path / "log.parquet")
    assert len(log) == 301 and log["reward"].null_count() == 1
    judged = [sb.evaluate(source, policies=["spike-slab"]).estimates for source in (tmp_path / "old.db", log)]
    for of_file, of_frame in zip(*(estimates.rows() for estimates in judged), strict=True):
        assert of_file == pytest.approx(of_frame, abs=0.02)

    probe = SHAPES[shape](np.array([[1.0, 1.0], [0, 0], [0, 0]]))
    with sb.Agent.open(tmp_path / "new.db", policy="spike-slab") as new:
        new.warm_start(tmp_path / "log.parquet")
        assert [found.mean for found in new.predict(*probe).values()] == pytest.approx([1, 0, 0], abs=0.25)
        assert sb.Agent.load(tmp_path / "new.db").predict(*probe) == new.predict(*probe)
        (third := sb.Agent(policy="spike-slab")).warm_start(again := new.log())
    assert again.select("reward", "slot").equals(log.select("reward", "slot").drop_nulls())
    assert [found.mean for found in third.predict(*probe).values()] == pytest.approx([1, 0, 0], abs=0.25)


def test_a_log_reads_the_same_from_csv(tmp_path):
    with played(tmp_path / "a.db", "items", 60) as agent:
        (log := agent.log()).write_csv(tmp_path / "log.csv")
    assert_frame_equal(*(sb.evaluate(source, drop=["price"]).estimates for source in (log, tmp_path / "log.csv")))


def test_text_stays_text_through_csv_and_overlapping_logs_count_once(tmp_path, caplog):
    contexts = [{"v": v, "town": town, "n": 2.5, "ok": True} for v, town in (("1.10", "Ely"), ("1.1", "NA"))]
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="uniform") as agent:
        made, early = agent.decide_many(contexts), agent.log()
        assert [agent.reward(decision.id, 1) for decision in made] == ["applied"] * 2
        pl.concat([agent.log(), early]).write_csv(tmp_path / "log.csv")
    for source in (tmp_path / "log.csv", pd.read_csv(tmp_path / "log.csv", dtype={"v": str}, keep_default_na=False)):
        entries = entries_in(read_table(source), "reward")[0]
        assert [(entry.offered()[0].context, entry.reward) for entry in entries] == [(c, 1) for c in contexts]
    assert "2 rows that repeat" in caplog.text
    sb.Agent().warm_start(pd.read_csv(tmp_path / "log.csv"))
    with pytest.raises(sb.InputError, match='without its "offer"'):
        sb.Agent().warm_start(early.drop("offer"))


def test_an_idle_agents_log_shows_what_has_expired(tmp_path):
    rule = {"combine": "sum", "expire_after": dt.timedelta(hours=1), "default_reward": 0}
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="uniform", **rule) as agent:
        agent.reward(agent.decide_many([{}, {}])[0].id, 3)
        agent.configure(expire_after=dt.timedelta(microseconds=1))
    found = sb.Agent.load(tmp_path / "a.db").log().select("reward", "reward_so_far", "expired")
    assert found.rows() == [(3, None, False), (0, None, True)]


NAMES = st.sampled_from(["x", "X", 0, "0", "reward", "context.reward", "offer", "*", "^a$", "", "a.b"])
ATOMS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1e9, 1e9) | st.text(max_size=4)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(NAMES, ATOMS | st.lists(ATOMS, max_size=2), max_size=4), min_size=1, max_size=4))
def test_any_context_comes_back_from_the_frame_as_it_was_logged(tmp_path_factory, contexts):
    with sb.Agent.open(tmp_path_factory.mktemp("log") / "a.db", ["a"], policy="uniform") as agent:
        agent.decide_many(contexts)
        entries, _ = entries_in(read_table(agent.log()), "reward")
    found = [entry.offered()[0].context for entry in entries]
    assert found == [{name: cell for name, cell in context.items() if cell is not None} for context in contexts]


def test_what_was_unread_stays_unread_and_costs_are_logged(tmp_path):
    prices = {"costs": {"x": 2, "noise": 3, "colour": 0}, "budget": 3}
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], seed=0, **prices) as agent:
        made = []
        for step in range(150):
            made.append(decision := agent.decide({"ward": step % 2}, read=patient(step)[0].get))
            agent.reward(decision.id, decision.arm == patient(step)[1])
        log = agent.log()
    assert log.select("id", "cost").rows() == [(decision.id, decision.cost) for decision in made]
    assert list(map(json.loads, log["bought"])) == [list(decision.read) for decision in made]
    for policy, terms in (("auto", prices), ("spike-slab", prices), ("auto", {})):
        (new := sb.Agent(["a", "b"], policy, **terms)).warm_start(log)
        assert new.predict({"x": 1.5})["a"].mean > 0.75 and new.relevance()["x"] > 0.9
        assert not terms or new.decide(read=patient(0)[0].get).cost <= 3


def test_a_damaged_log_is_refused_by_its_row(tmp_path):
    with played(tmp_path / "a.db", "record", 3) as agent:
        log = agent.log()
    for column, cell, message in (
        ("offer", "{", "not as `log"),
        ("offer", log["offer"][2].replace('"version":2', '"version":9'), "newer"),
        ("arm", "z", "not the one"),
        ("probability", 0.0, "above 0"),
        ("x", float("inf"), "within"),
    ):
        with pytest.raises(sb.InputError, match=f"row 3: .*{message}"):
            sb.Agent().warm_start(log.with_columns(log[column].clone().scatter(2, cell)))
    with pytest.raises(sb.InputError, match="keeps a log"):
        sb.Agent().log()
    with sb.Agent.open(tmp_path / "empty.db") as agent:
        assert agent.log().is_empty() and "probability" in agent.log().columns


def test_an_agent_from_format_1_moves_to_auto_and_its_file_is_left_alone(tmp_path):
    path, _ = stored("v1", "requests", tmp_path)
    before, old = path.read_bytes(), sb.Agent.load(path)
    (new := sb.Agent(["a", "b"], costs={"x": 1, "extra": 1, "u": 1, "v": 2, "w": 0}, budget=2)).warm_start(old.log())
    assert new.predict({"x": 1})["a"].mean == pytest.approx(1, abs=0.3) and path.read_bytes() == before


def test_a_person_is_erased_by_a_new_file_from_the_filtered_log(tmp_path):
    traces = [b"zelda@example.org", b"rare-illness", b"73.125519"]
    zelda = {"email": traces[0].decode(), "notes": [traces[1].decode()], "x": float(traces[2])}
    with sb.Agent.open(tmp_path / "old.db", ["a", "b"], features=["x"]) as old:
        old.warm_start([zelda | {"arm": "a", "reward": 1}, {"email": "b@example.org", "x": 1, "arm": "b", "reward": 0}])
        old.request(zelda)
        for decision in old.rank(zelda):
            old.reward(decision.id, 1)
        drive(old, 0, 100)
        log = old.log()
    with sb.Agent.open(tmp_path / "new.db", ["a", "b"]) as new:
        new.warm_start(log.filter(pl.col("email").ne_missing(zelda["email"])))
        assert len(new.log()) == 101 and new.predict({"x": 1})["a"].mean > 0.7
    assert all(trace in (tmp_path / "old.db").read_bytes() for trace in traces)
    assert not any(trace in file.read_bytes() for trace in traces for file in tmp_path.glob("new.db*"))


def test_pruning_keeps_what_was_learned_and_what_is_open(tmp_path):
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], policy="linucb", features=["x", "noise"]) as agent:
        agent.warm_start({"x": [1, 2], "arm": ["a", "b"], "reward": [1, 0]})
        half, request = agent.rank({"x": 1}), agent.request({"x": 5})
        agent.reward(half[0].id, 1)
        for step in range(1200):
            agent.reward(agent.decide({"x": step % 7, "noise": f"{'bulk' * 500}"}).id, step % 2)
        agent.backup(tmp_path / "copy.db")
        moment = dt.datetime.now()
        drive(agent, 0, 5)
        believed, size = agent.predict({"x": 1}), (tmp_path / "copy.db").stat().st_size
        assert agent.prune(dt.timedelta(days=1)) == 0 and agent.prune(before=moment) == 1202
        assert len(agent.log()) == 5 and sum(file.stat().st_size for file in tmp_path.glob("a.db*")) < size / 3
        assert sb.Agent.load(path).predict({"x": 1}) == believed == agent.predict({"x": 1})
        assert agent.reward(half[0].id, 1) == "duplicate" and agent.reward(half[1].id, 1) == "applied"
        assert sb.Agent.load(path).predict({"x": 1}) == agent.predict({"x": 1}) != believed
        assert agent.prune(time.time() + 1) == 5 and sb.inspect(path).decisions == 1207
        agent.decide(request=request)
        agent.backup(tmp_path / "copy.db")
        for slip in ("last week", 90, time.time() * 1000, dt.timedelta(days=-1)):
            with pytest.raises(sb.InputError, match="before"):
                agent.prune(slip)


def test_pruning_beside_other_calls_loses_none_of_them(tmp_path):
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], policy="linucb", seed=0) as agent:
        (thread := threading.Thread(target=drive, args=(agent, 0, 600))).start()
        dropped = 0
        while thread.is_alive():
            dropped += agent.prune(time.time() + 1)
            sb.inspect(path)
        assert dropped + len(agent.log()) == 600
        assert sb.Agent.load(path).predict({"x": 1}) == agent.predict({"x": 1})


def test_history_follows_reward_shares_and_spending(tmp_path):
    hostile = "<script>alert(1)</script>"
    with sb.Agent.open(path := tmp_path / "a.db", [hostile], policy="linucb", costs={"x": 2}, budget=5) as agent:
        for step in range(100):
            if step == 48:
                agent.configure(arms=[7], costs={"x": 3})
            agent.reward(agent.decide(read=lambda name: 1).id, step)
        history = sb.inspect(path).history
    assert [period["first"] for period in history] == list(range(1, 101, 4))
    assert [(p["mean_reward"], p["mean_cost"], p["shares"]) for p in history[11:13]] == [
        (45.5, 2, {hostile: 1}),
        (49.5, 3, {7: 1}),
    ]
    shown = json.loads(command("inspect", path, "--json", "--out", tmp_path / "out").stdout)
    assert shown["history"][12]["shares"] == [{"arm": 7, "share": 1}] and shown["rewarded"] == 100
    page = (tmp_path / "out" / "report.html").read_text()
    assert (
        page.partition(">Over time</h2>")[2].count("<polyline") == 4 and "<script" not in page and "&lt;script" in page
    )
    assert "mean cost" in str(sb.inspect(path))


def test_a_warm_start_from_a_database_is_one_from_its_log(tmp_path):
    rng = np.random.default_rng(0)
    with sb.Agent.open(tmp_path / "old.db", ["a", "b"], seed=0) as old:
        old.warm_start({"x": [0.5, -0.5], "noise": [1, 2], "arm": ["a", "b"], "reward": [0.5, 0.5]})
        for x, noise in rng.normal(size=(80, 2)).tolist():
            decision = old.decide({"x": x, "noise": noise})
            old.reward(decision.id, x if decision.arm == "a" else -x)
        agents = [sb.Agent(["a", "b"], seed=1) for _ in range(2)]
        agents[0].warm_start(tmp_path / "old.db", drop="noise")
        agents[1].warm_start(old.log(), drop=["noise", "made_at"])
    assert agents[0].predict({"x": 1}) == agents[1].predict({"x": 1})
    assert agents[0].predict({"x": 1})["a"].mean == pytest.approx(1, abs=0.1)
    assert list(agents[0].relevance()) == ["x"]


def test_what_is_dropped_from_a_log_is_neither_read_nor_learned(tmp_path):
    with sb.Agent.open(tmp_path / "old.db", ["a", "b"], policy="linucb", seed=0) as old:
        for x, cost in np.random.default_rng(0).normal(size=(40, 2)).tolist():
            old.reward(old.decide({"x": x, "Cost": cost}).id, cost)
        log = old.log()
    agent = sb.Agent(["a", "b"], "linucb")
    agent.warm_start(log.with_columns(ratio=pl.col("x") / 0), drop=["ratio", "cost"])
    assert list(agent.relevance()) == ["x"]
    dropped, without = (
        sb.evaluate(log, drop="cost", policies="linucb"),
        sb.evaluate(log.drop("Cost"), policies="linucb"),
    )
    assert dropped.estimates.equals(without.estimates)


def test_a_log_that_is_wider_than_the_priced_features_is_refused(tmp_path):
    with sb.Agent.open(tmp_path / "old.db", policy="linucb") as old:
        old.reward(old.decide([1.0, 2.0], np.eye(2)).id, 1)
        with pytest.raises(sb.InputError, match="has 3 features"):
            sb.Agent(features=3, budget=3).warm_start(old.log())
