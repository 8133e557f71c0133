"""What each decision says of the agent against each single arm, as a doubly robust score (Dudík, Langford and Li 2011).

A score is `gap + weight × (reward − fitted)`. All but the reward is fixed when the decision is made, so the score is
unbiased however wrong the model is, and however the policy learns. A table has a row for each decision.
"""

from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.monitoring.assignment import KEYS
from sparsebandits.numerics.linear import resized

#: What is noted of a decision. ARM is the played arm's column in `Silence`. CONTROL is the rival that its hold-out
#: plays, or −1; HOLDOUT that share; FLOOR the share that is spread evenly. IS_CLUSTERED if its unit settled its draw.
NUMBER, KEY, ARM, CONTROL, HOLDOUT, FLOOR, IS_CLUSTERED = range(7)
#: What follows from that, and what became of it. Three cells for each rival come after these.
FITTED, REWARD, IS_OPEN, IS_TOLD = range(7, 11)
FACTS, _FIRST_RIVAL = FITTED, 11
#: The first rival is a uniformly random arm.
UNIFORM = 0
# An arm with less than this share of an even probability was, in effect, never to be played.
_LEAST_PROBABILITY = 1e-4
# A policy that explores by itself is trusted as if it had this floor.
_LEAST_FLOOR = 0.02
# The spread of a row in which the agent and its rival are the same. At 0 the row would not count.
_NO_SPREAD = 1e-30
_RUN, _MOST_RUNS = 32, 15


class Scores(NamedTuple):
    """Rows × rivals. `trust` is 0 where a row says nothing of a rival. `spreads` are the expected squared weights."""

    gaps: Matrix
    weights: Matrix
    spreads: Matrix
    trust: Matrix


def width_for(rivals: int) -> int:
    """The cells in a row."""
    return _FIRST_RIVAL + 3 * rivals


def tabled(
    facts: Matrix, played: Indices, slots: Indices, columns: Indices, probabilities: Matrix, means: Matrix, rivals: int
) -> Matrix:
    """The rows of decisions among equally many arms. `columns` has each arm's place among the rivals, or 0 for none.

    `means` are NaN where there was no model. A hold-out is compared by who was held out, and not by the arms that
    they got, so whatever lasts from one visit to the next counts too. Below a page's first slot nothing else is.
    """
    rows, size, share = np.arange(len(facts)), probabilities.shape[1], facts[:, HOLDOUT, None]
    is_baseline = (columns == facts[:, CONTROL, None]) & (columns != UNIFORM)
    held = np.where(is_baseline.any(axis=1, keepdims=True), is_baseline, 1 / size)
    own, inverse = np.maximum(probabilities - share * held, 0) / (1 - share), 1 / np.maximum(probabilities, 1e-12)
    means = np.where(slots[:, None] > 0, np.nan, means)
    fitted, means = means[rows, played], np.nan_to_num(means)
    value, agents = np.vecdot(own, means), (own * inverse)[rows, played]

    cells = np.zeros((len(facts), rivals, 3))
    at, places = columns.nonzero()
    spreads = np.vecdot(own**2, inverse)[at] + ((1 - 2 * own) * inverse)[at, places]
    weights = agents[at] - (played[at] == places) * inverse[at, places]
    cells[at, columns[at, places]] = np.column_stack(
        [value[at] - means[at, places], weights, np.maximum(spreads, _NO_SPREAD)]
    )
    spreads = np.maximum(np.vecdot((own - 1 / size) ** 2, inverse), _NO_SPREAD)
    cells[:, UNIFORM] = np.column_stack([value - means.mean(axis=1), agents - inverse[rows, played] / size, spreads])
    cells[(slots > 0) | (probabilities.min(axis=1) * size < _LEAST_PROBABILITY)] = 0

    at = np.flatnonzero(facts[:, CONTROL] >= 0)
    shares = facts[at, HOLDOUT]
    weights = np.where(is_held_out(facts[at]), -1 / shares, 1 / (1 - shares))
    gaps = (value - np.vecdot(held, means))[at]
    cells[at, facts[at, CONTROL].astype(np.intp)] = np.column_stack([gaps, weights, 1 / (shares * (1 - shares))])
    outcomes = np.tile([np.nan, 1.0, 0.0], (len(facts), 1))
    return np.column_stack([facts, fitted, outcomes, cells.reshape(len(facts), -1)])


def joined(tables: list[Matrix], width: int) -> Matrix:
    """One table of all these rows. Those from before some rivals were met say nothing of them."""
    wide = (table if table.shape[1] == width else resized(table, (len(table), width)) for table in tables)
    return np.vstack([np.zeros((0, width)), *wide])


def is_held_out(table: Matrix) -> Mask:
    """Of each row."""
    found: Mask = table[:, KEY] < table[:, HOLDOUT] * KEYS
    return found


def scores_in(table: Matrix) -> Scores:
    """A row is trusted by its design alone, so that a hold-out is not drowned by the noisy rows from before it."""
    gaps, weights, spreads = (table[:, _FIRST_RIVAL + part :: 3] for part in range(3))
    is_control, share = np.arange(gaps.shape[1]) == table[:, CONTROL, None], table[:, HOLDOUT, None]
    trust = np.where(is_control, share * (1 - share), np.maximum(table[:, FLOOR, None], _LEAST_FLOOR) / 4)
    return Scores(gaps, weights, spreads, trust * (spreads > 0))


def with_fitted(table: Matrix) -> Matrix:
    """A copy in which the usual reward stands in where there was no model, or everywhere if the model did far worse."""
    table, rewards = table.copy(), table[:, REWARD]
    is_blank = np.isnan(table[:, FITTED])
    if len(own := rewards[~is_blank]) and ((own - table[~is_blank, FITTED]) ** 2).mean() > 2 * rewards.var():
        is_blank[:] = True
    if is_blank.any():
        table[is_blank, FITTED], table[is_blank, _FIRST_RIVAL::3] = _usual(rewards[is_blank]), 0.0
    return table


def _usual(rewards: Vector) -> float:
    """The median of the means of some runs of rows, since a wild reward or a wild hour may yet be taken back."""
    return float(np.median([run.mean() for run in np.array_split(rewards, min(len(rewards) // _RUN + 1, _MOST_RUNS))]))
