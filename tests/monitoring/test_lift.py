import datetime as dt
import itertools
import math
import pickle
import re
import shutil
import time

import numpy as np
import polars as pl
import pytest
from support import COUPONS, shop

import sparsebandits as sb
from sparsebandits.monitoring import contrasts
from sparsebandits.monitoring.assignment import KEYS
from sparsebandits.numerics.intervals import anytime_margin


@pytest.mark.parametrize("control", [contrasts.UNIFORM, 2])
def test_scores_have_the_true_mean_and_the_stated_spread_whatever_the_model_says(control):
    own, truth, model, share = np.array([0.7, 0.2, 0.1]), np.array([1.0, 3.0, -2.0]), np.array([5.0, 0.0, 1.0]), 0.25
    held = np.full(3, 1 / 3) if control == contrasts.UNIFORM else np.eye(3)[control - 1]
    cases = list(itertools.product((False, True), range(3)))
    chances = np.array([share * held[arm] if is_held else (1 - share) * own[arm] for is_held, arm in cases])
    facts = np.array([(1, 0 if is_held else KEYS - 1, 0, control, share, 0, 0) for is_held, _ in cases], dtype=float)
    played, each = np.array([arm for _, arm in cases]), lambda row: np.tile(row, (6, 1))
    table = contrasts.tabled(
        facts, played, 0 * played, each([1, 2, 3]), each((1 - share) * own + share * held), each(model), 4
    )
    gaps, weights, spreads, _ = contrasts.scores_in(table)
    assert chances @ (gaps + weights * (truth - model)[played, None]) == pytest.approx(
        own @ truth - [truth.mean(), *truth]
    )
    assert chances @ weights**2 == pytest.approx(spreads[0])


def test_a_confidence_sequence_holds_at_every_step_of_a_random_walk():
    counts = np.arange(1, 5001)
    means = np.random.default_rng(0).normal(size=(1000, 5000)).cumsum(axis=1) / counts
    margins = np.array([anytime_margin(count**-0.5, count) for count in counts])
    assert 0.015 < (np.abs(means) > margins).any(axis=1).mean() < 0.05


def test_the_owner_learns_that_it_pays_and_that_students_get_the_coupon():
    for seed in range(3):
        agent = sb.Agent(COUPONS, seed=seed, baseline="nothing", holdout=0.1, explore=0.1)
        shop(agent, 5000, np.random.default_rng(seed))
        lift, coupon = agent.lift(), agent.lift(against="coupon")
        assert 0 < lift.low < 0.52 - 0.367 < lift.high and str(lift).startswith("The agent pays")
        assert coupon.low < 0.52 - 0.4 < coupon.high
        students = agent.segments().filter(arm="coupon").row(0, named=True)
        assert students["rule"] == 'segment is "student"' and students["share"] == pytest.approx(1 / 3, abs=0.03)
        assert 0 < students["low"] < 0.47 < students["high"] and agent.health() == []


def equal_arms(world, seed):
    """Whether any look finds a lift, and whether the last has an interval."""
    rng, due, found = np.random.default_rng(seed), {}, False
    settings = {"sticky": True, "default_reward": None} if world == "units" else {"holdout": 0.1}
    agent, own = sb.Agent(["a", "b"], "spike-slab", seed=seed, baseline="a", **settings), rng.beta(0.5, 0.5, 200)
    for step in range(15):
        sends = agent.decide_many(pl.DataFrame({"who": range(200), "x": 0.0}), unit="who" if world == "units" else None)
        rates = {"drift": 0.1 + step / 20, "units": own}.get(world, 0.2)
        rewards = (rng.random(200) < rates) * (rng.lognormal(0, 2, 200) if world == "amounts" else 1)
        if world == "late":
            for send in itertools.compress(sends, rewards):
                due.setdefault(step + rng.integers(4) * (send.arm == "a"), []).append(send.id)
            agent.reward_many(due.pop(step, []), 1)
        else:
            agent.reward_many(sends.ids, rewards)
        lift = agent.lift()
        found |= lift.low > 0 or lift.high < 0
    return found, math.isfinite(lift.low)


@pytest.mark.parametrize("world", ["drift", "units", "amounts", "late"])
def test_equal_arms_show_no_lift_however_often_one_looks(world):
    found, has_interval = np.mean([equal_arms(world, seed) for seed in range(20)], axis=0)
    assert found <= 0.1 and has_interval == 1


def test_a_batch_whose_sales_have_yet_to_come_does_not_dilute_the_lift():
    agent, rng = sb.Agent(["a", "b"], "uniform", seed=0, baseline="a", holdout=0.2), np.random.default_rng(0)
    sends = agent.decide_many(np.zeros((4000, 1)))
    assert math.isnan(agent.lift().value) and "Too early" in str(agent.lift())
    agent.reward_many([send.id for send in sends if rng.random() < (0.3 if send.arm == "b" else 0.1)], 1)
    before = agent.lift()
    agent.decide_many(np.zeros((8000, 1)))
    assert 0 < before.low < 0.1 < before.high and agent.lift().value == pytest.approx(before.value, rel=0.02)


def test_an_agent_that_never_tries_other_arms_says_what_to_set():
    shop(agent := sb.Agent(COUPONS, "greedy", seed=0), 1000, rng := np.random.default_rng(0))
    assert "set `holdout`" in str(agent.lift()) and agent.lift().low == -math.inf
    agent.configure(holdout=0.2)
    shop(agent, 1000, rng)
    assert math.isfinite(agent.lift().low)
    with pytest.raises(sb.InputError, match='Did you mean "coupon"'):
        agent.lift("cupon")


