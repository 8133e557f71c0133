"""Money goes where it buys most, and lasts."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import sparsebandits as sb
from sparsebandits.numerics.spread import Spread
from sparsebandits.spending.periods import PeriodLimit, span_of

ARMS, DAY = ["plain", "voucher"], 86_400
MONDAY = dt.datetime(2030, 4, 1, tzinfo=dt.UTC).timestamp()
seeds = pytest.mark.parametrize("seed", range(3))


def play(agent, rng, rounds, gain=1.0):
    """A voucher gains x, which is uniform from 0 to 1. It gives the rows' x, and whether each had a voucher."""
    found = []
    for x in rng.random(rounds).tolist():
        decision = agent.decide({"x": x})
        agent.reward(decision.id, gain * x * (decision.arm == "voucher") + 0.3 * rng.normal())
        found.append((x, decision.arm == "voucher"))
    return np.array(found).T


@pytest.mark.parametrize("policy", ["auto", "linucb"])
def test_a_cap_finds_the_price_at_which_demand_meets_it(policy):
    found = []
    for seed in range(6):
        agent = sb.Agent(ARMS, policy, caps={"voucher": 0.2}, seed=seed)
        x, given = play(agent, np.random.default_rng(seed), 1500)[:, 750:]
        (finding,) = agent.health()
        found.append((given.mean(), x[given > 0].mean(), float(finding.message.split()[-3])))
    share, chosen, price = np.mean(found, axis=0)
    assert 0.17 < share < 0.23 and chosen > 0.85  # the best fifth has 0.9
    assert finding.code == "cap-binds" and price == pytest.approx(0.8, abs=0.2)


@pytest.mark.parametrize("by_rows", [False, True])
@seeds
def test_a_first_batch_gives_its_vouchers_to_those_who_gain_most_though_they_come_last(by_rows, seed):
    rng, agent = np.random.default_rng(seed), sb.Agent(ARMS, caps={"voucher": 0.1}, seed=seed)
    past = rng.random(600)
    agent.warm_start({"x": past, "plain": rng.normal(0, 0.1, 600), "voucher": rng.normal(past, 0.1)}, rewards=ARMS)
    x = np.linspace(0, 1, 1000)
    given = (
        np.array(agent.decide_many(pl.DataFrame({"x": x}), [[*ARMS] for _ in x] if by_rows else None).arms) == "voucher"
    )
    assert 92 <= given.sum() <= 100 and x[given].mean() > 0.93


def test_a_large_batch_does_not_spend_what_earlier_ones_left():
    rng, agent = np.random.default_rng(0), sb.Agent(ARMS, caps={"voucher": 0.15}, seed=0)
    agent.decide_many(pl.DataFrame({"x": rng.random(3000)}), ["plain"])
    agent.warm_start({"x": (x := rng.random(500)), "plain": 0 * x, "voucher": x}, rewards=ARMS)
    assert agent.decide_many(pl.DataFrame({"x": rng.random(3000)})).arms.count("voucher") == pytest.approx(450, abs=15)


def test_little_is_spent_on_an_arm_that_buys_nothing():
    used = []
    for seed in range(4):
        agent = sb.Agent(ARMS, arm_costs={"voucher": 10}, spend=5, seed=seed)
        used.append(play(agent, np.random.default_rng(seed), 3000, gain=0)[1].mean() / 0.5)
    assert np.mean(used) < 0.1


@seeds
def test_a_given_rate_charges_for_arms_and_the_lift_and_a_judgement_are_net_of_them(seed, tmp_path):
    terms = {"arm_costs": {"voucher": 10}, "reward_per_cost": 0.06, "explore": 0.3, "baseline": "voucher"}
    with sb.Agent.open(tmp_path / "a.db", ARMS, policy="spike-slab", seed=seed, sync=False, **terms) as agent:
        x, given = play(agent, np.random.default_rng(seed), 2000)
        assert given[x > 0.7].mean() > 0.75 and given[x < 0.5].mean() < 0.25
        assert agent.lift().high < 0 and str(agent.lift()).startswith("The agent pays, net of costs")
        found = sb.evaluate(agent.log(), policies=["fixed:voucher", "fixed:plain", "uniform"]).estimates
    costs = dict(found.select("policy", "cost").iter_rows())
    assert costs == pytest.approx({"logged": 10 * given.mean(), "fixed:voucher": 10, "fixed:plain": 0, "uniform": 5})


@seeds
def test_features_and_arms_share_one_purse(seed):
    rng = np.random.default_rng(seed)
    agent = sb.Agent(ARMS, costs={"x": 1, "junk": 3}, arm_costs={"voucher": 10}, spend=3, seed=seed)
    found = []
    for x, junk in rng.random((1500, 2)).tolist():
        decision = agent.decide(read={"x": x, "junk": junk}.get)
        agent.reward(decision.id, (x > 0.8) * (decision.arm == "voucher") + 0.1 * rng.normal())
        found.append((decision.cost, "junk" in decision.read, x > 0.8 and decision.arm == "voucher"))
    assert np.mean(found, axis=0)[0] <= 3
    assert np.mean(found[1000:], axis=0)[1] < 0.1 and np.mean(found[1000:], axis=0)[2] > 0.15  # of 0.2


