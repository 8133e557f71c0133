"""What an agent's limits are costing it."""

from collections.abc import Iterator, Sequence

from sparsebandits.core.types import Name
from sparsebandits.core.wording import duration, money, number
from sparsebandits.monitoring.assignment import Design
from sparsebandits.monitoring.findings import Finding
from sparsebandits.monitoring.lift import rival_name
from sparsebandits.numerics.spread import Spread
from sparsebandits.spending.periods import PeriodLimit
from sparsebandits.spending.purse import MONEY, Purse

# Money is meant to be nearly gone in this last share of a period.
_LAST_SHARE = 0.05
# In standard deviations of the reward. A price passes this only if the cap is used up whatever it is.
_MOST_WORTH = 20.0


def on_limits(
    purse: Purse, spread: Spread, arms: Sequence[Name] | None, design: Design, now: float
) -> Iterator[Finding]:
    """A `spend` that is used up at an even pace is working as it should, and is no finding."""
    forced = dict(zip(arms, design.forced(arms).tolist(), strict=True)) if arms else {}
    for (key, limit), price in zip(purse.limits.items(), purse.prices(spread).tolist(), strict=True):
        if key is not MONEY and purse.is_binding(key, spread):
            cap = f"The cap of {100 * limit.share:g}% on {rival_name(key)}"
            if forced.get(key, 0) >= limit.share / 2 or price > _MOST_WORTH * spread.deviation():
                cause = "goes mostly to the hold-out, exploration or sticky arms, and not to those who gain most"
                yield Finding("cap-wasted", f"{cap} {cause}. Hold out to another `baseline`, or explore less.")
            else:
                yield Finding(
                    "cap-binds", f"{cap} binds: it is given only where it may well gain {number(price, 2)} or more."
                )
        if isinstance(limit, PeriodLimit) and limit.ends - now > _LAST_SHARE * (limit.ends - limit.began):
            needed = purse.costs(arms).min() * limit.ahead(now) if arms and limit.knows_traffic(now) else 0.0
            if limit.used and limit.bank < max(needed, min(purse.lump, _LAST_SHARE * limit.total)):
                left = f"{money(max(limit.bank, 0))} of {money(limit.total)} is left for {duration(limit.ends - now)}"
                rest = f" At today's traffic, the cheapest arm alone would take {money(needed)}." if needed else ""
                yield Finding("money-out", f"The money will not last this period: {left}.{rest}")
