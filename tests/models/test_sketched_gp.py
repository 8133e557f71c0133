import math

import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

from sparsebandits.core.problem import Problem
from sparsebandits.models.gp.sketched_gp import SketchedGP, bkb_radius


def taught(model, count, width):
    rng = np.random.default_rng(0)
    rows = rng.uniform(-2, 2, (count, width))
    rewards = np.sin(rows[:, 0]) + 0.1 * rng.normal(size=count)
    model.start(Problem.numeric(width), rng)
    model.widen(width)
    for row, reward in zip(rows, rewards, strict=True):
        model.update(row, reward)
    return rows, rewards, rng.uniform(-2.5, 2.5, (200, width))


@pytest.mark.parametrize("resample", ["lazy", "always"])
def test_a_full_dictionary_gives_the_exact_posterior(resample):
    model = SketchedGP("matern", 1.0, 0.1, 1.0, oversample=1e9, resample=resample)
    rows, rewards, fresh = taught(model, 80, 3)
    assert model.gauges() == {"dictionary size": 80}
    oracle = GaussianProcessRegressor(Matern(1.0, nu=2.5), alpha=0.01, optimizer=None).fit(rows, rewards)
    np.testing.assert_allclose(model.forecast(fresh), oracle.predict(fresh, return_std=True), atol=1e-7)


@pytest.mark.parametrize(("resample", "count"), [("lazy", 1500), ("always", 300)])
def test_a_sampled_dictionary_keeps_the_variance_within_the_theorys_bounds(resample, count):
    model = SketchedGP("matern", 3.0, 0.3, 1.0, resample=resample)
    rows, rewards, fresh = taught(model, count, 2)
    assert model.gauges()["dictionary size"] < count / 3
    oracle = GaussianProcessRegressor(Matern(3.0, nu=2.5), alpha=0.09, optimizer=None).fit(rows, rewards)
    (means, spreads), (exact_means, exact_spreads) = (
        model.forecast(fresh),
        oracle.predict(fresh, return_std=True),
    )
    ratios, alpha = (spreads / exact_spreads) ** 2, 1.7 / 0.3
    assert 1 / alpha < ratios.min() <= ratios.max() < alpha
    assert np.all(np.abs(means - exact_means) < exact_spreads)


def test_a_small_dictionary_follows_the_corrected_equation_9():
    model = SketchedGP("rbf", 1.0, 0.1, 1.0, resample="always", dictionary=12)
    rows, rewards, fresh = taught(model, 60, 2)
    assert len(model.members) == 12
    root = np.linalg.pinv(sqrtm(RBF()(model.members)))
    past, new = RBF()(rows, model.members) @ root, RBF()(fresh, model.members) @ root
    inverse = np.linalg.inv(past.T @ past + 0.01 * np.eye(12))
    means, spreads = model.forecast(fresh)
    np.testing.assert_allclose(means, new @ inverse @ past.T @ rewards, atol=1e-8)
    np.testing.assert_allclose(spreads**2, 1 - np.vecdot(new @ past.T @ past @ inverse, new), atol=1e-8)


def test_lazy_resampling_grows_rare_even_when_the_dictionary_is_too_small(monkeypatch):
    times, resample = [], SketchedGP._resample

    def counted(model, *observations):
        times.append(model.count)
        resample(model, *observations)

    monkeypatch.setattr(SketchedGP, "_resample", counted)
    model = SketchedGP("rbf", 1.0, 0.1, 1.0, dictionary=20)
    taught(model, 4000, 10)
    assert 1 <= sum(time > 2000 for time in times) <= 5
    assert model.gauges()["dictionary size"] == 20


def test_the_theorys_width_is_calandriellos():
    beta = 2 * 0.1 * math.sqrt(1.7 / 0.3 * math.log(500) * 40 + math.log(1 / 0.95)) + (1 + 0.3**-0.5) * 0.1 * 1000
    assert bkb_radius(1000, 40, 500, 0.95) == pytest.approx(beta / 0.1)
