"""Changing a running agent, combining rewards, and asking why."""

import datetime as dt

import numpy as np
import pytest
import scipy.sparse
from support import LIVE_POLICIES, drive, patient, stored

import sparsebandits as sb
from sparsebandits.storage.archive import pack


def packed(agent):
    return pack(agent._transactions.state)


@pytest.mark.parametrize(("combine", "total"), [("sum", 21.0), ("last", -10.0)])
def test_rewards_are_combined_until_the_decision_expires(tmp_path, combine, total):
    settings = {"combine": combine, "expire_after": 2, "default_reward": 0}
    with sb.Agent.open(path := tmp_path / "a.db", ["a"], **settings) as agent:
        bought, ignored = agent.decide(), agent.decide()
        assert [agent.reward(bought.id, reward) for reward in (1, 30)] == ["applied"] * 2
    with sb.Agent.open(path) as agent:
        assert agent.reward(bought.id, -10) == "applied"
        assert sb.Agent.load(path).log().select("reward", "reward_so_far").row(0) == (None, total)
        agent.decide_many([{}, {}])
        assert {agent.reward(decision.id, 5) for decision in (bought, ignored)} == {"expired"}
        assert agent.log().select("reward", "expired").rows()[:2] == [(total, False), (0, True)]
        assert (found := sb.inspect(path)).arms["a"] == (4, 2, total / 2) and found.expired == 1


def test_refunds_turn_the_agent_from_an_arm_that_only_looks_good():
    agent = sb.Agent(["flashy", "sound"], combine="sum", expire_after=3, seed=0)
    for _ in range(150):
        decision = agent.decide()
        for reward in (10, -9) if decision.arm == "flashy" else (4,):
            agent.reward(decision.id, reward)
    assert {arm: found.mean for arm, found in agent.predict().items()} == pytest.approx(
        {"flashy": 1, "sound": 4}, abs=0.3
    )
    with pytest.raises(sb.InputError, match="needs `expire_after`"):
        agent.configure(expire_after=None)


def test_changes_last_and_either_value_reopens(tmp_path):
    changes = {"explore": 0.5, "arms": ["a", 7], "half_life": 40, "expire_after": dt.timedelta(days=1)}
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], explore=0.1, seed=0) as agent:
        drive(agent, 0, 20)
        agent.configure(explore=0.3)
        agent.configure(**changes)
        drive(agent, 20, 40)
        assert drive(sb.Agent.load(path), 40, 50) == drive(agent, 40, 50)
    for given in ({}, changes, {"explore": 0.1, "arms": ["a", "b"], "half_life": None}):
        with sb.Agent.open(path, **given) as agent:
            chances = agent.decide({"x": 3}).probabilities
            assert list(chances) == ["a", 7] and min(chances.values()) >= 0.25
    with pytest.raises(sb.InputError, match=r"has explore=0.5, not 0.3.*configure"):
        sb.Agent.open(path, explore=0.3)


def test_a_new_expiry_frees_an_agent_that_is_full():
    agent = sb.Agent(["a"], max_pending=3)
    first, *_ = agent.decide_many([{}] * 3)
    agent.configure(expire_after=2, default_reward=0)
    agent.decide()
    assert agent.reward(first.id, 1) == "expired" and len(agent.pending()) == 2


def test_a_new_half_life_lets_the_past_go():
    wrong = {}
    for half_life in (None, 30):
        agent = sb.Agent(["a", "b"], "linucb", seed=0, explore=0.2)
        drive(agent, 0, 500)
        agent.configure(half_life=half_life)
        for step in range(200):
            decision = agent.decide(patient(step)[0])
            agent.reward(decision.id, decision.arm != patient(step)[1])
        found = agent.predict({"x": 1})
        wrong[half_life] = found["a"].mean > found["b"].mean
    assert wrong == {None: True, 30: False}


@pytest.mark.parametrize(
    ("policy", "changes", "message"),
    [
        ("auto", {"explore": 2}, "explore"),
        ("auto", {"explore": 0.5, "exlpore": 0.1}, "Did you mean"),
        ("auto", {"policy": "linucb"}, "cannot be changed"),
        ("auto", {"explore": 0.5, "default_reward": "zero"}, "default_reward"),
        ("auto", {"costs": {"x": 1}}, "no effect"),
        ("auto", {"costs": {"y": 1}, "budget": 1}, "Unknown feature"),
        ("linucb", {"explore": 0.5, "half_life": 9, "budget": 1}, "reads all 3 features"),
    ],
)
def test_a_bad_change_changes_nothing(policy, changes, message):
    agent = sb.Agent(["a", "b"], policy, features=["x", "noise", "colour"])
    drive(agent, 0, 10)
    before = packed(agent)
    with pytest.raises(sb.InputError, match=message):
        agent.configure(**changes)
    assert packed(agent) == before


