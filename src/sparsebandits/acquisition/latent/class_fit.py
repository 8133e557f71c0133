"""Fitting classes: trees say where to begin, and a few steps of expectation-maximisation do the rest."""

import math
from dataclasses import dataclass

import numpy as np

from sparsebandits.acquisition.latent.codes import Codes
from sparsebandits.acquisition.latent.outcomes import CLASS_SETS, MOST_CLASSES, Outcomes
from sparsebandits.acquisition.latent.partitions import Partitions
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Random
from sparsebandits.numerics.trees import Singles

# More steps model the features better, but the rewards no better.
_EM_STEPS = 2


@dataclass(eq=False)
class Fit(Stateful):
    """Several sets of classes, side by side, whose forecasts are averaged."""

    #: Sets × classes in a set.
    log_priors: Singles
    #: Classes × slots, and its logarithm the other way round.
    probabilities: Singles
    log_probabilities: Singles
    #: Arms × classes: the mean reward, and the variance of that estimate.
    rewards: Singles
    variances: Singles

    def posterior(self, log_likelihoods: Singles) -> Singles:
        """The probabilities of the classes, for each row. Each set has an equal share."""
        scores = log_likelihoods.reshape(-1, *self.log_priors.shape) + self.log_priors
        scores -= scores.max(axis=-1, keepdims=True)
        odds: Singles = np.exp(np.maximum(scores, -30, out=scores), out=scores)  # or products would be subnormal
        odds /= odds.sum(axis=-1, keepdims=True) * len(self.log_priors)
        return odds.reshape(log_likelihoods.shape)


def fitted(codes: Codes, coded: Indices, outcomes: Outcomes, rng: Random) -> Fit:
    """The classes of rows whose features were `coded`."""
    marks, members, sets = codes.marks(coded), _first_members(codes, coded, outcomes, rng), CLASS_SETS
    usual = marks.sum(axis=0)[:, None] + 0.5
    usual /= codes.totals(usual).repeat(codes.sizes, axis=0)
    # A class's codes are drawn towards those of its kind, and those towards the usual.
    by_kind = _shrunk(codes, marks.T @ outcomes.kinds, usual, 1)
    for step in range(_EM_STEPS + 1):
        sizes = members.sum(axis=0)
        kinds = (outcomes.kinds.T @ members + outcomes.kinds.mean(axis=0)[:, None] / 2) / (sizes + 0.5)
        probabilities = _shrunk(codes, marks.T @ members, by_kind @ kinds, sets)
        fit = Fit(
            np.log(sizes + 1e-6).reshape(sets, -1),
            probabilities.T.copy(),
            np.log(probabilities, order="C"),
            kinds,
            kinds,
        )
        if step < _EM_STEPS:
            members = sets * fit.posterior(marks @ fit.log_probabilities + outcomes.log_likelihoods(kinds))
    fit.rewards, noise = outcomes.rewards_of(kinds, lambda: sets * fit.posterior(marks @ fit.log_probabilities))
    fit.variances = (noise / (outcomes.played.T @ members + 1)).astype(np.float32)
    return fit


def _shrunk(codes: Codes, counts: Singles, expected: Singles, sets: int) -> Singles:
    """Slots × classes of probabilities, drawn towards those `expected` as far as each feature's χ² calls for."""
    reads = codes.totals(counts)
    by_slot, total = reads.repeat(codes.sizes, axis=0), reads.sum(axis=1) + 1
    squares = codes.totals(((counts - by_slot * expected) ** 2 / ((by_slot + 1e-3) * (expected + 0.01))).sum(axis=1))
    excess = squares / (codes.sizes - 1) - np.minimum(reads, 1).sum(axis=1)
    share = np.clip(excess / np.maximum(total - sets * np.vecdot(reads, reads) / total, 1), 1e-3, 0.5)
    imagined = (1 / share - 1).astype(np.float32).repeat(codes.sizes)[:, None]
    found: Singles = (counts + imagined * expected) / (by_slot + imagined)
    return found


def _first_members(codes: Codes, coded: Indices, outcomes: Outcomes, rng: Random) -> Singles:
    """Rows × classes, with 1 where a row starts: by its leaf in each set's tree, and by its kind."""
    count, arms = outcomes.played.shape
    size = max(min(math.isqrt(count), MOST_CLASSES), arms)
    kinds = (outcomes.kinds.cumsum(axis=1)[:, :-1] < rng.random((count, 1))).sum(axis=1)
    trees = Partitions(codes, coded, *outcomes.to_tell_apart(kinds), rng)
    trees.grow(size)
    members = np.zeros((count, len(trees.leaves), size), dtype=np.float32)
    for own, cells in zip(members.swapaxes(0, 1), trees.leaves * arms + kinds, strict=True):
        ranks = np.argsort(np.argsort(-np.bincount(cells), kind="stable"))[cells]
        own[ranks < size, ranks[ranks < size]] = 1
    return members.reshape(count, -1)
