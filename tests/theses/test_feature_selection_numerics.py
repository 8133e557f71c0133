import itertools
import math

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from sparsebandits.models.sparse.support_sampler import Effort, Prior, Sums, sample_supports
from sparsebandits.numerics.linear import add_outer
from sparsebandits.theses.feature_selection.aggregation import aggregate, mixable_rate
from sparsebandits.theses.feature_selection.dantzig_selector import dantzig_selector
from sparsebandits.theses.feature_selection.gibbs import Moments, SpikeAndSlab, sample_inclusion

SUPPORTS = np.array(list(itertools.product([False, True], repeat=8)))
WEIGHTS = np.array([1.0, -1.0, 0.35, -0.35, 0, 0, 0, 0])


def test_gibbs_inclusion_matches_exact_enumeration():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 8))
    rewards = rows @ WEIGHTS + 0.6 * rng.normal(size=30)
    evidence = [
        multivariate_normal.logpdf(rewards, cov=0.36 * np.eye(30) + rows * np.where(g, 1, 0.01) @ rows.T)
        + g.sum() * np.log(0.3 / 0.7)
        for g in SUPPORTS
    ]
    exact = softmax(evidence) @ SUPPORTS
    data = Moments()
    data.widen(8)
    for row, reward in zip(rows, rewards, strict=True):
        data.add(row, reward)
    found, _ = sample_inclusion(data, SpikeAndSlab(0.01, 100, 0.3), np.zeros(8, bool), 0.36, True, 30_000, rng)
    assert min(exact[:2]) > 0.99 and max(exact[4:]) < 0.5
    np.testing.assert_allclose(found, exact, atol=0.02)


def test_collapsed_sampler_matches_enumeration_over_supports_and_slab_widths():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(2, 14, 8))
    rows[:, :, 7] = rows[:, :, 2]
    rewards = np.array([rows[0] @ WEIGHTS, -rows[1] @ WEIGHTS]) + 0.7 * rng.normal(size=(2, 14))
    slabs = np.geomspace(1e-4, 1e3, 50)
    scores, means = np.zeros((256, 50)), np.zeros((256, 50, 2, 8))
    for (s, support), (r, slab) in itertools.product(enumerate(SUPPORTS), enumerate(slabs)):
        size, kept = support.sum(), rows * support
        covariance = np.eye(14) + slab * kept @ kept.transpose(0, 2, 1)
        solved = np.linalg.solve(covariance, rewards[:, :, None])
        share = max(size, 1) * slab / (1 + max(size, 1) * slab)
        prior = share**2 * (1 - share) / (size + 1) ** 1.5 / math.comb(8, size)
        scores[s, r] = (
            np.log(prior) - np.linalg.slogdet(covariance)[1].sum() / 2 - 14 * np.log(np.vdot(rewards, solved))
        )
        means[s, r] = slab * (kept.transpose(0, 2, 1) @ solved)[:, :, 0]
    posterior = softmax(scores)

    grams, moments = rows.transpose(0, 2, 1) @ rows, np.einsum("mnd,mn->md", rows, rewards)
    groups = np.array([0, 1, 2, 3, 4, 5, 6, 2])
    sums, prior = Sums(grams, moments, float((rewards**2).sum()), 28.0), Prior(8, 1.5, 2.0, 1.0, 1e3, np.zeros(8))
    found = sample_supports(sums, prior, groups, np.zeros(8, bool), 1.0, Effort(40_000, 1e18), rng)
    np.testing.assert_allclose(found.inclusion, posterior.sum(axis=1) @ SUPPORTS, atol=0.015)
    np.testing.assert_allclose(found.weights, np.tensordot(posterior, means, 2), atol=0.015)
    assert found.group_inclusion[2] == pytest.approx(
        posterior.sum(axis=1) @ (SUPPORTS[:, 2] | SUPPORTS[:, 7]), abs=0.015
    )


@pytest.mark.parametrize(("count", "scale"), [(12, 1.0), (60, 1.0), (60, 1e6)])
def test_dantzig_selector_matches_cvxpy(count, scale):
    cp = pytest.importorskip("cvxpy")
    rng = np.random.default_rng(count)
    rows = rng.normal(size=(count, 24))
    gram, moment = (
        rows.T @ rows / count,
        rows.T @ (rows[:, :8] @ WEIGHTS + 0.1 * rng.normal(size=count)) / count,
    )
    unknown = cp.Variable(24)
    cp.Problem(cp.Minimize(cp.norm1(unknown)), [cp.norm_inf(moment - gram @ unknown) <= 0.05]).solve()
    np.testing.assert_allclose(dantzig_selector(gram, scale * moment, scale * 0.05) / scale, unknown.value, atol=1e-5)


def test_an_infeasible_dantzig_program_gives_none():
    assert dantzig_selector(np.ones((2, 2)), np.array([1.0, -1.0]), 0.1) is None


@pytest.mark.parametrize("seed", range(4))
def test_aggregator_keeps_its_regret_bound_against_an_adversary(seed):
    rng, losses, own = np.random.default_rng(seed), np.zeros(8), 0.0
    low, high = -1.0, 3.0
    for _ in range(2000):
        predictions = rng.uniform(low, high, 8)
        predicted = aggregate(predictions[None], -mixable_rate(low, high) * losses, low, high)[0]
        leader = predictions[losses.argmin()]
        result = leader if seed % 2 else (low if predicted > leader else high)
        losses += (predictions - result) ** 2
        own += (predicted - result) ** 2
        assert own - losses.min() <= (high - low) ** 2 / 2 * np.log(8) + 1e-9


@pytest.mark.parametrize("order", "CF")
def test_rank_one_update_is_in_place_in_either_memory_order(order):
    matrix = np.eye(2, order=order)
    add_outer(matrix, np.array([1.0, 2.0]), 3.0)
    assert matrix.tolist() == [[4, 6], [6, 13]]