def test_summing_up_old_rows_loses_nothing_and_they_can_still_be_revised(tmp_path, clock):
    rng, path = np.random.default_rng(0), tmp_path / "a.db"
    with sb.Agent.open(path, COUPONS, policy="uniform", seed=0, baseline="coupon", holdout=0.2, sync=False) as agent:
        made, began = shop(agent, 1000, rng, 500), clock(10)
        shop(agent, 1000, rng, 500, paid=50.0)
        ended = clock(10)
        shop(agent, 14_000, rng, 500)
        assert len(agent._transactions.state.scorebook.table()) < 11_000
        assert agent.retract(began, ended) == 1000
        log, lift = agent.log().filter(~pl.col("retracted")), agent.lift()
        held, own = (log.filter(held_out=side)["reward"].mean() for side in (True, False))
        assert (lift.decisions, lift.reward) == (15_000, pytest.approx(own))
        assert lift.value == pytest.approx(own - held, abs=0.005) and lift.high - lift.low < 0.08
        earned = log["reward"][0]
        agent.correct(made[0].id, 1e6)
        assert agent.lift().high > 10
        shop(agent, 3000, rng, 500)
        agent.correct(made[0].id, earned)
        assert agent.lift().high - agent.lift().low < 0.08
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", tmp_path / f"b.db{suffix}")
        lift = agent.lift()
        agent.prune(time.time())
        assert agent.lift() == lift == sb.Agent.load(tmp_path / "b.db").lift()


def test_looking_changes_nothing_and_a_saved_agent_holds_no_unit_or_level():
    shop(agent := sb.Agent(COUPONS, seed=0, holdout=0.2), 600, np.random.default_rng(0))
    agent.decide({"segment": "student"}, unit="ann@example.org")
    before, lift = pickle.dumps(agent), agent.lift()
    assert len(agent.segments()) and not agent.health() and pickle.dumps(agent) == before
    assert pickle.loads(before).lift() == lift and b"ann@" not in before and b"student" not in before


def test_segments_name_ranges_and_ignore_noise():
    rng, agent = np.random.default_rng(0), sb.Agent([0, 1], seed=0, holdout=0.2, features=["dose", "noise"])
    for _ in range(20):
        sends = agent.decide_many(rows := rng.uniform(0, 100, (100, 2)))
        agent.reward_many(sends.ids, (rows[:, 0] > 70) == np.array(sends.arms))
    low, high = agent.segments().rows(named=True)
    assert (low["arm"], high["arm"]) == (0, 1) and high["rule"].startswith("dose is above ")
    assert float(high["rule"].split()[-1]) == pytest.approx(70, abs=4) and high["low"] < 0.47 < high["high"]


@pytest.mark.parametrize(
    ("value_of", "rule"),
    [
        (lambda x: dt.date(2026, 1, 1) + dt.timedelta(int(3.65 * x)), "it is after 2026-0[67]"),
        (lambda x: [f"tag {int(x) % 3}", *["vip"] * (x > 50)], 'it has "vip"'),
        (
            lambda x: f"a {'cheap' if x > 50 else 'fine'} hotel near gate {int(x * 10) % 30}",
            'it (has "cheap"|lacks "fine")',
        ),
        (lambda x: f"{x:.1f}", r"it is above (4[6-9]|5[0-4])"),
    ],
)
def test_segments_speak_of_dates_lists_words_and_numbers_in_text(value_of, rule):
    rng, agent = np.random.default_rng(0), sb.Agent([0, 1], seed=0)
    for values in rng.uniform(0, 100, (12, 100)):
        sends = agent.decide_many([{"it": value_of(value)} for value in values.tolist()])
        agent.reward_many(sends.ids, (values > 50) == np.array(sends.arms))
    assert re.match(rule, agent.segments().filter(arm=1)["rule"][0])


def test_no_verdict_comes_of_a_slip_of_rounding_or_of_features_that_cost_more_than_they_gain():
    shop(agent := sb.Agent(COUPONS, "spike-slab", seed=0, holdout=0.3), 2000, np.random.default_rng(0))
    before = agent.lift()
    agent.reward(agent.decide().id, 1e6)
    assert agent.lift().high == pytest.approx(before.high) and agent.health() == []

    agent = sb.Agent(COUPONS, "spike-slab", seed=0, holdout=0.3)
    for _ in range(5):
        agent.reward_many(agent.decide_many(np.zeros((100, 1))).ids, 0.1)
    assert "every reward so far has been the same" in str(agent.lift())

    agent = sb.Agent([0, 1], "spike-slab", seed=0, holdout=0.3, features=["x"], budget=1, reward_per_cost=2)
    for x in np.random.default_rng(0).normal(size=600).tolist():
        decision = agent.decide(read={"x": x}.get)
        agent.reward(decision.id, decision.arm == (x > 0))
    assert agent.lift().low > 0 and str(agent.lift()).startswith("The agent loses, net of costs")


@pytest.mark.parametrize("seed", range(3))
def test_late_sales_that_an_outage_lost_are_left_out(seed):
    agent, rng, due = (
        sb.Agent(["a", "b"], "spike-slab", baseline="b", holdout=0.1, seed=seed),
        np.random.default_rng(seed),
        {},
    )
    for step in range(120):
        for decision in agent.decide_many(np.zeros((50, 1))):
            if rng.random() < (0.5 if decision.arm == "a" else 0.2):
                due.setdefault(step + 1 + int(rng.exponential()), []).append(decision.id)
        if not 40 <= step < 80:
            agent.reward_many(due.pop(step, []), 1)
    assert agent.lift().reward == pytest.approx(0.5, abs=0.04) and agent.lift().low < 0.3 < agent.lift().high
