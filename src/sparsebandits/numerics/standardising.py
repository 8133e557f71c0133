"""Running moments (Welford 1962) and ranges of numbers, compiled because every round needs them."""

import math

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

ORIGIN, COUNT, MEAN, SQUARES, LATE = range(5)
_CLIP = 6.0

RANGE_FIELDS = 10
_FIRST, _SEEN, _VARIED, _LOW, _HIGH, _SUSPECT, _PATIENCE, _NEXT_LOW, _NEXT_HIGH, NARROWED = range(RANGE_FIELDS)
#: How many values it takes to judge another, and to know their range well.
FEWEST_VALUES, ENOUGH_VALUES = 4, 20
#: A value this many ranges outside the range is worth a warning.
ALARMING = 30.0
_OUTLIER_RANGES, _ROUNDING, _SOON = 5.0, 1e-14, 50


@helper
def outlier_threshold(seen: float) -> float:
    """How many ranges outside the range of this many values another must be, to be an outlier."""
    return _OUTLIER_RANGES * (1 + (ENOUGH_VALUES / seen) ** 2) if seen >= FEWEST_VALUES else math.inf


@compiled
def place_numbers(
    numbers: Matrix,
    moments: Matrix,
    places: Indices,
    marks: Indices,
    wanted: Mask,
    width: int,
    standardise: bool,
    learn: bool,
) -> Matrix:
    """Rows with 1 in place 0 and each number in its place. With `learn`, `moments` (numbers × 5) first takes them in.

    Numbers are shifted by their origin, so that large offsets cost no precision. NaN takes the mean and,
    if it was wanted, sets its mark. An empty `wanted` wants all. Where learning meets a mark that has no
    place (0), nothing changes and there are no rows.

    A late number is marked when present instead, and left 0 when absent, so that the rows from before
    it came, which are 0 in both places, count as missing it.
    """
    count, size = numbers.shape
    for row in range(count if learn else 0):
        for i in range(size):
            if math.isnan(numbers[row, i]) and marks[i] == 0 and (len(wanted) == 0 or wanted[i]):
                return np.zeros((0, 0))
    rows = np.zeros((count, width))
    for row in range(count):
        rows[row, 0] = 1.0
    for i in range(size):
        for row in range(count if learn else 0):
            value = numbers[row, i] - moments[i, ORIGIN]
            if not math.isnan(value):
                step = value - moments[i, MEAN]
                moments[i, COUNT] += 1
                moments[i, MEAN] += step / moments[i, COUNT]
                moments[i, SQUARES] += step * (value - moments[i, MEAN])
        for row in range(count):
            value = numbers[row, i] - moments[i, ORIGIN]
            if moments[i, LATE]:
                if math.isnan(value):
                    continue
                rows[row, marks[i]] = 1.0
            if math.isnan(value):
                value = moments[i, MEAN]
                if len(wanted) == 0 or wanted[i]:
                    rows[row, marks[i]] = 1.0
            if standardise:
                deviation = math.sqrt(moments[i, SQUARES] / moments[i, COUNT])
                value = min(max((value - moments[i, MEAN]) / deviation, -_CLIP), _CLIP) if deviation > 0 else 0.0
            rows[row, places[i]] = value
    return rows


@helper
def _looks_back(ranges: Matrix, place: int) -> bool:
    """Take from a range an end that lies far beyond all its other values, and say whether there was one."""
    low, high, found = ranges[place, _NEXT_LOW], ranges[place, _NEXT_HIGH], False
    if low - ranges[place, _LOW] > ALARMING * (high - low) > 0:
        ranges[place, _LOW], found = low, True
    if ranges[place, _HIGH] - high > ALARMING * (high - low) > 0:
        ranges[place, _HIGH], found = high, True
    return found


@compiled
def clipped(values: Vector, places: Indices, ranges: Matrix, moments: Matrix, learn: bool) -> tuple[Vector, int]:
    """The values, copied if any changes, and the place of one that is alarming or −1. `places` repeats.

    The first values have none to be judged by. So once there are enough, an outlier among them is taken from the
    range, and the place's `moments`, if there are any, start again.

    A value that only rounding tells from its place's first becomes that. An outlier is put a quarter of the range
    past its edge, unless a different outlier came just before it on that side, as when a scale has changed.
    """
    found, alarming, is_copy = values, -1, False
    lows, highs = np.empty(len(places)), np.empty(len(places))  # within these, a value needs no further look
    for entry, place in enumerate(places):
        is_settled = ranges[place, _VARIED] >= 5 * ENOUGH_VALUES and ranges[place, _PATIENCE] == 0
        lows[entry], highs[entry] = ranges[place, _LOW] if is_settled else math.inf, ranges[place, _HIGH]
    for first in range(0, len(values), max(len(places), 1)):
        row, outside = values[first:], 0
        for entry in range(len(places)):
            outside += (row[entry] < lows[entry]) | (row[entry] > highs[entry])
        for entry in range(len(places) if outside else 0):
            value, place = values[first + entry], places[entry]
            low, high, seen = ranges[place, _LOW], ranges[place, _HIGH], ranges[place, _SEEN]
            if learn and ranges[place, _PATIENCE] > 0:
                ranges[place, _PATIENCE] -= 1
            if math.isnan(value) or lows[entry] <= value <= highs[entry]:
                continue
            if seen == 0:
                low = high = value
                if learn:
                    ranges[place, _FIRST] = value
            elif abs(value - ranges[place, _FIRST]) <= _ROUNDING * abs(value):
                value = ranges[place, _FIRST]
            beyond = value - min(max(value, low), high)
            if high > low and abs(beyond) > outlier_threshold(seen) * (high - low):
                suspect = ranges[place, _SUSPECT] if ranges[place, _PATIENCE] > 0 else value
                if learn:
                    ranges[place, _SUSPECT], ranges[place, _PATIENCE] = value, _SOON
                if not (learn and suspect != value and (suspect > high if beyond > 0 else suspect < low)):
                    is_known = ranges[place, _VARIED] >= ENOUGH_VALUES
                    if abs(beyond) > ALARMING ** (1 if is_known else 3) * (high - low):
                        alarming = place
                    value = high + (high - low) / 4 if beyond > 0 else low - (high - low) / 4
                    seen = -1
            if learn and seen >= 0:
                next_low = min(ranges[place, _NEXT_LOW], max(low, value)) if seen else math.inf
                next_high = max(ranges[place, _NEXT_HIGH], min(high, value)) if seen else -math.inf
                ranges[place, _NEXT_LOW], ranges[place, _NEXT_HIGH] = next_low, next_high
                ranges[place, _LOW], ranges[place, _HIGH] = min(low, value), max(high, value)
                ranges[place, _SEEN] += 1
                if value != ranges[place, _FIRST]:
                    ranges[place, _VARIED] += 1
                    if ranges[place, _VARIED] == ENOUGH_VALUES and _looks_back(ranges, place):
                        alarming, ranges[place, NARROWED] = place, 1
                        if len(moments):
                            moments[place, COUNT] = moments[place, MEAN] = moments[place, SQUARES] = 0.0
            if value != values[first + entry]:
                if not is_copy:
                    found, is_copy = values.copy(), True
                found[first + entry] = value
    return found, alarming
