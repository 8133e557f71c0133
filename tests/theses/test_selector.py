import numpy as np
import pytest

from sparsebandits.theses.subspace.identification import identify, sign_directions, summed_measurements
from sparsebandits.theses.subspace.selector import dantzig_selector


@pytest.mark.parametrize(("summed", "count"), [(True, 5), (True, 30), (False, 4), (False, 9)])
@pytest.mark.parametrize("share", [0.02, 0.4])
def test_the_selector_solves_the_program_as_cvxpy_does(summed, count, share):
    cp = pytest.importorskip("cvxpy")
    rng = np.random.default_rng(0)
    shape = (5, 7)
    directions = sign_directions(5, count, 7, rng)
    gradients = rng.normal(size=(5, 2)) @ rng.normal(size=(2, 7))
    differences = np.einsum("jik,jk->ji", directions, gradients) + 0.05 * rng.normal(size=(5, count))
    if summed:
        operators, values = list(directions.transpose(1, 0, 2)), differences.sum(axis=0)
    else:
        operators = [np.outer(np.eye(5)[j], direction) for j in range(5) for direction in directions[j]]
        values = differences.ravel()
    operator = np.array(operators).reshape(len(values), -1)
    slack = share * np.linalg.norm((values @ operator).reshape(shape), 2)

    matrix = cp.Variable(shape)
    residual = cp.reshape((values - operator @ cp.vec(matrix, order="C")) @ operator, shape, order="C")
    best = cp.Problem(cp.Minimize(cp.normNuc(matrix)), [cp.sigma_max(residual) <= slack]).solve(cp.CLARABEL)

    measurements = summed_measurements(directions, differences) if summed else (directions, differences)
    found = dantzig_selector(*measurements, shape, slack)
    assert np.linalg.norm(found, "nuc") == pytest.approx(best, rel=2e-3)
    assert np.linalg.norm(((values - operator @ found.ravel()) @ operator).reshape(shape), 2) <= 1.01 * slack
    assert np.linalg.norm(found - matrix.value) < 0.03 * np.linalg.norm(found)


def test_measurements_that_say_nothing_do_not_favour_the_first_features():
    rng = np.random.default_rng(0)
    basis = identify(sign_directions(4, 3, 200, rng), np.zeros((4, 3)), (4, 200), 1.0, 3, rng)
    np.testing.assert_allclose(basis @ basis.T, np.eye(3), atol=1e-10)
    assert np.sum(basis[:, :3] ** 2) < 0.3
