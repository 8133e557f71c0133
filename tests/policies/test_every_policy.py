import numpy as np
import pytest
from sklearn.linear_model import SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import ExtraTreeRegressor
from support import LIVE_POLICIES, POLICIES, drive, outcome, patient

import sparsebandits as sb
from sparsebandits.testing import check_policy

VARIANTS = [
    {"type": "squarecb-fsslr", "reads": "top-weights"},
    {"type": "squarecb-bayesian", "rows": "full"},
    {"type": "squarecb-bayesian", "rows": "debiased"},
    {"type": "fs-scb-bayesian", "warm_up": 10, "iterations": 50, "eliminate": True},
    {"type": "linucb", "width": "theory"},
    {"type": "sparse-ucb", "model": "bayesian", "width": "theory"},
    {"type": "sparse-ucb", "model": "dantzig"},
    {"type": "estc", "rounds": 10},
    {"type": "squarecb", "model": ExtraTreeRegressor()},
    {"type": "squarecb", "model": KNeighborsRegressor()},
]
LEARNERS = [name for name in LIVE_POLICIES if name != "uniform"]


@pytest.mark.parametrize("policy", POLICIES + VARIANTS, ids=str)
def test_passes_the_battery(policy):
    check_policy(policy)


class Plain(sb.Policy):
    def decide(self, offer):
        return sb.Choice(np.full(offer.arms, 1 / offer.arms))

    def learn(self, example, reward):
        pass


class Unseeded(Plain):
    def decide(self, offer):
        return sb.Choice(np.random.default_rng().dirichlet(np.ones(offer.arms)))


class TakesTheFirst(Plain):
    def decide(self, offer):
        return sb.Choice(np.eye(offer.arms)[0])


class Unnormalised(Plain):
    def decide(self, offer):
        return sb.Choice(np.ones(offer.arms))


class Scribbler(Plain):
    def decide(self, offer):
        offer.rows[:] = 0
        return super().decide(offer)


@pytest.mark.parametrize(
    ("policy", "check"),
    [
        (Unseeded, "seed"),
        (TakesTheFirst, "identical arms"),
        (Unnormalised, "valid chances"),
        (Scribbler, "input alone"),
    ],
)
def test_the_battery_catches_faults(policy, check):
    with pytest.raises(AssertionError, match=check):
        check_policy(policy())


@pytest.mark.parametrize("policy", [*LEARNERS, {"type": "squarecb", "model": SGDRegressor()}], ids=str)
def test_learns_signed_weights_of_arm_features(policy):
    problem = {"features": 10, "arms": 5, "relevant": 2, "means": "zero", "signed": True}
    late = [outcome(spec, **problem).rounds["regret"][-100:].sum() for spec in (policy, "uniform")]
    assert late[0] < (0.8 if "subset" in str(policy) else 0.5) * late[1]


@pytest.mark.parametrize("policy", LEARNERS)
def test_learns_from_a_shared_context(policy):
    spec = {"type": policy, "subset": 3} if policy.startswith(("squarecb-", "fs-scb", "linucb-")) else policy
    made = drive(sb.Agent(["a", "b"], spec, seed=0), 0, 400)
    assert np.mean([made[step][0] == patient(step)[1] for step in range(300, 400)]) > 0.75


@pytest.mark.parametrize("policy", ["auto", "linucb", "squarecb", "lints", "bkb"])
def test_a_context_changes_which_item_wins(policy):
    agent, items = sb.Agent(policy=policy, seed=0), {"cheap": {"price": 4.0}, "dear": {"price": 9.5}}
    for step in range(300):
        rich = step % 2 == 0
        decision = agent.decide({"segment": "rich" if rich else "poor"}, arms=items)
        agent.reward(decision.id, (decision.arm == "dear") == rich)
    rich, poor = (agent.predict({"segment": segment}, items) for segment in ("rich", "poor"))
    assert rich["dear"].mean > rich["cheap"].mean + 0.2 and poor["cheap"].mean > poor["dear"].mean + 0.2


@pytest.mark.parametrize("policy", ["auto", "linucb-subset", "squarecb-fsslr", "squarecb-bayesian"])
def test_reads_the_budget_and_no_more(policy):
    assert outcome(policy, 60, budget=12, features=30, arms=10).rounds["features_read"].max() == 12


def test_only_thompson_sampling_says_that_its_chances_are_estimates():
    estimated = {name for name in LIVE_POLICIES if not sb.Agent(["a", "b"], name).decide({"x": 1}).exact}
    assert estimated == {"lints", "thompson"}


def test_squarecb_exploits_a_model_that_has_become_perfect():
    agent = sb.Agent(["a", "b"], {"type": "squarecb", "model": "lasso"}, seed=0)
    for _ in range(100):
        decision = agent.decide({"x": 1})
        agent.reward(decision.id, decision.arm == "a")
    assert decision.probabilities["a"] > 0.99
