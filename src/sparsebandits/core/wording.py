"""Figures as people write them."""

import math

_UNITS = (("year", 365 * 86_400), ("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def number(value: float | None, digits: int = 3) -> str:
    """A figure to about this many digits, without an exponent where that is reasonable."""
    if value is None or math.isnan(value):
        return "n/a"
    if value == 0 or not 1e-6 < abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def money(amount: float) -> str:
    """An amount with two decimals, or with more where it would otherwise show as nothing."""
    return number(amount, 2) if 0 < abs(amount) < 0.1 else f"{amount:,.2f}"


def roughly(count: float) -> str:
    """A count, to two digits."""
    return f"{float(f'{count:.2g}'):,.0f}"


def duration(seconds: float) -> str:
    """A length of time, in the largest unit of which it has two or a whole number."""
    name, size = next((unit for unit in _UNITS if seconds >= 2 * unit[1] or seconds == unit[1]), _UNITS[-1])
    count = number(seconds / size, 2)
    count = count.rstrip("0").rstrip(".") if "." in count and "e" not in count else count
    return f"{count} {name}{'s' * (count != '1')}"
