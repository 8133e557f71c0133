"""No limit is ever passed, and what is logged under one is true."""

import datetime as dt
import signal
import threading

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import python

import sparsebandits as sb

ARMS, COSTS = ["small", "medium", "large"], {"small": 1, "medium": 4, "large": 15}
PRICES = {"x": 6, "y": 3, "free": 0}
CALLS = st.lists(st.sampled_from(["one", "batch", "rows", "page", "featured"]), min_size=1, max_size=12)


def called(agent, kind, rng):
    if kind == "one":
        return [agent.decide({"x": rng.normal()}, unit=int(rng.integers(20)))]
    if kind == "page":
        return agent.rank({"x": rng.normal()}, top=2)
    if kind == "featured":
        return [agent.decide({"x": rng.normal()}, {arm: {"size": size} for size, arm in enumerate(ARMS)})]
    rows = [{"x": x, "who": int(rng.integers(20))} for x in rng.normal(size=rng.integers(1, 60)).tolist()]
    offers = [ARMS[: rng.integers(1, 4)] for _ in rows] if kind == "rows" else None
    return list(agent.decide_many(rows, offers, unit="who"))


@settings(max_examples=30)
@given(CALLS, st.sampled_from(["auto", "linucb", "uniform"]), st.sampled_from([1, 2.5, 6]), st.booleans())
def test_no_call_of_any_kind_passes_a_cap_or_the_money(kinds, policy, spend, is_designed):
    design = {"holdout": 0.3, "baseline": "large", "sticky": True, "explore": 0.5} if is_designed else {}
    agent = sb.Agent(ARMS, policy, seed=0, caps={"medium": 0.2}, arm_costs=COSTS, spend=spend, **design)
    rng, made = np.random.default_rng(0), []
    for kind in kinds:
        made += (new := called(agent, kind, rng))
        agent.reward_many([one.id for one in new], [COSTS[one.arm] + rng.normal() for one in new])
        assert sum(one.arm == "medium" for one in made) <= 0.2 * len(made) + 1e-9
        assert agent.spending().spent == sum(one.cost for one in made) <= spend * len(made)
        assert all(one.cost == COSTS[one.arm] and one.probability > 0 for one in new)
        assert [sum(one.probabilities.values()) for one in new] == pytest.approx([1] * len(new))
    assert agent.spending().allowed == pytest.approx(spend * len(made))


def test_a_withheld_arm_has_probability_0_and_the_same_id_gets_the_same_answer_after_a_kill(tmp_path):
    agent = sb.Agent.open(tmp_path / "a.db", ARMS, arm_costs=COSTS, spend=2, seed=0)
    first, rows = agent.decide(id="first"), pl.DataFrame({"id": range(40), "x": 0.0})
    sends = agent.decide_many(rows, id="id")
    assert first.probabilities == {"small": 1, "medium": 0, "large": 0} and sends.ids == [*map(str, range(40))]
    assert all(list(send.probabilities) == ARMS for send in sends)
    copy = sb.Agent.load(tmp_path / "a.db")
    assert copy.decide(id="first") == first and copy.decide_many(rows, id="id") == sends
    assert copy.spending() == agent.spending() and agent.log()["cost"].sum() == agent.spending().spent
    assert copy.decide_many(rows).arms == agent.decide_many(rows).arms


