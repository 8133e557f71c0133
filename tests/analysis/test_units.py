import re

import numpy as np
import polars as pl
import pytest
from support import COUPONS, real_data, shop

import sparsebandits as sb
from sparsebandits.numerics.intervals import Interval


def kept_arms(seed, is_sticky=True):
    rng = np.random.default_rng(seed)
    users, arms, rates = rng.permutation(1500) // 15, rng.choice(["a", "b"], 1500), rng.beta(1, 1, 100)
    log = {"user": users, "shop": users % 4, "arm": arms[users] if is_sticky else arms, "probability": 0.5}
    return pl.DataFrame(log | {"reward": rng.binomial(1, rates[users])})


def width(evaluation):
    row = evaluation.estimates.filter(estimator="dr").row(0, named=True)
    return row["gain_high"] - row["gain_low"]


@pytest.mark.parametrize("seed", range(3))
def test_users_who_keep_their_arms_are_counted_once_declared_or_not(seed):
    log, judged = kept_arms(seed), {"policies": ["fixed:a"], "jobs": 1}
    declared, found = sb.evaluate(log, unit="user", **judged), sb.evaluate(log, drop=["user"], **judged)
    assert width(declared) == width(found) > 2 * width(sb.evaluate(log.drop("user", "shop"), **judged))
    assert 'same "user"' in found.warnings[0] and not declared.warnings
    assert not sb.evaluate(kept_arms(seed, is_sticky=False), **judged).warnings


def test_an_agents_log_brings_its_own_units(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a", "b"], policy="uniform", seed=0, sticky=True) as agent:
        table = kept_arms(0)
        agent.reward_many(agent.decide_many(table["user", "shop"], unit="user").ids, table["reward"])
        logs = tmp_path / "a.db", agent.log(), agent.log().drop("unit")
    own, framed, without = (width(sb.evaluate(log, policies=["fixed:a"])) for log in logs)
    assert own == pytest.approx(framed) and own > 2 * without
    with pytest.raises(sb.InputError, match="plain table"):
        sb.evaluate(logs[0], unit="shop")


def test_single_arms_are_judged_unasked_and_the_answer_comes_first(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", COUPONS, seed=0, explore=0.3) as agent:
        shop(agent, 5000, np.random.default_rng(0))
    evaluation = sb.evaluate(tmp_path / "a.db")
    first = str(evaluation).splitlines()[0]
    assert re.search(r'beaten: "auto" by [\d.]+ .*"fixed:coupon".* would earn less', first)
    assert evaluation._repr_html_().index("would be beaten") < evaluation._repr_html_().index("<table")


def test_an_estimate_lies_in_its_interval_even_beyond_what_is_possible():
    assert Interval(21.25, 10.0, 36.9).within(30.0, 40.0) == (21.25, 21.25, 36.9)
    log = pl.DataFrame({"arm": ["a", "b", "b", "b"] * 50, "reward": [30.0, 40.0, 35.0, 31.0] * 50, "probability": 0.5})
    estimates = sb.evaluate(log).estimates
    assert estimates["value"].min() < 30 and estimates.select(pl.col("value").is_between("low", "high").all()).item()


def test_the_emails_of_a_real_trial_lift_visits_as_their_plain_means_do():
    table = pl.read_parquet(real_data("decisions/hillstrom.parquet"))
    values = dict(sb.evaluate(table).estimates.filter(estimator="dr")["policy", "value"].rows())
    lifts = [values[f"fixed:{arm} E-Mail"] - values["fixed:No E-Mail"] for arm in ("Mens", "Womens")]
    assert lifts == pytest.approx([0.080, 0.050], abs=0.004)


@pytest.mark.parametrize("third", [0.33, 0.333333, 0.3334])
def test_rounded_probabilities_do_not_widen_the_loggers_own_interval(third):
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"arm": rng.choice(COUPONS, 3000), "reward": rng.random(3000) < 0.3, "probability": third})
    row = sb.evaluate(log, policies=["uniform"]).estimates.filter(estimator="dr").row(0, named=True)
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * (0.21 / 3000) ** 0.5, rel=0.2)