@seeds
def test_a_months_money_lasts_through_daily_and_weekly_swings(seed, monkeypatch):
    rng, now, weeks = np.random.default_rng(seed), [0.0], [[] for _ in range(5)]
    monkeypatch.setattr("time.time", lambda: MONDAY + DAY * now[0])
    days = np.sort(rng.random(7000)) * 30
    days = days[rng.random(7000) < np.where(days % 7 < 5, 1, 1 / 3) * (2 - np.cos(2 * np.pi * days)) / 3]
    costs, total = {"plain": 1, "voucher": 11}, 3 * len(days)
    agent = sb.Agent(ARMS, "spike-slab", arm_costs=costs, spend=total, spend_period="month", seed=seed)
    for now[0] in days.tolist():
        weeks[4 if now[0] >= 23 else int(now[0] // 7)].append(play(agent, rng, 1)[1, 0])
    assert 0.95 * total <= agent.spending().spent <= total and agent.health() == []
    assert 0.15 < np.mean(weeks[1]) <= np.mean(weeks[4]) < 0.3


@pytest.mark.parametrize(
    ("period", "began", "ends"),
    [("day", "2028-02-29", "2028-03-01"), ("week", "2028-02-28", "2028-03-06"), ("month", "2028-02-01", "2028-03-01")],
)
def test_periods_follow_the_calendar_of_utc(period, began, ends):
    now, *span = (
        dt.datetime.fromisoformat(f"{text}+00:00").timestamp()
        for text in ("2028-02-29T23:59", f"{began}T00:00", f"{ends}T00:00")
    )
    assert span_of(period, now, 0.0) == tuple(span) and span_of((100.0,), 1250.0, 30.0) == (1230, 1330)


@pytest.mark.parametrize(("every", "today", "expected"), [(1, 16, 14), (7, 14, 2), (10, 20, 1)])
def test_mailings_to_come_are_foreseen_from_those_so_far(every, today, expected):
    limit = PeriodLimit(100, "month")
    for day in range(0, today + 1, every):
        limit.arrive(MONDAY + DAY * (day + 0.4) + day, 1000)
    assert limit.ahead(MONDAY + DAY * (today + 0.4) + today) / 1000 == pytest.approx(expected, abs=1)


def test_a_running_deviation_is_numpys_far_from_zero_too():
    values, spread = 1e9 + np.random.default_rng(0).normal(size=100), Spread()
    for value in values[:40].tolist():
        spread.add(value)
    spread.add(values[40:].mean(), 60, values[40:].var())
    assert spread.deviation() == pytest.approx(values.std(), rel=1e-5)


@seeds
def test_trials_of_dear_features_cannot_run_through_a_months_money(seed, monkeypatch):
    rng, now, costs = np.random.default_rng(seed), [0.0], dict.fromkeys("abcd", 80) | {"x": 10}
    monkeypatch.setattr("time.time", lambda: MONDAY + DAY * now[0])
    agent, spent = sb.Agent([0, 1], costs=costs, spend=3000, spend_period="month", seed=seed), np.zeros(30)
    for now[0] in np.linspace(0, 29.99, 600).tolist():
        values = dict(zip(costs, rng.normal(size=5).tolist(), strict=True))
        decision = agent.decide(read=values.get)
        agent.reward(decision.id, decision.arm == (values["x"] > 0))
        spent[int(now[0])] += decision.cost
    assert spent[:3].sum() < 600 and spent[23:].sum() > 500 and 2800 < spent.sum() <= 3000


def test_a_monthly_mailing_gets_its_months_money_once_its_rhythm_is_known(monkeypatch):
    rng, spent = np.random.default_rng(0), []
    agent = sb.Agent(ARMS, "spike-slab", arm_costs={"voucher": 1}, spend=200, spend_period="month", seed=0)
    agent.warm_start({"x": (x := rng.random(500)), "plain": 0 * x, "voucher": x}, rewards=ARMS)
    for month in range(1, 6):
        monkeypatch.setattr("time.time", dt.datetime(2030, month, 1, 9, tzinfo=dt.UTC).timestamp)
        spent.append(sum(send.cost for send in agent.decide_many(pl.DataFrame({"x": rng.random(1000)}))))
    assert spent[0] < 20 and np.mean(spent[1:]) >= 190


@pytest.mark.parametrize(("holdout", "code"), [(0.02, "cap-binds"), (0.2, "cap-wasted")])
def test_a_capped_agent_is_not_said_to_lose_to_what_it_may_not_do(holdout, code):
    rng, agent = np.random.default_rng(0), sb.Agent(ARMS, caps={"voucher": 0.1}, holdout=holdout, explore=0.02, seed=0)
    for x in rng.random((4, 2000)):
        sends = agent.decide_many(x[:, None])
        agent.reward_many(sends.ids, rng.random(2000) < 0.1 + 0.6 * x * (np.array(sends.arms) == "voucher"))
    assert "would pass a limit" in str(agent.lift()) and [finding.code for finding in agent.health()] == [code]
    shown = str(found := sb.inspect(agent))
    assert found.lift.against == "plain" and shown.startswith("The agent pays") and "(past a limit)" in shown
    assert ("needs attention" in shown) == (code == "cap-wasted")
