"""An agent's lift, segments and health, from one look at it."""

import bisect
import dataclasses
import functools
import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from sparsebandits.agent import looking, recent_contexts
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.types import Matrix, Name
from sparsebandits.core.wording import duration, number
from sparsebandits.loop.cohorts import REAL_TIME_FROM
from sparsebandits.monitoring import contrasts, feature_checks, limit_checks, reward_checks
from sparsebandits.monitoring.contrasts import NUMBER
from sparsebandits.monitoring.feature_checks import LATEST
from sparsebandits.monitoring.findings import CODES, Finding
from sparsebandits.monitoring.lift import Lift, lift_of, rival_name
from sparsebandits.monitoring.scorebook import MOST_RIVALS, RECENT
from sparsebandits.monitoring.segments import Segment, segments_in
from sparsebandits.monitoring.sums import Sums
from sparsebandits.numerics.intervals import Interval
from sparsebandits.numerics.luck import luck
from sparsebandits.numerics.threads import one_thread
from sparsebandits.spending.purse import Spending

# Segments are sought among so many of the most relevant features. A less relevant one only breaks ties.
_SEGMENT_FEATURES, _LEAST_RELEVANCE = 30, 0.2
# Whether an arm can be compared at all is told from so many of the latest decisions.
_LATEST = 200
# Features are checked on about so many contexts.
_CHECKED_CONTEXTS = 800
# With no reward at all, something is wrong after so many seconds, or once so many decisions have expired.
_FIRST_WAIT, _EXPIRED = 86_400, 100


