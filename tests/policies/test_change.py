"""The default in worlds that change, and in worlds that hide their best arm."""

import numpy as np
import pytest

import sparsebandits as sb

seeds = pytest.mark.parametrize("seed", range(3))


def right_choices(agent, rounds):
    """Whether each round's arm was its best. A round is a context, and each offered arm's mean and reward."""
    found = []
    for context, means, rewards in rounds:
        decision = agent.decide(context, list(means))
        agent.reward(decision.id, rewards[list(means).index(decision.arm)])
        found.append(means[decision.arm] == max(means.values()))
    return np.array(found)


def slopes(rng, rounds, sign=1):
    for x in rng.normal(size=rounds).tolist():
        means = {"a": sign * x, "b": -sign * x}
        yield {"x": x, "junk": rng.normal()}, means, np.array([*means.values()]) + rng.normal()


def clicks(rng, context, means):
    return context, means, 1.0 * (rng.random(len(means)) < [*means.values()])


@seeds
def test_it_follows_tastes_that_turn_round(seed):
    agent, rng = sb.Agent(seed=seed), np.random.default_rng(seed)
    right_choices(agent, slopes(rng, 1500))
    assert right_choices(agent, slopes(rng, 500, sign=-1))[250:].mean() > 0.8


@seeds
def test_a_half_life_that_is_given_overrules_its_own_forgetting(seed):
    agent, rng = sb.Agent(seed=seed, half_life=1e9), np.random.default_rng(seed)
    right_choices(agent, slopes(rng, 1500))
    assert right_choices(agent, slopes(rng, 500, sign=-1))[250:].mean() < 0.4


@seeds
def test_where_nothing_changes_it_forgets_nothing(seed):
    agent, rng = sb.Agent(seed=seed), np.random.default_rng(seed)
    right_choices(agent, slopes(rng, 1500))
    assert agent._transactions.state.loop.policy.own.ensemble.count > 0.95 * 1500


def test_a_sale_is_not_credited_to_the_arm_that_was_mostly_played():
    gaps = []
    for seed in range(4):
        agent, rng = sb.Agent(seed=seed), np.random.default_rng(seed)
        for step, x in enumerate(rng.normal(size=1200).tolist()):
            means = np.array([x + 1, -x - 1]) + (step >= 1000)
            right_choices(agent, [({"x": x}, dict(zip("ab", means, strict=True)), means + rng.normal())])
        found = agent.predict({"x": -1.0}, ["a", "b"])
        gaps.append(found["a"].mean - found["b"].mean)
    assert np.mean(gaps) == pytest.approx(0, abs=0.25)  # with all the credit it would be 1


def test_plain_rates_that_sum_to_about_one_are_not_taken_for_labels():
    found = []
    for seed in range(6):
        agent, rng = sb.Agent(list("abc"), seed=seed), np.random.default_rng(seed)
        for batch in range(56):
            rates = {"a": 0.4, "b": 0.25, "c": 0.1} if batch < 28 else {"a": 0.7, "b": 0.95, "c": 0.4}
            made = agent.decide_many(rng.normal(size=(50, 2)))
            agent.reward_many(made.ids, rng.random(50) < [rates[arm] for arm in made.arms])
        found.append(list(made.arms).count("b") / 50)
    assert np.mean(found) > 0.6  # as labels, the rise of a would have to be the fall of b


def test_a_neglected_price_is_tried_on_visitors_who_might_pay_it():
    tried_on_the_rich = []
    for seed in range(3):
        agent, rng = sb.Agent([60, 150, 400], seed=seed), np.random.default_rng(seed)
        for step, is_rich in enumerate((rng.random(1500) < 0.4).tolist()):
            price = (decision := agent.decide({"rich": is_rich})).arm
            chance = 0.6 / (1 + np.exp((price - (200 if is_rich else 75)) / 25))
            agent.reward(decision.id, (rng.random() < chance) * price * rng.lognormal(-0.5))
            tried_on_the_rich += [is_rich] * (price == 400 and step > 200)
    assert np.mean(tried_on_the_rich) > 0.5


def test_a_corrected_forecast_of_clicks_stays_a_probability():
    agent, rng = sb.Agent(seed=0), np.random.default_rng(0)
    for step, x in enumerate(rng.normal(size=700).tolist()):
        right_choices(agent, [clicks(rng, {"x": x}, {"a": (0.9 if x > 0 else 0.4) * (step < 600)})])
    found = [agent.predict({"x": x}, ["a"])["a"].mean for x in (-2.0, 0.0, 2.0)]
    assert min(found) >= 0 and max(found) < 0.2


def test_an_arm_is_tried_among_users_with_whom_it_was_never_played():
    found = []
    for seed in range(6):
        agent, rng = sb.Agent(seed=seed), np.random.default_rng(seed)
        for is_keen in (rng.random(2500) < 0.3).tolist():
            means = {"plain": 0.7, "streak": 0.5} if is_keen else {"plain": 0.1}
            right_choices(agent, [clicks(rng, {"keen": is_keen, "age": rng.normal()}, means)])
        found.append(agent.predict({"keen": True, "age": 0.0}, ["plain"])["plain"].mean)
    assert found == pytest.approx([0.7] * 6, abs=0.15)


@seeds
def test_it_settles_on_an_arm_that_always_pays(seed):
    rng, means = np.random.default_rng(seed), {arm: float(arm == 5) for arm in range(8)}
    rounds = [clicks(rng, dict(enumerate(values)), means) for values in rng.normal(size=(200, 5)).tolist()]
    assert right_choices(sb.Agent(seed=seed), rounds)[100:].mean() >= 0.95


@seeds
def test_one_reward_of_nearly_one_leaves_the_multiclass_experts_at_work(seed):
    agent, rng, has_slipped = sb.Agent(range(4), seed=seed), np.random.default_rng(seed), False
    for step, (x, y) in enumerate(rng.normal(size=(500, 2)).tolist()):
        decision = agent.decide({"x": x, "y": y})
        is_right = decision.arm == 2 * (x * y > 0) + (abs(x) > 0.7)
        agent.reward(decision.id, 0.99 if is_right and step > 100 and not has_slipped else float(is_right))
        has_slipped |= is_right and step > 100
    assert has_slipped and sum(weight for name, weight in agent.experts().items() if "multiclass" in name) > 0.5


def test_it_learns_the_favourites_of_more_users_than_a_dense_row_has_room_for():
    rng, arms = np.random.default_rng(0), np.array(list("abc"))
    favourites, users = rng.integers(3, size=600), rng.permutation(np.arange(600).repeat(18))
    played = rng.integers(3, size=len(users))
    rewards = 1.0 * (rng.random(len(users)) < np.where(played == favourites[users], 0.9, 0.1))
    (agent := sb.Agent(list("abc"), seed=0)).warm_start(
        {"user": [f"user {user}" for user in users], "arm": arms[played].tolist(), "reward": rewards}
    )
    found = [agent.predict({"user": f"user {user}"}) for user in range(600)]
    assert np.mean([max(one, key=lambda arm: one[arm].mean) for one in found] == arms[favourites]) > 0.9
