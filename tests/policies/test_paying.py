"""What `auto` buys."""

import itertools

import numpy as np
import polars as pl
import pytest

import sparsebandits as sb
from sparsebandits.acquisition.buying_loops import HARD, SOFT, class_posterior, gains_of
from sparsebandits.acquisition.information import Belief
from sparsebandits.acquisition.latent.codes import Codes

SEEDS = [11, 12]


def played(agent, rounds, seed, means_of, noise=0.0, features=4, at_once=False):
    """Each round's regret, and rounds × features of what was bought."""
    rng, regrets, bought = np.random.default_rng(seed), np.zeros(rounds), np.zeros((rounds, features))
    for step, x in enumerate(rng.normal(size=(rounds, features))):
        decision = agent.decide(x, request=agent.request()) if at_once else agent.decide(read=x.item)
        means = np.array(means_of(x), dtype=float)
        agent.reward(decision.id, means[decision.arm] + noise * rng.normal())
        regrets[step], bought[step, list(decision.read)] = means.max() - means[decision.arm], 1
    return regrets, bought


def mean_over_seeds(measure, seeds=6):
    """Another processor's rounding sends a run another way, so only a mean is steady."""
    return np.mean([measure(seed) for seed in range(11, 11 + seeds)], axis=0)


def gate(x):
    return np.eye(2)[int(x[0] > 0.5 and x[1] > 0)]


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_dear_test_is_bought_only_where_it_decides(noise):
    def measure(seed):
        agent = sb.Agent([0, 1], costs={0: 0, 1: 50, 2: 50, 3: 5}, reward_per_cost=0.001, seed=seed)
        regrets, bought = played(agent, 1000, seed, gate, noise)
        return regrets[-300:].mean(), *bought[-300:, 1:].mean(axis=0), *map(agent.relevance().get, range(4))

    regret, test, dear, cheap, *relevance = mean_over_seeds(measure)
    assert regret < 0.04 and 0.22 < test < 0.45 and dear < 0.1 and cheap < 0.25
    assert min(relevance[:2]) > 0.9 and max(relevance[2:]) <= 0.5


def test_two_features_that_tell_only_together_are_both_bought():
    def measure(seed):
        agent = sb.Agent([0, 1], features=4, reward_per_cost=0.05, seed=seed)
        regrets, bought = played(agent, 1000, seed, lambda x: np.eye(2)[int(x[1] * x[3] > 0)])
        return regrets[-300:].mean(), bought[-300:].sum(axis=1).mean()

    regret, features = mean_over_seeds(measure)
    assert regret < 0.1 and features < 2.4


@pytest.mark.parametrize(("at_once", "seeds"), [(False, 24), (True, 2)])  # they differ by 15 reads, and by 4
def test_a_budget_is_no_duty_and_junk_is_tried_ever_more_rarely(at_once, seeds):
    def measure(seed):
        agent = sb.Agent([0, 1], costs={0: 0, 1: 100, 2: 100}, budget=100, seed=seed)
        _, bought = played(agent, 1600, seed, lambda x: [x[0], -x[0]], 0.5, 3, at_once)
        return bought[:100, 1:].sum(), bought[-400:, 1:].sum()

    early, late = mean_over_seeds(measure, seeds)
    assert early > 80 and 0 < late < 40


def test_what_moves_all_arms_alike_is_not_worth_its_price():
    def measure(seed):
        agent = sb.Agent([0, 1], features=4, reward_per_cost=0.1, seed=seed)
        return played(agent, 700, seed, lambda x: [2 * x[0] + x[1], 2 * x[0] - x[1]], 0.5)[1][-300:].mean(axis=0)

    common, telling, *_ = mean_over_seeds(measure, 3)
    assert common < 0.1 < 0.95 < telling


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("at_once", [False, True])
def test_one_dear_test_beats_a_bundle_of_weak_ones(seed, at_once):
    agent = sb.Agent([0, 1], costs={0: 50} | dict.fromkeys(range(1, 6), 10), budget=50, seed=seed)
    _, bought = played(agent, 1000, seed, lambda x: np.array([1, -1]) * (x[0] + 0.25 * x[1:].sum()), 0.3, 6, at_once)
    assert bought[-200:, 0].mean() > 0.8


