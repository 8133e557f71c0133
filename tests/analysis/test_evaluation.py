import numpy as np
import polars as pl
import pytest
from support import drive, real_data

import sparsebandits as sb
from sparsebandits.analysis import estimators


def simulated(rows, seed=0, lean=0.8):
    """Arm "a" pays with chance 0.8 if x > 0, else 0.2; "b" with 0.4. The best policy earns 0.6, uniform 0.45."""
    rng = np.random.default_rng(seed)
    x, first = rng.choice([-1.0, 1.0], rows), rng.random(rows) > lean
    reward = rng.random(rows) < np.where(first, 0.5 + 0.3 * x, 0.4)
    return pl.DataFrame(
        {
            "x": x,
            "arm": np.where(first, "a", "b"),
            "reward": reward,
            "probability": np.where(first, 1 - lean, lean),
        }
    )


def value(evaluation, policy, estimator):
    return evaluation.estimates.filter(policy=policy, estimator=estimator).row(0, named=True)


def test_estimates_on_four_rows_equal_those_worked_out_on_paper():
    weights = np.array([0.5, 0.2, 0.9, 0.4]) / np.array([0.25, 0.4, 0.9, 0.1])  # 2, 0.5, 1, 4
    rewards, fitted, expected = np.array([[1, 0, 1, 0], [0.6, 0.2, 0.5, 0.1], [0.5, 0.4, 0.5, 0.3]])
    assert estimators.inverse_propensity(weights, rewards).value == pytest.approx(3 / 4)
    assert estimators.self_normalised(weights, rewards).value == pytest.approx(3 / 7.5)
    assert estimators.doubly_robust_terms(weights, rewards, expected, fitted).mean() == pytest.approx(
        (1.3 + 0.3 + 1.0 - 0.1) / 4
    )
    assert estimators.effective_rows(weights) == pytest.approx(7.5**2 / 21.25)
    assert rewards.tolist() == [1, 0, 1, 0]


def test_every_kind_of_target_lands_on_its_true_value(tmp_path):
    agent = sb.Agent(["a", "b"], seed=0)
    agent.warm_start(simulated(500, seed=9, lean=0.5), drop=["probability"])
    agent.save(tmp_path / "saved")
    log = simulated(6000)
    evaluation = sb.evaluate(
        log, policies=["auto", "linucb", "uniform", "fixed:a", tmp_path / "saved"], out=tmp_path / "out"
    )
    for policy, truth in {"auto": 0.6, "linucb": 0.6, "saved": 0.6, "uniform": 0.45, "fixed:a": 0.5}.items():
        for estimator in ("ips", "snips", "dm", "dr"):
            assert value(evaluation, policy, estimator)["value"] == pytest.approx(truth, abs=0.035)
    assert value(evaluation, "auto", "dr")["verdict"] == "better than the logged policy"
    assert pl.read_csv(tmp_path / "out" / "estimates.csv").columns[:6] == [
        "policy",
        "estimator",
        "value",
        "low",
        "high",
        "effective_rows",
    ]
    assert log.equals(simulated(6000))


class Memoriser(sb.Policy):
    """Plays a row's arm again if it paid, which wins on any row that it has learned from."""

    standardised = False

    def __init__(self):
        self.seen = {}

    def decide(self, offer):
        model, reward = self.seen.get(offer.rows[0, 1], (0, 0.5))
        return sb.Choice(sb.best_of((offer.models == model) * (reward - 0.5)))

    def learn(self, example, reward):
        self.seen[example.values[1]] = (example.model, reward)


def test_a_policy_is_never_scored_on_rows_that_it_learned_from():
    log = simulated(4000, lean=0.5).with_columns(x=np.random.default_rng(1).random(4000))
    assert value(sb.evaluate(log, policies=[Memoriser()]), "Memoriser", "ips")["value"] == pytest.approx(0.45, abs=0.03)


def test_a_saved_agent_is_judged_only_on_decisions_after_it_was_saved(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], explore=0.5, seed=0) as agent:
        drive(agent, 0, 100)
        agent.save(tmp_path / "earlier")
        drive(agent, 100, 400)
        agent.decide({})
        warnings = " ".join(sb.evaluate(tmp_path / "a.db", policies=[tmp_path / "earlier"]).warnings)
        assert "300 of 400 rows" in warnings and "1 of 401 decisions have no reward" in warnings
        with pytest.raises(sb.InputError, match="learned from every row"):
            sb.evaluate(tmp_path / "a.db", policies=[agent])


@pytest.mark.parametrize("bad", [0.0, -0.1, 1.5, None])
def test_an_impossible_probability_is_refused_with_its_row(tmp_path, bad):
    log = simulated(10)
    log[6, "probability"] = bad
    log.write_csv(tmp_path / "log.csv")
    with pytest.raises(sb.InputError, match='row 8: "probability"'):
        sb.evaluate(tmp_path / "log.csv")


def test_a_users_files_are_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(sb.InputError, match="not from an evaluation"):
        sb.evaluate(simulated(10), out=tmp_path)


def test_a_deterministic_log_cannot_judge_other_arms():
    evaluation = sb.evaluate(simulated(1000).with_columns(probability=1.0), policies=["uniform"])
    assert "other arms cannot be judged" in evaluation.warnings[0]
    assert "cannot support" in value(evaluation, "uniform", "ips")["verdict"]


def test_open_bandit_figures():
    columns = {
        "arm": "item_id",
        "reward": "click",
        "probability": "propensity_score",
        "policies": ["uniform"],
    }
    men = sb.evaluate(real_data("obd/bts-men.csv"), **columns)
    assert value(men, "uniform", "ips")["value"] == pytest.approx(0.003009, abs=5e-7)
    assert value(men, "uniform", "snips")["value"] == pytest.approx(0.003189, abs=5e-7)
    assert value(men, "uniform", "ips")["effective_rows"] == pytest.approx(655.7, abs=0.05)
    assert not men.warnings
    assert "effective sample size is 2." in sb.evaluate(real_data("obd/bts-women.csv"), **columns).warnings[0]


def test_a_feature_can_be_dropped_from_a_database(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", [0, 1], policy="greedy", features=["leak", "x"], explore=1, seed=0) as agent:
        for row in np.random.default_rng(0).normal(size=(600, 2)):
            decision = agent.decide(row)
            agent.reward(decision.id, decision.arm == (row[0] > 0))
    values = [value(sb.evaluate(tmp_path / "a.db", drop=drop), "auto", "dr")["value"] for drop in ([], ["leak"])]
    assert values == pytest.approx([1, 0.5], abs=0.1)
    with pytest.raises(sb.InputError, match='Did you mean "leak"'):
        sb.evaluate(tmp_path / "a.db", drop=["leek"])
