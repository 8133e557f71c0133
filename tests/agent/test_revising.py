"""Settling decisions, and rewards that conflict, are corrected, or are retracted."""

import datetime as dt

import numpy as np
import pytest
from support import LIVE_POLICIES, ROOT, drive, patient

import sparsebandits as sb

CONTEXT = {"x": 1.0, "noise": 0.0, "colour": "red"}

#: These have no model, or one that is random, stays committed, or cannot learn so small a problem.
UNFIT = ("uniform", "squarecb-bayesian", "estc", "squarecb-fsslr")


def means(agent):
    return {arm: found.mean for arm, found in agent.predict(CONTEXT).items()}


def spoil(agent, first, last):
    for step in range(first, last):
        context, right = patient(step)
        agent.reward((decision := agent.decide(context)).id, decision.arm != right)


@pytest.mark.parametrize(("default", "earned"), [("auto", 0), (None, 0), (-1, -1)])
def test_settled_decisions_earn_what_silence_does(tmp_path, clock, default, earned):
    with sb.Agent.open(path := tmp_path / "a.db", ["a"], default_reward=default) as agent:
        early = agent.decide_many([{}] * 40).ids
        clock(7200)
        late = agent.decide_many([{}] * 3).ids
        agent.reward(early[0], 1)
        assert (agent.settle(late[0]), agent.settle(late[:2]), agent.settle(before=dt.timedelta(hours=1))) == (1, 1, 39)
        assert agent.reward(early[1], 1) == "expired" and sb.Agent.load(path).pending() == [late[2]]
        assert agent.log()["reward"].to_list() == [1, *[earned] * 41, None]
        for arguments in ({}, {"ids": late, "before": 0}, {"ids": [late[2], "nobody"]}):
            with pytest.raises(sb.InputError):
                agent.settle(**arguments)
        assert agent.pending() == [late[2]]


def test_a_different_second_reward_is_logged_and_counted_but_not_learned(tmp_path):
    with sb.Agent.open(path := tmp_path / "a.db", ["a"]) as agent:
        one, two = agent.decide().id, agent.decide().id
        assert agent.reward_many([one, one, two, two], [1, 1, 0, 1]) == ["applied", "duplicate", "applied", "conflict"]
        before = means(agent)
        assert agent.reward(one, 5) == "conflict" and means(agent) == before and sb.inspect(path).conflicts == 2
    with sb.Agent.open(path) as agent:
        assert (agent.reward(one, 1), agent.reward(one, 0)) == ("duplicate", "conflict")
        assert agent.log().select("reward", "conflicts").rows() == [(1, 2), (0, 1)]


@pytest.mark.parametrize("policy", ["auto", "linucb"])
def test_corrected_rewards_are_as_if_the_first_had_never_been_sent(tmp_path, policy):
    terms = {"arms": ["a", "b"], "policy": policy, "seed": 0, "explore": 1.0, "sync": False}
    with sb.Agent.open(tmp_path / "right.db", **terms) as right, sb.Agent.open(tmp_path / "a.db", **terms) as agent:
        drive(right, 0, 300)
        spoil(agent, 0, 300)
        for id, reward in agent.log().select("id", "reward").rows():
            agent.correct(id, 1 - reward)
        killed = sb.Agent.load(tmp_path / "a.db")
        assert means(killed) == pytest.approx(means(agent)) and means(agent) == pytest.approx(means(right), abs=0.03)
        assert agent.log()["reward"].equals(right.log()["reward"]) and sb.inspect(killed).arms == sb.inspect(right).arms
        assert agent.reward(id, 1 - reward) == "duplicate"


def test_a_decision_that_waits_or_has_expired_can_be_corrected(tmp_path):
    with sb.Agent.open(path := tmp_path / "a.db", ["a"], expire_after=1) as agent:
        ids = [agent.decide().id for _ in range(4)]
        agent.correct(ids[0], 2)
        agent.correct(ids[3], 4)
        assert agent.log()["reward"].to_list() == [2, None, None, 4] and sb.inspect(path).arms["a"] == (4, 2, 3)


def test_only_a_durable_agent_can_unlearn():
    agent = sb.Agent(["a"])
    for call in (lambda: agent.correct(agent.decide().id, 1), lambda: agent.retract(dt.timedelta(days=1))):
        with pytest.raises(sb.InputError, match=r"Agent\.open"):
            call()


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("policy", [name for name in LIVE_POLICIES if name not in UNFIT])
def test_a_retraction_brings_back_what_was_known_even_of_pruned_rows(tmp_path, clock, policy, is_pruned):
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], policy=policy, seed=0, explore=1.0, sync=False) as agent:
        drive(agent, 0, 100)
        first = clock(60)
        drive(agent, 100, 200)
        before, began = means(agent), clock(60)
        spoil(agent, 200, 400)
        for moment in (first, began) * is_pruned:
            agent.prune(moment)
        agent.decide({"x": 0.5, "colour": "a new one"})
        assert means(agent) != pytest.approx(before, abs=0.15) and sb.Agent.load(path).log()["retracted"].sum() == 0
    with sb.Agent.open(path) as agent:
        assert agent.retract(since=began) == 200 == agent.log()["retracted"].sum() and agent.retract(since=began) == 0
        assert means(agent) == pytest.approx(before, abs=0.15)
        assert drive(sb.Agent.load(path), 400, 420) == drive(agent, 400, 420)


