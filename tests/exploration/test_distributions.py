import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsebandits as sb
from sparsebandits.exploration.distributions import inverse_gap_weights


def test_inverse_gap_weights_match_the_formula():
    np.testing.assert_allclose(inverse_gap_weights(np.array([1.0, 0.5, 0.0]), 10), [1 - 1 / 8 - 1 / 13, 1 / 8, 1 / 13])
    np.testing.assert_allclose(inverse_gap_weights(np.array([1.0, 0.0, 1.0]), 7), [0.45, 0.1, 0.45])


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=30), st.floats(0, 1e12))
def test_inverse_gap_weights_are_a_distribution_that_favours_the_best(scores, gamma):
    chances = inverse_gap_weights(np.array(scores), gamma)
    assert chances.min() > 0 and chances.sum() == pytest.approx(1)
    assert chances[np.argmax(scores)] == chances.max()


def test_a_rule_refuses_a_model_that_lacks_what_it_needs():
    with pytest.raises(sb.InputError, match="`draw`"):
        sb.Agent(["a"], {"type": "thompson", "model": "lasso"})
