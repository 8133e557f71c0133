"""Faults that users of other libraries have met. Arms a, b and c earn x0, −x0 and x1, with noise 0.3."""

from collections import Counter

import numpy as np
import pytest
from support import LIVE_POLICIES, outcome

import sparsebandits as sb
from sparsebandits.core.errors import warn_once

seeds = pytest.mark.parametrize("seed", range(3))


def late_regret(policy, seed, reward=None, x0=None, as_matrix=False, at=300):
    """The regret a round after the 300th, where the round `at` has this wild reward or this wild x0."""
    warn_once.cache_clear()
    agent, rng, regrets = sb.Agent(policy=policy, seed=seed), np.random.default_rng(seed), []
    for step, x in enumerate(rng.normal(size=(700, 3))):
        means = np.array([x[0], -x[0], x[1]])
        x[0] = x0 if x0 and step == at else x[0]
        rows = np.array([[x[0], 0], [-x[0], 0], [0, x[1]]])
        decision = agent.decide(arms=rows) if as_matrix else agent.decide({"x0": x[0], "x1": x[1]}, range(3))
        agent.reward(decision.id, reward if reward and step == at else means[decision.arm] + 0.3 * rng.normal())
        regrets.append(means.max() - means[decision.arm])
    return np.mean(regrets[301:])


@seeds
@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
@pytest.mark.parametrize("wild", [{"reward": 1000}, {"x0": 999999}, {"x0": 999999, "as_matrix": True}], ids=str)
def test_one_wild_value_is_shrugged_off_with_a_warning(policy, wild, seed, caplog):
    assert late_regret(policy, seed, **wild) < 0.04
    assert "far outside" in caplog.text


@pytest.mark.parametrize("at", [0, 1, 3])
@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
@pytest.mark.parametrize("wild", [{"reward": 999999}, {"x0": -999999}, {"x0": 999999, "as_matrix": True}], ids=str)
def test_so_is_one_among_the_very_first(policy, wild, at, caplog):
    assert late_regret(policy, at, at=at, **wild) < 0.04
    assert "far outside" in caplog.text


@pytest.mark.parametrize("policy", [name for name in LIVE_POLICIES if name != "uniform"])
def test_every_policy_unlearns_a_first_reward_that_was_a_slip_and_replays_that(policy, tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy=policy, features=["x", "y", "z"], seed=0, sync=False) as agent:
        contexts = np.random.default_rng(0).normal(size=(60, 3))
        made = [agent.decide(context) for context in contexts[:10]]
        for step, context in enumerate(contexts[10:]):
            made.append(agent.decide(context))
            agent.reward(made[step].id, 999999 if step == 0 else step % 2)
            if step == 5:
                agent.save(tmp_path / "a.sb")
        assert abs(agent.predict([0, 0, 0])["a"].mean - 0.5) < 0.6
        assert sb.Agent.load(tmp_path / "a.db").predict([1, 1, 1])["a"].mean == agent.predict([1, 1, 1])["a"].mean
    saved = sb.Agent.load(tmp_path / "a.sb")
    for step in range(30):
        saved.reward(saved.decide(contexts[step]).id, step % 2)
    assert abs(saved.predict([0, 0, 0])["a"].mean - 0.5) < 0.6


def test_two_early_outliers_vouch_for_each_other_aloud(caplog):
    agent = sb.Agent(["a"], "spike-slab", seed=0)
    for reward in [999999, *[0, 1] * 5, 999999, *[0, 1] * 5]:
        agent.reward(agent.decide().id, reward)
    assert "999999 and 999999 are far outside" in caplog.text


def test_products_that_are_seldom_other_than_zero_do_not_start_the_policy_again():
    for seed in range(5):
        agent, rng = sb.Agent(policy="spike-slab", seed=seed), np.random.default_rng(seed)
        items, first = {n: {"price": rng.normal()} for n in range(12)}, agent._transactions.state.loop.policy
        for context in rng.normal(size=(25, 6)):
            agent.reward(agent.decide(dict(zip("uvwxyz", context, strict=True)), items).id, rng.integers(2))
        assert agent._transactions.state.loop.policy is first


def test_a_first_sale_that_was_set_aside_counts_once_there_is_a_second():
    agent = sb.Agent(["a"], "spike-slab", seed=0)
    for reward in [500, *[0] * 48, 500, *[0] * 50]:
        agent.reward(agent.decide().id, reward)
    assert agent.predict()["a"].mean == pytest.approx(10, rel=0.05)


def test_tame_values_give_no_warning(caplog):
    assert late_regret("auto", 0) < 0.04 and not caplog.text


@seeds
@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_rare_large_rewards_that_recur_all_count(policy, seed):
    agent, rng = sb.Agent(["steady", "jackpot"], policy, seed=seed), np.random.default_rng(seed)
    rewards = np.tile([1.0, 0.0], 1000) + 0.3 * rng.normal(size=2000)
    rewards[1::400] = 1000
    agent.warm_start({"arm": ["steady", "jackpot"] * 1000, "reward": rewards})
    assert agent.predict()["jackpot"].mean == pytest.approx(5, abs=1.2)
    assert agent.predict()["jackpot"].mean > agent.predict()["steady"].mean


