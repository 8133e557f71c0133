"""What it means that a decision has had no reward, and which such decisions to learn as zeros now.

A policy cannot unlearn, and may not take weights. So it is given whole zeros, the oldest first, until each arm has as
many rows as it has decisions, each counted by the probability that its reward would have come by now. Its mean is then
the estimate of Vernade, Cappé and Perchet (2017). A reward that comes after its zero takes the place of the next one.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import DefaultReward, Indices, Mask, Matrix, Name, Vector
from sparsebandits.loop.cohorts import REAL_TIME_FROM, Cohorts, Moment
from sparsebandits.loop.stops import Stops
from sparsebandits.loop.waits import Shares, Waits
from sparsebandits.numerics.linear import lengthened

# Later arms, and those with no name, share one wait.
_MOST_ARMS = 255
# Nothing is concluded from fewer rewards, or while fewer decisions are silent.
_FEWEST_REWARDS, _FEWEST_SILENT = 3, 10
# A caller reports failures too if they are this share of its reports. A loss is part of one: sales can lose.
FAILURES, _LOSS = 0.1, 0.25
# That share is moved by this factor in favour of the last conclusion, so that it does not flip back and forth.
_HYSTERESIS = 1.5
# That share is of about this many of the latest reports.
_RECENT = 200
#: From this share of the decisions a caller reports nearly every one. Until the waits have been seen to end it may do
#: so at the second share; and if it only ever reports one value, silence must stand for the other.
NEARLY_ALL, _PERHAPS_ALL, ALL = 0.9, 0.7, 0.98
# With this many rewards, the waits are extrapolated even if they have not been seen to end.
_ENOUGH_REWARDS = 100
# So many rewards with no decision between them are a delivery for the calls before it, which then count as one.
_DELIVERY, _NARROW = 10, 0.25
#: A decision's outcome is compared with others once the reward of any arm would have come with this probability.
MATURE = 0.9
# Arms with fewer of the decisions than this share hardly bear on that.
_RARE = 0.002
# An arm is overdrawn if this share of its rows are zeros too many, since its waits have proved longer than they seemed.
_OVERDRAWN = 0.05
# So many arrivals show a trickle.
_TRICKLE = 5
# A review takes half a millisecond, so it is made when the decisions have grown by a share, or by the most.
_GROWTH, _MOST_STEP, _IDLE_GROWTH, _MOST_IDLE_STEP = 0.01, 25, 0.05, 2048


def zero_of(default: DefaultReward) -> float:
    """What silence earns where it earns anything."""
    return 0.0 if default is None or default == "auto" else default


def failures_in(rewards: Any) -> Any:
    """How far each of these rewards is the report of a failure."""
    return (rewards == 0) + _LOSS * (rewards < 0)


class Verdict(NamedTuple):
    """Rising numbers of silent decisions: those to learn as zeros, and those that others' rewards have stood in for.

    Rewards that were held back are to be learned with them, for decisions up to the `last`. While an arm
    `is_overdrawn`, its rewards come with no zeros between them.
    """

    zeros: Indices
    spared: Indices
    last: float = np.inf
    is_overdrawn: bool = False


class Jottings(Stateful):
    """Rows of numbers, which are cheap to add one at a time or by the block."""

    def __init__(self) -> None:
        self.cells: list[float] = []
        self.blocks: list[Matrix] = []

    def __deepcopy__(self, _: object) -> "Jottings":
        copied = Jottings()
        copied.cells, copied.blocks = [*self.cells], [*self.blocks]  # no block is ever changed
        return copied

    def taken(self, width: int) -> Matrix:
        """All of them, which it then forgets."""
        found, self.cells, self.blocks = np.vstack([np.reshape(self.cells, (-1, width)), *self.blocks]), [], []
        return found


class Silence(Stateful):
    """Notes decisions and rewards as they come, and makes sense of them at each review."""

    def __init__(self) -> None:
        self.cohorts, self.waits, self.stops = Cohorts(), Waits(), Stops()
        self.arms: dict[Name | None, int] = {None: 0}
        #: Since the last review: each call's last decision and time; each decision's number and arm; and for each that
        #: was closed, the arguments of `close` and the decisions until then.
        self.calls, self.made, self.closed = Jottings(), Jottings(), Jottings()
        #: The rising numbers of the silent decisions that have not been accounted for, and their arms.
        self.queue: Indices = np.zeros(0, dtype=np.intp)
        self.queue_arms: Indices = np.zeros(0, dtype=np.intp)
        #: By arm: the rows that are accounted for, and the rewards from before their waits were noted.
        self.rows: Vector = np.zeros(0)
        self.earlier: Vector = np.zeros(0)
        self.decisions = self.reports = self.reviewed_reports = self.arrivals = 0
        #: The decisions before the last run of rewards and at it, and the rewards in it.
        self.before_run = self.at_run = self.run = 0
        self.failures, self.low, self.high = 0.0, np.inf, -np.inf
        #: The moments of the last review, and of the last that had rewards.
        self.reviewed = self.heard = (0, 0.0)
        #: Whether silence is a zero, or None while that is open; and whether zeros are presumed, as late ones are too.
        self.is_zero: bool | None = None
        self.presumes = self.has_presumed = self.is_behind = False

    def column_of(self, arm: Name | None) -> int:
        """The place of an arm in the counts."""
        if arm not in self.arms and len(self.arms) <= _MOST_ARMS:
            self.arms[arm] = len(self.arms)
        return self.arms.get(arm, 0)

    def decided(self, column: int, now: float, is_same_call: bool = False) -> None:
        """Note the next decision."""
        self.decisions += 1
        self.made.cells += self.decisions, column
        self.calls.cells[len(self.calls.cells) - 2 * is_same_call :] = self.decisions, now

    def decided_many(self, columns: Indices, now: float, is_same_call: bool = False) -> None:
        """The same for many."""
        self.made.blocks.append(np.column_stack([self.decisions + 1 + np.arange(len(columns)), columns]))
        self.decisions += len(columns)
        self.calls.cells[len(self.calls.cells) - 2 * is_same_call :] = self.decisions, now

    def close(self, number: int, column: int, now: float, reward: float | None, is_row: bool) -> None:
        """Note that a decision had this reward reported, or ended without. It may account for a row."""
        self.closed.cells += number, column, self.decisions, now, np.nan if reward is None else reward, is_row
        if reward is not None:
            self._note_reports(1, failures_in(reward))

    def close_many(self, numbers: Indices, columns: Indices, now: float, rewards: Vector, are_rows: Mask) -> None:
        """The same for many of one batch, with NaN for None."""
        facts = np.broadcast_arrays(numbers, columns, self.decisions, now, rewards, are_rows)
        self.closed.blocks.append(np.column_stack(facts))
        if count := int(np.count_nonzero(rewards == rewards)):
            self._note_reports(count, failures_in(rewards).sum() / count)

    def recall(
        self, ends: Indices, times: Vector, columns: Indices, told: Indices, made: Indices, at: Vector, rewards: Vector
    ) -> None:
        """Note a whole log: its calls' last decisions and times, and every decision's arm.

        Then, in their order: the numbers that were `told` rewards, the decisions `made` by then, and when that was.
        """
        self.decisions, self.arrivals, self.reports = len(columns), len(np.unique(made)), len(told)
        self.failures = float(failures_in(rewards).mean()) if len(told) else 0.0
        self.calls.blocks.append(np.column_stack([ends, times]))
        self.made.blocks.append(np.column_stack([np.arange(1, len(columns) + 1), columns]))
        facts = told, columns[told - 1], made, at, rewards, np.ones(len(told))
        self.closed.blocks.append(np.column_stack(facts))

    def are_counted(self, numbers: Indices) -> Mask:
        """Whether each of these waiting decisions has been accounted for."""
        places = self.queue.searchsorted(numbers)
        is_queued = self.queue.searchsorted(numbers, "right") > places
        found: Mask = ~is_queued & (numbers <= self.reviewed[0]) & self.has_presumed
        return found

    def holds(self, default: DefaultReward) -> bool:
        """Whether a reward should wait for the next review, to be learned among the zeros of its own time."""
        if default is None or self.presumes or self.is_zero is not None:
            return default is not None and self.presumes
        is_mostly_silent = self.decisions - self.reports - self.earlier.sum() >= 2 * _FEWEST_SILENT
        return self.reports >= _FEWEST_REWARDS and self.failures < FAILURES and bool(is_mostly_silent)

    def earns(self, default: DefaultReward) -> float | None:
        """What a silent decision earns if it expires now."""
        if default != "auto":
            return default
        return 0.0 if self.is_zero else None

    def is_of_sales(self) -> bool:
        """Whether silence is a zero, or has been learned as one."""
        return bool(self.is_zero) or self.has_presumed

    def unheard(self) -> list[tuple[int, int]]:
        """The numbers before and at the end of each run of decisions whose silence is the fault of a feed of sales."""
        going_on = [(self.heard[0], self.decisions)] if self.stops.is_stopped else []
        return [*self.stops.spans, *going_on] if self.is_of_sales() else []

    def meaning(self, default: DefaultReward) -> str:
        """What silence is taken for, in a word."""
        if default != "auto":
            return "unknown" if default is None else "default reward" if default else "zero"
        is_told_all = self.reports >= _DELIVERY and self.reports >= NEARLY_ALL * self.decisions
        is_unknown = self.is_zero is not None or self.failures >= FAILURES or is_told_all
        return "zero" if self.is_zero else "unknown" if is_unknown else "undecided"

    def is_due(self, default: DefaultReward, now: float, any_wait: bool) -> bool:
        """Whether to review before the next decision."""
        new = self.decisions - self.reviewed[0]
        if not any_wait:
            return new >= _MOST_IDLE_STEP
        step = min(_IDLE_GROWTH * self.decisions, _MOST_IDLE_STEP)
        if self.holds(default):
            step = max(min(_GROWTH * self.decisions, _MOST_STEP), len(self.queue) / 400)
        is_delivered = self.run >= _DELIVERY and self.at_run == self.decisions and self.reports > self.reviewed_reports
        return new >= max(step, 1) or is_delivered or self.is_behind or now - self.reviewed[1] >= REAL_TIME_FROM

    def review(self, default: DefaultReward, now: float, most: float, is_final: bool = False) -> Verdict:
        """Take in what was noted, and name at most so many zeros. If it `is_final`, no question is left open."""
        came, none = self._take_in(zero_of(default), now), self.queue[:0]
        self.is_behind, width = False, len(self.arms)
        if default is None or not self.waits.rewards.any():
            self.is_zero, self.presumes = (False if self.failures or default is None else None), False
            return Verdict(none, none)
        reached = self.cohorts.reached(self.waits.ages, Moment(*self.reviewed))
        shares = self._shares(reached, now)
        exposure, rewards = shares.exposure(reached), self.waits.rewards.sum(axis=0)
        self._watch_feed(shares, exposure, came)
        exposure = np.maximum(exposure - self.stops.unheard(width), rewards)
        earlier, is_later = self.earlier.sum(), self.waits.are_zeros_later(reached)
        zeros = self.waits.share_of_zeros(reached) * reached[0].sum() / max(reached[0].sum() - self._lost(), 1)
        reported = (rewards.sum() + earlier) / (exposure.sum() + earlier) + zeros
        self._judge(default, reported, float(exposure.sum() - self.reports), now, is_final)
        self.presumes = bool(self.is_zero) or is_later
        if not (self.presumes and most):
            return Verdict(none, none, 0 if self.holds(default) and not is_final else np.inf)
        # Where some decisions are never reported, only those that will be are presumed.
        scale = reported if not self.is_zero and reported < NEARLY_ALL else 1.0
        room = scale * (self.cohorts.counts[-1] - lengthened(self.stops.lost, width)) - self.rows
        due = np.floor(scale * exposure - self.rows + 1e-6)
        is_overdrawn = bool((-due > np.maximum(_OVERDRAWN * self.rows, _FEWEST_SILENT)).any())
        return self._dequeued(due, np.ceil(room), most)._replace(is_overdrawn=is_overdrawn)

    def maturity(self, numbers: Indices, columns: Indices, margin: float = 0.0) -> tuple[Vector, Vector]:
        """For decisions of these arms, at the last review: the probability that each one's reward would have come.

        Then the least that this would be for any arm that is not rare among them. A `margin`, in standard errors,
        makes the waits longer.
        """
        decisions, now = self.reviewed
        shares = self._shares(self.cohorts.reached(self.waits.ages, Moment(decisions, now)), now, margin).by_age
        ages = self.waits.ages.searchsorted(self.cohorts.ages(numbers, decisions, now) + 1e-9)
        passed = np.vstack([np.zeros(len(self.arms)), shares.cumsum(axis=0)])
        common = np.flatnonzero(np.bincount(columns) > _RARE * len(columns))
        return passed[ages, columns], passed[:, common].min(axis=1, initial=1.0)[ages]

    def delivery(self) -> int:
        """The decisions that were made between the last two runs of rewards."""
        return self.at_run - self.before_run

    def _note_reports(self, count: int, failed: float) -> None:
        if self.at_run != self.decisions:
            self.before_run, self.at_run, self.run, self.arrivals = self.at_run, self.decisions, 0, self.arrivals + 1
        self.run, self.reports = self.run + count, self.reports + count
        self.failures += (failed - self.failures) * max(count / self.reports, 1 - (1 - 1 / _RECENT) ** count)

    def _take_in(self, zero: float, now: float) -> int:
        """Move the notes into the counts, and say how many rewards they had."""
        calls, made, closed = self.calls.taken(2), self.made.taken(2).astype(np.intp), self.closed.taken(6)
        made, width, cohorts = made[made[:, 0].argsort(kind="stable")], len(self.arms), self.cohorts
        self.reviewed, self.reviewed_reports = (self.decisions, now), self.reports
        if len(calls):
            cohorts.add_calls(calls[:, 0], calls[:, 1])
        numbers, columns, decisions, times, rewards, are_rows = closed.T
        is_told, columns = rewards == rewards, columns.astype(np.intp)
        if self._is_delivery(numbers[is_told & (decisions == self.decisions)]):
            cohorts.join_calls(self.before_run)
        ages = cohorts.ages(numbers, decisions, times)
        self.waits.add(ages[is_told], columns[is_told], rewards[is_told] == zero, width)
        others = rewards[is_told & (rewards != zero)]
        self.low, self.high = float(others.min(initial=self.low)), float(others.max(initial=self.high))
        cohorts.count(made[:, 0], made[:, 1], width, now)
        self.rows = lengthened(self.rows, width) + np.bincount(columns, are_rows, width)
        queue, arms = np.append(self.queue, made[:, 0]), np.append(self.queue_arms, made[:, 1])
        is_open = ~np.isin(queue, numbers.astype(np.intp))
        self.queue, self.queue_arms = queue[is_open], arms[is_open]
        return int(np.count_nonzero(is_told))

    def _is_delivery(self, numbers: Vector) -> bool:
        """Rewards for only a narrow part of the calls since the last run are late ones, or the first after a stop."""
        is_narrow = len(numbers) >= _DELIVERY and numbers.max() > self.before_run
        is_narrow = is_narrow and np.ptp(numbers) < _NARROW * (self.decisions - self.before_run)
        return self.run >= _DELIVERY and self.at_run == self.decisions and not is_narrow

    def _shares(self, reached: Vector, now: float, margin: float = 0.0) -> Shares:
        return self.waits.shares(reached, self.cohorts.oldest(now), self.arrivals >= _TRICKLE, margin)

    def _lost(self) -> float:
        return float(self.stops.unheard(len(self.arms)).sum())

    def _watch_feed(self, shares: Shares, exposure: Vector, came: int) -> None:
        """Set the rewards since the last review that had any against those that were to be expected."""
        before = shares.exposure(self.cohorts.reached(self.waits.ages, Moment(*self.heard)))
        new, heard = np.maximum(exposure - before, 0), np.maximum(before - self.stops.unheard(len(before), False), 0)
        # Each arm has its own rate, less a standard deviation so that a lucky start promises little.
        rewards, earlier = self.waits.rewards.sum(axis=0), self.reports - came
        rates = np.maximum(rewards - np.sqrt(rewards), 0) / np.maximum(heard, rewards + 1)
        rates = rates + self.waits.zeros.sum() / max(heard.sum(), 1)
        expected = float(np.minimum(rates * earlier / self.reports, 1) @ new)
        self.stops.note(new, expected, came, (self.heard[0], self.decisions))
        if came:
            self.heard = self.reviewed

    def _judge(self, default: DefaultReward, reported: float, silent: float, now: float, is_final: bool) -> None:
        """Say whether silence is a zero, from the share of the decisions that are `reported` in the end."""
        is_one_value = self.low == self.high
        has_ended = self.arrivals == 1 or self.waits.have_ended(float(self.cohorts.oldest(now).max()))
        most = ALL if is_one_value and not self.failures else NEARLY_ALL if has_ended or self.is_zero else _PERHAPS_ALL
        bar = FAILURES * {True: _HYSTERESIS, None: 1.0, False: 1 / _HYSTERESIS}[self.is_zero]
        if reported >= most or (default == "auto" and self.failures >= bar):
            self.is_zero = False if self.reports >= _DELIVERY or self.failures else None
        elif not self.is_zero:
            is_sure = is_one_value or has_ended or is_final or self.reports >= _ENOUGH_REWARDS
            self.is_zero = (is_sure and self.reports >= _FEWEST_REWARDS and silent >= _FEWEST_SILENT) or None

    def _dequeued(self, due: Vector, room: Vector, most: float) -> Verdict:
        """Take the oldest of each arm: first those that it has no `room` for, then those that are `due`."""
        order, sizes = self.queue_arms.astype(np.uint8).argsort(kind="stable"), np.bincount(self.queue_arms)
        ranks = np.empty(len(order), dtype=np.intp)
        ranks[order] = np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes)
        spare = np.maximum(sizes - np.maximum(room[: len(sizes)], 0), 0)[self.queue_arms]
        taken = np.flatnonzero(ranks < spare + np.maximum(due, 0)[self.queue_arms])
        self.is_behind, taken = len(taken) > most, taken[: int(min(most, len(taken)))]
        is_spared = ranks[taken] < spare[taken]
        self.rows += np.bincount(self.queue_arms[taken[~is_spared]], minlength=len(self.rows))
        numbers, self.has_presumed = self.queue[taken], self.has_presumed or len(taken) > 0
        self.queue, self.queue_arms = np.delete(self.queue, taken), np.delete(self.queue_arms, taken)
        return Verdict(numbers[~is_spared], numbers[is_spared], numbers.item(-1) if self.is_behind else np.inf)
