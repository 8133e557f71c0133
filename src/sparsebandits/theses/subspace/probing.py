"""Subspace identification, then any policy in the subspace (Djolonga et al. 2013; Chizi 2025)."""

import copy
import dataclasses
import math
from typing import Literal

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Choice, Example, Offer, Probe, Reading
from sparsebandits.core.types import Count, Matrix, NonNegative, Positive, Probability, Random, Vector
from sparsebandits.exploration.distributions import even
from sparsebandits.models.gp.gaussian_process import Dictionary, Shape
from sparsebandits.models.gp.kernels import KernelName
from sparsebandits.models.gp.sketched_gp import DICTIONARY, OVERSAMPLE
from sparsebandits.numerics.linear import relative_sizes
from sparsebandits.policies.gp_ucb import WIDTH, Width, bkb, gp_ucb
from sparsebandits.theses.subspace import identification
from sparsebandits.theses.subspace.survey import Survey

Estimator = Literal["separate", "summed"]

_CENTRES = 6
_STEP = 0.05
_USUAL_RANK = 2
# Noise-free recovery of a low-rank matrix takes about this many measurements for each unknown.
_MEASUREMENTS = 2.5


@dataclasses.dataclass(eq=False)
class SubspaceIdentification(Policy):
    """Probes the reward's gradients to find a subspace, then plays `inner` (by default bkb) within it.

    Probes count as rounds and as regret. If their rewards are late, arms are played uniformly until the last is in.

    Args:
        inner: Any policy; by default bkb. It starts from the probes' rewards.
        rank: The subspace's; by default the number of singular values above 2% of the largest.
        centres: The arms to probe at; by default 6 or twice the rank, and fewer if probing would take over half the
            horizon.
        directions: A number of random ones: orthogonal if separate, with entries ±1/√m if summed. By default each
            feature's axis.
        step: The length ε of a probe; by default 5% of the box.
        estimator: "separate" uses each difference by itself. "summed" adds them over the centres, as published.
        noise: Its standard deviation σ; by default measured, by probing each centre twice.
        curvature: A bound C on the second derivative.
        slack: The selector's λ; by default (σ√(2n)/ε + nεC‖φ‖²/2)(√d + √centres), where n differences make a
            measurement.
    """

    inner: Policy | None = None
    rank: Count | None = None
    centres: Count | None = None
    directions: Count | None = None
    step: Positive | None = None
    estimator: Estimator = "separate"
    noise: NonNegative | None = None
    curvature: NonNegative = 0.0
    slack: NonNegative | None = None

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        if problem.box is None:
            raise InputError(
                "probes points of its own choosing, and this problem only offers arms.\n"
                "Use subspace-gp, which learns the subspace from the arms that it plays."
            )
        if self.rank and self.rank > problem.features:
            raise InputError(f"has rank {self.rank}, but there are only {problem.features} features.")
        self.survey = self._planned(problem.box)
        self.basis: Matrix | None = None
        self.early: list[tuple[Example, float]] = []
        # Started now only so that it can refuse the problem before any probe is spent.
        self.projected_policy = self._started(self.rank or min(len(self.survey.directions), problem.features))
        self._warn_of_plan()

    def decide(self, offer: Offer) -> Choice | Probe:
        if self.basis is not None:
            reading = self.projected_policy.request()
            choice = self.projected_policy.decide(self._projected(offer, self.basis, reading))
            return dataclasses.replace(choice, note=(reading, choice.note))
        if offer.models is not None or offer.width != self.problem.features:
            raise InputError("probes the features of arms, so each arm needs one number for every feature.")
        if (number := self.survey.sent) < self.survey.size:
            return Probe(self.survey.next_point(offer.dense(), self.rng), note=number)
        return Choice(even(offer.arms))  # the last probes' rewards are late

    def learn(self, example: Example, reward: float) -> None:
        if self.basis is not None:
            self._teach(self.basis, example, reward)
            return
        self.early.append((example, reward))
        if isinstance(example.note, int):
            self.survey.record(example.note, reward)
        if self.survey.answered == self.survey.size:
            self.basis = self._identified()
            self.projected_policy = self._started(len(self.basis))
            for earlier, earned in self.early:
                self._teach(self.basis, earlier, earned)
            self.early = []

    def predict(self, offer: Offer) -> tuple[Vector, Vector] | None:
        if self.basis is None:
            return np.zeros(offer.arms), np.full(offer.arms, np.nan)
        return self.projected_policy.predict(self._projected(offer, self.basis, None))

    def subspace(self) -> Matrix | None:
        return None if self.basis is None else self.basis.copy()

    def relevance(self) -> Vector | None:
        return None if self.basis is None else relative_sizes(np.linalg.norm(self.basis, axis=0))

    def gauges(self) -> dict[str, float]:
        return {} if self.basis is None else self.projected_policy.gauges()

    def _planned(self, box: tuple[float, float]) -> Survey:
        features, horizon, rank = self.problem.features, self.problem.horizon, self.rank or _USUAL_RANK
        summed, repeats = self.estimator == "summed", 2 if self.noise is None else 1
        centres = self.centres or max(_CENTRES, 2 * rank)
        needed = math.ceil(_MEASUREMENTS * identification.degrees_of_freedom(rank, centres, features))
        directions = self.directions or (needed if summed else features)
        if self.centres is None and horizon is not None:
            centres = min(centres, max(horizon // (2 * (directions + repeats)), rank + 1))
        probes = centres * (directions + repeats)
        if horizon is not None and probes > horizon:
            raise InputError(
                f"needs {probes:,} rounds for its probes, but the horizon is {horizon:,}.\n"
                "Lengthen the horizon, lower centres or directions, or use subspace-gp, which does not probe."
            )
        limits.at_most("values in the probes (probes × features)", probes * features, limits.ROUND_CELLS)
        if summed:
            moves = identification.sign_directions(centres, directions, features, self.rng)
        elif self.directions is None:
            # Along the axes, curvature cannot leak into features that do not matter.
            moves = np.tile(np.eye(features), (centres, 1, 1))
        else:
            moves = identification.orthogonal_directions(centres, directions, features, self.rng)
        step = self.step or _STEP * (box[1] - box[0]) * math.sqrt(directions / features)
        if step * (moves.max(axis=1, initial=0) - moves.min(axis=1, initial=0)).max() > box[1] - box[0]:
            raise InputError(f"has a step of {step:g}, which leaves the box from {box[0]:g} to {box[1]:g}.")
        return Survey(moves, step, repeats, box)

    def _warn_of_plan(self) -> None:
        centres, directions, features = self.survey.directions.shape
        rank = self.rank or 1
        measurements = directions if self.estimator == "summed" else centres * directions
        unknowns = identification.degrees_of_freedom(rank, centres, features)
        if measurements < unknowns or centres < rank:
            notices.warning(
                f"Subspace identification has too few measurements: {measurements:,} at {centres:,} "
                f"centres, for {unknowns:,} unknowns at rank {rank}. Expect a random subspace. "
                "Raise directions or centres"
                + (', or use estimator = "separate".' if self.estimator == "summed" else ".")
            )
        if self._step_looks_drowned():
            self._warn_of_noise()

    def _step_looks_drowned(self) -> bool:
        """All that can be judged before any reward: a step that is tiny for its box, and below the noise."""
        low, high = self.survey.box
        return self.survey.step < min(1e-3 * (high - low), self.noise or 0.0)

    def _warn_of_noise(self) -> None:
        notices.warning(
            f"Subspace identification's step of {self.survey.step:g} drowns in the noise: "
            "the differences that it measures are mostly chance. Raise step."
        )

    def _identified(self) -> Matrix:
        survey = self.survey
        centres, directions, features = survey.directions.shape
        sensing, measured, terms = survey.directions, survey.differences(), 1
        noise = survey.noise() if self.noise is None else self.noise
        # Noise alone gives a mean square of about 2(σ/ε)², and σ may be a rough estimate.
        if np.mean(measured**2) < 5 * (noise / survey.step) ** 2 and not self._step_looks_drowned():
            self._warn_of_noise()
        if self.estimator == "summed":
            (sensing, measured), terms = identification.summed_measurements(sensing, measured), centres
        slack = self.slack
        if slack is None:
            reach = math.sqrt(features / directions)
            error = identification.measurement_error(noise, self.curvature, survey.step, reach, terms)
            slack = identification.derived_slack(error, centres, features)
        return identification.identify(sensing, measured, (centres, features), slack, self.rank, self.rng)

    def _started(self, rank: int) -> Policy:
        policy = copy.deepcopy(self.inner) if self.inner else bkb()
        policy.start(Problem.numeric(rank, self.problem.arms, self.problem.horizon), self.rng)
        return policy

    @staticmethod
    def _projected(offer: Offer, basis: Matrix, reading: Reading | None) -> Offer:
        columns = np.arange(len(basis)) if reading is None else np.unique(reading.features)
        rows = offer.dense()[:, : basis.shape[1]] @ basis[columns].T
        return Offer(rows, columns, len(basis), reading=reading)

    def _teach(self, basis: Matrix, example: Example, reward: float) -> None:
        reading, note = example.note if isinstance(example.note, tuple) else (None, None)
        projected = self._projected(Offer.of(example.dense()[None]), basis, reading).example(0, note)
        projected.weight = example.weight
        self.projected_policy.learn(projected, reward)


def si_bo(
    rank: Count | None = None,
    centres: Count | None = None,
    directions: Count | None = None,
    step: Positive | None = None,
    estimator: Estimator = "separate",
    noise: NonNegative | None = None,
    curvature: NonNegative = 0.0,
    slack: NonNegative | None = None,
    width: Width = WIDTH,
    kernel: KernelName = "matern",
    length: Positive | None = None,
    signal: Positive | None = None,
    nu: Shape = 2.5,
    alpha: Shape = 1.0,
    delta: Probability = 0.05,
    norm: NonNegative = 1.0,
) -> Policy:
    """SI-BO (Djolonga, Krause and Cevher 2013): subspace identification, then gp-ucb.

    Parameters are as in `si` and `gp-ucb`.
    """
    inner = gp_ucb(width, kernel, length, noise or None, signal, nu, alpha, delta, norm)
    return SubspaceIdentification(inner, rank, centres, directions, step, estimator, noise, curvature, slack)


def si_bkb(
    rank: Count | None = None,
    centres: Count | None = None,
    directions: Count | None = None,
    step: Positive | None = None,
    estimator: Estimator = "separate",
    noise: NonNegative | None = None,
    curvature: NonNegative = 0.0,
    slack: NonNegative | None = None,
    width: Width = WIDTH,
    kernel: KernelName = "matern",
    length: Positive | None = None,
    signal: Positive | None = None,
    nu: Shape = 2.5,
    alpha: Shape = 1.0,
    delta: Probability = 0.05,
    norm: NonNegative = 1.0,
    oversample: Positive = OVERSAMPLE,
    resample: Literal["lazy", "always"] = "lazy",
    dictionary: Dictionary = DICTIONARY,
) -> Policy:
    """SI-BKB (Chizi 2025): subspace identification, then bkb.

    Parameters are as in `si` and `bkb`.
    """
    inner = bkb(width, kernel, length, noise or None, signal, nu, alpha, delta, norm, oversample, resample, dictionary)
    return SubspaceIdentification(inner, rank, centres, directions, step, estimator, noise, curvature, slack)
