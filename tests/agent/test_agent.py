import datetime as dt
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from support import LIVE_POLICIES, PROBING, drive, patient

import sparsebandits as sb
from sparsebandits.models.gp import exact_gp
from sparsebandits.storage.archive import pack


def trained(policy="auto", **settings):
    agent = sb.Agent(["a", "b"], policy, seed=0, **settings)
    drive(agent, 0, 60)
    return agent


@pytest.mark.parametrize("policy", [p for p in LIVE_POLICIES if p not in ("lasso-bandit", "lints", "thompson")])
def test_the_first_decision_splits_evenly(policy):
    assert sb.Agent([1, 2, 3], policy).decide({"x": 1.0}).probabilities == pytest.approx({1: 1 / 3, 2: 1 / 3, 3: 1 / 3})


@pytest.mark.parametrize("policy", sorted(PROBING))
def test_a_probing_policy_is_refused(policy):
    with pytest.raises(sb.InputError, match=policy):
        sb.Agent(["a"], policy)


def test_order_and_types_of_values_do_not_matter():
    plain = {"n": 3, "x": 0.5, "gap": None, "c": "red"}
    forms = [
        {"c": np.str_("red"), "gap": pd.NA, "x": np.float32(0.5), "n": np.int64(3)},
        pd.Series({**plain, "gap": np.nan}),
        pl.DataFrame([plain]),
    ]
    states = []
    for form in [plain, *forms]:
        agent = sb.Agent(["a", "b"], seed=0)
        agent.reward(agent.decide(form).id, np.float32(1))
        drive(agent, 0, 20)
        states.append(agent.predict(form))
    assert all(state == states[0] for state in states)


def test_late_rewards_are_each_credited_to_their_own_decision():
    agent, rng = sb.Agent(policy={"type": "greedy", "ridge": 1}, seed=0), np.random.default_rng(0)
    offers, rewards = rng.normal(size=(49, 3, 4)), rng.normal(size=49)
    decisions = [agent.decide(arms=offer) for offer in offers]
    for late in rng.permutation(49):
        assert agent.reward(decisions[late].id, rewards[late]) == "applied"
    rows = offers[np.arange(49), [decision.arm for decision in decisions]]
    expected = np.linalg.solve(rows.T @ rows + np.eye(4), rows.T @ rewards)
    np.testing.assert_allclose([p.mean for p in agent.predict(arms=np.eye(4)).values()], expected)


def test_a_second_reward_says_so_and_a_foreign_id_is_an_error():
    agent, twin = trained(), trained()
    decision = agent.decide({"x": 1})
    twin.decide({"x": 1})
    assert agent.reward(decision.id, 1) == "applied"
    before = pack(agent._transactions.state)
    assert agent.reward(decision.id, True) == "duplicate" and pack(agent._transactions.state) == before
    predicted = agent.predict({"x": 1})
    assert agent.reward(decision.id, 0) == "conflict" and agent.predict({"x": 1}) == predicted
    with pytest.raises(sb.InputError, match="issued no decision"):
        twin.reward(decision.id, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda agent: agent.decide({"new": 1, "x": float("inf")}),
        lambda agent: agent.decide({"new": 1, "x": [[1]]}),
        lambda agent: agent.decide("text"),
        lambda agent: agent.decide({"new": 1}, arms=[]),
        lambda agent: agent.decide({"new": 1}, arms=["a", "a"]),
        lambda agent: agent.decide({"new": 1}, arms=[1.5]),
        lambda agent: agent.decide(arms=[[1, 2], [3]]),
        lambda agent: agent.decide(arms=np.array([[1, np.inf]])),
        lambda agent: agent.decide(arms=np.ones((2, 6000))),
        lambda agent: agent.decide_many([{"x": 1}, dict.fromkeys(range(5100), 1)]),
        lambda agent: agent.decide({}, request="made up"),
        lambda agent: agent.decide_many([{"new": 1}, {"x": object()}]),
        lambda agent: agent.reward(agent.pending()[0], float("nan")),
        lambda agent: agent.reward(agent.pending()[0], "1"),
        lambda agent: agent.reward(None, 1),
        lambda agent: agent.warm_start({"new": [1, 2], "arm": ["a", "b"], "reward": [1, "oops"]}),
    ],
)
def test_bad_input_changes_nothing(call):
    agent = trained("linucb")
    agent.decide({"x": 0})
    before = pack(agent._transactions.state)
    with pytest.raises(sb.InputError):
        call(agent)
    assert pack(agent._transactions.state) == before


