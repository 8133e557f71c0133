import math

import numpy as np
import pytest

from sparsebandits import registry
from sparsebandits.core.errors import InputError


def started(**keys):
    environment = registry.build("environment", {"type": "embedded", **keys})
    environment.start(np.random.default_rng(0))
    return environment


def test_the_linear_problem_is_the_thesiss():
    environment = started(function="linear")
    offered = environment.round()
    x = offered.arm_features.T
    np.testing.assert_allclose(offered.means, 32 * x[1] - 16 * x[4] + 8 * x[0] - 45)
    assert (environment.box, environment.relevant.tolist()) == ((-10, 10), [0, 1, 4])
    assert np.std(offered.arm_features - environment.round().arm_features) == pytest.approx(0.1 * 2**0.5, rel=0.05)


@pytest.mark.parametrize(("u", "v"), [(-math.pi, 12.275), (math.pi, 2.275), (9.42478, 2.475)])
def test_branin_has_its_published_maxima(u, v):
    point = np.array([u / 2**0.5 + 1, v / 2**0.5, u / 2**0.5 - 1, v / 2**0.5, 9])
    assert started(features=5).probe(point) == pytest.approx(-0.397887, abs=1e-6)


def test_hartmann_has_its_published_maximum():
    point = np.array([0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573, 0.9])
    assert started(function="hartmann6", features=7).probe(point) == pytest.approx(3.32237, abs=1e-5)


def test_rotation_keeps_the_boxs_centre_and_varies_only_within_the_subspace():
    turned, centre = started(rotate=True), np.full(25, 5.0)
    basis, move = turned.subspace, np.arange(25.0)
    np.testing.assert_allclose(basis @ basis.T, np.eye(2), atol=1e-12)
    assert turned.relevant is None
    assert turned.probe(centre + move - basis.T @ basis @ move) == pytest.approx(started().probe(centre))
    assert turned.probe(centre + basis[0]) != pytest.approx(turned.probe(centre))


@pytest.mark.parametrize("contexts", ["clustered", "fresh"])
def test_the_best_fixed_arm_agrees_with_long_play(contexts):
    environment = started(contexts=contexts, features=4)
    means = np.mean([environment.round().means for _ in range(2000)], axis=0)
    expected = means.max() if contexts == "clustered" else means.mean()
    assert environment.best_fixed == pytest.approx(expected, rel=0.02)


def test_a_users_function_gets_its_coordinates():
    environment = started(function=lambda z: z[0] * z[1], rank=2, box=(0, 3), features=6, arms=4)
    offered = environment.round()
    np.testing.assert_allclose(offered.means, offered.arm_features[:, :2].prod(axis=1))
    assert environment.box == (0, 3)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"function": "linear", "features": 4}, "at least 5"),
        ({"function": "sphere"}, "branin"),
        ({"function": sum}, "needs rank"),
        ({"function": sum, "rank": 30}, "only 25"),
        ({"function": lambda z: math.nan, "rank": 1}, "finite"),
        ({"rank": 2}, "its own rank"),
        ({"box": [1, 1]}, "low to high"),
        ({"features": 10**6}, "Too many"),
    ],
)
def test_bad_settings_are_refused_by_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        started(**keys)
