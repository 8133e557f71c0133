"""Rewards that come late, or only for successes."""

import datetime as dt
import heapq
import runpy

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import LIVE_POLICIES, ROOT, drive

import sparsebandits as sb
from sparsebandits.agent.logs.outcomes import of_agent

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "shops.py"))
Shop, play = BENCHMARK["Shop"], BENCHMARK["play"]
HOUR, DAY = 3600, 86_400
RATES = {"a": 0.1, "b": 0.3}


def means(agent):
    return {arm: found.mean for arm, found in agent.predict({"x": 0.0}).items()}


def serve(agent, rng, count):
    """A batch of decisions: their ids, and whether each sold."""
    made = agent.decide_many(pl.DataFrame({"x": rng.normal(size=count)}))
    return np.array(made.ids), rng.random(count) < [RATES[arm] for arm in made.arms]


def trade(agent, rng, clock, hours, sends_zeros=False, is_told=True):
    """A hundred decisions an hour, with their outcomes at once. Returns the sales that were not told."""
    untold = []
    for _ in range(hours):
        ids, sold = serve(agent, rng, 100)
        if is_told:
            agent.reward_many(ids[sold | sends_zeros], sold[sold | sends_zeros])
        else:
            untold += ids[sold].tolist()
        clock(HOUR)
    return untold


@pytest.mark.parametrize("settings", [{}, {"expire_after": 1500, "default_reward": 0}, {"half_life": 3000}], ids=str)
@pytest.mark.parametrize(
    "shop",
    [
        Shop((0.02, 0.10, 0.04), (50, 30, 30), rounds=6000, batch=20),
        Shop((0.10, 0.20), waits=(1, 300), rounds=6000, batch=20),
        Shop((0.10, 0.20), waits=(1, 300), zeros_after=1400, rounds=6000, batch=20),
        Shop((0.03, 0.03, 0.03, 0.08), batch=1400, rounds=14_000),
    ],
    ids=["sales only", "slow winner", "late zeros", "weekly"],
)
def test_the_best_arm_is_found_and_predicted_while_rewards_are_outstanding(shop, settings):
    agents = (sb.Agent(range(len(shop.probabilities)), seed=seed, **settings) for seed in range(3))
    score, error = np.mean([play(agent, shop, seed, (0.5, 1)) for seed, agent in enumerate(agents)], axis=0)
    assert score > 0.85 and error < 0.2


def test_runs_of_late_sales_are_no_reason_to_explore():
    shop = BENCHMARK["OTHER_SHOPS"]["daily, with amounts"]
    assert np.mean([play(sb.Agent(range(3), seed=seed), shop, seed)[0] for seed in range(3)]) > 0.85


def test_sales_that_make_up_for_early_zeros_are_not_taken_for_a_change():
    """On these seeds the slow arm gets too many zeros at first, and then a dozen sales in a row."""
    shop = BENCHMARK["OTHER_SHOPS"]["daily, with amounts"]._replace(rounds=3000)
    assert np.mean([play(sb.Agent(range(3), seed=seed), shop, seed, looks=(1,))[1] for seed in (8, 34, 37)]) < 1


@pytest.mark.parametrize("policy", [name for name in LIVE_POLICIES if name != "uniform"])
def test_every_policy_learns_from_sales_alone_as_from_all_outcomes(policy):
    def predicted(sends_zeros):
        agent, rng = sb.Agent(["a", "b"], policy, seed=0, explore=1.0), np.random.default_rng(0)
        for _ in range(12):
            ids, sold = serve(agent, rng, 25)
            agent.reward_many(ids[sold | sends_zeros], sold[sold | sends_zeros])
        serve(agent, rng, 1)
        return means(agent)

    assert predicted(False) == pytest.approx(predicted(True), abs=0.07)


def test_waits_are_real_time_and_a_quiet_weekend_counts(clock):
    """The better arm's sales take two days on average, and nothing is decided in two days of seven."""
    found = []
    for seed in range(3):
        agent, rng, coming = sb.Agent(["a", "b"], seed=seed, explore=0.3), np.random.default_rng(seed), []
        for hour in range(0, 24 * 17, 3):
            if hour // 24 % 7 < 5:
                made = agent.decide_many([{"x": 0.0}] * 100)
                for id, arm in zip(made.ids, made.arms, strict=True):
                    if rng.random() < RATES[arm]:
                        heapq.heappush(coming, (hour + rng.exponential(48 if arm == "b" else 0.5), id))
            while coming and coming[0][0] <= hour + 3:
                agent.reward(heapq.heappop(coming)[1], 1)
            clock(3 * HOUR)
            assert hour < 24 * 14 or means(agent) == pytest.approx(RATES, abs=0.06)  # a run of late sales is no change
        assert len(coming) > 100
        found.append([*means(agent).values()])
    assert np.mean(found, axis=0) == pytest.approx([0.1, 0.3], rel=0.12)


