"""Does it pay?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparsebandits.core.errors import quoted
from sparsebandits.core.types import Name
from sparsebandits.core.wording import duration, number, roughly
from sparsebandits.monitoring.sums import FEWEST_PLAYS, Sums
from sparsebandits.numerics.intervals import Interval

# A lift of the size that was seen is found about four times in five once the margin is this much smaller.
_POWER = 1.25
# A lift of this share of the mean reward, or of its noise if that is less, is hardly worth finding.
_SMALL = 0.05
# Long names may differ only at the end.
_LONGEST_NAME = 300


@dataclass(frozen=True, repr=False)
class Lift:
    """The agent's mean reward less a rival's, for the same people. Printing gives one sentence.

    Attributes:
        value: In rewards a decision; NaN until there is an outcome to compare.
        low: The lower end of a 95% interval that holds however often one looks; minus infinity while there is none.
        high: The upper end.
        against: The rival arm, or None for a uniformly random one.
        reward: The agent's own mean reward in the decisions that were compared.
        decisions: How many were compared.
        message: The sentence. With a `reward_per_cost` it is net of costs, where the figures above are not.
    """

    value: float
    low: float
    high: float
    against: Name | None
    reward: float
    decisions: int
    message: str

    def as_json(self) -> dict[str, Any]:
        """The same as plain data, with None for a figure that is not finite."""
        return plain(vars(self))

    def __repr__(self) -> str:
        return self.message


def plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The same, with None for a figure that JSON cannot hold."""
    return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in fields.items()}


def rival_name(arm: Name | None) -> str:
    """What the agent is compared with, in a sentence."""
    return "a random arm" if arm is None else quoted(arm, _LONGEST_NAME)


def lift_of(
    sums: Sums, rival: int, against: Name | None, obstacle: str, pace: float, charge: float, rivals: float
) -> Lift:
    """With an `obstacle`, waiting would not help. The `pace` is in decisions a second, or 0 if that is not known.

    The sentence is net of the `charge`: the reward that a decision's cost is worth. The rival has its own.
    """
    rows, name = sums.rows(rival), rival_name(against)
    found = Interval(math.nan, -math.inf, math.inf) if obstacle else sums.lift(rival)
    if obstacle:
        message = f"The agent cannot be compared with {name}, since {obstacle}."
    elif not rows:
        message = "Too early to tell whether the agent pays: no outcome has had time to arrive."
    elif math.isinf(found.low) and sums.plays(rival) >= FEWEST_PLAYS:
        message = "Too early to tell whether the agent pays: every reward so far has been the same."
    elif math.isinf(found.low):
        more = _more(rows * FEWEST_PLAYS / max(sums.plays(rival), 1), pace)
        message = f"Too early to tell whether the agent pays: a first comparison with {name} takes {more}."
    else:
        net, earned = Interval(*(figure - charge + rivals for figure in found)), sums.earned(rival)
        small = _SMALL * min(abs(earned) or math.inf, sums.noise(rival))
        message = _verdict(net, earned - charge, small, name, rows, pace)
        message = message.replace(": ", ", net of costs: ", 1) if charge or rivals else message
    return Lift(*found, against, sums.earned(rival), rows, message)


def _verdict(found: Interval, earned: float, small: float, name: str, rows: int, pace: float) -> str:
    value, low, high = found
    if low > 0 or high < 0:
        verdict, side = ("pays", "more") if low > 0 else ("loses", "less")
        limits = " to ".join(number(limit, 2) for limit in sorted((abs(low), abs(high))))
        gain = f"{number(abs(value), 2)} {side} than {name} would earn for the same people"
        return f"The agent {verdict}: it earns {number(earned)} a decision, {gain} (95% interval: {limits})."
    limits = f"its lift over {name} is between {number(low, 2)} and {number(high, 2)} a decision"
    if (margin := high - value) <= small:
        return f"The agent shows no gain and no loss: {limits}."
    size = max(abs(value), small, margin / 10)
    more = _more(rows * ((_POWER * margin / size) ** 2 - 1), pace)
    return f"Too early to tell whether the agent pays: {limits}, and to find one of {number(size, 2)} takes {more}."


def _more(decisions: float, pace: float) -> str:
    wait = f" (about {duration(decisions / pace)})" if pace and decisions / pace >= 60 else ""
    return f"about {roughly(decisions)} more decisions{wait}"
