"""A subspace from finite differences (Tyagi and Cevher 2012; Djolonga, Krause and Cevher 2013).

Gradients are the rows of a centres × features matrix, the transpose of the papers' X. Directions are
centres × directions × features, and differences are centres × directions.
"""

import math

import numpy as np

from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.theses.subspace.selector import back_projection, dantzig_selector

# A direction with less than this share of the leading singular value does not count towards the rank.
_FAINT = 0.02


def sign_directions(centres: int, directions: int, features: int, rng: Random) -> Matrix:
    """Φ, with entries ±1/√m_Φ, so that 𝒜*𝒜 is the identity on average."""
    signs: Matrix = rng.choice([-1.0, 1.0], (centres, directions, features))
    return signs / math.sqrt(directions)


def orthogonal_directions(centres: int, directions: int, features: int, rng: Random) -> Matrix:
    """Φ on the same scale, but orthogonal at each centre, so that no probe repeats what another says."""
    left, _, right = np.linalg.svd(rng.standard_normal((centres, directions, features)), full_matrices=False)
    frames: Matrix = left @ right * math.sqrt(max(features / directions, 1))
    return frames


def summed_measurements(directions: Matrix, differences: Matrix) -> tuple[Matrix, Matrix]:
    """yᵢ = Σⱼ (f(xⱼ + εΦᵢⱼ) − f(xⱼ))/ε and its operator tr(ΦᵢᵀX) (Chizi 2025, equation 10), as one block."""
    return directions.transpose(1, 0, 2).reshape(1, directions.shape[1], -1), differences.sum(axis=0)[None]


def measurement_error(noise: float, curvature: float, step: float, reach: float, terms: int) -> float:
    """The size of the error in a sum of `terms` differences: σ√(2 · terms)/ε + terms · εC‖φ‖²/2.

    C bounds the second derivative along any direction, and `reach` is ‖φ‖.
    """
    return noise * math.sqrt(2 * terms) / step + terms * step * curvature * reach**2 / 2


def derived_slack(error: float, centres: int, features: int) -> float:
    """λ = error · (√d + √m_X): the spectral norm of 𝒜*(e), whose entries are of the size of `error`."""
    return error * (math.sqrt(features) + math.sqrt(centres))


def degrees_of_freedom(rank: int, centres: int, features: int) -> int:
    """The unknowns in a centres × features matrix of this rank."""
    rank = min(rank, centres, features)
    return rank * (centres + features - rank)


def apparent_rank(singular: Vector) -> int:
    """How many singular values stand out; the selector has already taken the noise off them."""
    return max(int(np.count_nonzero(singular > _FAINT * singular[0])), 1)


def identify(
    sensing: Matrix, measured: Matrix, shape: tuple[int, int], slack: float, rank: int | None, rng: Random
) -> Matrix:
    """Â, rank × features: the leading singular vectors of the selector's gradients.

    Where those have too low a rank, the rest come from 𝒜*(y), and then from chance. An SVD left to
    itself would fill in the first features, which flatters any problem that keeps its signal there.
    """
    gradients = dantzig_selector(sensing, measured, shape, slack)
    _, singular, leading = np.linalg.svd(gradients, full_matrices=False)
    rank = rank or apparent_rank(singular)
    found = leading[singular > 1e-9 * singular[0]][:rank]
    for spare in back_projection(sensing, measured, shape), rng.standard_normal((rank, shape[1])):
        _, singular, leading = np.linalg.svd(spare - spare @ found.T @ found, full_matrices=False)
        found = np.vstack([found, leading[singular > 1e-9 * np.linalg.norm(spare)]])[:rank]
    return np.ascontiguousarray(found)