@pytest.mark.parametrize("default", ["auto", 0])
def test_an_agent_that_is_never_told_anything_believes_what_it_was_taught(default, clock):
    rng, agent = np.random.default_rng(0), sb.Agent(["a", "b"], seed=0, default_reward=default)
    arms = rng.choice(["a", "b"], 2000)
    sold = rng.random(2000) < [RATES[arm] for arm in arms]
    agent.warm_start(pl.DataFrame({"x": rng.normal(size=2000), "arm": arms, "reward": sold}))
    before = means(agent)
    trade(agent, rng, clock, 100, is_told=False)
    assert means(agent) == pytest.approx(before, abs=0.005)


@pytest.mark.parametrize("settings", [{}, {"expire_after": dt.timedelta(hours=6)}], ids=str)
def test_silence_is_unknown_where_zeros_are_reported_too(settings, clock):
    agent, rng = sb.Agent(["a", "b"], seed=0, explore=0.3, **settings), np.random.default_rng(0)
    trade(agent, rng, clock, 20, sends_zeros=True)
    before = means(agent)
    trade(agent, rng, clock, 24, is_told=False)
    assert means(agent) == pytest.approx(before, abs=0.005)
    trade(agent, rng, clock, 20, sends_zeros=True)
    assert means(agent) == pytest.approx(RATES, abs=0.04) and sb.inspect(agent).silence == "unknown"


@pytest.mark.parametrize(
    ("comes_later", "settings"),
    [
        (False, {}),
        (True, {}),
        (False, {"expire_after": dt.timedelta(hours=6), "default_reward": 0}),
        (False, {"expire_after": dt.timedelta(hours=6), "combine": "sum"}),
    ],
    ids=str,
)
def test_a_stopped_feed_of_sales_is_not_held_against_the_arms(comes_later, settings, clock):
    during, after = [], []
    for seed in range(3):
        agent, rng = sb.Agent(["a", "b"], seed=seed, explore=0.3, **settings), np.random.default_rng(seed)
        trade(agent, rng, clock, 30)
        untold = trade(agent, rng, clock, 24, is_told=False)
        during.append([*means(agent).values()])
        agent.reward_many(untold * comes_later, 1)
        trade(agent, rng, clock, 30)
        after.append([*means(agent).values()])
    assert np.mean(during, axis=0) == pytest.approx([0.1, 0.3], rel=0.15)
    assert np.mean(after, axis=0) == pytest.approx([0.1, 0.3], rel=0.15)


def test_a_long_stop_teaches_no_more_than_its_first_hours(clock):
    agent, rng = sb.Agent(["a", "b"], seed=0, explore=0.3), np.random.default_rng(0)
    trade(agent, rng, clock, 30)
    trade(agent, rng, clock, 3, is_told=False)
    before = means(agent)
    trade(agent, rng, clock, 150, is_told=False)
    assert means(agent) == pytest.approx(before, rel=0.05)


def test_a_log_leaves_out_the_silence_of_a_stopped_feed(tmp_path, clock):
    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], policy="uniform", seed=0, sync=False) as agent:
        rng = np.random.default_rng(0)
        for is_told in (True, False, True, False):
            trade(agent, rng, clock, 20, is_told=is_told)
        log = agent.log()  # the second stop still goes on
    for source in (path, log):
        (moved := sb.Agent(["a", "b"])).warm_start(source)
        assert means(moved) == pytest.approx(RATES, abs=0.025)


@pytest.mark.parametrize("settings", [{}, {"expire_after": dt.timedelta(hours=30), "combine": "sum"}], ids=str)
def test_sales_that_are_uploaded_each_night_are_right_from_the_first(settings, clock):
    found = []
    for seed in range(3):
        agent, rng = sb.Agent(["a", "b"], seed=seed, explore=0.5, **settings), np.random.default_rng(seed)
        for day in range(4):
            agent.reward_many(trade(agent, rng, clock, 24, is_told=False), 1)
            if day or not settings:
                found.append((day, *means(agent).values()))
    for day in {day for day, *_ in found}:
        assert np.mean([own for at, *own in found if at == day], axis=0) == pytest.approx([0.1, 0.3], rel=0.15)


def test_sales_at_a_loss_are_still_sales(clock):
    agent, rng = sb.Agent(["a", "b"], seed=0, explore=0.5), np.random.default_rng(0)
    for _ in range(80):
        ids, sold = serve(agent, rng, 100)
        agent.reward_many(ids[sold], rng.normal(1, 1, sold.sum()))
    assert means(agent) == pytest.approx(RATES, abs=0.04)


