import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern, RationalQuadratic

from sparsebandits.models.gp.kernels import Kernel, matern52_and_slope, squared_distances


@pytest.mark.parametrize("width", [2, 25])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Kernel("rbf"), RBF(3.0)),
        *[(Kernel("rq", alpha=alpha), RationalQuadratic(3.0, alpha)) for alpha in (0.5, 1.0, 2.0)],
        *[(Kernel("matern", nu=nu), Matern(3.0, nu=nu)) for nu in (0.5, 0.8, 1.5, 2.5, 4.0)],
    ],
)
def test_kernels_equal_scikit_learns(ours, theirs, width):
    points = np.random.default_rng(0).normal(size=(30, width))
    np.testing.assert_allclose(ours(points / 3, points / 3), theirs(points), atol=1e-10)


@pytest.mark.parametrize("kernel", [Kernel("rbf"), Kernel("rq"), Kernel("matern"), Kernel("matern", nu=30.0)])
def test_kernels_run_from_one_to_zero_at_extreme_distances(kernel):
    np.testing.assert_allclose(kernel.profile(np.array([0, 1e-40, 1e200])), [1, 1, 0], atol=1e-12)


def test_distances_keep_their_digits_far_from_the_origin():
    points = 1e8 + np.eye(10)
    np.testing.assert_allclose(squared_distances(points, points), 2 - 2 * np.eye(10))


def test_the_matern_slope_is_its_derivative():
    squared, kernel = np.linspace(0.1, 9, 20), Kernel("matern")
    values, slopes = matern52_and_slope(squared)
    np.testing.assert_allclose(values, kernel.profile(squared))
    differences = (kernel.profile(squared + 1e-6) - kernel.profile(squared - 1e-6)) / 2e-6
    np.testing.assert_allclose(slopes, differences, rtol=1e-6)