@seeds
def test_a_seldom_played_arm_gets_the_chance_to_repeat_a_jackpot(seed):
    agent, rng, plays = sb.Agent(["steady", "jackpot"], seed=seed), np.random.default_rng(seed), 0
    for _ in range(1000):
        decision = agent.decide()
        plays += decision.arm == "jackpot"
        is_steady = decision.arm == "steady"
        agent.reward(decision.id, 1 + 0.3 * rng.normal() if is_steady else 300 * (plays % 12 == 6))
    assert plays > 300


@pytest.mark.parametrize("place", [6, 60])
def test_a_slip_before_the_first_click_or_early_on_is_set_aside(place):
    agent = sb.Agent(["a"], seed=0)
    rewards = [0, 1, 0, 0, 1, 0] if place == 6 else [0] * 60
    for reward in [*rewards, 1000, *[1, 0, 0, 0] * 50]:
        agent.reward(agent.decide().id, reward)
    assert agent.predict()["a"].mean == pytest.approx(0.22, abs=0.06)


def test_a_slip_in_a_history_is_set_aside_wherever_it_stands():
    for place in range(30):
        agent = sb.Agent(["a"], "spike-slab", seed=0)
        agent.warm_start({"arm": ["a"] * 30, "reward": [1000 if row == place else row % 2 for row in range(30)]})
        assert agent.predict()["a"].mean == pytest.approx(0.5, abs=0.05)


def test_a_feature_whose_scale_really_changes_is_followed():
    agent, rng = sb.Agent(["a"], "spike-slab", seed=0), np.random.default_rng(0)
    for x in np.append(rng.normal(size=100), 1000 * rng.normal(size=200)):
        agent.reward(agent.decide({"x": x}).id, x / 1000)
    assert agent.predict({"x": 500})["a"].mean == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
@pytest.mark.parametrize("twins", [(0.3, 0.1 + 0.2), (0.0, 0.1 + 0.2 - 0.3), (0.3, float(np.float32(0.3)))], ids=str)
def test_a_feature_that_varied_only_by_rounding_gives_sane_predictions(policy, twins):
    agent, rng = sb.Agent(["a"], policy, seed=0), np.random.default_rng(0)
    for step in range(100):
        agent.reward(agent.decide({"x": twins[step % 2]}).id, step % 2 + rng.normal())
    assert abs(agent.predict({"x": 0.4})["a"].mean) < 3


@seeds
@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
def test_a_new_arm_gets_part_of_a_batch_while_rewards_are_pending(policy, seed):
    agent, rng = sb.Agent(["a", "b"], policy, seed=seed), np.random.default_rng(seed)
    for _ in range(300):
        decision = agent.decide()
        agent.reward(decision.id, 0.1 * (decision.arm == "a") + 0.3 * rng.normal())
    counts = Counter(decision.arm for decision in agent.decide_many([{}] * 1000, ["a", "b", "new"]))
    assert 10 < counts["new"] < (950 if policy == "linucb" else 750)  # its prior for a new arm is narrow


@pytest.mark.parametrize("policy", ["linucb", "lints", "squarecb"])
@pytest.mark.parametrize(("level", "unit"), [(0, 1), (1000, 1), (0, 0.001)])
def test_the_default_rivals_do_not_stick_on_a_worse_arm(policy, level, unit):
    favourites = []
    for seed in range(6):
        agent, rng, arms = sb.Agent(range(3), policy, seed=seed), np.random.default_rng(seed), []
        for draw in rng.random(800):
            decision = agent.decide()
            agent.reward(decision.id, level + unit * (draw < (0.5, 0.6, 0.8)[decision.arm]))
            arms.append(decision.arm)
        favourites.append(arms[-200:].count(2))
    assert min(favourites) > 130


def test_linucb_learns_from_arm_features_whatever_the_rewards_level():
    agent, rng, regrets = sb.Agent(policy="linucb", seed=0), np.random.default_rng(0), []
    for rows in rng.normal(size=(300, 5, 3)):
        decision = agent.decide(arms=rows)
        agent.reward(decision.id, 1000 + rows[decision.arm, 0] + 0.1 * rng.normal())
        regrets.append(rows[:, 0].max() - rows[decision.arm, 0])
    assert np.mean(regrets[-100:]) < 0.05


@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_history_that_is_sorted_by_reward_teaches_the_true_rates(policy):
    arms, errors = np.repeat(["a", "b"], 5000), []
    for seed in range(10):
        rng, agent = np.random.default_rng(seed), sb.Agent(["a", "b"], policy, seed=seed)
        rewards = 1.0 * (rng.random(10_000) < np.where(arms == "a", 0.3, 0.1))
        order = rewards.argsort(kind="stable")
        agent.warm_start({"x": rng.normal(size=10_000), "arm": arms[order], "reward": rewards[order]})
        errors.append(np.subtract([found.mean for found in agent.predict({"x": 0}).values()], [0.3, 0.1]))
    assert np.abs(errors).mean(axis=0).max() < 0.015


@pytest.mark.parametrize("trial", range(6))
def test_a_ridge_baseline_recovers_where_its_good_start_looked_like_a_far_level(trial):
    """One blind round pays far less than all the next, and is set aside. Uniform play loses about 17 a round."""
    found = outcome({"type": "linucb", "width": 0}, 200, trial, relevant=100)
    assert found.rounds["regret"][100:].mean() < 0.5
