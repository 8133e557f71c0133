import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsebandits as sb
from sparsebandits.core.records import Situation
from sparsebandits.features import products, vocabulary
from sparsebandits.features.encoder import Encoder


def encoded(contexts, standardise=True, names=(), reading=None):
    encoder = Encoder(sb.Problem(), names, standardise)
    for context in contexts:
        situation = Situation(context, ["a"])
        encoder.meet(situation)
        offer = encoder.encode(situation, reading)
    return encoder, offer


def test_numbers_are_standardised_by_what_has_been_read():
    values = [1e9 + 3, 1e9 + 5, 1e9 + 10]
    _, offer = encoded([{"x": value} for value in values])
    np.testing.assert_allclose(offer.rows[0], [1, 4 / np.std([3, 5, 10])])


def test_missing_takes_the_mean_and_a_mark():
    _, offer = encoded([{"x": 1.0}, {"x": 3.0}, {}])
    assert offer.rows[0].tolist() == [1, 0, 1]


def test_unread_is_neither_seen_nor_missing():
    encoder, offer = encoded(
        [{"x": 1.0, "y": 7.0, "z": "red"}] * 2, names=["x", "y", "z"], reading=sb.Reading(np.array([0]))
    )
    assert encoder.problem.owners[0].tolist() == [-1, 0] and offer.rows.shape == (1, 2)


def test_spellings_share_their_level_and_may_come_late():
    _, offer = encoded([{"c": "Red"}, {"c": "blue"}, {"c": " Red "}])
    assert offer.rows[0].tolist() == [1, 1, 0]
    _, offer = encoded([{"c": "Red"}, {"c": "blue"}, {"c": " RED "}])
    assert offer.rows[0].tolist() == [1, 1, 0, 1]  # the level's column, and one for this spelling


def test_bands_keep_their_order():
    assert [encoded([{"age": "60 - 69"}, {"age": age}], False)[1].rows[0, 1] for age in ("20-29", "90+")] == [
        -40,
        34.5,
    ]


def test_identifiers_cannot_widen_the_rows_without_end():
    encoder, _ = encoded([{"id": f"id-{n}"} for n in range(5000)])
    assert encoder.problem.width == 1 + vocabulary.EAGER_LEVELS


def test_products_are_capped():
    encoder, rng = Encoder(sb.Problem(), (), True), np.random.default_rng(0)
    for _ in range(3):
        situation = Situation(rng.normal(size=80), None, rng.normal(size=(2, 80)))
        encoder.meet(situation)
        offer = encoder.encode(situation, None)
    assert offer.width == 161 + products.MOST_PRODUCTS


VALUES = st.one_of(
    st.none(),
    st.floats(),
    st.integers(),
    st.booleans(),
    st.text(max_size=4),
    st.dates(),
    st.datetimes(),
    st.lists(st.floats() | st.none() | st.text(max_size=2), max_size=2),
    st.sampled_from(["two words", "a b c d e f g h", {"n": 1}]),
    st.binary(max_size=1),
)
RECORDS = st.dictionaries(st.sampled_from(["a", "b", 0, 1]), VALUES, max_size=4)
MATRICES = st.lists(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=2, max_size=2), min_size=1, max_size=3)
ARMS = st.one_of(st.none(), st.dictionaries(st.sampled_from("pq"), RECORDS), MATRICES)


@pytest.mark.parametrize("policy", ["auto", "linucb"])
@given(
    st.lists(
        st.tuples(st.one_of(st.none(), RECORDS, st.lists(VALUES, max_size=2)), ARMS, st.floats(-1e6, 1e6)),
        max_size=8,
    )
)
def test_any_input_gives_a_distribution_or_an_input_error(policy, calls):
    agent = sb.Agent(["p", "q"], policy, seed=0)
    for context, arms, reward in calls:
        with contextlib.suppress(sb.InputError):
            agent.predict(context, arms)
            decision = agent.decide(context, arms)
            assert sum(decision.probabilities.values()) == pytest.approx(1)
            assert agent.reward(decision.id, reward) == "applied"


def test_an_offer_that_stands_is_encoded_as_a_fresh_one_would_be():
    loop, rng = sb.Agent()._transactions.state.loop, np.random.default_rng(0)
    items = [{"kind": f"k{n % 20}", "price": float(n)} for n in range(60)]
    for step in range(40):
        items[3]["price"] += step == 25
        situation = Situation({"x": rng.normal(), "segment": "abc"[rng.integers(3)]}, list(range(60)), items)
        loop.encoder.meet(situation)
        offer = loop.encoder.encode(situation, None)
        assert np.array_equal(offer.dense(), loop.preview(situation).dense())
    assert loop.encoder.standing.layouts() and len(loop.encoder.arm_records.levels["kind"].places) == 20


def test_a_standing_offer_follows_the_scales_that_a_warm_start_sets():
    agent, offer = sb.Agent(seed=0), {n: {"price": n} for n in range(5)}
    for _ in range(12):
        agent.decide(arms=offer)
    agent.warm_start({"arm": [100, 900], "reward": [0, 1]}, arm_features={n: {"price": n} for n in (100, 900)})
    loop, situation = agent._transactions.state.loop, Situation(None, list(offer), list(offer.values()))
    assert np.array_equal(loop.encoder.encode(situation, None).dense(), loop.preview(situation).dense())


def test_hashed_products_carry_nothing_that_is_unread():
    encoder, rng = Encoder(sb.Problem(), range(110), True), np.random.default_rng(0)
    context, arms = rng.normal(size=(4, 30)), rng.normal(size=(2, 80))
    for row in context:
        encoder.meet(Situation(row, None, arms))
        encoder.encode(Situation(row, None, arms), None)
    reading, moved = sb.Reading(np.arange(35)), arms + 100 * (np.arange(80) >= 5)
    first, second = (encoder.encode(Situation(row, None, rows), reading, learn=False).rows for rows in (arms, moved))
    assert first.any() and np.array_equal(first, second)
