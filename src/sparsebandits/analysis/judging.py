"""Estimates for each target, and what the log does and does not show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.agent.logs.log import Log
from sparsebandits.analysis import estimators
from sparsebandits.analysis.comparison import Comparison
from sparsebandits.analysis.crossfit import Scored, cross_fit
from sparsebandits.analysis.estimators import Sampling
from sparsebandits.analysis.targets import Learner, SavedAgent, Target
from sparsebandits.core.errors import InputError, listed, quoted
from sparsebandits.core.types import Mask
from sparsebandits.core.wording import number, roughly
from sparsebandits.numerics.intervals import Interval

FEWEST_EFFECTIVE_ROWS = 100
_FEWEST_INFORMATIVE_ROWS = 10
_COVERAGE_SLACK = 0.05
# Where the estimate is near 0, advice is for a gain of this share of the logged reward's deviation.
_WORTH_FINDING = 0.02
# A gain of this share of the mean reward is no lead, however sure it is.
_NEGLIGIBLE = 0.005


class Baseline(NamedTuple):
    """The log's own mean reward and cost. The cost is NaN where it has none, and its worth where that is not known."""

    reward: Interval
    rows: int
    cost: float
    reward_per_cost: float

    @classmethod
    def of(cls, log: Log) -> "Baseline":
        """Sum up a log."""
        cost = math.nan if log.costs is None else Sampling(log.pages, log.counts).mean(log.costs)
        rate = math.nan if log.reward_per_cost is None else log.reward_per_cost
        return cls(log.possible(estimators.average(log.rewards, Sampling(log.pages, log.counts))), len(log), cost, rate)

    def net(self, reward: Interval, cost: float) -> float:
        """A mean reward, less the worth of a mean cost."""
        return reward.value - self.reward_per_cost * cost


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
    #: What it would take to tell, where the log cannot.
    advice: str = ""
    #: Where the log has costs: the target's mean, and its gain net of them if they have a worth.
    cost: float = math.nan
    net_gain: Interval | None = None

    def verdict(self) -> str:
        """How it compares with the logged policy."""
        if self.caveats:
            return "the log cannot support a conclusion"
        if self.gain.low > 0 or self.gain.high < 0:
            return "better than the logged policy" if self.gain.low > 0 else "worse than the logged policy"
        return "cannot be told from the logged policy"


def answer(logged: Baseline, judgements: Sequence[Judgement]) -> str:
    """Which would earn more than the logged policy, net of any costs, in a sentence or two. None is called the best."""
    gains = {judged.label: judged.net_gain or judged.gain for judged in judgements if not judged.caveats}
    net, least = " net of costs" * any(judged.net_gain for judged in judgements), _NEGLIGIBLE * abs(logged.reward.value)
    better = sorted((label for label, gain in gains.items() if gain.low > 0), key=lambda label: -gains[label].value)
    better = [label for label in better if gains[label].value > least]
    worse = [label for label, gain in gains.items() if gain.high < 0]
    rest = [judged.label for judged in judgements if judged.label not in better + worse]
    text = (
        f"No policy is shown to earn more{net} than the logged one, whose mean reward is {number(logged.reward.value)}."
    )
    if better:
        more = ", ".join(f"{quoted(label)} by {number(gains[label].value, 2)}" for label in better)
        text = f"The logged policy's mean reward is {number(logged.reward.value)}, and it would be beaten{net}: {more}."
    text += f" {listed(worse)} would earn less." * bool(worse)
    return text + f" {listed(rest)} cannot be told from it." * bool(rest)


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
        warnings += target.remarks(log)
    judgements = []
    for target, rows, scored in zip(targets, unseen, cross_fit(log, targets, seed, jobs), strict=True):
        rows, label = rows & ~np.isnan(scored.probabilities), quoted(target.label)
        if not rows.all():
            why = "that it had not learned from" if isinstance(target, SavedAgent) else "in which it was on offer"
            warnings.append(f"{label} is judged on the {rows.sum():,} of {len(log):,} rows {why}.")
        judgements.append(judged := _judged(target, log, rows, scored))
        if share := float(scored.lacking[rows].mean()):
            lack = f"in {share:.1%} of the rows it wants features that the logger had not read: {listed(scored.lacked)}"
            if share > _COVERAGE_SLACK:
                judged.caveats, judged.advice = [*judged.caveats, lack], "Judge it on a log that has read those."
            else:
                warnings.append(f"{label}: {lack}. Its dr interval allows for any reward there.")
        if log.too_early:
            judged.caveats.append("rewards are still coming for even the oldest decisions, so quick arms may look best")
            judged.advice = "Judge it again once more of the rewards have come."
        if judged.caveats:
            warnings.append(f"The log cannot support a conclusion on {label}: {'; '.join(judged.caveats)}.")
    return judgements, warnings


