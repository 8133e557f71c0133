"""Which rows have outcomes that can be compared: those of decisions whose rewards have had time to come."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import DefaultReward, Mask, Matrix, Vector
from sparsebandits.loop.silence import MATURE, Silence, zero_of
from sparsebandits.monitoring.contrasts import ARM, IS_OPEN, IS_TOLD, NUMBER, REWARD


class Outcomes(NamedTuple):
    """What an agent knows of its rewards. Those that are `combined` count only when their decisions close."""

    silence: Silence
    default: DefaultReward
    combined: bool
    #: The numbers before and at the end of each retraction.
    retracted: Sequence[tuple[int, int]]
    #: The outliers that wait for a second one to show that they were no slip.
    set_aside: Sequence[float]

    def reviewed(self, now: float) -> "Outcomes":
        """A copy that has taken in all the news until now."""
        silence = copy.deepcopy(self.silence)
        silence.review(self.default, now, 0, is_final=True)
        return self._replace(silence=silence)

    def arrived(self, table: Matrix) -> tuple[Vector, Vector]:
        """For each row, the probability that its reward would have come by now; and the least such of any arm."""
        if not (self.silence.waits.rewards.any() and len(table)):
            return np.ones(len(table)), np.ones(len(table))
        return self.silence.maturity(table[:, NUMBER].astype(np.intp), table[:, ARM].astype(np.intp))

    def mature(self, table: Matrix) -> Matrix:
        """Young rows are left out, those with a reward too, or quick arms would look best. It must be `reviewed`."""
        table = table[~np.isin(table[:, REWARD], self.set_aside)]
        is_open, is_told = table[:, IS_OPEN] > 0, table[:, IS_TOLD] > 0
        is_past = ~np.logical_or.accumulate(is_open)
        if self.combined or is_past.all():
            return self._known(table[~is_open])
        own, least = self.arrived(table)
        is_heard = np.logical_or.accumulate(is_told[::-1])[::-1]  # a batch may have had none of its rewards yet
        is_used = is_past | (is_heard & (least >= MATURE * least.max()) & (least.max() >= MATURE))
        table, zero = table[is_used], zero_of(self.default)
        if self.silence.presumes:
            rewards = np.where(is_open[is_used], zero, table[:, REWARD])
            table[:, REWARD] = zero + (rewards - zero) / np.where(is_past, 1.0, own)[is_used]
        return self._known(table)

    def parted(self, table: Matrix, last: int) -> tuple[Matrix, Matrix]:
        """The rows to be kept; and those up to the `last` number that are complete and have an outcome."""
        is_open = table[:, IS_OPEN] > 0
        if self.combined or self.silence.presumes or self.silence.holds(self.default):
            is_open = np.logical_or.accumulate(is_open)  # a sale must wait for the zeros of its own time
        is_done = ~is_open & (table[:, NUMBER] <= last) & ~np.isin(table[:, REWARD], self.set_aside)
        return table[~is_done] if is_done.any() else table, self._known(table[is_done])

    def _known(self, table: Matrix) -> Matrix:
        """Whole runs of decisions go where rewards were lost or retracted, whatever each of them earned."""
        if self.silence.is_zero:
            table[np.isnan(table[:, REWARD]), REWARD] = zero_of(self.default)
        is_known: Mask = ~np.isnan(table[:, REWARD])
        for before, last in (*self.retracted, *self.silence.unheard()):
            is_known &= (table[:, NUMBER] <= before) | (table[:, NUMBER] > last)
        return table[is_known]
