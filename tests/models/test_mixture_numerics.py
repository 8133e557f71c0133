"""The experts' arithmetic, against independent answers."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist

from sparsebandits.exploration.optimism import Exploration, optimistic_probabilities
from sparsebandits.models.glm import hierarchy
from sparsebandits.models.glm.effect_loops import FIRST_COLUMN, KNOTS, expanded
from sparsebandits.models.glm.effect_terms import FEATURE
from sparsebandits.models.glm.hierarchy import Hierarchy
from sparsebandits.models.mixture.stacking import Stacking
from sparsebandits.models.non_linear.forest import Forest
from sparsebandits.models.non_linear.kernel_machine import KernelMachine
from sparsebandits.models.non_linear.regressor import Task
from sparsebandits.numerics.trees import LEAF, grow

RNG = np.random.default_rng


def test_a_tree_holds_the_shrunken_means_of_the_rows_that_reach_each_leaf():
    rng = RNG(0)
    points, targets, weights = rng.normal(size=(3, 80)).astype("f4"), rng.normal(size=(2, 80)), rng.random(80) + 0.5
    weighted = np.vstack([targets * weights, weights]).astype("f4")
    settings = (np.arange(3), 2, 9.0, 2.0, rng.random(999), np.zeros((2, 3)))
    columns, thresholds, below, leaves = grow(points, np.arange(80), weighted, np.zeros(2), *settings)

    def checked_leaves(node, rows, parent):
        value = (targets[:, rows] @ weights[rows] + 2 * parent) / (weights[rows].sum() + 2)
        if columns[node] == LEAF:
            assert leaves[below[node]] == pytest.approx(value, abs=1e-5) and 0 < weights[rows].sum() < 9
            return 1
        left = points[columns[node], rows] <= thresholds[node]
        return checked_leaves(below[node], rows[left], value) + checked_leaves(below[node] + 1, rows[~left], value)

    assert checked_leaves(0, np.arange(80), np.zeros(2)) == len(leaves) > 8


@pytest.mark.parametrize("regressor", [Forest, KernelMachine])
def test_a_regressor_finds_two_inputs_among_thirty(regressor):
    rng, made = RNG(0), regressor()
    points = rng.normal(size=(900, 30))
    targets = np.abs(points[:, [4]]) + np.sin(2 * points[:, [9]])
    for _ in range(5):
        made.fit(
            points[:600], np.arange(30), [Task(np.arange(600), targets[:600], np.ones(600), np.zeros(1))], 0.1, rng
        )
    assert set(np.argsort(-made.importance())[:2]) == {4, 9}
    assert np.mean((made.forecast(points[600:], True)[0] - targets[600:]) ** 2) < 0.15 * targets.var()


def test_the_kernel_machine_with_every_row_a_centre_is_the_exact_process():
    rng, made = RNG(0), KernelMachine()
    points, targets, weights = rng.normal(size=(120, 4)), rng.normal(size=(100, 1)), rng.random(100) + 0.5
    made.freedom = 100.0
    tasks = [
        Task(np.arange(first, first + 50), targets[first:][:50], weights[first:][:50], np.ones(1)) for first in (0, 50)
    ]
    ridge = made.ridge
    made.fit(points[:100], np.arange(4), tasks, 0.5, rng)
    distances = cdist(*[made.metric.mapped(points)] * 2)
    kernel = (1 + distances) * np.exp(-distances)
    solved = np.linalg.solve(kernel[:50, :50] + np.diag(ridge / weights[:50]), kernel[:50, 100:])
    means, spreads = made.forecast(points[100:], True)
    assert means[:, 0] == pytest.approx(1 + (targets[:50, 0] - 1) @ solved, abs=0.01)
    assert spreads[:, 0] / made.signal == pytest.approx((1 - np.vecdot(kernel[:50, 100:].T, solved.T)) ** 0.5, abs=0.01)


@pytest.mark.parametrize("partial", [False, True])
def test_terms_are_standardised_columns_and_hats(partial):
    shapes = np.array([[0, 2, -1], [10, 5, 0], [0.5, 1, -1], [0, 1, -1]], dtype=float)
    rows = (np.array([0, 2]), np.array([0, 1]), np.array([3.0, 15.0]), np.array([partial]))
    _, terms, values = expanded(*rows, shapes, np.array([1, 2]), 999)
    found = np.bincount(terms, values, FIRST_COLUMN + 4)
    assert found[FIRST_COLUMN:].tolist() == [1.5, 1, 0 if partial else -0.5, 0]
    assert found[1 : 1 + KNOTS] == pytest.approx([np.interp(1, np.linspace(-2, 2, KNOTS), e) for e in np.eye(KNOTS)])


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli", "gamma"])
def test_refits_reach_the_posterior_mode_of_shared_and_own_effects(likelihood, monkeypatch):
    monkeypatch.setattr(hierarchy, "_VARIANCE_STEPS", 0)
    rng, model = RNG(0), Hierarchy(likelihood, 0.0)
    rows, lines = rng.normal(size=(300, 3)), 1 + rng.integers(2, size=300)
    sums = rows[:, 0] * lines / 2
    drawn = {"gaussian": rng.normal(sums), "gamma": rng.gamma(2, np.exp(sums) / 2)}
    targets = drawn.get(likelihood, 1.0 * (rng.logistic(sums) > 0))
    model.resize(4, np.full(3, FEATURE), np.arange(3))
    for _ in range(15):
        model.refit((3 * np.arange(301), np.tile(np.arange(3), 300), rows.ravel()), lines, targets, np.ones(300))

    def cost(flat):
        effects = flat.reshape(3, 3)
        sums = np.vecdot(rows, effects[0] + effects[lines])
        losses = {"gaussian": (targets - sums) ** 2 / 2, "gamma": targets * np.exp(-sums) + sums}
        loss = losses.get(likelihood, np.logaddexp(0, sums) - targets * sums).sum() / model.dispersion
        return loss + (effects**2 / model.usual[[0, 1, 1], FEATURE, None]).sum() / 2

    assert model.means[:3].ravel() == pytest.approx(optimize.minimize(cost, np.zeros(9)).x, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_groups_variance_is_learned(seed):
    rng, model = RNG(seed), Hierarchy("gaussian", 0.0)
    effects = np.append(rng.normal(size=60), np.zeros(60))
    terms = np.column_stack([rng.integers(60, size=3000), rng.integers(60, 120, size=3000)])
    targets = effects[terms].sum(axis=1) + rng.normal(size=3000)
    model.resize(2, np.full(120, FEATURE), np.arange(120) // 60)
    for _ in range(10):
        model.refit((2 * np.arange(3001), terms.ravel(), np.ones(6000)), np.zeros(3000, int), targets, np.ones(3000))
    priors = model._priors()[0]
    assert 0.5 < priors[:60].mean() / effects[:60].var() < 2 and priors[60:].mean() < 0.02
    assert model.evidence[0] > 100 > 2 > model.evidence[-1]


def test_stacking_blends_experts_that_err_apart_and_drops_a_poor_one():
    rng, stacking = RNG(0), Stacking(3)
    forecasts = rng.normal(size=(3, 2000)) * [[1], [1], [3]]
    stacking.add(forecasts, rng.normal(size=2000), np.ones(2000), np.full(3, 1 / 3))
    assert stacking.weights(np.zeros(3)) == pytest.approx([0.5, 0.5, 0], abs=0.02)


def test_with_many_rewards_waiting_an_unsure_arm_gets_its_chance_of_being_best():
    chances = optimistic_probabilities(
        np.array([[0.0, -0.4]]),
        np.array([[0.0, 1.0]]),
        np.arange(0),
        np.zeros(0),
        np.array([1e9]),
        *Exploration(1.0),
    )[0]
    assert chances[1] == pytest.approx(stats.norm.cdf(-0.4 / 0.8), abs=0.02)
