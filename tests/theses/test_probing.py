import numpy as np
import pytest

from sparsebandits import registry
from sparsebandits.core.errors import InputError
from sparsebandits.environments.embedded import Embedded
from sparsebandits.environments.sparse_linear import SparseLinear
from sparsebandits.experiments.post import Reporting
from sparsebandits.experiments.trial import PROBE, Arena, play

THESIS = {"estimator": "summed", "rank": 2, "centres": 30, "directions": 5, "step": 0.001, "noise": 0.1}


def played(environment, horizon, delay=0, **keys):
    return play(
        Arena(environment, horizon, reporting=Reporting(delay)), registry.build("policy", {"type": "si", **keys})
    )


def alignment(outcome):
    return outcome.details["trace"][-1]["alignment"]


@pytest.mark.parametrize(("features", "directions"), [(10, 100), (25, 180)])
def test_the_published_method_is_sound_without_noise(features, directions):
    keys = THESIS | {"centres": 10, "directions": directions, "noise": 0.0, "inner": "uniform"}
    assert alignment(played(Embedded(features=features, noise=0), 10 * (directions + 1), **keys)) >= 0.99


def test_the_thesiss_settings_find_nothing_and_say_why(caplog):
    outcome = played(Embedded(), 200, **THESIS)
    assert np.count_nonzero(outcome.rounds["arm"] == PROBE) == 180
    assert outcome.rounds["regret"][:180].mean() > 20
    assert alignment(outcome) < 0.4
    assert "too few measurements" in caplog.text
    assert caplog.text.count("drowns") == 1


def test_a_step_is_found_to_drown_once_the_noise_is_measured(caplog):
    played(Embedded(noise=1000, features=5), 140, centres=20)
    assert "drowns" in caplog.text


@pytest.mark.parametrize("name", ["si-bo", "si-bkb"])
@pytest.mark.parametrize(("function", "rotate"), [("linear", False), ("branin", False), ("branin", True)])
def test_the_defaults_identify_the_subspace_and_then_gain(name, function, rotate, caplog):
    outcome = played(Embedded(function, rotate=rotate, contexts="fresh"), 400, type=name)
    regret = outcome.rounds["regret"]
    assert alignment(outcome) > 0.95
    assert regret[300:].mean() < 0.3 * regret[:162].mean()
    assert not caplog.text


def test_separate_differences_tell_more_than_their_sums():
    keys = {"rank": 2, "centres": 9, "directions": 19, "step": 1.0, "noise": 0.1}
    separate, summed = (played(Embedded(), 180, estimator=name, **keys) for name in ("separate", "summed"))
    assert alignment(separate) > 0.9 > 0.6 > alignment(summed)


def test_late_rewards_give_the_same_subspace():
    prompt, late = played(Embedded(features=8), 150), played(Embedded(features=8), 150, delay=30)
    assert np.count_nonzero(late.rounds["arm"] == PROBE) == 60
    assert alignment(late) == alignment(prompt)


@pytest.mark.parametrize("inner", ["linucb", "greedy", {"type": "thompson", "model": "gp"}])
def test_any_policy_plays_within_the_subspace_warm_from_the_probes(inner):
    regret = played(Embedded("linear", features=8), 120, inner=inner).rounds["regret"]
    assert regret[60:].mean() < 0.05 * regret[:60].mean()


def test_probes_stay_in_the_box():
    class Watched(Embedded):
        def probe(self, point):
            points.append(point)
            return super().probe(point)

    points = []
    played(Watched(features=5), 100, step=8.0, directions=7)
    assert -5 - 1e-9 <= np.min(points) < np.max(points) <= 15 + 1e-9


@pytest.mark.parametrize(
    ("environment", "horizon", "keys", "cause"),
    [
        (SparseLinear(), 1000, {}, "subspace-gp"),
        (Embedded(), 179, THESIS, "needs 180 rounds"),
        (Embedded(), 1000, {"rank": 26}, "only 25 features"),
        (Embedded(), 1000, {"step": 30.0}, "leaves the box"),
        (Embedded(), 6000, {"type": "si-bo"}, "bkb"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(environment, horizon, keys, cause):
    with pytest.raises(InputError, match=cause):
        Arena(environment, horizon).seat(registry.build("policy", {"type": "si", **keys}), 0, 0)
