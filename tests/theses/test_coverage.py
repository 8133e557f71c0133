import itertools
import math

import pytest

import sparsebandits as sb


def test_equation_4_matches_counting():
    subsets = list(itertools.combinations(range(9), 5))
    share = sum({0, 1} <= set(subset) for subset in subsets) / len(subsets)
    assert sb.capture_probability(9, 2, 5) == pytest.approx(share)
    assert sb.capture_probability(9, 2, 5, models=3) == pytest.approx(1 - (1 - share) ** 3)


def test_the_thesis_example_needs_14546_models():
    assert sb.models_needed(100, 5, 20) == 14_546
    assert sb.capture_probability(100, 5, 20, 14_545) < 0.95 <= sb.capture_probability(100, 5, 20, 14_546)


def test_exact_at_a_million_features():
    subsets = math.comb(10**6, 20)
    assert sb.capture_probability(10**6, 20, 20, 7) == pytest.approx(7 / subsets, rel=1e-12, abs=0)
    assert sb.models_needed(10**6, 20, 20, 0.5) / subsets == pytest.approx(math.log(2), rel=1e-14)


def test_edges():
    assert (sb.capture_probability(10, 3, 2), sb.capture_probability(10, 3, 10)) == (0, 1)
    assert sb.models_needed(2, 1, 1, 0.75) == 2
    with pytest.raises(sb.InputError, match="No subset"):
        sb.models_needed(10, 3, 2)