class Overview:
    """It copies what it needs under the agent's lock, and does its work outside."""

    def __init__(self, transactions: Transactions) -> None:
        with transactions.lock:
            state, self.now = looking.settled(transactions), time.time()
            book, ledger, loop, self.settings = state.scorebook, state.ledger, state.loop, state.settings
            self.table, self.outcomes = book.table(), state.outcomes().reviewed(self.now)
            self.folded, self.points, self.rivals = book.sums, book.points, dict(book.rivals)
            self.decisions, self.before_call, self.expired = ledger.issued, ledger.before_call, ledger.expired
            self.conflicts = ledger.conflicts * (ledger.issued - ledger.conflicted_at < RECENT)
            self.began_at = [period.began_at for period in state.timeline.periods]
            self.pace, self.known_arms = state.timeline.pace(), state.known_arms()
            self.mean_cost = state.timeline.spent() / max(self.decisions, 1)
            self.on_limits = list(
                limit_checks.on_limits(state.purse, loop.spread, self.settings.arms, self.settings.design(), self.now)
            )
            self.for_sale = set(self.settings.features or ()) if loop.problem.is_priced else set()
            self.calls, self.runs = list(transactions.calls.findings()), list(transactions.recent.runs)
            self.transactions, self.features = transactions, len(loop.encoder.names)

    def lift(self, against: Name | None = None) -> Lift:
        """Against this arm, or else what the hold-out plays."""
        arm = self.settings.baseline if against is None else against
        if arm not in (*self.rivals, *self.known_arms, self.settings.baseline):
            raise unknown("arm", arm, self.known_arms)
        if against is not None and arm not in self.rivals and len(self.rivals) > MOST_RIVALS:
            raise InputError(f"Lift is kept for the first {MOST_RIVALS} arms. Make {quoted(arm)} the `baseline`.")
        return self._lift(arm)

    def lifts(self) -> list[Lift]:
        """Against every rival."""
        return list(map(self._lift, self.rivals))

    def _lift(self, arm: Name | None) -> Lift:
        rival = self.rivals.get(arm, len(self.rivals))
        costs = [(self.settings.arm_costs or {}).get(own, 0.0) for own in (self.known_arms if arm is None else [arm])]
        charge = (self.settings.reward_per_cost or 0.0) * np.array([self.mean_cost, np.mean(costs or [0.0])])
        found = lift_of(self._sums, rival, arm, self._obstacle(arm), self.pace, *charge.tolist())
        if self.is_within_limits(arm) or not math.isfinite(found.low):
            return found
        ends = " to ".join(number(end, 2) for end in (found.low, found.high))
        message = (
            f"The agent's lift over {rival_name(arm)} is {number(found.value, 2)} a decision (95% interval: {ends}). "
            "Giving that to everybody would pass a limit, so it is no fair rival."
        )
        return dataclasses.replace(found, message=message)

    def is_within_limits(self, arm: Name | None) -> bool:
        """Whether everybody could have this arm, or else a random one."""
        arms, settings = self.known_arms if arm is None else [arm], self.settings
        if any((settings.caps or {}).get(own, 1) < 1 / len(arms) for own in arms):
            return False
        costs = [(settings.arm_costs or {}).get(own, 0.0) for own in arms]
        if settings.spend is None or not any(costs):
            return True
        cheapest = min((settings.arm_costs or {}).get(own, 0.0) for own in self.known_arms)
        return bool(np.mean(costs) <= (max(self.mean_cost, cheapest) if settings.spend_period else settings.spend))

    def headline(self) -> Lift:
        """The lift over the baseline; or, if that is past a limit, over the best single arm that is not."""
        if self.is_within_limits(self.settings.baseline):
            return self.lift()
        fair = [own for own in self.lifts() if self.is_within_limits(own.against) and math.isfinite(own.low)]
        return min(fair, key=lambda own: own.value, default=self.lift())

    def _baseline(self) -> int | None:
        """The place of the headline's rival, if the agent can be compared with it."""
        arm = self.settings.baseline if self.is_within_limits(self.settings.baseline) else self.headline().against
        return None if self._obstacle(arm) else self.rivals.get(arm)

    def lift_until(self, ends: Sequence[int]) -> list[Interval | None]:
        """The headline's lift for all the decisions up to each of these numbers; None where there was no interval."""
        if (rival := self._baseline()) is None:
            return [None] * len(ends)
        points = [(end, Interval(*lifts[rival])) for end, lifts in self.points if rival < len(lifts)]
        sums, mature, last = self.folded, self._mature, self.points[-1][0] if self.points else 0
        later = [end for end in ends if end >= last]
        for end, part in zip(later, np.split(mature, mature[:, NUMBER].searchsorted(later, "right")), strict=False):
            points.append((end, (sums := sums.plus(Sums.of(part))).lift(rival)))
        places = [bisect.bisect([own for own, _ in points], end) for end in ends]
        return [points[place - 1][1] if place and np.isfinite(points[place - 1][1].low) else None for place in places]

    def segments(self) -> list[Segment]:
        """Of the latest decisions."""
        numbers, contexts = self._contexts(RECENT)
        with self.transactions.lock:
            ranked = self.transactions.state.relevance()
        least = _LEAST_RELEVANCE * any(ranked.values())
        names = [name for name in ranked if name in contexts.columns and ranked[name] >= least][:_SEGMENT_FEATURES]
        _, rows, places = np.intersect1d(self.table[:, NUMBER], numbers, return_indices=True)
        chosen = Contexts({name: contexts.columns[name] for name in names}, len(contexts)).take(places)
        with one_thread:
            return segments_in(
                self.table[rows], chosen, self._mature, list(self.outcomes.silence.arms), self._baseline()
            )

    def health(self) -> list[Finding]:
        """The gravest first."""
        sample = self._contexts(_CHECKED_CONTEXTS)[1]
        found = [*self.calls, *self.on_limits, *self._on_arrivals(), *feature_checks.on_features(sample, self.for_sale)]
        if not any(finding.code.startswith("rewards") for finding in found):
            found += reward_checks.on_amounts(self._outcomes, self.decisions)
        if self.conflicts:
            count = f"{self.conflicts:,} rewards have" if self.conflicts > 1 else "1 reward has"
            advice = "To count more than a decision's first reward, set `combine`; to replace it, use `correct`."
            found.append(Finding("conflicts", f"{count} conflicted with earlier ones, and gone unlearned. {advice}"))
        return sorted(found, key=lambda finding: CODES.index(finding.code))

    def _on_arrivals(self) -> Iterator[Finding]:
        """Rewards may be delivered in bulk, so the latest call may wait, and twice what the last delivery served."""
        silence = self.outcomes.silence
        if not (silence.reports or silence.earlier.sum()):
            age = self.now - self.began_at[0] if self.began_at else 0.0
            if age > _FIRST_WAIT or self.expired >= _EXPIRED:
                message = f"No reward has ever come, for {self.decisions:,} decisions in {duration(age)}."
                yield Finding("rewards-stopped", message)
            return
        is_recent = self.now - silence.cohorts.latest() < REAL_TIME_FROM
        last = min(self.before_call, self.decisions - 2 * silence.delivery()) if is_recent else self.decisions
        arrived = self.outcomes.arrived(self.table)[0] * (self.table[:, NUMBER] <= last)
        rate = silence.reports / self.decisions * (silence.reports >= reward_checks.FEWEST_REWARDS)
        yield from reward_checks.on_arrivals(self.table, arrived, rate, self.decisions - silence.at_run)

    def _obstacle(self, arm: Name | None) -> str:
        """Why the latest decisions say nothing of a rival, if so."""
        is_limited = self.settings.caps or self.settings.spend is not None  # the end of a batch may lack an arm
        latest, rival = self.table[-(RECENT if is_limited else _LATEST) :], self.rivals.get(arm)
        if not len(latest) or (
            rival is not None and contrasts.scores_in(latest).trust[:, rival].astype(bool).mean() > 0.02
        ):
            return ""
        if not (self.settings.holdout or self.settings.explore):
            return "it neither holds anybody out nor explores: set `holdout`, such as 0.1"
        if rival is None or self.settings.explore or arm == self.settings.baseline:
            is_long = arm != self.settings.baseline and len(self.known_arms) > MOST_RIVALS
            return "that arm has not been on offer of late" + f" among {MOST_RIVALS} arms or fewer" * is_long
        return "it does not explore: set `explore`, such as 0.1"

    @functools.cached_property
    def _outcomes(self) -> Matrix:
        return self.outcomes.mature(self.table)

    @functools.cached_property
    def _mature(self) -> Matrix:
        return contrasts.with_fitted(self._outcomes)

    @functools.cached_property
    def _sums(self) -> Sums:
        return self.folded.plus(Sums.of(self._mature))

    def _contexts(self, most: int) -> tuple[list[int], Contexts]:
        """The very latest, and an even sample of the others."""
        first = max(self.decisions - recent_contexts.rows_for(self.features), 0) + 1
        numbers = np.arange(first, self.decisions + 1)
        is_wanted = (luck(numbers.astype(np.uint64)) % max(len(numbers), 1) < most) | (
            numbers > self.decisions - LATEST
        )
        wanted, names = numbers[is_wanted].tolist(), self.settings.features or ()
        return recent_contexts.read(self.runs, self.transactions.source, wanted, names)


def spending_of(transactions: Transactions) -> Spending:
    """As of now."""
    with transactions.lock:
        return transactions.current(writing=False).spending(time.time())


def health_of(transactions: Transactions) -> list[Finding]:
    """A disk that fails may leave nothing else to look at."""
    try:
        return Overview(transactions).health()
    except OSError as error:
        transactions.calls.disk_failure = str(error)
        return list(transactions.calls.findings())
