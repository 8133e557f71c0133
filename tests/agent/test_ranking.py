import numpy as np
import polars as pl
import pytest
import scipy.sparse
from support import LIVE_POLICIES

import sparsebandits as sb
from sparsebandits import registry
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Situation
from sparsebandits.loop.loop import Loop

WORTH = np.array([1, 0.6, 0.35])
ROWS = np.random.default_rng(0).normal(size=(5, 3))
SHAPES = {
    "names": ({"x": 1.0}, ["a", "b", 7, "7", "c"]),
    "items": ({"x": 1.0}, {f"item {n}": {"price": n} for n in range(5)}),
    "matrix": (None, ROWS),
    "sparse": (None, scipy.sparse.csr_array(ROWS)),
}


@pytest.mark.parametrize("policy", LIVE_POLICIES)
def test_every_policy_fills_a_page_in_every_shape(policy):
    for context, arms in SHAPES.values():
        agent = sb.Agent(policy=policy, seed=0, explore=0.1)
        for step in range(6):
            page = agent.rank(context, arms, top=3)
            assert [decision.slot for decision in page] == [0, 1, 2] and len({d.id for d in page}) == 3
            left = set(page[0].probabilities)
            for decision in page:
                assert set(decision.probabilities) == left and len(left) == 5 - decision.slot
                assert sum(decision.probabilities.values()) == pytest.approx(1)
                assert decision.probability == decision.probabilities[decision.arm] >= 0.1 / len(left) - 1e-12
                left.remove(decision.arm)
            assert {agent.reward(d.id, (step + d.slot) % 2) for d in page[::-1]} == {"applied"}
        assert agent.decide(context, arms).slot == 0


def test_a_slots_probability_is_true_given_the_slots_above():
    """Whatever the chances are, the inverse of the drawn arm's averages the number of arms that were left."""
    agent, rng, inverses = sb.Agent(range(4), "squarecb", seed=0, explore=0.4), np.random.default_rng(0), []
    for _ in range(2000):
        page = agent.rank({}, top=3)
        inverses.append([1 / decision.probability for decision in page])
        for decision in page:
            agent.reward(decision.id, decision.arm + rng.normal())
    assert np.std(inverses, axis=0).min() > 1 and np.mean(inverses, axis=0) == pytest.approx([4, 3, 2], rel=0.08)


def test_a_page_is_as_long_as_the_offer_allows_and_a_bad_one_changes_nothing():
    agent = sb.Agent(["a", "b"])
    assert len(agent.rank(top=3)) == len(agent.rank()) == 2
    for top, arms, message in (
        (0, None, "top"),
        (1.5, None, "top"),
        (None, range(101), "slots"),
    ):
        with pytest.raises(sb.InputError, match=message):
            agent.rank(arms=arms, top=top)
    assert len(agent.pending()) == 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("items", [None, {"good": {"price": 1}, "fair": {"price": 3}, "poor": {"price": 2}}])
def test_an_item_is_not_blamed_for_its_slot(seed, items):
    agent, rng = sb.Agent(["good", "fair", "poor"], seed=seed, explore=0.3), np.random.default_rng(seed)
    appeal = {"good": 0.7, "fair": 0.5, "poor": 0.3}
    for _ in range(700):
        for decision in agent.rank({"age": rng.normal()}, items, top=3):
            agent.reward(decision.id, rng.random() < WORTH[decision.slot] * appeal[decision.arm])
    # In the slots that they were mostly shown in, the last two earn 0.3 and 0.1.
    assert {arm: found.mean for arm, found in agent.predict({"age": 0}, items).items()} == pytest.approx(
        appeal, abs=0.11
    )
    assert set(agent.relevance()) <= {"age", "price"}


