import numpy as np
import pytest
from sklearn.linear_model import Ridge as OutsideRidge

import sparsebandits as sb
from sparsebandits.models.confidence import ConfidenceSet
from sparsebandits.models.ridge import Ridge
from sparsebandits.models.row_store import RowStore
from sparsebandits.theses.feature_selection.dantzig import Dantzig
from sparsebandits.theses.feature_selection.experts import Experts


def started(model, width):
    model.start(sb.Problem.numeric(width), np.random.default_rng(0))
    model.widen(width)
    return model


def taught(model, rows, rewards):
    for row, reward in zip(rows, rewards, strict=True):
        model.update(row, reward)
    return model


def test_ridge_matches_a_direct_solve_after_100000_updates():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100_000, 12)) * np.geomspace(0.01, 100, 12) + 3
    rewards = rows @ rng.normal(size=12) + rng.normal(size=100_000)
    model = taught(started(Ridge(0.5), 12), rows, rewards)
    precision = rows.T @ rows + 0.5 * np.eye(12)
    np.testing.assert_allclose(model.weights, np.linalg.solve(precision, rows.T @ rewards), rtol=1e-6)
    np.testing.assert_allclose(model.inverse @ precision, np.eye(12), atol=1e-6)
    assert model.noise_level() == pytest.approx(1, abs=0.01)
    assert model.log_determinant == pytest.approx(np.linalg.slogdet(precision / 0.5)[1])


def test_width_of_an_unplayed_arm_is_the_closed_form():
    _, spread = started(Ridge(100), 2).forecast(np.array([[3.0, 4.0]]))
    assert spread[0] == pytest.approx(0.5)
    agent = sb.Agent(policy={"type": "linucb", "ridge": 100})
    agent.decide(arms=np.array([[3.0, 4.0]]))
    assert agent.predict(arms=np.array([[3.0, 4.0]]))[0].uncertainty == pytest.approx(0.5)


def test_a_ridge_weight_of_zero_is_refused():
    with pytest.raises(sb.InputError, match="ridge"):
        sb.Agent(["a"], {"type": "linucb", "ridge": 0})


def test_fading_equals_weighted_ridge():
    rng = np.random.default_rng(0)
    rows, rewards = rng.normal(size=(30, 4)), rng.normal(size=30)
    model = taught(started(Ridge(2), 4), rows[:20], rewards[:20])
    model.fade(0.25)
    taught(model, rows[20:], rewards[20:])
    outside = OutsideRidge(2, fit_intercept=False).fit(rows, rewards, [0.25] * 20 + [1] * 10)
    np.testing.assert_allclose(model.weights, outside.coef_)


def test_experts_concentrate_on_the_true_model_and_can_eliminate_the_rest():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 4))
    members = np.array([[1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1]], bool)
    model = taught(started(Experts(members, 1.0, True), 4), rows, rows[:, 0] - rows[:, 1] + 0.1 * rng.normal(size=600))
    assert model.alive.tolist() == [False, True, False]
    np.testing.assert_allclose(model.predict(rows), rows[:, 0] - rows[:, 1], atol=0.05)


def test_fsslr_is_unbiased_on_rows_with_half_their_entries():
    rng = np.random.default_rng(0)
    rows, truth = rng.normal(size=(8192, 6)), np.array([1, -0.5, 0, 0, 0, 0])
    model = started(Dantzig(2), 6)
    model.share = 0.5
    taught(model, 2 * rows * (rng.random(rows.shape) < 0.5), rows @ truth)
    np.testing.assert_allclose(model.weights, truth, atol=0.08)


def test_confidence_set_is_centred_on_the_predictions_and_holds_the_truth():
    rng = np.random.default_rng(0)
    rows, truth = rng.normal(size=(200, 3)), np.array([0.6, -0.8, 0])
    rewards = rows @ truth + 0.1 * rng.normal(size=200)
    model = taught(started(ConfidenceSet(Ridge(1), 0.1, 0.05, 1.0, 2.0), 3), rows, rewards)
    online = [
        row @ np.linalg.solve(rows[:t].T @ rows[:t] + np.eye(3), rows[:t].T @ rewards[:t]) for t, row in enumerate(rows)
    ]
    means, spreads = model.forecast(np.eye(3))
    np.testing.assert_allclose(means, OutsideRidge(1, fit_intercept=False).fit(rows, online).coef_)
    assert np.all(np.abs(means - truth) <= model.radius() * spreads)


def test_the_sample_of_rows_is_bounded_and_uniform():
    store, rng = RowStore(), np.random.default_rng(0)
    for step in range(10_000):
        store.add_to_sample(np.zeros(1), step, 1.0, 500, rng)
    assert store.size == 500
    assert np.mean(store.arrays()[1]) == pytest.approx(5000, abs=400)
