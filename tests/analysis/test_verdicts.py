"""Intervals and verdicts where the logger has hardly tried what the target does."""

import math
import re

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from support import patient

import sparsebandits as sb
from sparsebandits.analysis.comparison import Comparison
from sparsebandits.analysis.estimators import PLAIN
from sparsebandits.numerics.empirical_likelihood import highest_mean


def dr(evaluation, policy):
    return evaluation.estimates.filter(policy=policy, estimator="dr").row(0, named=True)


def test_the_dual_bound_equals_the_primal_one():
    """One unseen point could carry the variance, so log 40 of evidence is asked for, beyond the best fit's."""
    points, counts = (
        np.array([[-0.5, -1], [0.25, 0.1], [-0.25, 0.1], [0.75, 3], [40, 49], [-40, 49]]),
        np.array([10, 14, 3, 3]),
    )
    start, seen = np.append(counts, [0.01, 0.01]) / 30.02, points[:4].repeat(counts, axis=0)
    sums = [{"type": "eq", "fun": lambda q: [q.sum() - 1, q @ points[:, 1]]}]
    options = {"bounds": [(1e-9, 1)] * 6, "method": "SLSQP", "tol": 1e-12}
    fit = minimize(lambda q: -counts @ np.log(q[:4]), start, constraints=sums, **options)
    near = {"type": "ineq", "fun": lambda q: counts @ np.log(q[:4]) + fit.fun + math.log(40)}
    primal = -minimize(lambda q: -q @ points[:, 0], fit.x, constraints=[*sums, near], **options).fun
    assert highest_mean(*seen.T, points[4:], 2) == pytest.approx(primal, abs=1e-3)


def compared(rng, rows, floor, departs, pays):
    """The favourite pays 0.7. The model takes the other arm for 0.2, though where the rule plays it, it `pays`."""
    is_other, is_apart = rng.random(rows) < floor / 2, rng.random(rows) < departs
    rewards = 1.0 * (rng.random(rows) < np.where(is_other, np.where(is_apart, pays, 0.2), 0.7))
    same, chances = 1.0 * (is_other == is_apart), np.where(is_other, floor / 2, 1 - floor / 2)
    parts = (rewards, chances, np.full(rows, 2), same, 1 - same, 0.7 - 0.5 * is_apart, 0.7 - 0.5 * is_other)
    truth = departs * (pays - 0.7) * (1 - floor / 2) + (1 - departs) * floor / 2 * 0.5
    return Comparison(0, 1, PLAIN, *parts, np.zeros(rows, dtype=bool)).gain(), truth


def test_a_gain_that_the_logger_hardly_saw_is_covered_and_never_called_a_loss():
    found = [compared(np.random.default_rng(seed), 1000, 0.02, 0.045, 0.95) for seed in range(60)]
    assert sum(gain.low <= truth <= gain.high for gain, truth in found) >= 55
    assert sum(gain.value < 0 for gain, _ in found) > 15 and not any(gain.high < 0 for gain, _ in found)


def test_with_rows_enough_the_interval_is_no_wider_than_the_normal_one():
    gains, truths = zip(
        *(compared(np.random.default_rng(seed), 5000, 0.2, 0.25, 0.8) for seed in range(40)), strict=True
    )
    values, lows, highs = np.transpose(gains)
    assert np.mean(highs - lows) < 2 * 1.96 * values.std() and np.mean(lows > 0) > 0.9
    assert np.count_nonzero((lows <= truths) & (truths <= highs)) >= 35


