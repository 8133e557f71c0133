import contextlib
import pickle
import re

import numpy as np
import pytest
from support import COUPONS, SEGMENTS, shop

import sparsebandits as sb


def codes(agent):
    return [finding.code for finding in agent.health()]


@pytest.fixture(params=["in memory", "durable"])
def running(request, tmp_path):
    settings, rng = {"policy": "spike-slab", "seed": 0, "holdout": 0.1}, np.random.default_rng(0)
    is_durable = request.param == "durable"
    with (
        sb.Agent.open(tmp_path / "a.db", COUPONS, sync=False, **settings)
        if is_durable
        else sb.Agent(COUPONS, **settings) as agent
    ):
        shop(agent, 1500, rng, 50)
        assert codes(agent) == []
        yield agent, rng


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"paid": None}, "rewards-stopped"),
        ({"paid": 0.0}, "rewards-changed"),
        ({"paid": 100.0}, "rewards-changed"),
        ({"changed": lambda row: row | {"age": None}}, "feature-missing"),
        ({"changed": lambda row: row | {"age": "adult"}}, "feature-kind"),
        ({"changed": lambda row: row | {"age": 12 * row["age"]}}, "feature-range"),
        ({"changed": lambda row: row | {"age": 40.0}}, "feature-range"),
        ({"changed": lambda row: row | {"segment": row["segment"] + "s"}}, "feature-range"),
    ],
)
def test_a_fault_is_found_and_alone(running, change, code):
    agent, rng = running
    shop(agent, 300, rng, 50, **change)
    assert codes(agent) == [code] and bool(re.search('"(age|segment)"', agent.health()[0].message)) == code.startswith(
        "feature"
    )


def test_a_stop_is_over_once_rewards_come_again(running):
    agent, rng = running
    shop(agent, 500, rng, 50, paid=None)
    shop(agent, 300, rng, 50)
    assert codes(agent) == []


def test_a_trickle_of_rewards_is_slow(running):
    agent, _ = running
    for step in range(400):
        decision = agent.decide({"segment": SEGMENTS[step % 3], "age": 30.0 + step % 20})
        if step % 10 == 0:
            agent.reward(decision.id, step % 20 == 0)
    assert codes(agent) == ["rewards-slow"]


def test_refused_calls_and_conflicts_are_found(running):
    agent, rng = running
    for _ in range(20):
        with contextlib.suppress(sb.InputError):
            agent.decide({"age": object()})
    assert codes(agent) == ["calls-refused"] and '"age" holds a' in agent.health()[0].message
    agent.reward(shop(agent, 1000, rng, 10)[-1].id, 7)
    assert codes(agent) == ["conflicts"]


def test_a_full_disk_is_found_until_a_write_succeeds(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", COUPONS, policy="uniform") as agent:
        connection = agent._transactions.journal.connection
        connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(OSError, match="full"):
            agent.decide({"note": "long " * 50_000})
        assert codes(agent) == ["disk"]
        connection.execute("PRAGMA max_page_count = 100000")
        agent.decide()
        assert codes(agent) == []


@pytest.mark.parametrize("seed", range(3))
def test_late_sales_a_clock_and_rewards_in_bulk_are_healthy_until_the_feed_stops(seed):
    rng, due = np.random.default_rng(seed), {}
    agent = sb.Agent(COUPONS, "uniform", seed=seed)
    for step in range(7000):
        decision = agent.decide({"hour": step // 100 % 24, "count": step, "spend": rng.lognormal(0, 2)})
        if rng.random() < 0.1:
            due.setdefault((step + int(rng.exponential(100))) // 200, []).append(decision.id)
        if step % 200 == 199 and step < 5000:
            agent.reward_many(due.pop(step // 200, []), 1)
        assert step % 130 or step > 5000 or codes(agent) == []
    assert codes(agent) == codes(pickle.loads(pickle.dumps(agent))) == ["rewards-stopped"]


def test_an_agent_that_has_never_had_a_reward_says_so_after_a_day(clock):
    shop(agent := sb.Agent(COUPONS, "uniform"), 200, np.random.default_rng(0), paid=None)
    assert codes(agent) == []
    clock(3 * 86_400)
    assert agent.health() == [("rewards-stopped", "No reward has ever come, for 200 decisions in 3 days.")]


def test_batches_that_are_rewarded_at_a_steady_lag_are_healthy():
    agent, rng, sent = sb.Agent(COUPONS, "spike-slab", seed=0), np.random.default_rng(0), []
    for _ in range(50):
        sent.append(agent.decide_many(np.zeros((50, 1))).ids)
        if len(sent) > 10:
            agent.reward_many(sent.pop(0), rng.random(50))
        assert codes(agent) == []
