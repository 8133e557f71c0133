"""What a log's decisions without a reward have earned."""

from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import DefaultReward, Indices, Mask, Name, Vector
from sparsebandits.loop.silence import ALL, FAILURES, MATURE, NEARLY_ALL, Silence, failures_in, zero_of

# In standard errors. A slow arm that chance leaves short of late rewards would seem both complete and worse.
_MARGIN = 2.0


class Outcomes(NamedTuple):
    """A reward for each row, or NaN for one that is left out. It may be `too_early` to compare arms."""

    rewards: Vector
    remarks: list[str]
    too_early: bool = False


def of_table(rewards: Vector, default: DefaultReward) -> Outcomes:
    """Where nothing says when rewards came, so that a blank is taken to be final."""
    is_blank, given = np.isnan(rewards), rewards[rewards == rewards]
    is_zero = default != "auto" or (
        len(given) > 0
        and failures_in(given).mean() < FAILURES
        and len(given) / len(rewards) < (NEARLY_ALL if np.ptp(given) else ALL)
    )
    if default is None or not is_zero or not is_blank.any():
        return Outcomes(rewards, _left_out(is_blank))
    return Outcomes(np.where(is_blank, zero_of(default), rewards), _taken_for_zero(is_blank, default))


def without_times(rewards: Vector, expired: Mask, default: DefaultReward) -> Outcomes:
    """Where decisions expire to a reward, only those that are as old as the last to do so are complete."""
    if default is None or not (expired & (rewards == rewards)).any():
        return of_table(rewards, default)
    known = np.where(np.arange(len(rewards)) <= np.flatnonzero(expired)[-1], rewards, np.nan)
    return Outcomes(known, _left_out(np.isnan(known))) if np.isnan(rewards).any() else Outcomes(rewards, [])


def of_agent(
    rewards: Vector, expired: Mask, made_at: Vector, settled_at: Vector, arms: list[Name | None], default: DefaultReward
) -> Outcomes:
    """Where rewards may yet come. Young decisions are left out, those with a reward too, or quick arms would look best.

    The others' rewards are scaled up for the few that are still to come.
    """
    is_open = np.isnan(rewards) & ~expired
    if default is None or not np.isnan(rewards).any():
        return Outcomes(rewards, _left_out(np.isnan(rewards)))
    silence, columns = _replayed(rewards, expired, made_at, settled_at, arms, default)
    if not silence.presumes:
        return Outcomes(rewards, _left_out(np.isnan(rewards)))
    own, least = silence.maturity(numbers := np.arange(1, len(rewards) + 1), columns)
    # Past its last open decision, a log's window has closed, and all that could come has come.
    is_closed = numbers <= (is_open.argmax() if is_open.any() else len(numbers)) * expired.any()
    own[is_closed] = least[is_closed] = 1.0
    is_used, zero = least >= MATURE * least.max(), zero_of(default)
    is_blank = np.isnan(rewards) & (bool(silence.is_zero) | is_open)
    found = zero + (np.where(is_blank, zero, rewards) - zero) / np.maximum(own, MATURE * least.max())
    remarks = _taken_for_zero(is_blank & is_used, default) if silence.is_zero else []
    if young := int(np.count_nonzero(~is_used)):
        remarks.append(f"The last {young:,} of {len(rewards):,} decisions are left out, since rewards may yet come.")
    too_early = not is_closed.any() and silence.maturity(numbers, columns, _MARGIN)[1].max() < MATURE
    return Outcomes(np.where(is_used, found, np.nan), remarks, bool(too_early))


def _replayed(
    rewards: Vector, expired: Mask, made_at: Vector, settled_at: Vector, arms: list[Name | None], default: DefaultReward
) -> tuple[Silence, Indices]:
    """What an agent would make of these decisions, which are in order, if it met them all at once."""
    silence, told = Silence(), np.flatnonzero((rewards == rewards) & ~expired)
    columns, told = np.array([*map(silence.column_of, arms)]), told[settled_at[told].argsort(kind="stable")]
    ends = np.flatnonzero(np.append(np.diff(made_at) > 0, True)) + 1
    made = made_at.searchsorted(settled_at[told], "right")
    silence.recall(ends, made_at[ends - 1], columns, told + 1, made, settled_at[told], rewards[told])
    silence.review(default, float(np.nanmax(np.append(settled_at, made_at))), 0, is_final=True)
    return silence, columns


def _taken_for_zero(is_blank: Mask, default: DefaultReward) -> list[str]:
    remark = (
        f"Only successes are reported, so the {np.count_nonzero(is_blank):,} decisions that have no reward count as 0. "
        "If their outcomes are unknown instead, set default_reward=None (--default-reward none)."
    )
    return [remark] * bool(default == "auto" and is_blank.any())


def _left_out(is_blank: Mask) -> list[str]:
    remark = (
        f"{np.count_nonzero(is_blank):,} of {len(is_blank):,} decisions have no reward and are left out. "
        "If rewards of some kinds go missing more often, the estimates are biased."
    )
    return [remark] * bool(is_blank.any())
