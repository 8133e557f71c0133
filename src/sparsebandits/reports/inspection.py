"""What an agent has done and learned, as a record, as text and as JSON."""

import datetime as dt
import itertools
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsebandits.agent import looking
from sparsebandits.agent.overview import Overview
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.types import Name
from sparsebandits.core.wording import duration
from sparsebandits.monitoring.findings import Finding
from sparsebandits.monitoring.lift import Lift, plain
from sparsebandits.monitoring.segments import Segment
from sparsebandits.reports.agent_tables import as_text
from sparsebandits.spending.purse import Spending

# A period has no mean while it lacks more zeros than this share of its rewards, since its successes came first.
_YOUNG = 0.05
# Nor has it one from so few rewards, if those are of under a tenth of its decisions, as at the edge of an outage.
_FEWEST = 10
_SETTINGS: tuple[str, ...] = ("budget", "reward_per_cost", "spend", "spend_period", "explore", "half_life")
_SETTINGS += ("expire_after", "default_reward", "combine")
_DESIGN = ("baseline", "holdout", "sticky", "caps", "arm_costs")
_ARM_KEYS = ("arm", "decisions", "rewards", "mean_reward")
_LIFT_KEYS = ("lift", "lift_low", "lift_high")


@dataclass(frozen=True, repr=False)
class Inspection:
    """What an agent has done and learned. Printing gives a summary, and a notebook shows a page.

    Attributes:
        policy: Its name.
        settings: The current ones.
        decisions: How many it has made.
        expired: How many of them expired.
        warm_start_rows: How many rows it was taught.
        pending: The ids that wait for a reward, oldest first.
        arms: Maps each arm to its decisions, its rewards and their mean; None stands for the rows of matrices.
            The means are of different people, so compare arms by `lifts`.
        relevance: Each feature's, from 0 to 1.
        rewarded: How many decisions were given a reward.
        history: A mapping for each of up to 32 equal runs of decisions: when it `began_at`, its `first` decision's
            number, its `decisions`, `rewards`, `mean_reward` and `mean_cost`, and the arms' `shares`. Silent
            decisions that have been learned count as rewards, here and in `arms`. A run that is too young has no mean.
            `lift`, `lift_low` and `lift_high` are those of all the decisions until its end, or None.
        silence: What a decision without a reward is taken to have earned: "zero", "unknown", or the "default reward".
            It is "undecided" until enough rewards have come to tell.
        conflicts: How many rewards came for decisions that had had others.
        lift: As `Agent.lift` gives it. If its rival would pass a limit, it is over the best single arm that would not.
        lifts: The same against a random arm, and against each single one.
        segments: The rows of `Agent.segments`, as named tuples.
        health: As `Agent.health` gives it.
        spent: What features and arms have cost in all.
        spending: As `Agent.spending` gives it.
        purchases: How often each feature was bought.
    """

    policy: str
    settings: dict[str, object]
    decisions: int
    expired: int
    warm_start_rows: int
    pending: list[str]
    arms: dict[Name | None, tuple[int, int, float | None]]
    relevance: dict[Name, float]
    rewarded: int
    history: list[dict[str, Any]]
    silence: str
    conflicts: int
    lift: Lift
    lifts: list[Lift]
    segments: list[Segment]
    health: list[Finding]
    spent: float
    spending: Spending
    purchases: dict[Name, int]

    def as_json(self) -> dict[str, Any]:
        """The same as plain data, with `pending` as a count. Arms stand in lists, so that they keep their types."""
        arms = [dict(zip(_ARM_KEYS, (arm, *tally), strict=True)) for arm, tally in self.arms.items()]
        history = [
            period
            | {"began_at": period["began_at"].isoformat()}
            | {"shares": [{"arm": arm, "share": share} for arm, share in period["shares"].items()]}
            for period in self.history
        ]
        relevance = {str(name): value for name, value in self.relevance.items()}
        return vars(self) | {
            "pending": self.decisions - self.rewarded - self.expired,
            "arms": arms,
            "history": history,
            "features": list(self.relevance),
            "relevance": relevance,
            "lift": self.lift.as_json(),
            "lifts": [lift.as_json() for lift in self.lifts],
            "segments": [plain(segment._asdict()) for segment in self.segments],
            "health": [finding._asdict() for finding in self.health],
            "spending": self.spending.as_json(),
            "purchases": {str(name): count for name, count in self.purchases.items()},
        }

    def _repr_html_(self) -> str:
        from sparsebandits.reports.agent_report import page_of  # spares Matplotlib's import until it is needed

        return page_of(self, "An agent").html("body.html")

    def __repr__(self) -> str:
        return as_text(self)


def inspection_of(transactions: Transactions, most_pending: int | None = None, has_segments: bool = True) -> Inspection:
    """An agent as it is now, with at most so many of its pending ids."""
    with transactions.lock:
        overview, counts = Overview(transactions), _counts(looking.as_of_now(transactions), most_pending)
    ends = [period["first"] + period["decisions"] - 1 for period in counts["history"]]
    for period, lift in zip(counts["history"], overview.lift_until(ends), strict=True):
        period |= dict(zip(_LIFT_KEYS, lift or (None,) * 3, strict=True))
    segments = overview.segments() if has_segments else []
    return Inspection(
        **counts, lift=overview.headline(), lifts=overview.lifts(), segments=segments, health=overview.health()
    )


def _counts(state: AgentState, most_pending: int | None) -> dict[str, Any]:
    ledger, settings, timeline = state.ledger, state.settings, state.timeline
    shown = {key: value for key in _SETTINGS if (value := getattr(settings, key)) not in (None, "first", "auto")}
    shown |= {key: value for key in _DESIGN if (value := getattr(settings, key)) or type(value) is int}
    shown |= {key: duration(value[0]) for key, value in shown.items() if isinstance(value, tuple)}
    tallies: dict[Name | None, list[float]] = {arm: [0, 0, 0.0] for arm in settings.arms or ()}
    tallies |= state.tallies
    starts = timeline.first + timeline.span * np.arange(len(timeline.periods) + 1)
    unlearned = np.diff(state.silence.queue.searchsorted(starts)) * state.silence.presumes
    fewest = np.maximum(unlearned / _YOUNG, [min(period.decisions / 10, _FEWEST) for period in timeline.periods])
    history = [
        {
            "began_at": dt.datetime.fromtimestamp(period.began_at, dt.UTC),
            "first": starts.item(place),
            "decisions": period.decisions,
            "rewards": period.rewards,
            "mean_reward": period.total / period.rewards if period.rewards > fewest[place] else None,
            "mean_cost": period.cost / period.decisions,
            "shares": {arm: count / period.decisions for arm, count in period.arms.items()},
        }
        for place, period in enumerate(timeline.periods)
    ]
    return {
        "policy": state.policy_name(),
        "settings": shown,
        "decisions": ledger.issued,
        "expired": ledger.expired,
        "warm_start_rows": state.warmed,
        "pending": [state.id_of(number) for number in itertools.islice(ledger.numbers(), most_pending)],
        "arms": {arm: (int(n), int(paid), total / paid if paid else None) for arm, (n, paid, total) in tallies.items()},
        "relevance": state.relevance(),
        "rewarded": ledger.issued - ledger.expired - ledger.waiting,
        "history": history,
        "silence": state.silence.meaning(settings.default_reward),
        "conflicts": ledger.conflicts,
        "spent": timeline.spent(),
        "spending": state.spending(time.time()),
        "purchases": dict(state.purchases),
    }