@pytest.mark.parametrize("batch", [1, 50])
def test_weights_by_the_logged_probabilities_count_each_arm_once_where_it_was_allowed(batch):
    gaps = []
    for seed in range(6):
        agent = sb.Agent(ARMS, "spike-slab", seed=seed, caps={"large": 0.15}, explore=0.4, holdout=0.1)
        for _ in range(1000 // batch):
            sends = agent.decide_many(np.zeros((batch, 1)))
            agent.reward_many(sends.ids, [one.arm == "large" for one in sends])
            gaps += [(one.arm == "large") / one.probability - 1 for one in sends if one.probabilities["large"]]
    assert len(gaps) > 1000 and abs(np.mean(gaps)) < 3 * np.std(gaps) / len(gaps) ** 0.5


@pytest.mark.parametrize("period", [None, "month"])
def test_open_requests_hold_their_money_whichever_are_decided(period):
    spend = 300 if period else 5
    agent = sb.Agent(ARMS, costs=PRICES, arm_costs={"large": 15}, spend=spend, spend_period=period, seed=0)
    rng, made, opened = np.random.default_rng(0), [], []
    for _ in range(40):
        opened += [agent.request() for _ in range(rng.integers(8))]
        opened.sort(key=lambda request: sum(map(PRICES.get, request)))
        for request in [opened.pop() for _ in range(min(rng.integers(6), len(opened)))]:
            made.append(agent.decide(dict.fromkeys(request, rng.normal()), request=request))
            agent.reward(made[-1].id, rng.normal())
            assert sum(one.cost for one in made) <= spend * (1 if period else len(made))
        asked = sum(PRICES[name] for request in opened for name in request)
        assert agent.spending().spent == pytest.approx(asked + sum(one.cost for one in made))
        assert agent.spending().spent <= (300 if period else 5 * (len(made) + len(opened)))
    assert {"x", "y"} <= {name for one in made for name in one.read}


def test_callers_who_read_at_once_cannot_spend_the_same_money():
    agent, paid = sb.Agent(["a", "b"], costs={"x": 4}, spend=10, spend_period="month", seed=0), []
    barrier = threading.Barrier(8)

    def look_up(name):
        paid.append(4)
        barrier.wait(10)

    def call():
        if not agent.decide(read=look_up).read:
            barrier.wait(10)

    threads = [threading.Thread(target=call) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert 0 < sum(paid) <= 10 and agent.spending().spent == sum(paid)


def test_what_was_read_before_a_kill_or_a_failure_stays_spent(tmp_path):
    code = """import os
agent = sb.Agent.open(sys.argv[1], ["a", "b"], costs={"x": 4}, spend=4, seed=0)
while True:
    agent.decide(read=lambda name: os.kill(os.getpid(), 9))"""
    with python(code, tmp_path / "a.db") as child:
        assert child.wait() == -signal.SIGKILL
    with sb.Agent.open(tmp_path / "a.db") as agent:
        assert agent.spending().spent == 4
        with pytest.raises(ZeroDivisionError):
            for _ in range(100):
                agent.decide(read=lambda name: 1 / 0)
        assert agent.spending().spent == 8 <= agent.spending().allowed


def test_a_step_that_is_not_answered_is_paid_back():
    agent = sb.Agent(["a", "b"], costs={"x": 4}, spend=4, seed=0)
    while not (request := agent.request(stepwise=True)):
        agent.decide(request=request)
    assert agent.spending().spent == 4 and agent.decide(request=request).cost == 0 == agent.spending().spent


def test_a_period_that_has_run_out_refuses_whole_calls_and_the_next_begins_afresh(clock):
    agent = sb.Agent(ARMS, arm_costs=COSTS, spend=20, spend_period=dt.timedelta(hours=1), seed=0)
    agent.decide_many(np.zeros((15, 1)))
    before = agent.spending(), agent.pending()
    with pytest.raises(sb.InputError, match=r"`spend` does not leave enough for these 6 decisions"):
        agent.decide_many(np.zeros((6, 1)))
    assert (agent.spending(), agent.pending()) == before and before[0][:2] == (15, 20)
    clock(600)
    assert [finding.code for finding in agent.health()] == ["money-out"]
    agent.configure(spend=15)
    with pytest.raises(sb.InputError, match="the cheapest arm on offer costs 1"):
        agent.decide()
    clock(3601)
    assert agent.spending()[:2] == (0, 15) and agent.decide().cost == 1 and agent.health() == []


def test_an_offer_of_capped_arms_alone_is_refused_once_they_are_used_up():
    agent = sb.Agent(caps={"a": 0.5, "b": 0.25}, seed=0)
    with pytest.raises(sb.InputError, match='reached its cap: "a", "b"'):
        agent.decide(arms=["a", "b"])
    agent.decide_many(np.zeros((10, 1)), ["c"])
    assert len(agent.decide_many(np.zeros((10, 1)), ["a", "b"])) == 10
    with pytest.raises(sb.InputError, match="reached its cap"):
        agent.decide_many(np.zeros((30, 1)), ["a", "b"])
    assert len(agent.pending()) == 20 and agent.decide(arms=np.eye(2)).cost == 0


def test_a_total_that_is_lowered_below_what_is_spent_still_allows_a_free_arm():
    agent = sb.Agent(["free", "dear"], "uniform", arm_costs={"dear": 1}, spend=3000, spend_period="month", seed=0)
    assert agent.decide_many(np.zeros((300, 1))).arms.count("dear") > 10
    agent.configure(spend=5)
    assert {agent.decide().arm, *agent.decide_many(np.zeros((50, 1))).arms} == {"free"}


def test_a_page_that_must_be_shorter_keeps_an_arm_that_is_allowed():
    agent = sb.Agent(["a", "b"], caps={"b": 0.5}, arm_costs={"a": 5, "b": 5}, spend=7, spend_period="day", seed=0)
    assert [decision.arm for decision in agent.rank(top=2)] == ["a"]


def test_a_cap_that_is_tightened_counts_afresh():
    agent = sb.Agent([0, 1], "uniform", caps={"1": 0.9}, seed=0)
    agent.decide_many(np.zeros((1000, 1)))
    agent.configure(caps={1: 0.05})
    assert 0 < sum(agent.decide_many(np.zeros((200, 1))).arms) <= 10 and agent.spending().shares[1] <= 0.05
    agent.configure(caps=None)
    assert sum(agent.decide_many(np.zeros((200, 1))).arms) > 70


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"costs": COSTS}, "are arms. Give those as `arm_costs`"),
        ({"costs": COSTS, "spend": 4}, "`arm_costs`"),
        ({"costs": COSTS, "reward_per_cost": 0.1}, "`arm_costs`"),
        ({"spend": 4}, "`spend` needs `features`.*`arm_costs`"),
        ({"caps": {"larg": 0.1}}, 'Did you mean "large"'),
        ({"caps": {"large": 10}}, "less than or equal to 1"),
        ({"caps": 0.1}, "must map arms to shares"),
        ({"caps": dict.fromkeys(ARMS, 0.5)}, "Leave one arm uncapped"),
        ({"arm_costs": {"large": -1}, "spend": 1}, "greater than or equal to 0"),
        ({"arm_costs": COSTS, "spend": 0.5}, "cheapest uncapped arm costs 1"),
        ({"arm_costs": COSTS, "spend_period": "month"}, "needs `spend`"),
        ({"arm_costs": COSTS, "spend": 9, "spend_period": "year"}, '"month" or a timedelta'),
        ({"costs": PRICES, "spend": 4, "policy": "linucb"}, "cannot keep to `spend`"),
    ],
)
def test_bad_limits_are_refused_with_their_cause(settings, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.Agent(ARMS, **settings)
    agent = sb.Agent(ARMS, settings.get("policy", "auto"))
    with pytest.raises(sb.InputError, match=cause):
        agent.configure(**{key: value for key, value in settings.items() if key != "policy"})
    assert agent.decide().cost == 0
