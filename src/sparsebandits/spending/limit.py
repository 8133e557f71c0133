"""One limit, and the price that paces its use: dual mirror descent (Balseiro, Lu and Mirrokni 2020).

Amounts are weighed in *lumps*. A lump is the dearest single thing that the limit pays for, such as one voucher.
"""

import math
from typing import NamedTuple

from sparsebandits.core.stateful import Stateful

# After m lumps, one lump too many raises the price by _GAIN / √m nats; but it never stops following a change.
_GAIN, _LEAST_GAIN = 0.5, 0.003
# What is kept in hand, so that a run of good customers is not turned away: this over the root of the gain, in lumps.
_CUSHION = 1.5
# Savings are spent, or made up, over this many lumps over the gain. That is as quickly as the price can follow.
_HORIZON = 4.0
# A large batch evens out its own luck, and needs only this share of the cushion.
_BATCH_CUSHION = 0.1
# One that can afford so many lumps spends no earlier savings.
_LARGE_BATCH = 20.0
# No lump is worth more standard deviations of the reward than e to this power.
HIGHEST_LEVEL = 5.0


class Batch(NamedTuple):
    """So many of the `rows` that are decided in one call are `left`."""

    rows: int = 1
    left: int = 1


class Limit(Stateful):
    """Each decision adds its `share` to the `bank`, and takes its cost from it. No call leaves the bank below 0."""

    def __init__(self, share: float) -> None:
        self.share, self.bank, self.used = share, 0.0, 0.0
        #: The logarithm of a lump's price, in standard deviations of the reward; and the lumps paced so far.
        self.level = self.experience = 0.0
        #: The bank as the last batch began.
        self.saved = 0.0

    def room(self, decisions: int, now: float) -> float:
        """What so many more decisions may cost together."""
        return self.bank + self.share * decisions

    def reserve(self, base: float, now: float) -> float:
        """What later decisions need of today's room, if each costs at least `base`."""
        return 0.0

    def arrive(self, now: float, decisions: int) -> None:
        """Hear of decisions that are about to be made."""

    def holds(self, paid_at: float, now: float) -> bool:
        """Whether what was paid ahead at some time still counts."""
        return True

    def pay(self, cost: float, decisions: int) -> None:
        """Pay for these decisions."""
        self.bank += self.share * decisions - cost
        self.used += cost

    def pay_ahead(self, before: float, after: float) -> None:
        """Change what one decision has paid before it is made. It may use its own share, and the bank."""
        self.bank -= self.borrowed(after) - self.borrowed(before)
        self.used += after - before

    def borrowed(self, amount: float) -> float:
        """What paying so much ahead takes from the bank."""
        return max(amount - self.share, 0.0)

    def gain(self) -> float:
        """The nats by which one lump too many raises the price."""
        return max(_GAIN / math.sqrt(self.experience + 1), _LEAST_GAIN)

    def pace(self, lump: float, base: float, batch: Batch, now: float) -> float:
        """What a decision should now cost, on average, beyond the `base` that none can avoid."""
        spare, gain = self.share - base, self.gain()
        if spare <= 0:
            return 0.0
        horizon = _HORIZON / gain * lump / max(spare, 1e-9 * lump)
        cushion = _CUSHION / math.sqrt(gain) * lump * max(1 - batch.rows / horizon, _BATCH_CUSHION)
        # Whoever sends a large batch expects that it keeps to the share by itself.
        cushion = max(cushion, self.saved * (batch.rows * spare > _LARGE_BATCH * lump))
        return spare + min(max((self.bank - cushion) / max(horizon - batch.rows, batch.left), -spare), spare)

    def at_once(self, lump: float, base: float, now: float) -> float:
        """The most that a decision's features may take from its room. Their trials pay no heed to the price."""
        return math.inf

    def steer(self, spent: float, wanted: float, lump: float, lowest: float, damping: float = 1.0) -> None:
        """Move the price, now that so much was spent where so much was `wanted`."""
        self.level = min(max(self.level + damping * self.gain() * (spent - wanted) / lump, lowest), HIGHEST_LEVEL)
        self.experience += min(wanted / lump, spent / lump + 1)