def buy(agent, first, last):
    """The share of right decisions, and their mean and highest cost."""
    made = []
    for step in range(first, last):
        context, right = patient(step)
        decision = agent.decide(read=context.get)
        agent.reward(decision.id, decision.arm == right)
        made.append((decision.arm == right, decision.cost))
    return *np.mean(made, axis=0), np.max(made, axis=0)[1]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_prices_can_come_change_and_go_and_what_was_learned_stays(tmp_path, policy, seed):
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], policy=policy, seed=seed, explore=0) as agent:
        drive(agent, 0, 200)
        agent.configure(costs={"x": 2, "noise": 2, "colour": 2}, budget=2)
        right, _, most = buy(agent, 200, 300)
        assert right > 0.8 and most == 2
        request = agent.request()
        agent.configure(budget=1)
        assert agent.decide({"x": 1}, request=request).read == request.features and buy(agent, 300, 320)[2] == 0
        agent.configure(costs={"x": 1, "noise": 5, "colour": 5})
        right, _, most = buy(agent, 320, 420)
        assert right > 0.75 and most == 1
        assert buy(sb.Agent.load(path), 420, 440) == buy(agent, 420, 440)
        agent.configure(costs=None, budget=None)
        assert np.mean([arm == patient(step)[1] for step, (arm, _) in enumerate(drive(agent, 0, 100))]) > 0.85


def test_a_dearer_price_stops_the_buying():
    agent = sb.Agent(["a", "b"], costs={"x": 1, "noise": 1}, reward_per_cost=0.01, seed=0)
    buy(agent, 0, 200)
    assert buy(agent, 200, 250)[1] > 0.9
    agent.configure(reward_per_cost=2)
    assert buy(agent, 250, 350)[1] < 0.1


def test_an_agent_from_format_1_can_be_changed_ranked_and_explained(tmp_path):
    path, _ = stored("v1", "requests", tmp_path)
    assert sum(period["decisions"] for period in sb.inspect(path).history) == sb.inspect(path).decisions
    with sb.Agent.open(path) as agent:
        assert agent.explain({"x": 2})["a"]["x"] > 1
        agent.configure(budget=1, explore=0.5)
        assert sum(decision.cost for decision in agent.rank(read=lambda name: 1.0)) <= 1


def taught(policy, reward, rows=600, seed=0, **settings):
    rng, agent = np.random.default_rng(seed), sb.Agent(["a", "b"], policy, seed=seed, **settings)
    x, y, junk = (rng.permutation(np.linspace(-2, 2, rows)) for _ in range(3))
    table = {"x": x + 10, "y": y, "junk": junk, "town": np.resize(["p", "q", "r", "s"], rows)}
    played = rng.choice(["a", "b"], rows)
    agent.warm_start(table | {"arm": played, "reward": (played == "a") * reward(x, y, table["town"] == "p")})
    return agent


@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
def test_a_linear_effect_is_the_weight_times_the_distance_from_the_mean(policy):
    agent = taught(policy, lambda x, y, is_p: 2 * x - y + 4 * is_p)
    agent.predict()  # some models are widened at their first use
    before, found = packed(agent), agent.explain({"x": 11.5, "y": 1, "junk": 2, "town": "p", "new": 3})
    assert found["a"] == pytest.approx({"x": 3, "town": 3, "y": -1, "junk": 0, "new": 0}, abs=0.5)
    assert list(found["a"])[2] == "y" and max(map(abs, found["b"].values())) < 0.2 and packed(agent) == before


@pytest.mark.parametrize("seed", range(2))
def test_curves_and_interactions_are_explained(seed):
    """At its mean a squared feature is furthest from its usual effect, where a slope would say nothing."""
    curved = taught("auto", lambda x, y, _: x**2, 1500, seed).explain({"x": 10, "y": 0, "junk": 1, "town": "q"})
    assert curved["a"] == pytest.approx({"x": -4 / 3, "y": 0, "junk": 0, "town": 0}, abs=0.3)
    crossed = taught("auto", lambda x, y, _: x * y, 1500, seed).explain({"x": 11, "y": -1.5, "junk": 1, "town": "q"})
    assert crossed["a"] == pytest.approx({"x": -1.5, "y": -1.5, "junk": 0, "town": 0}, abs=0.45)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, "items", "remembered"])
def test_features_of_arms_are_explained(form):
    def offer(rows):
        return form(rows) if callable(form) else {n: dict(enumerate(row)) for n, row in enumerate(rows.tolist())}

    agent, rng = sb.Agent(policy="spike-slab", seed=0, explore=1), np.random.default_rng(0)
    for rows in rng.normal(size=(300, 2, 3)):
        decision = agent.decide(arms=offer(rows))
        agent.reward(decision.id, 3 * rows[decision.arm, 1])
    found = agent.explain(arms=[0, 1] if form == "remembered" else offer(rows))
    for arm in (0, 1):
        assert found[arm] == pytest.approx({0: 0, 1: 3 * rows[arm, 1], 2: 0}, abs=0.5)


def test_under_prices_only_what_is_given_is_explained():
    agent = taught("auto", lambda x, y, _: 2 * x - y, features=["x", "y", "junk", "town"], budget=3)
    assert agent.explain({"x": 11})["a"] == pytest.approx({"x": 2}, abs=0.4)


@pytest.mark.parametrize("policy", LIVE_POLICIES)
def test_every_policy_with_a_model_explains_from_the_start(policy):
    agent = sb.Agent(["a", "b"], policy)
    if policy == "uniform":
        with pytest.raises(sb.InputError, match="no model"):
            agent.explain({"x": 1})
        return
    assert agent.explain({"x": 1}) == {"a": {"x": 0}, "b": {"x": 0}}
    drive(agent, 0, 20)
    assert set(agent.explain(patient(0)[0])["b"]) == {"x", "noise", "colour"}
