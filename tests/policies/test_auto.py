"""What `auto` adds to `spike-slab`. Each statistical claim must hold on every seed."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from support import outcome, python

import sparsebandits as sb
from sparsebandits.models.sparse import recent_rows
from sparsebandits.policies import experts

seeds = pytest.mark.parametrize("seed", range(3))


def played(agent, rounds, seed, means_of, noise=0.1, features=6, budget=False):
    """The regret of each round, where `means_of` gives the arms' means at a standard normal context."""
    rng, regrets = np.random.default_rng(seed), []
    for x in rng.normal(size=(rounds, features)):
        decision, means = agent.decide(x, request=agent.request() if budget else None), np.array(means_of(x))
        mean = means[decision.arm]
        agent.reward(decision.id, rng.random() < mean if noise is None else mean + noise * rng.normal())
        regrets.append(means.max() - mean)
    return np.array(regrets)


def saddle(x):
    return [x[0] * x[1], 0.0]


def ensemble_of(agent):
    return agent._transactions.state.loop.policy.own.ensemble


def test_finds_an_interaction_and_rates_its_features():
    strangers = 0
    for seed in range(8):
        agent = sb.Agent([0, 1], seed=seed)
        assert played(agent, 900, seed, saddle)[-200:].mean() < 0.1
        found = {name for name, chance in agent.relevance().items() if chance > 0.9}
        assert found >= {0, 1}
        assert agent.predict([1, 1, 0, 0, 0, 0])[0].mean > 0.5 > -0.2 > agent.predict([1, -1, 0, 0, 0, 0])[0].mean
        strangers += len(found) - 2
    assert strangers <= 1  # of 32 useless features


@seeds
def test_finds_a_curve_under_a_budget(seed):
    agent = sb.Agent([0, 1], features=8, budget=2, seed=seed)
    regrets = played(agent, 1500, seed, lambda x: [abs(x[5]), 0.8], features=8, budget=True)
    assert regrets[-300:].mean() < 0.05 and np.mean([5 in set(agent.request()) for _ in range(50)]) > 0.8


@seeds
def test_a_half_life_forgets_a_curve(seed):
    agent = sb.Agent([0, 1], half_life=100, seed=seed)
    played(agent, 400, seed, lambda x: [abs(x[0]), 0.8], features=2)
    assert played(agent, 700, seed + 9, lambda x: [1.6 - abs(x[0]), 0.8], features=2)[-200:].mean() < 0.05


def test_learns_a_smooth_subspace():
    runs = (outcome("auto", 300, seed, type="embedded", contexts="fresh") for seed in range(4))
    assert np.mean([run.rounds["regret"][-100:].mean() for run in runs]) < 3


@seeds
def test_where_one_arm_wins_it_learns_that(seed):
    agent = sb.Agent(range(4), seed=seed)
    regrets = played(agent, 600, seed, lambda x: np.eye(4)[int(x[0] > 0) + 2 * (abs(x[1]) > 0.7)], None)
    assert regrets[-200:].mean() < 0.15 and ensemble_of(agent).trust() > 0.8


@seeds
def test_where_both_arms_may_pay_it_does_not_suppose_one_winner(seed):
    agent = sb.Agent([0, 1], seed=seed)
    regrets = played(agent, 1200, seed, lambda x: [0.95 if x[0] > 0 else 0.6, 0.8], None, 2)
    assert agent.experts()["multiclass-forest"] == agent.experts()["multiclass-kernel"] == 0
    assert regrets[-400:].mean() < 0.05


@seeds
def test_a_new_arm_starts_from_what_the_others_earn(seed):
    agent = sb.Agent(range(8), seed=seed)
    played(agent, 500, seed, lambda x: 50 + 3 * x[0] + np.arange(8) / 20, 1.0)
    predicted = agent.predict([2, 0, 0, 0, 0, 0], arms=[7, "new"])
    assert predicted["new"].mean == pytest.approx(56.2, abs=1)
    assert predicted["new"].uncertainty > predicted[7].uncertainty


@seeds
def test_rare_clicks_are_shared_among_items_of_a_kind(seed):
    rng, agent = np.random.default_rng(seed), sb.Agent(seed=seed)
    items = {f"item {n}": {"kind": "ab"[n % 2]} for n in range(60)}
    shown, segments = rng.integers(60, size=4000), rng.integers(2, size=4000)
    clicks = rng.random(4000) < np.where(shown % 2 == segments, 0.06, 0.01)
    history = {"segment": np.array(["p", "q"])[segments], "arm": np.array(list(items))[shown], "reward": clicks}
    agent.warm_start(history, arm_features=items)
    predicted = agent.predict({"segment": "q"}, {"old": {"kind": "a"}, "new": {"kind": "b"}})
    assert 0 < predicted["old"].mean < 0.025 < 0.04 < predicted["new"].mean < 0.09