def test_an_offer_lasts_one_call_and_an_absent_arm_keeps_what_it_learned():
    agent = sb.Agent(["a", "b"], "linucb")
    agent.reward(agent.decide({}, arms=["a"]).id, 1)
    before = agent.predict({})["a"]
    for _ in range(5):
        decision = agent.decide({}, arms=["b", "new"])
        agent.reward(decision.id, 1)
    assert set(decision.probabilities) == {"b", "new"} and set(agent.decide({}).probabilities) == {"a", "b"}
    assert agent.predict({})["a"] == before and before.mean > 0


def test_predicting_changes_nothing():
    looked_at, left = trained(), trained()
    predicted = looked_at.predict({"x": 2.0, "colour": "mauve", "new": 1}, ["a", "b", "c"])
    assert predicted["a"].mean > predicted["b"].mean and predicted["c"].uncertainty > predicted["a"].uncertainty
    assert drive(looked_at, 60, 90) == drive(left, 60, 90) and looked_at.relevance() == left.relevance()


@pytest.mark.parametrize("default", [None, -5.0])
def test_expiry_drops_or_pays_the_default(default):
    agent = sb.Agent(["a"], "greedy", expire_after=2, default_reward=default)
    first, second, _ = (agent.decide() for _ in range(3))
    assert (agent.predict()["a"].mean < 0) == (default is not None)
    assert [agent.reward(decision.id, 1) for decision in (first, first, second)] == [
        "expired",
        "expired",
        "applied",
    ]


def test_expiry_by_the_clock(monkeypatch):
    agent = sb.Agent(["a"], expire_after=dt.timedelta(hours=1))
    decision, later = agent.decide(), time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert agent.reward(decision.id, 1) == "expired"


def test_the_pending_set_is_bounded():
    agent = sb.Agent(["a"], max_pending=2)
    batch = agent.decide_many([{}] * 4)
    assert agent.reward(batch[0].id, 1) == "applied"  # a call closes none of its own
    last = agent.decide()
    assert agent.pending() == [batch[3].id, last.id] and agent.reward(batch[1].id, 1) == "expired"


def test_requests_are_independent_and_unread_features_are_ignored():
    names = list("abcdef")
    agent, twin = (sb.Agent([0, 1], features=names, budget=2, seed=0) for _ in range(2))
    with pytest.raises(sb.InputError, match="request"):
        agent.decide({"a": 1})
    for step in range(20):
        row = dict(zip(names, np.random.default_rng(step).normal(size=6), strict=True))
        for which, junk in ((agent, {}), (twin, dict.fromkeys(names, object()))):
            for wanted in reversed([which.request(), which.request()]):
                which.reward(which.decide(junk | {name: row[name] for name in wanted}, request=wanted).id, row["a"])
    assert agent.relevance() == twin.relevance() and len(wanted) == 2
    with pytest.raises(sb.InputError, match="not open"):
        twin.decide({}, request=wanted)


@pytest.mark.parametrize("policy", ["linucb", "fs-scb-bayesian", "fs-scb-random"])
def test_a_policy_that_cannot_keep_to_a_budget_is_refused_by_name(policy):
    with pytest.raises(sb.InputError, match=f'"{policy}" reads.*budget is 5'):
        sb.Agent(["a"], policy, features=20, budget=5)


def test_the_floor_is_spread_evenly():
    chances = trained(policy="spike-slab", explore=0.1).decide({"x": 3}).probabilities
    assert chances == pytest.approx({"a": 0.95, "b": 0.05})


