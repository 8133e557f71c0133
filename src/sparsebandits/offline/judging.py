"""Estimates for each target, and what the log does and does not show."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.types import Mask, Vector
from sparsebandits.numerics.intervals import Interval
from sparsebandits.offline import estimators
from sparsebandits.offline.crossfit import cross_fit
from sparsebandits.offline.log import Log
from sparsebandits.offline.targets import SavedAgent, Target

FEWEST_EFFECTIVE_ROWS = 100
_FEWEST_INFORMATIVE_ROWS = 10
_COVERAGE_SLACK = 0.05


@dataclass
class Judgement:
    """One target's estimates by estimator, and its gain over the log. With `caveats`, none can be relied on."""

    label: str
    rows: int
    effective_rows: float
    estimates: dict[str, Interval]
    gain: Interval
    #: The log's own mean reward over the same rows.
    baseline: float
    caveats: list[str] = field(default_factory=list)

    def verdict(self) -> str:
        """How it compares with the logged policy."""
        if self.caveats:
            return "the log cannot support a conclusion"
        if self.gain.low > 0 or self.gain.high < 0:
            return "better than the logged policy" if self.gain.low > 0 else "worse than the logged policy"
        return "cannot be told from the logged policy"


def judge(log: Log, targets: Sequence[Target], seed: int, jobs: int) -> tuple[list[Judgement], list[str]]:
    """A judgement of each target, and the warnings that a reader needs."""
    warnings = list(log.remarks)
    if np.mean(log.probabilities > 1 - 1e-9) > 0.99:
        warnings.append(
            "The log comes from a deterministic policy: it gave its arm probability 1, so other arms cannot be "
            "judged from it. Log with some exploration, such as Agent.open's explore=0.02."
        )
    unseen = [target.unseen(log) for target in targets]
    for target, rows in zip(targets, unseen, strict=True):
        if not rows.any():
            raise InputError(
                f"The agent {quoted(target.label)} has learned from every row of this log, "
                "so it cannot be scored on it. Judge a copy that was saved earlier, or its policy by name."
            )
        if isinstance(target, SavedAgent) and not log.ids:
            warnings.append(f"If {quoted(target.label)} has learned from these rows, its estimates are too high.")
    scored = cross_fit(log, targets, seed, jobs)
    judgements = []
    for number, (target, rows) in enumerate(zip(targets, unseen, strict=True)):
        chances, expected = scored[:, 1 + 2 * number], scored[:, 2 + 2 * number]
        rows = rows & ~np.isnan(chances)
        if not rows.all():
            why = "that it had not learned from" if isinstance(target, SavedAgent) else "in which it was on offer"
            warnings.append(f"{quoted(target.label)} is judged on the {rows.sum():,} of {len(log):,} rows {why}.")
        judgements.append(_judged(target.label, log, rows, chances[rows], expected[rows], scored[rows, 0]))
        if caveats := judgements[-1].caveats:
            warnings.append(f"The log cannot support a conclusion on {quoted(target.label)}: {'; '.join(caveats)}.")
    return judgements, warnings


def _judged(label: str, log: Log, rows: Mask, chances: Vector, expected: Vector, fitted: Vector) -> Judgement:
    rewards, weights = log.rewards[rows], chances / np.maximum(log.probabilities[rows], 1e-100)
    corrected = estimators.doubly_robust_terms(weights, rewards, expected, fitted)
    pages = None if log.pages is None else log.pages[rows]
    estimates = {
        "ips": estimators.inverse_propensity(weights, rewards, pages),
        "snips": estimators.self_normalised(weights, rewards, pages),
        "dm": estimators.average(expected, pages),
        "dr": estimators.average(corrected, pages),
    }
    effective = estimators.effective_rows(weights)
    judgement = Judgement(
        label, len(rewards), effective, estimates, estimators.average(corrected - rewards, pages), float(rewards.mean())
    )
    if effective < FEWEST_EFFECTIVE_ROWS:
        judgement.caveats.append(
            f"the effective sample size is {effective:.1f} of {len(rewards):,} rows, "
            f"and the largest weight {weights.max():,.0f}"
        )
    elif (informative := np.count_nonzero(weights * (rewards - np.median(log.rewards)))) < _FEWEST_INFORMATIVE_ROWS:
        judgement.caveats.append(
            f"only {informative} of the rows that match its choice have other than the usual reward"
        )
    # Where the logger could play whatever the target does, the weights average 1.
    mean = estimators.average(weights)
    if abs(mean.value - 1) > _COVERAGE_SLACK + 1.5 * (mean.high - mean.value):
        judgement.caveats.append(
            f"its weights average {mean.value:.2f}, not 1, so it plays arms that the logger never would, "
            "or the probabilities are wrong"
        )
    return judgement
