"""Finding the column of a table that says who a row is for, where nobody has named it."""

import math

import numpy as np
import polars as pl

from sparsebandits.core.types import Indices, Vector

# It takes so many standard errors, since every column is tried.
_SURE = 4.5
# A rarer arm counts as if it had this probability, or a few rows would decide.
_LEAST_PROBABILITY = 0.05


def codes_of(column: pl.Series) -> Indices:
    """A number for each unit. A row with none is a unit of its own."""
    ranks = column.cast(pl.String).replace("", None).rank("dense").fill_null(0).to_numpy().astype(np.intp)
    return np.unique(np.where(ranks, ranks, -1 - np.arange(len(ranks))), return_inverse=True)[1]


def sticky_column(frame: pl.DataFrame, played: Indices, probabilities: Vector) -> str | None:
    """The column whose rows keep their arm more often than fresh draws could, if any does.

    Under fresh draws, 1{the arm is the unit's last} / probability has a mean of at most 1, whatever the policy.
    """
    weights, found = 1 / np.maximum(probabilities, _LEAST_PROBABILITY), dict[str, float]()
    for column in frame.iter_columns():
        if column.dtype.is_nested() or column.dtype == pl.Object or column.head(100_000).n_unique() in (1, len(column)):
            continue
        codes = codes_of(column)
        order = codes.argsort(kind="stable")
        is_repeat = np.diff(codes[order]) == 0
        terms = ((np.diff(played[order]) == 0) * weights[order[1:]])[is_repeat] - 1
        if len(terms) and terms.sum() > _SURE * math.sqrt(terms @ terms):
            found[column.name] = float(terms.mean())
    return max(found, key=found.__getitem__, default=None)