@pytest.mark.parametrize("policy", ["auto", "linucb", "squarecb-bayesian", "sa-lasso"])
def test_a_half_life_follows_a_change(policy):
    spec = {"type": policy, "subset": 3} if "bayesian" in policy else policy
    agent, right = sb.Agent(["a", "b"], spec, seed=0, half_life=50), []
    for step in range(1300):
        context, best = patient(step)
        decision = agent.decide(context)
        right.append((decision.arm == best) == (step < 1000))
        agent.reward(decision.id, right[-1])
    assert np.mean(right[-100:]) > 0.75


def test_a_half_life_discounts_by_the_time_of_the_decision():
    agent = sb.Agent(policy={"type": "greedy", "ridge": 1}, half_life=8)
    first, *_ = (agent.decide(arms=[[1.0]]) for _ in range(9))
    agent.reward(first.id, 3)
    assert agent.predict(arms=[[1.0]])[0].mean == pytest.approx(0.5 * 3 / (0.5 + 1))


def test_warm_start_from_a_raw_frame():
    rows = [
        {**patient(step)[0], "dose": "ab"[step % 2], "ok": "ab"[step % 2] == patient(step)[1]} for step in range(200)
    ]
    agent = sb.Agent(["a", "b"], seed=0)
    agent.warm_start(pd.DataFrame(rows), arm="dose", reward="ok")
    assert [decision.arm for decision in agent.decide_many(pd.DataFrame({"x": [2, -2]}))] == ["a", "b"]
    assert next(iter(agent.relevance())) == "x"


def test_threads_share_an_agent_and_each_reward_counts_once():
    agent = sb.Agent(["a", "b"], seed=0)
    with ThreadPoolExecutor(4) as pool:
        ids = [decision.id for decision in pool.map(lambda step: agent.decide(patient(step)[0]), range(300))]
        statuses = list(pool.map(lambda id: agent.reward(id, 1.0), sorted(ids * 2)))
    assert len(set(ids)) == statuses.count("applied") == statuses.count("duplicate") == 300


@pytest.mark.parametrize("forms", [(np.array, scipy.sparse.csr_array), (scipy.sparse.csr_array, np.array)])
def test_dense_and_sparse_contexts_mean_the_same(forms):
    agent, rng = sb.Agent(["a"], {"type": "linucb", "ridge": 0.01}), np.random.default_rng(0)
    for row in rng.normal(size=(200, 1, 2)):
        agent.reward(agent.decide(forms[0](row)).id, 5 + row[0, 1])
    assert [agent.predict(form([[0.0, 2.0]]))["a"].mean for form in forms] == pytest.approx([7, 7], abs=0.3)


def test_a_matrix_cannot_lose_the_vector_that_it_counts_on_from():
    agent = sb.Agent()
    agent.decide([1, 2], arms=np.eye(3))
    with pytest.raises(sb.InputError, match="always or never"):
        agent.decide(arms=np.eye(3))


@pytest.mark.parametrize(
    "values", [("$1,200.00", "$300.00"), ("80%", "20%"), ("1,5", "0,5"), ("25/12/2024", "13/01/2020")]
)
def test_a_live_value_means_what_it_meant_in_the_warm_start(values):
    agent = sb.Agent(["a"], seed=0)
    agent.warm_start({"f": values * 30, "arm": ["a"] * 60, "reward": [1, 0] * 30})
    assert [agent.predict({"f": value})["a"].mean for value in values] == pytest.approx([1, 0], abs=0.05)


def test_slips_that_would_blind_the_agent_are_warned_of(caplog):
    agent = sb.Agent(["a"], features=["weight", "age"], budget=2)
    agent.decide({"wieght": 70, "age": 30}, request=agent.request())
    (agent := sb.Agent(["a"])).decide_many([{"Height": 1}, {"height": 1}])
    for n in range(20):
        agent.decide({"inr": str(n)})
    assert all(part in caplog.text for part in ('Did you mean "weight"', 'apart from "Height"', '"inr" comes as text'))


