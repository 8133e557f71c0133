"""The tracker and the coverage, each against the textbook's form of it."""

import numpy as np
import pytest

from sparsebandits.models.drift import coverage, filter_loops


@pytest.mark.parametrize("seed", range(3))
def test_a_filter_is_the_posterior_of_its_gaussian_process(seed):
    """With one shared line, the errors are a process whose kernel is a linear one times an exponential in time."""
    rng, rate, prior, count = np.random.default_rng(seed), 0.1, np.array([0.5, 0.2, 0.3]), 40
    features, forecasts, errors = rng.normal(size=(count + 1, 1)), rng.normal(size=count + 1), rng.normal(size=count)
    weights, means, lines = rng.uniform(0.5, 2, count), np.zeros((1, 2, 3)), np.zeros(count, dtype=np.intp)
    tallies, covariances = np.zeros((2, 4)), np.tile(np.diag(prior), (1, 2, 1, 1))
    state = np.array([rate]), np.array([3]), np.tile(prior, (1, 2, 1)), tallies, means, covariances
    filter_loops.filtered(features, forecasts, lines, errors, weights, 0, np.zeros(1), means.copy(), *state)
    found = filter_loops.corrections(features[count:], forecasts[count:], lines[:1], 3.0, np.ones(1), *state)

    rows, times = np.column_stack([np.ones(count + 1), forecasts, features]), np.append(np.arange(count), count + 2)
    kernel = (rows * prior) @ rows.T * np.exp(-rate * np.abs(times[:, None] - times))
    gains = np.linalg.solve(kernel[:count, :count] + np.diag(1 / weights), kernel[count, :count])
    # The variance is that of the feature's part alone, as far as it lasts for three rows.
    part = prior[2] * features[count, 0] * features[:, 0] * np.exp(-rate * (times[count] - times))
    explained = part[:count] @ np.linalg.solve(kernel[:count, :count] + np.diag(1 / weights), part[:count])
    assert found.ravel() == pytest.approx([gains @ errors, np.exp(-2 * rate * 3) * (part[count] - explained)])


def test_coverage_is_the_inverse_of_a_ridge_regression_and_finds_a_new_kind_of_row_unlike():
    values = np.abs(np.random.default_rng(0).normal(size=(200, 1)))
    covariances, sums = np.eye(3)[None].copy(), np.array([[0.0, 3.0]])
    coverage._add(values, np.zeros(200, dtype=np.intp), covariances, sums)
    rows = np.column_stack([np.ones(200), values, values])
    assert covariances[0] == pytest.approx(np.linalg.inv(rows.T @ rows + np.eye(3)))
    usual, unseen = coverage._likeness(np.array([[1.0], [-1.0]]), np.zeros(1, dtype=np.intp), covariances, sums)[:, 0]
    assert usual == 1 and unseen < 0.01
