"""The matrix Dantzig selector (Candès and Plan 2011)."""

import numpy as np

from sparsebandits.core.types import Matrix

_MOST_STEPS = 3000
_CHECK_EVERY = 10


def back_projection(sensing: Matrix, measured: Matrix, shape: tuple[int, int]) -> Matrix:
    """𝒜*(y), for an operator and measurements laid out as in `dantzig_selector`."""
    return (measured[:, None] @ sensing).reshape(shape)


def dantzig_selector(
    sensing: Matrix, measured: Matrix, shape: tuple[int, int], slack: float, tolerance: float = 1e-4
) -> Matrix:
    """argmin ‖M‖_* subject to ‖𝒜*(y − 𝒜(M))‖ ≤ λ in the spectral norm (Chizi 2025, equation 11).

    The entries of M, row by row, are cut into equal blocks. `sensing` is blocks × measurements × entries
    of a block, and `measured` is blocks × measurements. Solved by ADMM (Boyd et al. 2011) on copies of M
    and of the residual, with 𝒜*𝒜 diagonalised once.
    """
    target = back_projection(sensing, measured, shape)
    size = float(np.linalg.norm(target, 2))
    if size <= slack:
        return np.zeros(shape)
    _, singular, basis = np.linalg.svd(sensing, full_matrices=False)
    gain = float(np.mean(singular**2))
    spectrum, target, slack = singular**2 / gain, target / size, slack / size

    def filtered(matrix: Matrix, factors: Matrix) -> Matrix:
        turned = (basis @ matrix.reshape(len(basis), -1, 1))[..., 0]
        return back_projection(basis, turned * factors, shape)

    low_rank, residual, rank_dual, residual_dual = np.zeros((4, *shape))
    threshold = 0.3
    for step in range(1, _MOST_STEPS + 1):
        pull = low_rank - rank_dual + filtered(target - residual + residual_dual, spectrum)
        estimate = pull - filtered(pull, spectrum**2 / (1 + spectrum**2))
        unexplained = target - filtered(estimate, spectrum)
        before = low_rank, residual
        low_rank = estimate + rank_dual - _clipped(estimate + rank_dual, threshold)
        residual = _clipped(unexplained + residual_dual, slack)
        rank_dual += estimate - low_rank
        residual_dual += unexplained - residual
        if step % _CHECK_EVERY == 0:
            apart = np.linalg.norm([estimate - low_rank, unexplained - residual])
            moved = np.linalg.norm([low_rank - before[0], residual - before[1]])
            if max(apart, moved) < tolerance * np.linalg.norm(low_rank):
                break
    solution: Matrix = low_rank * (size / gain)
    return solution


def _clipped(matrix: Matrix, most: float) -> Matrix:
    """The nearest matrix of spectral norm at most `most`. What it takes off is the nuclear norm's prox."""
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    nearest: Matrix = (left * np.minimum(singular, most)) @ right
    return nearest