@pytest.mark.parametrize(
    ("settings", "arms"),
    [
        ({"features": ["x", "noise", "colour"], "budget": 2}, ["a", "b"]),
        ({"half_life": 500}, {"a": {"size": 1.0}, "b": {"size": -1.0}}),
    ],
    ids=["prices", "arms with features"],
)
def test_pages_are_relearned(tmp_path, clock, settings, arms):
    is_priced = "budget" in settings

    def work(steps, is_right):
        for context, right in map(patient, steps):
            for decision in agent.rank(None if is_priced else context, arms, read=context.get if is_priced else None):
                agent.reward(decision.id, (decision.arm == right) == is_right)

    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], seed=0, explore=0.5, sync=False, **settings) as agent:
        work(range(150), True)
        agent.prune(began := clock(60))
        work(range(150, 400), False)
        agent.retract(began)
        found = agent.predict(CONTEXT, arms)
        assert found["a"].mean > 0.75 and found["b"].mean < 0.25


def test_retracting_false_sales_takes_back_the_silence_of_their_time_too(tmp_path, clock):
    rng = np.random.default_rng(0)

    def trade(rates):
        for _ in range(30):
            made = agent.decide_many([CONTEXT] * 100)
            agent.reward_many([decision.id for decision in made if rng.random() < rates[decision.arm]], 1)
            clock(3600)

    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], seed=0, explore=0.5, sync=False) as agent:
        trade(true := {"a": 0.1, "b": 0.3})
        began = clock(0)
        trade({"a": 0.6, "b": 0.1})
        agent.retract(began)
        assert means(agent) == pytest.approx(true, abs=0.04)
        trade(true)
        assert means(agent) == pytest.approx(true, abs=0.04)


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_a_stored_agent_with_no_rule_gets_the_new_default(release):
    agent, rng = sb.Agent.load(ROOT / "tests" / "fixtures" / release / "agents" / "linucb.sb"), np.random.default_rng(0)
    for _ in range(40):
        made = agent.decide_many([{}] * 50, ["c", "d"])
        agent.reward_many([each.id for each in made if rng.random() < {"c": 0.1, "d": 0.3}[each.arm]], 1)
    assert sb.inspect(agent).silence == "zero" and agent.predict({}, ["d"])["d"].mean == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("combine", ["first", "sum"])
def test_retracting_a_late_delivery_takes_back_the_zeros_of_its_mailing(tmp_path, clock, combine):
    rng, true = np.random.default_rng(0), {"a": 0.2, "b": 0.3}
    terms = {"combine": combine, "expire_after": dt.timedelta(days=6), "explore": 0.5}
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], seed=0, sync=False, **terms) as agent:
        for amount in (1, 100, None):
            made = agent.decide_many([CONTEXT] * 3000)
            clock(2 * 86_400)
            if amount is None:
                break
            agent.reward_many(sold := [each.id for each in made if rng.random() < true[each.arm]], amount)
            assert amount == 1 or agent.retract(since=dt.timedelta(days=1)) == len(sold)
            clock(5 * 86_400)
        (moved := sb.Agent()).warm_start(agent.log()[:6000])
        for each in (agent, sb.Agent.load(tmp_path / "a.db"), moved):
            assert each.predict_many([CONTEXT], ["a", "b"]).row(0) == pytest.approx((0.2, 0.3), abs=0.035)
        for id in sold:
            agent.correct(id, 1)
        assert agent.log()[:6000]["retracted"].sum() == 0


@pytest.mark.parametrize(("combine", "left"), [("sum", 25), ("last", -5)])
@pytest.mark.parametrize("has_expired", [False, True])
def test_only_the_parts_that_came_in_the_span_are_retracted(tmp_path, clock, combine, left, has_expired):
    with sb.Agent.open(path := tmp_path / "a.db", ["a"], combine=combine, expire_after=dt.timedelta(days=1)) as agent:
        mixed, bad, good = agent.decide_many([{}] * 3).ids
        agent.reward_many([mixed, mixed, good], [30, -5, 7])
        began = clock(60)
        agent.reward_many([mixed, bad], 3000)
        clock(86_400 * has_expired)
        agent.pending()
        assert agent.retract(np.datetime64(dt.datetime.fromtimestamp(began))) == 2
        clock(86_400)
        for each in (sb.Agent.load(path), agent):
            assert each.log().filter(retracted=False)["reward"].to_list() == [left, 7]
            assert sb.inspect(each).arms["a"] == (3, 2, (left + 7) / 2)
