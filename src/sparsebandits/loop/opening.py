"""The first rewards, which have to be learned before there are enough to tell an outlier among them."""

import copy

import numpy as np

from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask
from sparsebandits.features.outliers import Feedback
from sparsebandits.numerics.standardising import ALARMING, ENOUGH_VALUES, FEWEST_VALUES


class Opening(Stateful):
    """Copies of the first rewarded rows, and the `policy` as it was before it started.

    Once there are enough they are judged against each other. No model can unlearn a row, so if one holds an outlier
    the policy starts again from the others.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = copy.deepcopy(policy)
        self.feedbacks: list[Feedback] = []

    def note(self, example: Example, reward: float) -> None:
        """Keep a row as it is, before the policy can change it."""
        kept = copy.copy(example)
        kept.values = example.values.copy()
        self.feedbacks.append((kept, reward))

    def is_over(self) -> bool:
        """Whether there are enough to judge."""
        return len(self.feedbacks) >= ENOUGH_VALUES

    def clip_features(self, is_product: Mask) -> bool:
        """Put each value that lies far outside its column's others just past their edge, and say whether any did.

        Products have long tails of their own, so theirs alone do not count.
        """
        examples = [example for example, _ in self.feedbacks]
        columns = np.unique(np.concatenate([example.columns for example in examples]))
        places = [columns.searchsorted(example.columns) for example in examples]
        table = np.zeros((len(examples), len(columns)))
        for row, example, own in zip(table, examples, places, strict=True):
            row[:] = 0.0 if example.reading is None else np.nan
            row[own] = example.values
        ranked, counts = np.sort(table, axis=0), np.count_nonzero(table == table, axis=0)
        low, high = ranked[1], ranked[counts - 2, np.arange(len(columns))]
        has_range = (np.count_nonzero(np.nan_to_num(table), axis=0) > FEWEST_VALUES) & (2 * counts > len(examples))
        span = np.where(has_range & (high > low), high - low, np.inf)
        is_outlier = np.maximum(table - high, low - table) > ALARMING * span
        for example, own, marked in zip(examples, places, is_outlier, strict=True):
            clipped = example.values.clip((low - span / 4)[own], (high + span / 4)[own])
            example.values = np.where(marked[own], clipped, example.values)
        return bool(is_outlier[:, ~is_product[columns]].any())