@pytest.mark.parametrize("default", ["auto", 0, None, 3])
def test_the_best_arm_wins_where_a_random_fifth_is_rated(default):
    shares = []
    for seed in range(3):
        agent, rng = sb.Agent(range(3), seed=seed, default_reward=default), np.random.default_rng(seed)
        for _ in range(150):
            made = agent.decide_many([{}] * 40)
            ratings, is_rated = 1 + rng.binomial(4, np.take([0.4, 0.5, 0.8], made.arms)), rng.random(40) < 0.2
            agent.reward_many(np.array(made.ids)[is_rated], ratings[is_rated])
        shares.append(np.mean(np.equal(agent.decide_many([{}] * 200).arms, 2)))
    assert np.mean(shares) > 0.85


def test_prompt_rewards_are_learned_the_same_whatever_silence_means():
    made = [drive(sb.Agent(["a", "b"], seed=0, default_reward=default), 0, 200) for default in ("auto", 0, None)]
    assert made[0] == made[1] == made[2]


def test_late_amounts_that_all_come_get_no_zeros():
    agent, rng, waiting = sb.Agent(["a"], seed=0), np.random.default_rng(0), []
    for step in range(1500):
        waiting.append(agent.decide({"x": 0.0}).id)
        if step >= 200:
            agent.reward(waiting.pop(0), rng.uniform(4, 6))
        if step in (250, 400, 1499):
            assert means(agent)["a"] == pytest.approx(5, rel=0.05)


def test_one_notice_says_what_silence_was_taken_for(caplog, clock):
    sb.core.errors.warn_once.cache_clear()
    agent = sb.Agent(["a", "b"], seed=0)
    assert sb.inspect(agent).silence == "undecided"
    trade(agent, np.random.default_rng(0), clock, 10)
    assert caplog.text.count("stays silent counts as 0") == 1 and sb.inspect(agent).silence == "zero"


def test_looking_changes_no_decision():
    def decided(looks):
        agent, rng, arms = sb.Agent(["a", "b"], seed=0), np.random.default_rng(0), []
        for _ in range(400):
            arms.append((decision := agent.decide({"x": 0.0})).probabilities)
            if rng.random() < RATES[decision.arm]:
                agent.reward(decision.id, 1)
            if looks:
                means(agent)
        return arms

    assert decided(True) == decided(False)


def test_time_passes_without_a_call(tmp_path, clock):
    settings = {"expire_after": dt.timedelta(days=1), "default_reward": 0, "combine": "sum"}
    with sb.Agent.open(path := tmp_path / "a.db", ["a"], sync=False, **settings) as agent:
        agent.reward_many(agent.decide_many([{"x": 0.0}] * 4000).ids[::10], 1)
        clock(2 * DAY)
        assert sb.inspect(path).pending == [] and sb.Agent.load(path).log()["reward"].mean() == 0.1
        assert means(agent)["a"] == pytest.approx(0.1, abs=0.02) and agent.pending() == []


def test_a_full_ledger_closes_the_oldest_and_goes_on_learning(clock):
    agent = sb.Agent(["a", "b"], seed=0, max_pending=300, explore=0.5)
    trade(agent, np.random.default_rng(0), clock, 60)
    assert len(agent.pending()) <= 300 and means(agent) == pytest.approx(RATES, abs=0.03)


@pytest.mark.parametrize("policy", ["linucb", "lints", "spike-slab"])
def test_the_order_of_arrival_makes_no_difference_under_a_half_life(policy):
    def predicted(order):
        agent, rng = sb.Agent(["a", "b"], policy, seed=0, half_life=200, explore=1.0), np.random.default_rng(0)
        ids = [agent.decide({"x": x}).id for x in rng.normal(size=1000).tolist()]
        rewards = rng.random(1000) < np.linspace(0.2, 0.95, 1000)
        for row in order(rewards):
            agent.reward(ids[row], rewards[row])
        return means(agent)

    expected = predicted(lambda rewards: range(1000))
    assert np.mean([*expected.values()]) == pytest.approx(0.75, abs=0.05)
    for order in (lambda rewards: range(999, -1, -1), np.argsort, lambda rewards: np.argsort(~rewards)):
        assert predicted(order) == pytest.approx(expected, abs=0.02)


