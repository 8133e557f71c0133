"""Findings on rewards: that they no longer come as they did, or have jumped."""

import math
from collections.abc import Iterator

import numpy as np

from sparsebandits.core.types import Matrix, Vector
from sparsebandits.core.wording import number
from sparsebandits.loop.silence import MATURE
from sparsebandits.monitoring.contrasts import FITTED, IS_TOLD, NUMBER, REWARD
from sparsebandits.monitoring.findings import Finding

# Rewards have stopped once so many are overdue. They are slow if, of the second number, this share or less have come.
_OVERDUE, _EXPECTED, _SLOW_SHARE = 25.0, 100.0, 1 / 3
# The usual rate is that of the rows before, if those had this many rewards.
FEWEST_REWARDS = 20
# A change is between runs of up to so many rows, of which the later may be as short as the second number.
_RUNS, _SHORTEST = (100, 500, 2000), 50
# It must pass this many standard errors, since many places are tried at every look, and this share of the mean.
_SURE, _LEAST_CHANGE = 6.0, 0.2
# Until this many decisions a policy's own learning moves the rewards too much.
_SETTLED = 500
# So many of the highest and the lowest rewards are no change.
_EXTREMES = 5
# With no model to be surprised, a rise must be by this factor.
_LEAP = 3


def on_arrivals(table: Matrix, arrived: Vector, usual_rate: float, unanswered: int) -> Iterator[Finding]:
    """Each row's reward would have `arrived` with some probability. The `usual_rate` is of the agent's whole life.

    So many decisions are `unanswered`: they were made after the last reward of any decision came.
    """
    arrived = arrived * (arrived >= MATURE * arrived.max(initial=0))
    told, due = (np.append(0, part[::-1].cumsum()) for part in (table[:, IS_TOLD], arrived))
    is_known = told[-1] - told >= FEWEST_REWARDS
    rates = np.where(is_known, (told[-1] - told) / np.maximum(due[-1] - due, 1), usual_rate)
    expected, silent = due * np.minimum(rates, 1), int(told.searchsorted(0, "right")) - 1
    if min(expected[silent], rates[silent] * unanswered) >= _OVERDUE:
        usual = f"At the usual rate, about {expected[silent]:,.0f} would have come by now."
        yield Finding(
            "rewards-stopped", f"Rewards have stopped: none has come for the last {silent:,} decisions. {usual}"
        )
    elif (rows := int((expected >= _EXPECTED).argmax())) and told[rows] <= _SLOW_SHARE * expected[rows]:
        counts = (
            f"{told[rows]:,.0f} have come for the last {rows:,} decisions, where about {expected[rows]:,.0f} were due"
        )
        yield Finding("rewards-slow", f"Rewards are much slower or fewer than usual: {counts}.")


def on_amounts(mature: Matrix, decisions: int) -> Iterator[Finding]:
    """A rise counts only if it surprised the model, since one that it foresaw is learning."""
    mature = mature[mature[:, NUMBER] > _SETTLED // 2][-2 * _RUNS[-1] :]
    if len(mature) < _SETTLED // 2 + _SHORTEST:
        return
    ranked = np.sort(mature[:, REWARD])
    rewards, found = mature[:, REWARD].clip(ranked[_EXTREMES], ranked[-1 - _EXTREMES]), []
    sums, squares = (np.append(0, ((rewards - rewards.mean()) ** power).cumsum()) for power in (1, 2))
    cuts = np.arange(max(_SETTLED // 2, len(rewards) - _RUNS[-1]), len(rewards) - _SHORTEST + 1)
    for run in _RUNS:
        starts, ends = np.maximum(cuts - run, 0), np.minimum(cuts + run, len(rewards))
        before, after = (sums[cuts] - sums[starts]) / (cuts - starts), (sums[ends] - sums[cuts]) / (ends - cuts)
        variances = (squares[ends] - squares[starts]) / (ends - starts) - (
            (sums[ends] - sums[starts]) / (ends - starts)
        ) ** 2
        errors = np.sqrt(
            np.maximum(variances, 1e-9 * rewards.var() + 1e-300) * (1 / (cuts - starts) + 1 / (ends - cuts))
        )
        best = int((sureness := np.abs(after - before) / errors).argmax())
        cut = cuts[best]
        found.append((sureness[best], cut, rewards[starts[best] : cut].mean(), rewards[cut : ends[best]].mean()))
    sure, cut, was, now = max(found)
    if sure < _SURE or abs(now - was) < _LEAST_CHANGE * max(abs(was), abs(now)):
        return
    surprise = (rewards - mature[:, FITTED])[max(cut - 10, 0) : cut + _SHORTEST].mean()
    if now < was or (math.isnan(surprise) and now > _LEAP * abs(was)) or surprise > (now - was) / 4:
        change = f"{'fell' if now < was else 'rose'} from {number(was)} to {number(now)}"
        ago = decisions - int(mature[cut, NUMBER]) + 1
        yield Finding("rewards-changed", f"The mean reward suddenly {change}, about {ago:,} decisions ago.")