@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_features_are_bought_once_for_the_page(policy):
    agent, asked = sb.Agent(range(4), policy, costs={"x": 1, "y": 1, "z": 1}, budget=2, seed=0), []
    for step in range(30):
        asked.clear()
        page = agent.rank(top=3, read=lambda name: asked.append(name) or float(len(asked)))
        assert list(page[0].read) == asked and sum(decision.cost for decision in page) == len(asked) <= 2
        for decision in page:
            agent.reward(decision.id, decision.arm == step % 4)
    request = agent.request()
    assert agent.rank(dict.fromkeys(request, 1), top=2, request=request)[0].read == request.features


@pytest.mark.parametrize("shape", SHAPES)
def test_pages_are_replayed(tmp_path, shape):
    with sb.Agent.open(tmp_path / "a.db", seed=0, expire_after=7, default_reward=0) as agent:
        for step in range(20):
            page = agent.rank(*SHAPES[shape], top=1 + step % 4)
            agent.reward(page[-1].id, step % 3)
        copy = sb.Agent.load(tmp_path / "a.db")
        assert (copy.pending(), copy.predict(*SHAPES[shape])) == (agent.pending(), agent.predict(*SHAPES[shape]))
        assert [d.probabilities for d in copy.rank(*SHAPES[shape])] == [
            d.probabilities for d in agent.rank(*SHAPES[shape])
        ]


def shown(seed, appeal, pages):
    """An agent that has ranked items whose features are useless, the items, and how often each was shown."""
    rng, counts = np.random.default_rng(seed), np.zeros(len(appeal))
    items = {item: {"price": rng.normal(), "kind": "abc"[item % 3]} for item in range(len(appeal))}
    agent = sb.Agent(list(items), seed=seed)
    for _ in range(pages):
        for decision in agent.rank({"age": rng.normal()}, items, top=3):
            agent.reward(decision.id, rng.random() < WORTH[decision.slot] * appeal[decision.arm])
            counts[decision.arm] += 1
    return agent, items, counts


def test_items_with_features_are_all_tried_and_none_is_blamed_for_the_slot_that_it_keeps():
    appeal, errors = np.linspace(0.05, 0.6, 10), []
    for seed in range(4):
        agent, items, counts = shown(seed, appeal, 500)
        assert counts.min() >= 8
        third = np.argsort(-counts)[1:3]
        errors += [agent.predict({"age": 0}, items)[item].mean - appeal[item] for item in third.tolist()]
    assert abs(np.mean(errors)) < 0.06


def test_where_each_item_keeps_one_slot_what_the_slots_items_share_is_put_down_to_the_slot():
    appeal, errors = np.repeat([0.3, 0.55, 0.8], 3), []
    for seed in range(8):
        rng, loop = np.random.default_rng(seed), Loop(registry.build("policy", "auto"), Problem(), [], seed=seed)
        page = Situation({"age": 0.0}, list(range(9)), [{"price": rng.normal()} for _ in appeal])
        for item in rng.integers(9, size=600).tolist():
            loop.teach(page, item, float(rng.random() < appeal[item] * WORTH[item % 3]), None, slot=item % 3)
        errors.append((loop.predict(page)[0] - appeal)[2::3])
    assert abs(np.mean(errors)) < 0.07  # a prior as tight as the items' gives -0.14


def test_a_ranked_log_is_judged_slot_by_slot(tmp_path):
    appeal = [0.9, 0.5, 0.1]
    with sb.Agent.open(tmp_path / "a.db", range(3), policy="uniform", seed=0) as agent:
        for _ in range(400):
            for decision in agent.rank(top=2):
                agent.reward(decision.id, WORTH[decision.slot] * appeal[decision.arm])
        log = agent.log()
    for source, slot in ((tmp_path / "a.db", 0), (tmp_path / "a.db", 1), (log, 1), (log, None)):
        found = sb.evaluate(source, policies=["fixed:0"], slot=slot)
        # The arm is on offer in every first slot, and in two of three second ones.
        truth = 0.9 * (WORTH[:2] @ [0.6, 0.4] if slot is None else WORTH[slot])
        assert found.estimates.filter(pl.col("estimator") == "dr")["value"][0] == pytest.approx(truth, abs=0.03)
        assert any("ranked pages" in warning for warning in found.warnings) == (slot != 0)