def test_a_tables_blanks_are_its_zeros_where_it_has_only_sales():
    rng = np.random.default_rng(0)
    arms = rng.choice(["a", "b"], 600)
    paid = (rng.random(600) < [RATES[arm] for arm in arms]) * rng.uniform(10, 30, 600)
    zeros = pl.DataFrame({"x": rng.normal(size=600), "arm": arms, "reward": paid, "probability": 0.5})
    blanks = zeros.with_columns(pl.col("reward").replace(0, None))
    agents = [sb.Agent(["a", "b"], seed=0, default_reward=default) for default in ("auto", "auto", None)]
    for agent, table in zip(agents, (zeros, blanks, blanks), strict=True):
        agent.warm_start(table, drop=["probability"])
    assert means(agents[0]) == means(agents[1]) and min(means(agents[2]).values()) > 15
    assert_frame_equal(*(sb.evaluate(table, policies=["fixed:b"]).estimates for table in (zeros, blanks)))


def test_a_slow_arm_is_not_judged_worse_in_mid_run(tmp_path):
    values = []
    for seed in range(5):
        rng, coming = np.random.default_rng(seed), []
        with sb.Agent.open(path := tmp_path / f"{seed}.db", ["a", "b"], policy="uniform", seed=seed) as agent:
            for step in range(60):
                for decision in agent.decide_many([{}] * 100):
                    if rng.random() < 0.3:
                        heapq.heappush(coming, (step + rng.exponential(10) * (decision.arm == "b"), decision.id))
                agent.reward_many([id for due, id in coming if step - 1 < due <= step], 1)
        estimates = sb.evaluate(path, policies=["fixed:a", "fixed:b"], jobs=1).estimates
        values.append(estimates.filter(estimator="dr")["value"].to_list())
    assert np.mean(values, axis=0) == pytest.approx([0.3, 0.3], abs=0.02)


@pytest.mark.parametrize(("wait", "share"), [(600, 0), (3000, 1)])
def test_it_is_too_early_to_judge_a_slow_arm_even_if_chance_left_it_few_late_sales(wait, share):
    """After two mean waits, an arm has yet to make 14% of the sales of even its first decisions."""

    def is_too_early(rng, rounds=6000):
        arms, made_at = rng.integers(2, size=rounds), np.arange(rounds) / 1000
        due = made_at + rng.exponential(np.where(arms, wait, 1)) / 1000
        sales = np.where((rng.random(rounds) < 0.1) & (due < made_at[-1]), 1, np.nan)
        return of_agent(sales, np.zeros(rounds, dtype=bool), made_at, sales * due, arms.tolist(), "auto").too_early

    assert np.mean([is_too_early(np.random.default_rng(seed)) for seed in range(60)]) == pytest.approx(share, abs=0.07)


def test_a_killed_or_saved_agent_goes_on_as_it_would_have(tmp_path):
    def go_on(agent, seed):
        rng = np.random.default_rng(seed)
        for _ in range(20):
            ids, sold = serve(agent, rng, 30)
            agent.reward_many(ids[sold], 1)
        return means(agent)

    with sb.Agent.open(path := tmp_path / "a.db", ["a", "b"], seed=0, sync=False) as agent:
        go_on(agent, 0)
        agent.save(tmp_path / "a.sb")
        copies = sb.Agent.load(path), sb.Agent.load(tmp_path / "a.sb")
        assert go_on(agent, 1) == go_on(copies[0], 1) == go_on(copies[1], 1)


def test_an_experiment_can_delay_rewards_and_drop_zeros(tmp_path):
    x = np.random.default_rng(0).normal(size=1500)
    pl.DataFrame({"x": x, "label": np.digitize(x, [-0.5, 0.5])}).write_csv(tmp_path / "t.csv")
    table = {"type": "table", "path": str(tmp_path / "t.csv"), "target": "label"}
    ways = {"prompt": {}, "late": {"mean_delay": [20, 100, 200]}, "silent": {"mean_delay": 100, "drop_zeros": True}}
    environments = [table | {"label": label} | reporting for label, reporting in ways.items()]
    rounds = sb.run(
        {"trials": 3, "environments": environments, "policies": ["auto"]}, out=tmp_path / "r", jobs=1
    ).rounds()
    early, late = (
        dict(part.group_by("environment").agg(pl.mean("reward")).rows())
        for part in (rounds.filter(pl.col("round") < 100), rounds.filter(pl.col("round") > 1000))
    )
    assert early["prompt"] - 0.1 > max(early["late"], early["silent"]) and min(late.values()) > 0.85


def test_a_period_whose_zeros_are_not_yet_in_shows_no_mean():
    agent = sb.Agent([0, 1], seed=0)
    play(agent, Shop((0.2, 0.21), (30, 30), waits=(200, 200), rounds=3000, batch=10), 0)
    found = [period["mean_reward"] for period in sb.inspect(agent).history]
    shown = [mean for mean in found if mean is not None]
    assert found[-1] is None and len(shown) > 0.7 * len(found) and max(shown) < 12
