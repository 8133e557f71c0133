"""Upper confidence bounds from Gaussian processes on all features."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Choice
from sparsebandits.core.types import NonNegative, Positive, Probability, Random
from sparsebandits.exploration.distributions import best_of
from sparsebandits.exploration.rules import Belief, Optimism
from sparsebandits.models.gp.exact_gp import ExactGP
from sparsebandits.models.gp.gaussian_process import Dictionary, GaussianProcess, Shape
from sparsebandits.models.gp.kernels import KernelName
from sparsebandits.models.gp.sketched_gp import DICTIONARY, OVERSAMPLE, SketchedGP
from sparsebandits.policies.composed import ModelPolicy

WIDTH = 1.5

Width = NonNegative | Literal["theory"]


@dataclass
class GaussianOptimism(Optimism):
    """Optimism over Gaussian processes.

    A model that learns the rewards' scale cannot be trusted after a few of them. So if `wary`, and each
    arm has its own model, those with fewer than log t rewards go first, much as in UCB1-Normal (Auer,
    Cesa-Bianchi and Fischer 2002).
    """

    wary: bool = True

    def choose(self, belief: Belief, rng: Random) -> Choice:
        models = [model for model in belief.models if isinstance(model, GaussianProcess)]
        if belief.offsets is not None:
            return super().choose(belief, rng)
        if len(models) == 1:
            width = models[0].radius() if self.width == "theory" else self.width
            return Choice(best_of(models[0].upper(belief.rows, width)))
        counts = np.array([model.count for model in models])
        if self.wary and counts.min() < math.log1p(counts.sum()):
            return Choice(best_of(-counts))
        return super().choose(belief, rng)


def gp_ucb(
    width: Width = WIDTH,
    kernel: KernelName = "rbf",
    length: Positive | None = None,
    noise: Positive | None = None,
    signal: Positive | None = None,
    nu: Shape = 2.5,
    alpha: Shape = 1.0,
    delta: Probability = 0.05,
    norm: NonNegative = 1.0,
) -> Policy:
    """GP-UCB (Srinivas et al. 2010): optimism under the exact posterior, for up to 5,000 rounds.

    Other parameters are as in `gp`.

    Args:
        width: Standard deviations of optimism, or "theory" for √β with β = 2 `norm`² + 300 γ log³(t / `delta`) and γ =
            ½ log det(I + K/σ²).
    """
    model = ExactGP(kernel, length, noise, signal, nu, alpha, delta, norm)
    return ModelPolicy(model, GaussianOptimism(width, wary=signal is None))


def bkb(
    width: Width = WIDTH,
    kernel: KernelName = "rbf",
    length: Positive | None = None,
    noise: Positive | None = None,
    signal: Positive | None = None,
    nu: Shape = 2.5,
    alpha: Shape = 1.0,
    delta: Probability = 0.05,
    norm: NonNegative = 1.0,
    oversample: Positive = OVERSAMPLE,
    resample: Literal["lazy", "always"] = "lazy",
    dictionary: Dictionary = DICTIONARY,
) -> Policy:
    """BKB (Calandriello et al. 2019): GP-UCB on a sketch of at most `dictionary` rows, for any horizon.

    Other parameters are as in `sketched-gp`.

    Args:
        width: Standard deviations of optimism, or "theory" for 2σ √(α log(t) Σσ̃² + log(1/δ)) + (1 + 1/√(1 − ε)) σ
            `norm`, with ε = 0.7 and α = (1 + ε)/(1 − ε).
    """
    model = SketchedGP(kernel, length, noise, signal, nu, alpha, delta, norm, oversample, resample, dictionary)
    return ModelPolicy(model, GaussianOptimism(width, wary=signal is None))
