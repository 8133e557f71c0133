"""Probabilities of arms from their scores."""

import numpy as np

from sparsebandits.core.types import Matrix, Vector


def even(arms: int) -> Vector:
    """The same probability for every arm."""
    return np.full(arms, 1 / arms)


def best_of(scores: Vector) -> Vector:
    """All probability on the highest score, split evenly among ties.

    Args:
        scores: One for each arm, or a row of those for each round.
    """
    tied = scores == (scores[scores.argmax()] if scores.ndim == 1 else scores.max(axis=1, keepdims=True))
    probabilities: Vector = tied / (np.count_nonzero(tied) if scores.ndim == 1 else tied.sum(axis=1, keepdims=True))
    return probabilities


def with_floor(probabilities: Vector, share: float) -> Vector:
    """The probabilities, with this share of them spread evenly."""
    return probabilities * (1 - share) + share / int(probabilities.shape[-1])


def inverse_gap_weights(predicted: Vector, gamma: float) -> Vector:
    """1 / (K + γ · gap to the best) for each arm; the best gets the rest (Foster and Rakhlin 2020).

    Arms tied for best share what the others leave, so their order never matters.
    """
    gaps = predicted.max() - predicted
    tied = gaps == 0
    probabilities: Vector = 1 / (len(gaps) + gamma * gaps)
    probabilities[tied] += max(1 - probabilities.sum(), 0) / np.count_nonzero(tied)
    return probabilities


def share_of_wins(draws: Matrix) -> Vector:
    """How often each arm is the best in a draws × arms matrix, with ties split."""
    wins = draws == draws.max(axis=1, keepdims=True)
    shares: Vector = (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)
    return shares
