import math

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, RationalQuadratic

from sparsebandits.core.errors import InputError
from sparsebandits.core.problem import Problem
from sparsebandits.models.gp import exact_gp
from sparsebandits.models.gp.exact_gp import ExactGP
from sparsebandits.models.gp.posteriors import SpanningPosterior
from sparsebandits.models.gp.sketched_gp import SketchedGP
from sparsebandits.models.gp.subspace_model import SubspaceModel

KERNELS = {"rbf": RBF(2.0), "rq": RationalQuadratic(2.0, 1.0), "matern": Matern(2.0, nu=2.5)}
SELF_TUNING = [ExactGP, SketchedGP, lambda: SubspaceModel(1000, 200)]


def taught(model, rows, rewards, weights=None):
    model.start(Problem.numeric(rows.shape[1]), np.random.default_rng(0))
    model.widen(rows.shape[1])
    for row, reward, weight in zip(rows, rewards, np.ones(len(rows)) if weights is None else weights, strict=True):
        model.update(row, reward, weight)
    return model


def wave(count, width, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-2, 2, (count, width))
    return rows, np.sin(rows[:, 0]) + 0.1 * rng.normal(size=count)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("count", "width"), [(150, 8), (500, 1), (500, 2)])
def test_posterior_and_information_gain_equal_scikit_learns(name, count, width):
    rows, rewards = wave(count, width)
    weights = np.linspace(0.5, 1, count)
    model = taught(ExactGP(name, 2.0, 0.1, 1.0), rows, rewards, weights)
    oracle = GaussianProcessRegressor(KERNELS[name], alpha=0.01 / weights, optimizer=None).fit(rows, rewards)
    fresh = wave(40, width, seed=1)[0]
    np.testing.assert_allclose(model.forecast(fresh), oracle.predict(fresh, return_std=True), atol=1e-6)
    np.testing.assert_allclose(model.predict(fresh), oracle.predict(fresh), atol=1e-6)
    gain = np.linalg.slogdet(np.eye(count) + KERNELS[name](rows) * weights / 0.01)[1] / 2
    assert model.gauges()["information gain"] == pytest.approx(gain, rel=1e-5)
    assert model.radius() ** 2 == pytest.approx(2 + 300 * gain * math.log((weights.sum() + 1) / 0.05) ** 3, rel=1e-5)


def test_a_low_rank_posterior_stays_exact_when_rows_arrive_from_somewhere_new():
    rows, rewards = wave(420, 2)
    rows[-60:] += 3
    model = taught(ExactGP("rbf", 2.0, 0.1, 1.0), rows, rewards)
    assert isinstance(model.posterior, SpanningPosterior)
    oracle = GaussianProcessRegressor(RBF(2.0), alpha=0.01, optimizer=None).fit(rows, rewards)
    np.testing.assert_allclose(model.forecast(rows + 0.01), oracle.predict(rows + 0.01, return_std=True), atol=1e-5)


@pytest.mark.parametrize("width", [0.0, 2.0, 50.0])
def test_screening_arms_never_changes_the_winner(width):
    model = taught(ExactGP("matern", 3.0, 0.1, 2.0), *wave(350, 8))
    for seed in range(1, 30):
        fresh = wave(40, 8, seed)[0]
        means, spreads = model.forecast(fresh)
        assert model.upper(fresh, width).argmax() == (means + width * spreads).argmax()


def test_draws_have_the_posteriors_covariance():
    rows, rewards = wave(20, 3)
    fresh = wave(4, 3, seed=1)[0]
    draws = taught(ExactGP("rbf", 2.0, 0.1, 3.0), rows, rewards).draw(fresh, 40_000, np.random.default_rng(0))
    oracle = GaussianProcessRegressor(9 * RBF(2.0), alpha=0.01, optimizer=None).fit(rows, rewards)
    mean, covariance = oracle.predict(fresh, return_cov=True)
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.03 * covariance.max())