def test_a_panel_is_bought_though_none_of_its_parts_would_pay_for_it():
    def spent(discounted, seed):
        costs = {name: {"cost": 100, "group": "panel", "discounted_cost": discounted} for name in range(6)}
        agent = sb.Agent([0, 1], costs=costs, reward_per_cost=0.012, seed=seed)
        return played(agent, 500, seed, lambda x: [x.sum(), -x.sum()], 0.3, 6)[1][-200:].mean()

    assert mean_over_seeds(lambda seed: spent(100, seed)) < 0.1 < 0.9 < mean_over_seeds(lambda seed: spent(0, seed), 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warm_start_with_full_rows_spares_the_search(seed):
    rng = np.random.default_rng(seed)
    rows, arms = rng.normal(size=(1000, 4)), rng.integers(2, size=1000)
    agent = sb.Agent([0, 1], features=4, reward_per_cost=0.02, seed=seed)
    agent.warm_start(np.column_stack([rows, arms, [gate(x)[arm] for x, arm in zip(rows, arms, strict=True)]]), 4, 5)
    regrets, bought = played(agent, 100, seed + 100, gate)
    assert regrets.mean() < 0.05 and bought.sum(axis=1).mean() < 1.7


@pytest.mark.parametrize("seed", SEEDS)
def test_an_unread_feature_is_inferred_from_one_that_is_read(seed):
    """Given the dear one, the free one adds nothing, so a regression on full rows would make no use of it."""
    rng = np.random.default_rng(seed)
    dear, arms = rng.normal(size=1000), rng.integers(2, size=1000)
    history = {
        "dear": dear,
        "free": dear + 0.3 * rng.normal(size=1000),
        "arm": arms,
        "reward": 1 * (arms == (dear > 0)),
    }
    agent = sb.Agent([0, 1], costs={"free": 0, "dear": 1}, reward_per_cost=0.05, seed=seed)
    agent.warm_start(pl.DataFrame(history))
    made = [agent.decide({"free": free}, read=lambda name: 0.1) for free in (-1.5, 0.0, 1.5)]
    assert [(decision.arm, decision.read) for decision in made] == [(0, ()), (1, ("dear",)), (1, ())]


@pytest.mark.parametrize("seed", SEEDS)
def test_with_a_usual_feature_unread_it_averages_over_its_values(seed):
    agent = sb.Agent([0, 1], features=4, reward_per_cost=0.002, seed=seed)
    played(agent, 300, seed, lambda x: np.eye(2)[int(abs(x[0]) < 0.4)])
    assert agent.predict()[0].mean == pytest.approx(0.69, abs=0.1)
    assert agent.decide(request=agent.request(stepwise=True)).probabilities[0] > 0.9
    assert agent.decide(arms=[1], read=pytest.fail).cost == 0


@pytest.mark.parametrize("is_linear", [False, True])
def test_the_value_of_information_is_that_of_going_through_every_case(is_linear):
    rng, codes = np.random.default_rng(3), Codes(np.arange(5), np.zeros(5), np.array([0, 1, 1, 2, 2]))
    tables = [rng.dirichlet(np.ones(size), 6) for size in codes.sizes]
    priors, rewards, effects = (
        rng.dirichlet(np.ones(3), 2),
        rng.normal(size=(3, 6)),
        rng.normal(size=(3, 8)) * is_linear,
    )
    rewards -= rewards.mean(axis=1, keepdims=True)
    chances, prices = np.hstack(tables).astype(np.float32), np.array([np.inf, np.inf, 0.01])
    weights = class_posterior(np.array([1]), np.log(chances.T, order="C"), np.log(priors, dtype=np.float32))
    exact = priors * tables[0][:, 1].reshape(2, 3)
    exact = (exact / exact.sum(axis=1, keepdims=True) / 2).ravel()
    assert weights == pytest.approx(exact, abs=1e-6)

    def earned(*seen):
        """The chance of these (feature, code) pairs, times the best arm's mean once they are seen."""
        posterior, shift = exact, 0
        for feature, code in seen:
            own = effects[:, codes.starts[feature] :][:, : codes.sizes[feature]]
            shift += own[:, code] - own @ (posterior @ tables[feature]) / posterior.sum()
            posterior = posterior * tables[feature][:, code]
        return (rewards @ posterior + shift * posterior.sum()).max()

    parts = (rewards, chances, effects[: 3 * is_linear])
    belief = Belief(codes, np.arange(3) > 0, weights, *(part.astype(np.float32) for part in parts))
    singles = [sum(earned((feature, code)) for code in range(3)) - earned() for feature in (1, 2)]
    found = gains_of(weights, belief.rewards, chances, belief.effects, codes.sizes, 1e-4)[0]
    assert max(singles) > 0.01 and found[[HARD, SOFT], 1:] == pytest.approx(np.array([singles] * 2), abs=1e-3)
    assert belief.gain_with_another(2, np.full(3, np.inf)) == pytest.approx(singles[1], abs=1e-5)
    pairs = np.reshape([earned((1, a), (2, b)) for a, b in itertools.product(range(3), repeat=2)], (3, 3)).sum(axis=1)
    best = np.maximum(pairs - 0.01 * exact @ tables[1], [earned((1, code)) for code in range(3)]).sum()
    assert belief.gain_with_another(1, prices) == pytest.approx(best - earned(), abs=1e-5)
