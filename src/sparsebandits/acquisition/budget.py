"""Holding a policy that names all its features at once to its budget, from outside."""

from collections.abc import Sequence

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Reading
from sparsebandits.core.types import Indices, Name


def feature_names(features: int | Sequence[Name]) -> list[Name]:
    """The names of features that were given by name or by number."""
    limits.at_most("features", features if isinstance(features, int) else len(features), limits.FEATURES)
    return list(range(features)) if isinstance(features, int) else list(features)


def with_free_features(features: Indices, problem: Problem) -> Indices:
    """These features and all that cost nothing, rising."""
    features = np.asarray(features, dtype=np.intp)
    free = features[:0] if problem.costs is None else np.flatnonzero(problem.prices_after([]) == 0)
    return np.unique(np.append(features, free))


def paid_for(reading: Reading | None, problem: Problem) -> Indices:
    """The features of a reading with nothing in hand, in the order in which they are bought."""
    return problem.cheapest_order(problem.on_sale() if reading is None else reading.features)


def within_budget(reading: Reading | None, problem: Problem) -> Reading | None:
    """What will be read when a policy asks for this. Raises InputError, to follow its name, if that is too much."""
    if reading is None:
        cost = problem.cost(paid_for(None, problem))
        if not problem.covers(cost):
            price = "" if problem.costs is None else f", which cost {cost:g}"
            raise InputError(
                f"reads all {problem.features} features{price}, but the budget is {problem.budget:g}.\n"
                "Use a policy that chooses its features (auto, linucb-subset), or remove the budget."
            )
        return None
    features = with_free_features(reading.features, problem)
    if len(features) and not 0 <= features[0] <= features[-1] < problem.features:
        raise InputError(f"asked for a feature outside 0 to {problem.features - 1}.")
    if not problem.covers(cost := problem.cost(features := problem.cheapest_order(features))):
        raise InputError(f"asked for features that cost {cost:g}, but the budget is {problem.budget:g}.")
    return Reading(np.sort(features), reading.note)
