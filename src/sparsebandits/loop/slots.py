"""Telling a policy where on a page an arm stands, so that what a low slot costs is not put down to the arm.

There is a column for each step down the page, which is 1 from that slot on. The first slot is a plain decision.
"""

import bisect
import dataclasses

import numpy as np

from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.records import Example, Offer
from sparsebandits.features.layout import side_by_side

# Attention falls fastest at the top, so lower slots can share a step.
_STEPS = (1, 2, 3, 4, 5, 7, 10, 15, 25, 50)


def reach(problem: Problem, slot: int, most_columns: int | None) -> None:
    """Make the columns that this slot needs, so far as the policy has room."""
    new = bisect.bisect(_STEPS, slot) - len(problem.slot_columns)
    if (new := new if most_columns is None else min(new, most_columns - problem.width)) > 0:
        problem.slot_columns = np.append(problem.slot_columns, problem.add_columns(np.full(new, NO_FEATURE)))


def placed(problem: Problem, offer: Offer, slot: int) -> Offer:
    """The offer in this slot. With a reading, a column that was left out would be unread, not zero."""
    own = problem.slot_columns
    if not len(own) or (slot == 0 and offer.reading is None):
        return offer
    marks = np.tile(np.less_equal(_STEPS[: len(own)], slot).astype(np.float64), (offer.rows.shape[0], 1))
    others = np.flatnonzero((offer.columns[:, None] != own).all(axis=1))
    rows, columns = side_by_side((offer.rows[:, others], offer.columns[others]), (marks, own))
    return dataclasses.replace(offer, rows=rows, columns=columns)


def marked(problem: Problem, example: Example, slot: int) -> Example:
    """The same for one arm, of which everything was read."""
    own = problem.slot_columns[: bisect.bisect(_STEPS, slot)]
    example.columns, sources = np.unique(np.append(own, example.columns), return_index=True)
    example.values = np.append(np.ones(len(own)), example.values)[sources]
    return example
