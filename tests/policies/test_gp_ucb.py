import numpy as np
import pytest

from sparsebandits import registry
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Situation
from sparsebandits.environments.embedded import Embedded
from sparsebandits.experiments.post import Reporting
from sparsebandits.experiments.trial import Arena, play
from sparsebandits.loop.loop import Loop

OPTIMISTS = ["gp-ucb", "bkb", "subspace-gp"]
COMPOSED = [{"type": rule, "model": model} for rule in ("thompson", "squarecb") for model in ("gp", "sketched-gp")]


def live(spec):
    return Loop(registry.build("policy", spec), Problem(), [], seed=0)


@pytest.mark.parametrize(
    "spec", [*OPTIMISTS, {"type": "gp-ucb", "width": "theory"}, {"type": "bkb", "width": "theory"}]
)
def test_with_no_data_every_arm_is_as_likely(spec):
    turn = live(spec).decide(Situation(arm_features=np.random.default_rng(0).normal(size=(5, 3))))
    np.testing.assert_allclose(turn.probabilities, 0.2)


@pytest.mark.parametrize("spec", OPTIMISTS + COMPOSED, ids=str)
def test_branin_is_learned(spec):
    arena = Arena(Embedded(features=4, arms=20, contexts="fresh"), 200, reporting=Reporting(3))
    regret = play(arena, registry.build("policy", spec)).rounds["regret"]
    uniform = play(arena, registry.build("policy", "uniform")).rounds["regret"]
    assert regret[100:].mean() < 0.3 * uniform.mean()


@pytest.mark.parametrize("spec", OPTIMISTS + COMPOSED, ids=str)
def test_a_ring_is_learned_from_a_shared_context_whose_columns_grow(spec):
    rng, loop, right = np.random.default_rng(0), live(spec), []
    for step in range(300):
        x, y = rng.uniform(-1, 1, 2).tolist()
        context = {"x": 1e3 * x, "y": y} | ({"town": f"t{step % 2}"} if step > 20 else {})
        turn = loop.decide(Situation(context, ["in", "out"]))
        right.append(turn.arm == (x * x + y * y > 0.64))
        loop.learn(turn, float(right[-1]))
    assert np.mean(right[200:]) > 0.7


@pytest.mark.parametrize("spec", OPTIMISTS)
def test_a_first_reward_in_the_millions_does_not_hide_a_better_arm(spec):
    rng, loop, arms = np.random.default_rng(0), live(spec), []
    for _ in range(80):
        turn = loop.decide(Situation({"x": rng.random()}, range(4)))
        loop.learn(turn, 1e6 * (5 + turn.arm + 0.1 * rng.normal()))
        arms.append(turn.arm)
    assert arms[40:].count(3) >= 35


@pytest.mark.parametrize("spec", OPTIMISTS)
def test_looking_at_a_policy_does_not_change_it(spec):
    def arms(look):
        rng, loop, chosen = np.random.default_rng(0), live(spec), []
        for step in range(30):
            situation = Situation(arm_features=rng.normal(size=(6, 2 + step // 10)))
            turn = loop.decide(situation)
            if look:
                policy = loop.policy
                loop.predict(situation), policy.relevance(), policy.subspace(), policy.gauges()
            loop.learn(turn, float(turn.example.values[0] ** 2))
            chosen.append(turn.arm)
        return chosen

    assert arms(look=True) == arms(look=False)