@pytest.mark.parametrize("seed", [3, 9])
def test_rounding_makes_no_verdict_and_a_deterministic_log_is_not_told_to_grow(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    log = pl.DataFrame({"x": x, "arm": 1 * (x > 0), "reward": rng.random(200), "probability": 1.0})
    found = sb.evaluate(log, policies=[lambda context, arms: int(context["x"] > 0), "fixed:0"])
    assert [dr(found, "<lambda>")[key] for key in ("gain_low", "gain_high")] == [0, 0]
    assert "as the logger did" in found.advice["<lambda>"] and "would not tell" in found.advice["fixed:0"]


@pytest.mark.parametrize(("rewards", "chance"), [([1e90, 0], 1e-90), ([1e-170, 0], 0.5), ([5.0, 5.0], 0.5)])
def test_extreme_or_constant_rewards_get_no_verdict(rewards, chance):
    log = pl.DataFrame({"arm": ["a", "a", "b", "b"], "reward": rewards * 2, "probability": chance}, strict=False)
    found = dr(sb.evaluate(log, policies=["fixed:a"]), "fixed:a")
    assert "cannot support" in found["verdict"] and (found["low"] is None) == (rewards[0] == rewards[1])


def test_a_rule_gets_the_context_as_it_was_typed_and_is_labelled_by_its_name(tmp_path):
    rng = np.random.default_rng(0)
    smoker, arm = rng.choice(["Yes", "No"], 600), rng.choice(["low", "high"], 600)
    log = pl.DataFrame({"smoker": smoker, "town": "Ely", "age": 3, "arm": arm, "probability": 0.5})
    log.with_columns(reward=(smoker == "Yes") == (arm == "high")).write_csv(tmp_path / "log.csv")

    def by_smoking(context, arms):
        assert (context["town"], context["age"], arms) == ("Ely", 3, ["high", "low"])
        return "high" if context["smoker"] == "Yes" else "low"

    found = dr(sb.evaluate(tmp_path / "log.csv", policies=by_smoking), "by_smoking")
    assert found["low"] > 0.95 and found["high"] == 1 and found["verdict"] == "better than the logged policy"
    for rule, message in (
        (lambda c, a: "medium", "returned"),
        (lambda c, a: c["weight"], "asked for 'weight'.*smoker"),
        (len, "two arguments"),
    ):
        with pytest.raises(sb.InputError, match=message):
            sb.evaluate(tmp_path / "log.csv", policies=[rule])


@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
def test_a_policy_is_judged_by_what_it_would_exploit(policy):
    """The worse arm is so rare that the bonus for trying it would win every row."""
    rng = np.random.default_rng(0)
    is_rare = np.arange(3000) % 200 == 0
    rewards = np.where(is_rare, -1.0, rng.normal(size=3000))
    log = pl.DataFrame({"arm": 1 * is_rare, "reward": rewards, "probability": np.where(is_rare, 0.005, 0.995)})
    assert dr(sb.evaluate(log, policies=[policy]), policy)["effective_rows"] == pytest.approx(2985)


def test_advice_names_rows_and_an_exploration_that_would_do():
    def log(rows, floor, seed):
        rng = np.random.default_rng(seed)
        arm = 1 * (rng.random(rows) < floor / 2)
        return pl.DataFrame(
            {
                "arm": arm,
                "reward": 0.2 * arm + rng.normal(size=rows),
                "probability": np.where(arm, floor / 2, 1 - floor / 2),
            }
        )

    found = sb.evaluate(log(2000, 0.02, 0), policies=["fixed:1"])
    size, rows, explore = map(float, re.findall(r"\d[\d.]*\d", found.advice["fixed:1"].replace(",", "")))
    # The other arm's mean has a variance of 2 / (rows × explore), and must be 2.8 deviations from 0.
    assert rows * 0.02 == pytest.approx(2 * (2.8 / size) ** 2, rel=0.6)
    assert 2000 * explore == pytest.approx(2 * (2.8 / size) ** 2, rel=0.2) and found.advice["fixed:1"] in str(found)


def test_an_agent_that_wants_what_the_logger_did_not_read_gets_no_verdict_and_costs_are_counted(tmp_path):
    prices = {"costs": {"x": 2, "noise": 2, "colour": 2}, "budget": 2, "reward_per_cost": 0.01}
    agents = {"free": sb.Agent(["a", "b"], seed=0), "priced": sb.Agent(["a", "b"], seed=0, **prices)}
    history = [
        patient(step)[0] | {"arm": "ab"[step % 2], "reward": "ab"[step % 2] == patient(step)[1]} for step in range(400)
    ]
    for name, agent in agents.items():
        agent.warm_start(history)
        agent.save(tmp_path / name)
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy="linucb-subset", explore=0.5, seed=0, **prices) as logger:
        for step in range(1000, 1600):
            decision = logger.decide(read=patient(step)[0].get)
            logger.reward(decision.id, decision.arm == patient(step)[1])
        log = logger.log()
    for source in (tmp_path / "a.db", log):
        found = sb.evaluate(source, policies=[tmp_path / "free", tmp_path / "priced", "uniform"])
        for name in agents:
            assert (
                "cannot support" in dr(found, name)["verdict"]
                and dr(found, name)["low"] < 0.97 < dr(found, name)["high"]
            )
        assert sum('had not read: "x"' in warning for warning in found.warnings) == 2
        logged, uniform = found.estimates.row(0, named=True), dr(found, "uniform")
        assert (logged["cost"], logged["net_reward"]) == pytest.approx((2, logged["value"] - 0.02))
        assert (uniform["cost"], uniform["net_reward"]) == (0, uniform["value"]) and "net gain" in str(found)


@pytest.mark.parametrize("seed", range(4))
def test_a_table_with_nothing_to_learn_shows_no_difference_and_no_impossible_regret(seed):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.normal(size=(150, 5))).with_columns(label=rng.integers(2, size=150))
    policies = ["spike-slab", "linucb", "greedy", "uniform"]
    assert sb.compare(table, "label", policies=policies, trials=12, jobs=1).summary["behind_low"].max() <= 0
    few = sb.compare(table.head(30), "label", policies=policies, trials=2, jobs=1).summary
    assert few["regret_low"].min() >= 0 and few["regret_high"].max() <= 30 and few["behind_low"].min() >= -30
