from dataclasses import replace

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

from sparsebandits.models.gp.metric import Metric, evidence, mean_gradients, objective
from sparsebandits.models.gp.metric_search import best_map, length_scales

RNG = np.random.default_rng(0)
POINTS, REWARDS = RNG.normal(size=(25, 4)), RNG.normal(size=25)
METRICS = [Metric(np.arange(4), RNG.random(shape), 0.7, 0.05) for shape in [4, (2, 4)]]


def oracle(metric, variance=1.0):
    """A very wide constant term stands in for the flat prior on the level."""
    kernel = ConstantKernel(1e6) + variance * (Matern(nu=2.5) + metric.linear * DotProduct(0.0))
    model = GaussianProcessRegressor(kernel, alpha=variance * metric.ridge, optimizer=None)
    return model.fit(metric.mapped(POINTS), REWARDS)


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_evidence_is_scikit_learns_up_to_a_constant():
    fits = [evidence(metric.mapped(POINTS), REWARDS, metric.linear, metric.ridge) for metric in METRICS]
    theirs = [oracle(m, fit.signal**2).log_marginal_likelihood() for m, fit in zip(METRICS, fits, strict=True)]
    assert fits[0].cost - fits[1].cost == pytest.approx(theirs[1] - theirs[0], abs=1e-4)


@pytest.mark.parametrize("metric", METRICS)
def test_the_objectives_gradient_matches_finite_differences(metric):
    def cost(move):
        linear, ridge = np.exp(move[:2]) * [metric.linear, metric.ridge]
        weights = metric.weights + move[2:].reshape(metric.weights.shape)
        return objective(replace(metric, weights=weights, linear=linear, ridge=ridge), POINTS, REWARDS)[0]

    differences = [(cost(move) - cost(-move)) / 2e-6 for move in 1e-6 * np.eye(2 + metric.weights.size)]
    np.testing.assert_allclose(objective(metric, POINTS, REWARDS)[1], differences, atol=1e-5)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("metric", METRICS)
def test_mean_gradients_match_finite_differences(metric):
    model = oracle(metric)
    differences = [
        (model.predict(metric.mapped(POINTS + move)) - model.predict(metric.mapped(POINTS - move))) / 2e-3
        for move in 1e-3 * np.eye(4)
    ]
    np.testing.assert_allclose(mean_gradients(metric, POINTS, REWARDS), np.transpose(differences), atol=1e-3)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_the_search_finds_a_rotated_subspace_and_its_rank(rank):
    rng = np.random.default_rng(rank)
    truth = np.linalg.qr(rng.normal(size=(8, rank)))[0].T
    points = rng.uniform(-1.7, 1.7, (150, 8))
    rewards = np.cos(points @ truth.T + 0.5).sum(axis=1) + 0.02 * rng.normal(size=150)
    metric = scales = Metric.isotropic(np.arange(8))
    for _ in range(2):
        scales = length_scales(scales, points, rewards)
        metric = best_map(metric, scales, points, rewards)
    assert metric.weights.shape[:-1] == (rank,)
    assert np.sum((truth[:, metric.columns] @ np.linalg.qr(metric.weights.T)[0]) ** 2) / rank > 0.98