def _judged(target: Target, log: Log, rows: Mask, scored: Scored) -> Judgement:
    sampling, rewards, known = Sampling(log.pages, log.counts).of(rows), log.rewards[rows], scored.is_modelled[rows]
    parts = (log.probabilities, scored.arms, scored.probabilities, scored.others, scored.expected, scored.fitted)
    columns: list[Any] = [part[rows] for part in (log.rewards, *parts, scored.lacking)]
    columns.append(isinstance(target, Learner))
    found = Comparison(*log.reward_range(), sampling, *columns)
    weights, known = found.weights, known | ~known.any()
    estimates = {
        "ips": estimators.inverse_propensity(weights, rewards, sampling),
        "snips": estimators.self_normalised(weights, rewards, sampling),
        "dm": estimators.average(found.expected[known], sampling.of(known)),
        "dr": found.value(),
    }
    estimates = {name: log.possible(estimate) for name, estimate in estimates.items()}
    effective = estimators.effective_rows(weights if sampling.counts is None else weights * sampling.counts)
    judged = Judgement(target.label, len(rewards), effective, estimates, found.gain(), sampling.mean(rewards))
    judged.caveats = _caveats(found, effective, float(np.median(log.rewards)))
    if judged.caveats or judged.gain.low <= 0 <= judged.gain.high:
        judged.advice = _advice(found, judged.gain.value)
    if log.costs is not None:
        costs = scored.costs[rows]
        judged.cost = sampling.mean(costs)
        if log.reward_per_cost is not None:
            judged.net_gain = found.gain(log.reward_per_cost * (costs - log.costs[rows]))
    return judged


def _caveats(found: Comparison, effective: float, usual: float) -> list[str]:
    weights, caveats = found.weights, []
    if effective < FEWEST_EFFECTIVE_ROWS:
        caveats.append(
            f"the effective sample size is {effective:.1f} of {len(weights):,} rows, "
            f"and the largest weight {float(weights.max().round()):,.10g}"
        )
    elif (informative := np.count_nonzero(weights * (found.rewards - usual))) < _FEWEST_INFORMATIVE_ROWS:
        caveats.append(f"only {informative} of the rows that match its choice have other than the usual reward")
    if _is_unbalanced(found):
        caveats.append(
            f"its weights average {found.sampling.mean(weights):.2f}, not 1, so it plays arms that the logger seldom "
            "or never would, or the probabilities are wrong"
        )
    return caveats


def _is_unbalanced(found: Comparison) -> bool:
    """Where the logger could play whatever the target does, the weights average 1."""
    mean = estimators.average(found.weights, found.sampling)
    return abs(mean.value - 1) > _COVERAGE_SLACK + 1.5 * (mean.high - mean.value)


def _advice(found: Comparison, gain: float) -> str:
    count, span = len(found.rewards), found.highest - found.lowest
    if count < 2 or not np.ptp(found.rewards):
        return "It takes more rows, with rewards that differ."
    if not found.others.any():
        return "It chose as the logger did in every row."
    if np.mean(found.probabilities > 1 - 1e-9) > 0.99 or (_is_unbalanced(found) and found.weights.mean() > 1):
        return "More rows like these would not tell. Log with some `explore`, such as 0.1, and its true probabilities."
    size = max(min(abs(gain), span), _WORTH_FINDING * span * float((found.rewards / span).std()))
    rows, explore = found.needs(size)
    rows = max(rows, 2 * count, count * FEWEST_EFFECTIVE_ROWS / max(estimators.effective_rows(found.weights), 1))
    explore = max(explore, 1.5 * FEWEST_EFFECTIVE_ROWS * float(found.arms.mean()) / count)
    advice = f"To tell a difference of {size:.2g} would take roughly {roughly(rows)} rows like these"
    is_more = float(found.arms.mean()) / found.heaviest < explore / 1.5 and explore <= 1
    return advice + (f", or as many as now at explore={explore:.2g}." if is_more else ".")