def test_fading_raises_the_noise_of_earlier_rows_and_widening_counts_them_as_zero():
    rows, rewards = wave(30, 3)
    rows[:20, 2] = 0
    model = taught(ExactGP("rbf", 2.0, 0.1, 1.0), rows[:20, :2], rewards[:20])
    model.fade(0.25)
    model.widen(3)
    for row, reward in zip(rows[20:], rewards[20:], strict=True):
        model.update(row, reward)
    noise = np.repeat([0.04, 0.01], [20, 10])
    oracle = GaussianProcessRegressor(RBF(2.0), alpha=noise, optimizer=None).fit(rows, rewards)
    np.testing.assert_allclose(model.forecast(rows), oracle.predict(rows, return_std=True), atol=1e-8)


@pytest.mark.parametrize("kind", [ExactGP, SketchedGP])
@pytest.mark.parametrize("noise", [0.1, 1e-9])
def test_thousands_of_nearly_identical_rows_average_out(kind, noise):
    rng = np.random.default_rng(0)
    rows, rewards = 5 + 1e-9 * rng.normal(size=(2000, 3)), 0.7 + noise * rng.normal(size=2000)
    means, spreads = taught(kind("matern", 1.0, noise, 1.0), rows, rewards).forecast(rows[:3])
    np.testing.assert_allclose(means, rewards.mean(), atol=1e-4)
    np.testing.assert_allclose(spreads, noise / math.sqrt(2000), atol=1e-5)


@pytest.mark.parametrize("make", SELF_TUNING)
def test_learned_scales_follow_the_units_of_rewards_and_features(make):
    rows, rewards = wave(120, 2)
    fresh = wave(50, 2, seed=1)[0]
    units = np.array([1e-4, 1e5])
    model = taught(make(), 7 + rows * units, 1e6 * rewards - 1e8)
    means, spreads = model.forecast(7 + fresh * units)
    errors = (means + 1e8) / 1e6 - np.sin(fresh[:, 0])
    assert np.sqrt(np.mean(errors**2)) < 0.07
    assert 0.01 < spreads.mean() / 1e6 < 0.1
    assert model.scales.signal * math.sqrt(model.scales.ridge) == pytest.approx(1e5, rel=0.3)


@pytest.mark.parametrize("make", SELF_TUNING)
@pytest.mark.parametrize("reward", [0.0, -3e6])
def test_constant_rewards_are_predicted_and_leave_some_doubt(make, reward):
    rows = wave(30, 4)[0]
    means, spreads = taught(make(), rows, np.full(30, reward)).forecast(rows + 1)
    np.testing.assert_allclose(means, reward)
    assert np.all(spreads > 0)


@pytest.mark.parametrize("make", SELF_TUNING)
@pytest.mark.parametrize("width", [0, 3])
def test_rows_that_never_vary_give_the_mean_reward(make, width):
    rewards = np.random.default_rng(0).normal(4, 1, 200)
    means, spreads = taught(make(), np.ones((200, width)), rewards).forecast(np.ones((1, width)))
    assert means[0] == pytest.approx(rewards.mean(), abs=0.02)
    assert spreads[0] == pytest.approx(200**-0.5, rel=0.3)


@pytest.mark.parametrize("make", SELF_TUNING)
def test_a_faded_model_follows_a_change(make):
    rows, rewards = wave(160, 2)
    model = taught(make(), rows[:80], rewards[:80])
    model.fade(1e-9)
    for row, reward in zip(rows[80:], rewards[80:], strict=True):
        model.update(row, -reward)
    assert np.abs(model.predict(rows) + np.sin(rows[:, 0])).mean() < 0.1


def test_too_many_rounds_are_refused_with_a_pointer_to_bkb(monkeypatch):
    with pytest.raises(InputError, match="bkb"):
        ExactGP().start(Problem.numeric(2, horizon=5_001), np.random.default_rng(0))
    monkeypatch.setattr(exact_gp, "MOST_ROWS", 10)
    model = taught(ExactGP(), *wave(10, 2))
    with pytest.raises(InputError, match="bkb"):
        model.update(np.zeros(2), 1.0)
    assert model.count == 10
