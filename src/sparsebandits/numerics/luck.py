"""Bits that look random but follow from a count, so that no generator is disturbed."""

from typing import Any


def luck(count: Any) -> Any:
    """From an integer or an array of unsigned ones, by SplitMix64 (Steele, Lea and Flood 2014)."""
    for factor, shift in ((0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
        count = count * factor & 2**64 - 1
        count ^= count >> shift
    return count
