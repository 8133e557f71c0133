"""What an agent's limits are costing it."""

from collections.abc import Iterator, Sequence

from sparsebandits.core.types import Name
from sparsebandits.core.wording import duration, money, number
from sparsebandits.monitoring.findings import Finding
from sparsebandits.monitoring.lift import rival_name
from sparsebandits.numerics.spread import Spread
from sparsebandits.spending.periods import PeriodLimit
from sparsebandits.spending.purse import MONEY, Purse

# Money is meant to be nearly gone in this last share of a period.
_LAST_SHARE = 0.05


def on_limits(purse: Purse, spread: Spread, arms: Sequence[Name] | None, now: float) -> Iterator[Finding]:
    """A `spend` that is used up at an even pace is working as it should, and is no finding."""
    for (key, limit), price in zip(purse.limits.items(), purse.prices(spread).tolist(), strict=True):
        if key is not MONEY and purse.is_binding(key, spread):
            cap = f"The cap of {100 * limit.share:g}% on {rival_name(key)} binds"
            yield Finding("cap-binds", f"{cap}: each further one would earn about {number(price, 2)} more.")
        if isinstance(limit, PeriodLimit) and limit.ends - now > _LAST_SHARE * (limit.ends - limit.began):
            needed = purse.costs(arms).min() * limit.ahead(now) if arms else 0.0
            if limit.used and limit.bank < max(needed, min(purse.lump, _LAST_SHARE * limit.total)):
                left = f"{money(max(limit.bank, 0))} of {money(limit.total)} is left for {duration(limit.ends - now)}"
                rest = f" At today's traffic, the cheapest arm alone would take {money(needed)}." if needed else ""
                yield Finding("money-out", f"The money will not last this period: {left}.{rest}")