@seeds
def test_a_long_tail_is_forecast_at_its_mean(seed):
    rng, agent = np.random.default_rng(seed), sb.Agent(["a", "b"], seed=seed)
    arms = rng.integers(2, size=3000)
    rewards = (rng.random(3000) < 0.3) * np.where(arms, 100 * rng.lognormal(-1.1, 1.5, 3000), 70)
    agent.warm_start({"arm": np.array(["a", "b"])[arms], "reward": rewards})
    assert agent.predict()["b"].mean == pytest.approx(rewards[arms == 1].mean(), rel=0.15)


def test_goes_on_learning_once_rows_leave_the_window(monkeypatch):
    monkeypatch.setattr(recent_rows, "MOST_ROWS", 400)
    agent = sb.Agent([0, 1], seed=0)
    assert played(agent, 1500, 0, saddle)[-300:].mean() < 0.1
    assert len(ensemble_of(agent).window.rows) <= 405


def test_goes_on_exactly_after_saving_with_every_expert_fitted(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsebandits.models.non_linear.kernel_machine.LongRunKernel.first_rows", 0)
    agent = sb.Agent([0, 1], seed=0)
    wins = lambda x: np.eye(2)[int(x[0] * x[1] > 0)]  # noqa: E731
    played(agent, 200, 0, wins, None)
    assert all(len(expert.terms) for expert in ensemble_of(agent).experts.values() if not expert.is_linear)
    agent.save(tmp_path / "agent.sb")
    copy = sb.Agent.load(tmp_path / "agent.sb")
    assert played(agent, 100, 1, wins, None).tolist() == played(copy, 100, 1, wins, None).tolist()
    assert agent.predict(np.ones(6)) == copy.predict(np.ones(6)) and agent.relevance() == copy.relevance()


def test_stops_paying_for_experts_that_have_lost():
    agent = sb.Agent([0, 1], seed=0)
    played(agent, 1500, 0, lambda x: [x[0], -x[0]])
    ensemble = ensemble_of(agent)
    lost = [name for name, expert in ensemble.experts.items() if not expert.is_linear]
    assert not any(map(ensemble.weights.get, lost)) and max(map(ensemble.fitted.get, lost)) < ensemble.reviewed


@seeds
def test_a_kernel_joins_in_a_long_run_and_smooths_the_forests_steps(seed):
    rng, errors = np.random.default_rng(seed), []
    x, new = rng.normal(size=(20_000, 2)), rng.normal(size=(500, 2))
    table = {
        "a": x[:, 0],
        "b": x[:, 1],
        "arm": ["only"] * len(x),
        "reward": np.sin(x @ [2, 2]) + rng.normal(size=len(x)),
    }
    for without in ([], ["kernel"]):
        (agent := sb.Agent(["only"], {"type": "auto", "without": without}, seed=seed)).warm_start(table)
        found = agent.predict_many([{"a": a, "b": b} for a, b in new.tolist()])["only"].to_numpy()
        errors.append(np.mean((found - np.sin(new @ [2, 2])) ** 2))
    assert errors[0] < 0.8 * errors[1]


def test_the_experts_are_listed_by_the_problem_that_they_serve():
    linear, non_linear = ["sparse", "hierarchical-glm"], ["forest"]
    assert sb.Agent().experts() == dict.fromkeys(
        [*linear, *non_linear, "kernel", "multiclass-forest", "multiclass-kernel"], 0
    ) | {"sparse": 1}
    assert "latent-classes" in sb.Agent(features=2, budget=1).experts()
    (agent := sb.Agent()).reward(agent.decide(arms=np.eye(2)).id, 1)
    assert list(agent.experts()) == [*linear, *non_linear, "subspace"]
    with pytest.raises(sb.InputError, match="Only `auto` has experts"):
        sb.Agent(policy="linucb").experts()


@pytest.mark.parametrize("left_out", experts.NAMES)
def test_any_expert_can_be_left_out_and_stays_out_once_stored(left_out, tmp_path):
    policy = {"type": "auto", "without": [left_out]}
    with sb.Agent.open(tmp_path / "a.db", range(3), policy=policy, features=3, budget=2, seed=0, sync=False) as agent:
        regrets = played(agent, 300, 0, lambda x: np.eye(3)[int(x[0] > -0.5) + int(x[0] > 0.5)], None, 3, budget=True)
    with sb.Agent.open(tmp_path / "a.db", policy=policy) as agent:
        assert left_out not in agent.experts() and sum(agent.experts().values()) == pytest.approx(1)
    assert regrets[-100:].mean() < 0.3


@seeds
def test_a_users_regressor_wins_its_weight_where_it_is_right(seed):
    quadratic = make_pipeline(PolynomialFeatures(2), Ridge(0.1))
    policy = {"type": "auto", "without": ["forest"]}
    without, agent = (sb.Agent([0, 1], policy | more, seed=seed) for more in ({}, {"regressors": {"mine": quadratic}}))
    regret, linear_regret = (played(one, 400, seed, saddle)[-100:].mean() for one in (agent, without))
    assert regret < min(0.05, linear_regret / 2)
    assert agent.experts()["mine"] > 0.7 and min(agent.relevance()[0], agent.relevance()[1]) > 0.9
    assert pickle.loads(pickle.dumps(agent)).predict(np.ones(6)) == agent.predict(np.ones(6))


def test_a_regressor_that_needs_many_rows_waits_for_them_and_passes_the_battery():
    sb.testing.check_policy({"type": "auto", "regressors": {"neighbours": KNeighborsRegressor(20)}})


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"without": ["forrest"]}, 'Did you mean "forest"'),
        ({"without": "forest"}, "list"),
        ({"without": list(experts.NAMES)}, "Keep an expert"),
        ({"regressors": {"forest": Ridge()}}, "built in"),
        ({"regressors": {"mine": Ridge}}, "the class Ridge"),
        ({"regressors": {"mine": "ridge"}}, "no `fit`"),
    ],
)
def test_a_bad_choice_of_experts_is_refused(choice, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Agent(policy={"type": "auto"} | choice)


def test_nothing_is_compiled_after_the_agent_is_made():
    code = """
import gc, numba.core.registry, numpy as np, scipy.sparse
def signatures():
    return {(o, s) for o in gc.get_objects() if type(o) is numba.core.registry.CPUDispatcher for s in o.signatures}
sb.Agent(features=1, budget=1)
before, rng = signatures(), np.random.default_rng(0)
frozen = np.broadcast_to(rng.normal(size=(3, 4)), (3, 4))
for settings, make in [
    ({}, lambda: ({"x": rng.normal(), "note": "two words", "tags": ["a"]}, ["a", "b", "c"])),
    ({}, lambda: (rng.normal(size=12)[::2], ["a", "b"])),
    ({}, lambda: ({"x": rng.normal()}, {n: {"y": n} for n in range(40)})),
    ({}, lambda: (frozen[0], frozen)),
    ({}, lambda: (None, scipy.sparse.csr_array(rng.random((3, 900)) * (rng.random((3, 900)) < 0.1)))),
    ({"features": 9, "budget": 3, "half_life": 30}, lambda: (None, rng.normal(size=(9, 9)).T)),
    ({"features": 3, "reward_per_cost": 0.01}, lambda: (rng.normal(size=3), ["a", "b"])),
]:
    agent = sb.Agent(**settings)
    for _ in range(45):
        if "reward_per_cost" in settings:
            decision = agent.decide(None, ["a", "b"], read=(row := make()[0]).item)
            agent.reward(decision.id, row[0] * (decision.arm == "a"))
        else:
            agent.reward(agent.decide(*make(), request=agent.request() if settings else None).id, rng.integers(2))
    agent.relevance(), agent.predict(*make())
print(len(before), signatures() - before)
"""
    before, since = python(code).communicate()[0].strip().split(" ", 1)
    assert int(before) > 10 and since == "set()"


@pytest.mark.parametrize("seed", range(3))
def test_the_forest_finds_a_step_for_each_of_a_hundred_arms(seed):
    rng = np.random.default_rng(seed)
    x, arms, signs = rng.normal(size=4000), rng.integers(100, size=4000), rng.choice([-1, 1], 100)
    agent = sb.Agent(range(100), seed=seed)
    rewards = signs[arms] * np.where(np.abs(x) > 0.7, 1, -1) + 0.3 * rng.normal(size=4000)
    agent.warm_start({"x": x, "junk": rng.normal(size=4000), "arm": arms, "reward": rewards})
    for value, side in ((0.0, -1), (-1.2, 1)):
        found = agent.predict({"x": value, "junk": 0.0})
        assert np.mean([found[arm].mean * side * signs[arm] > 0.3 for arm in range(100)]) > 0.9
