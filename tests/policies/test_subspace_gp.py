import numpy as np
import pytest

from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Offer
from sparsebandits.environments.embedded import Embedded
from sparsebandits.experiments.trial import PROBE, Arena, play
from sparsebandits.policies.subspace_gp import SubspaceGP


@pytest.mark.parametrize(
    ("environment", "horizon"),
    [
        (Embedded("linear", contexts="fresh"), 80),
        (Embedded("branin", contexts="fresh"), 180),
        (Embedded("branin", features=10, contexts="fresh", rotate=True), 180),
    ],
)
def test_the_subspace_is_found_without_probing(environment, horizon):
    outcome = play(Arena(environment, horizon), SubspaceGP())
    last = outcome.details["trace"][-1]
    assert PROBE not in outcome.rounds["arm"]
    assert last["alignment"] > 0.99
    assert last.get("precision", 1) == last.get("recall", 1) == 1
    assert outcome.rounds["regret"][-20:].mean() < 0.5


def fed(policy, count, units):
    rng = np.random.default_rng(0)
    policy.start(Problem.numeric(4), rng)
    for row in rng.uniform(-1, 1, (count, 4)):
        policy.learn(Offer.of(row[None] * units).example(0), np.sin(row[0] + row[1]) + 0.1 * rng.normal())
    return policy


def test_the_subspace_is_reported_in_the_features_own_units():
    found = fed(SubspaceGP(), 100, np.array([1, 2, 1, 1])).subspace()
    assert abs(found[0] @ [2, 1, 0, 0]) / 5**0.5 > 0.99


def test_memory_is_bounded_while_the_sketch_goes_on_learning():
    short, long = (fed(SubspaceGP(memory=100, dictionary=30), count, 1) for count in (100, 3000))
    (model,) = long.models.values()
    assert model.kept.size == 100
    assert long.gauges()["dictionary size"] <= 30
    rows = np.random.default_rng(1).uniform(-1, 1, (200, 4))
    errors = [np.abs(p.predict(Offer.of(rows))[0] - np.sin(rows[:, 0] + rows[:, 1])).mean() for p in (short, long)]
    assert errors[1] < 0.7 * errors[0]
