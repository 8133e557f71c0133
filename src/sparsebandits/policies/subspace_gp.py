"""A Gaussian-process bandit that learns the subspace while it plays."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from sparsebandits.core.types import Matrix, NonNegative
from sparsebandits.models.gp.gaussian_process import Dictionary
from sparsebandits.models.gp.metric_search import MOST_RANK
from sparsebandits.models.gp.subspace_model import SubspaceModel
from sparsebandits.policies.composed import ModelPolicy
from sparsebandits.policies.gp_ucb import GaussianOptimism


class SubspaceGP(ModelPolicy):
    """For non-linear rewards: learns the features, subspace, rank and noise from the arms that it plays.

    Args:
        width: Standard deviations of optimism.
        memory: The rows that a model keeps for refits, favouring those that were least known when they came.
        dictionary: The most rows in its sketch. With `memory`, this bounds the time and memory of a round.
    """

    def __init__(
        self,
        width: NonNegative = 1.0,
        memory: Annotated[int, Ge(10), Le(5_000)] = 1_000,
        dictionary: Dictionary = 200,
    ) -> None:
        super().__init__(SubspaceModel(memory, dictionary), GaussianOptimism(width))

    def subspace(self) -> Matrix | None:
        """The directions in which the reward changes; with a model for each arm, the main ones of all."""
        slopes = [
            np.pad(model.slopes / model.units, ((0, 0), (0, self.problem.width - model.width)))
            for model in self.models.values()
            if isinstance(model, SubspaceModel) and model.slopes.size
        ]
        if not slopes:
            return None
        _, sizes, directions = np.linalg.svd(np.vstack(slopes), full_matrices=False)
        found: Matrix = directions[sizes > 1e-9 * sizes[0]][:MOST_RANK]
        return found if len(found) else None
