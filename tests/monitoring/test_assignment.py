import datetime as dt
import shutil

import numpy as np
import pytest
from support import COUPONS

import sparsebandits as sb


class Skewed(sb.Policy):
    def decide(self, offer):
        odds = np.arange(1.0, offer.arms + 1) ** 2
        return sb.Choice(odds / odds.sum())

    def learn(self, example, reward):
        pass


def test_a_unit_is_held_out_always_or_never_in_every_kind_of_call():
    agent, units = sb.Agent(COUPONS, "uniform", seed=0, baseline="email", holdout=0.2), list(range(1000))
    single = [agent.decide(unit=unit) for unit in units]
    batch = agent.decide_many([{"who": str(unit), "x": 1.0} for unit in units], unit="who")
    pages = [agent.rank(top=2, unit=unit) for unit in units]
    held = [decision.held_out for decision in single]
    assert held == [d.held_out for d in batch] == [page[1].held_out for page in pages] and 160 < sum(held) < 240
    assert {d.arm for d in (*single, *batch, *(page[0] for page in pages)) if d.held_out} == {"email"}
    agent.configure(holdout=0.4)
    assert all(agent.decide(unit=unit).held_out for unit in units if held[unit])


@pytest.mark.parametrize("baseline", [None, "coupon"])
@pytest.mark.parametrize("sticky", [False, True])
def test_arms_come_as_often_as_their_probabilities_say(baseline, sticky):
    agent = sb.Agent(COUPONS, Skewed(), seed=1, baseline=baseline, holdout=0.3, sticky=sticky)
    offers = [COUPONS, COUPONS[::-1], COUPONS[1:]]  # a kept arm may be gone, and so may the baseline
    for offer in offers:
        made = agent.decide_many([{"who": n, "x": 0.0} for n in range(4000)], offer, unit="who")
        for arm in offer:
            assert np.mean([d.arm == arm for d in made]) == pytest.approx(
                np.mean([d.probabilities[arm] for d in made]), abs=0.03
            )
            weights = np.array([(d.arm == arm) / d.probability for d in made])
            assert abs(weights.mean() - 1) < 3.5 * weights.std() / len(made) ** 0.5


def test_a_lower_slot_has_its_probability_given_those_above():
    agent = sb.Agent(COUPONS, Skewed(), seed=2, baseline="coupon", holdout=0.3)
    seconds = [page[1] for page in (agent.rank(top=2) for _ in range(4000)) if page[0].arm == "coupon"]
    stated = seconds[0].probabilities["email"]
    assert np.mean([d.arm == "email" for d in seconds]) == pytest.approx(stated, abs=0.04) and stated > 0.4


def test_a_sticky_unit_keeps_its_arm_for_its_time_and_across_a_kill(tmp_path, clock):
    with sb.Agent.open(tmp_path / "a.db", COUPONS, policy="uniform", holdout=0.2, sticky=dt.timedelta(days=7)) as agent:
        first = agent.decide_many([{"who": n % 50, "x": 0.0} for n in range(100)], unit="who").arms
        assert first[:50] == first[50:] == [agent.decide(unit=n).arm for n in range(50)]
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"a.db{suffix}", tmp_path / f"b.db{suffix}")
    with sb.Agent.open(tmp_path / "b.db") as agent:
        clock(6 * 86_400)
        assert [agent.decide(unit=n).arm for n in range(50)] == first[:50]
        clock(2 * 86_400)
        assert [agent.decide(unit=n).arm for n in range(50)] != first[:50]
        assert 0 < agent.log()["held_out"].mean() < 0.5 and agent.log()["unit"].n_unique() == 50


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"baseline": "cupon"}, 'Did you mean "coupon"'), ({"holdout": 1}, "holdout"), ({"sticky": 7}, "timedelta")],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.Agent(COUPONS, **settings)
    with pytest.raises(sb.InputError, match=cause):
        sb.Agent(COUPONS).configure(**settings)


def test_a_held_out_unit_keeps_its_random_arm_whatever_the_order_of_the_offer():
    agent = sb.Agent(COUPONS, "uniform", seed=0, holdout=0.9, sticky=True)
    assert [agent.decide(unit=n).arm for n in range(50)] == [
        agent.decide(arms=COUPONS[::-1], unit=n).arm for n in range(50)
    ]
