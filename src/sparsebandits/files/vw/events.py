"""One logged decision, whichever format it came in."""

import math
from collections import Counter
from typing import NamedTuple

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.core.types import Name

#: Each named like `namespace.name`. Text is a category, and a list holds the several that one name had.
Features = dict[str, float | str | list[str]]


class Event(NamedTuple):
    """`played` is a position from 0. Actions have `features`, or `names`, or both; in the --cb format, neither.

    It stands for `weight` events, where the others were dropped at random.
    """

    context: Features
    features: list[Features] | None
    names: list[Name] | None
    played: int
    reward: float
    probability: float
    weight: float = 1.0


class Skips:
    """What was left out, by cause, with the first few line numbers of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.lines: dict[str, list[int]] = {}

    def note(self, cause: str, line: int) -> None:
        """Count one more."""
        self.counts[cause] += 1
        if self.counts[cause] <= 3:
            self.lines.setdefault(cause, []).append(line)

    def remarks(self) -> list[str]:
        """A sentence for each cause."""
        places = {cause: ", ".join(f"line {line}" for line in lines) for cause, lines in self.lines.items()}
        return [f"{count:,} {cause} ({places[cause]}{', …' * (count > 3)})." for cause, count in self.counts.items()]


def add(features: Features, name: str, value: float | str) -> None:
    """Enter a feature whose name may have come before: numbers add up, and categories gather."""
    if name not in features:
        features[name] = value
    elif isinstance(held := features[name], float) != isinstance(value, float):
        add(
            features,
            f"{name}={value}" if isinstance(value, str) else f"{name}:",
            1.0 if isinstance(value, str) else value,
        )
    elif isinstance(held, float):
        features[name] = held + float(value)
    else:
        features[name] = [*([held] if isinstance(held, str) else held), str(value)]


def label(cost: float, probability: float, line: int, skips: Skips) -> tuple[float, float]:
    """The reward and its probability. Vowpal Wabbit logs costs, and takes a probability above 1 for 1."""
    if not (abs(cost) <= limits.MAGNITUDE and 0 < probability < math.inf):
        raise InputError(
            f"The cost must be a finite number, and the probability above 0, not {cost} and {probability}."
        )
    if probability > 1:
        skips.note("probabilities above 1 were taken for 1", line)
    return 0.0 - cost, min(probability, 1.0)
