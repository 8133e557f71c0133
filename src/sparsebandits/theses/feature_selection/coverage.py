"""How likely random subsets are to hold every relevant feature (Damyanov 2025, Equations 4 and 5)."""

import decimal
import math
import numbers
from fractions import Fraction

from sparsebandits.core.errors import InputError


def _one_model(features: int, relevant: int, subset: int) -> Fraction:
    """C(d − s, k − s) / C(d, k), which is k(k − 1)…(k − s + 1) / d(d − 1)…(d − s + 1)."""
    sizes = (features, relevant, subset)
    if not all(isinstance(size, numbers.Integral) and 0 <= size <= features for size in sizes):
        raise InputError(f"features, relevant and subset must be whole numbers from 0 to features, not {sizes}.")
    return Fraction(math.perm(subset, relevant), math.perm(features, relevant))


def capture_probability(features: int, relevant: int, subset: int, models: int = 1) -> float:
    """The probability that at least one of `models` random subsets holds all the relevant features.

    This is Equation 5 of Damyanov (2025), and with one model Equation 4.

    Args:
        features: How many there are.
        relevant: How many of them matter.
        subset: How many each subset holds.
        models: The number of subsets.
    """
    if not isinstance(models, numbers.Integral) or models < 1:
        raise InputError(f"models must be a whole number of 1 or more, not {models}.")
    single = _one_model(features, relevant, subset)
    if models == 1 or single == 1:
        return float(single)
    if single < 1e-200:  # 1 − (1 − p)^M = 1 − exp(−Mp) to every digit, and Mp is exact as a fraction
        return -math.expm1(-float(min(single * models, Fraction(1000))))
    return -math.expm1(min(models, 10**300) * math.log1p(-float(single)))


def models_needed(features: int, relevant: int, subset: int, probability: float = 0.95) -> int:
    """The fewest random subsets for which `capture_probability` reaches this probability.

    Other parameters are as in `capture_probability`.

    Args:
        probability: The probability to reach.
    """
    if not 0 < probability < 1:
        raise InputError(f"probability must lie between 0 and 1, not {probability}.")
    single = _one_model(features, relevant, subset)
    if single == 0:
        raise InputError(f"No subset of {subset} features can hold {relevant} relevant ones.")
    if single == 1:
        return 1
    digits = (single.denominator.bit_length() - single.numerator.bit_length()) // 3
    with decimal.localcontext(prec=2 * digits + 60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX):
        miss = 1 - decimal.Decimal(single.numerator) / single.denominator
        exact = (1 - decimal.Decimal(repr(float(probability)))).ln() / miss.ln()
        return max(math.ceil(exact - decimal.Decimal("1e-40")), 1)