def test_a_batch_may_mix_rows_with_requests_and_without_but_not_repeat_one():
    agent = sb.Agent(["a", "b"], features=["x"])
    request = agent.request()
    with pytest.raises(sb.InputError, match="given twice"):
        agent.decide_many([{}] * 3, requests=[None, request, request])
    assert not agent.pending()
    assert len(agent.decide_many([{}] * 3, requests=[request, None, None])) == 3


@pytest.mark.parametrize(
    "offers", [[["a", "b"], ["c"]], [["x", "y"], ["y", "z"]], [[1, 2], [2, 3]], [("a", 1), ("b", 2)]]
)
def test_a_batch_takes_a_list_of_arms_for_each_row(offers):
    agent = sb.Agent(["a", "b", 1, 2, 3])
    assert [list(d.probabilities) for d in agent.decide_many([{}, {}], offers)] == [list(offer) for offer in offers]


def test_lists_of_arms_are_not_taken_for_features_nor_features_for_them():
    agent = sb.Agent(["a", "b"])
    for call in (lambda arms: agent.decide_many([{}] * 3, arms), lambda arms: agent.decide({}, arms)):
        with pytest.raises(sb.InputError, match="lists of"):
            call([["a", "b"], ["b", "a"]])
    assert [list(d.probabilities) for d in agent.decide_many([{}, {}], [[5, 6, 7], [7, 8, 9]])] == [[0, 1]] * 2


@pytest.fixture
def never_copied(monkeypatch):
    def refuse(*_):
        raise AssertionError("copied")

    return lambda agent: monkeypatch.setattr(type(agent._transactions.state.loop.policy), "__deepcopy__", refuse, False)


@pytest.mark.parametrize("policy", ["gp-ucb", {"type": "squarecb", "model": "gp"}], ids=str)
def test_a_full_gaussian_process_refuses_before_anything_changes(policy, monkeypatch, never_copied):
    monkeypatch.setattr(exact_gp, "MOST_ROWS", 5)
    agent = sb.Agent(["a"], policy, expire_after=1, default_reward=0)
    never_copied(agent)
    last = [agent.decide({"x": n}) for n in range(6)][-1]
    before = pack(agent._transactions.state)
    for call in (
        agent.decide,
        lambda: agent.reward(last.id, 1),
        lambda: agent.warm_start({"arm": ["a"], "reward": [1]}),
    ):
        with pytest.raises(sb.InputError, match="limited to 5"):
            call()
        assert pack(agent._transactions.state) == before


@pytest.mark.parametrize("policy", ["linucb", "subspace-gp", "squarecb-fsslr", "fs-scb-random", "sparse-ucb"])
def test_rows_that_are_too_wide_are_refused_without_copying_the_policy(policy, never_copied):
    agent, wide = sb.Agent(["a"], policy), {f"x{n}": 1.0 for n in range(13_000)}
    never_copied(agent)
    agent.warm_start({"x": [1], "arm": ["a"], "reward": [1]})
    before = pack(agent._transactions.state)
    with pytest.raises(sb.InputError, match="Too many columns"):
        agent.decide(wide)
    assert pack(agent._transactions.state) == before


class Fussy(sb.Policy):
    total = 0.0

    def decide(self, offer):
        return sb.Choice(np.full(offer.arms, 1 / offer.arms))

    def learn(self, example, reward):
        if reward < 0:
            raise sb.InputError("No losses.")
        self.total += reward


@pytest.mark.parametrize("durable", [False, True])
def test_a_plug_in_that_refuses_a_reward_leaves_no_half_of_a_call(tmp_path, durable):
    settings = {"arms": ["a"], "policy": Fussy(), "expire_after": 1, "default_reward": -1}
    with sb.Agent.open(tmp_path / "a.db", **settings) if durable else sb.Agent(**settings) as agent:
        first = agent.decide()
        for call in (agent.decide, lambda: agent.warm_start({"new": [1, 2], "arm": ["a", "a"], "reward": [1, -1]})):
            with pytest.raises(sb.InputError, match="No losses"):
                call()
        assert (
            agent.pending() == [first.id] and not agent.relevance() and agent._transactions.state.loop.policy.total == 0
        )
