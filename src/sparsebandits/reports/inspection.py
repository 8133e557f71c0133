"""What an agent has done and learned, as a record, as text and as JSON."""

import datetime as dt
import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsebandits.agent.state import AgentState
from sparsebandits.core.errors import printable
from sparsebandits.core.types import Name
from sparsebandits.reports.text_table import TextTable, number

if TYPE_CHECKING:
    from sparsebandits.reports.page import Page

SHOWN_FEATURES, SHOWN_ARMS, _ARMS_OVER_TIME = 15, 50, 4
# A period has no mean while it lacks more zeros than this share of its rewards, since its successes came first.
_YOUNG = 0.05
_SILENCES = {
    "zero": "A decision that stays silent counts as 0",
    "default reward": "A decision that stays silent earns the default reward",
    "unknown": "A decision that stays silent is not learned, since its outcome is unknown",
    "undecided": "Too few rewards have come to tell what silence means",
}
_SETTINGS = ("budget", "reward_per_cost", "explore", "half_life", "expire_after", "default_reward", "combine")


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
        relevance: Each feature's, from 0 to 1.
        rewarded: How many decisions were given a reward.
        history: A mapping for each of up to 32 equal runs of decisions: when it `began_at`, its `first` decision's
            number, its `decisions`, `rewards`, `mean_reward` and `mean_cost`, and the arms' `shares`. Silent
            decisions that have been learned count as rewards, here and in `arms`. A run that is too young has no mean.
        silence: What a decision without a reward is taken to have earned: "zero", "unknown", or the "default reward".
            It is "undecided" until enough rewards have come to tell.
        conflicts: How many rewards came for decisions that had had others.
    """

    policy: str
    settings: dict[str, object]
    decisions: int
    expired: int
    warm_start_rows: int
    pending: list[str]
    arms: dict[Name | None, tuple[int, int, float | None]]
    relevance: dict[Name, float]
    rewarded: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    silence: str = "undecided"
    conflicts: int = 0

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
        }

    def _repr_html_(self) -> str:
        return page_of(self, "An agent").html("body.html")

    def __repr__(self) -> str:
        blocks = ["\n".join(map(printable, headlines(self)))]
        blocks += [str(table) for table in (*tables(self), over_time(self)) if table.rows]
        if self.pending:
            blocks.append(printable("Oldest pending: " + ", ".join(self.pending[:5])))
        return "\n\n".join(blocks)


_ARM_KEYS = ("arm", "decisions", "rewards", "mean_reward")


def inspection_of(state: AgentState, most_pending: int | None = None) -> Inspection:
    """An agent as it is now, with at most so many of its pending ids."""
    ledger, settings, timeline = state.ledger, state.settings, state.timeline
    shown = {key: value for key in _SETTINGS if (value := getattr(settings, key)) not in (None, "first", "auto")}
    if isinstance(settings.expire_after, tuple):
        shown["expire_after"] = f"{settings.expire_after[0]:g} s"
    tallies: dict[Name | None, list[float]] = {arm: [0, 0, 0.0] for arm in settings.arms or ()}
    tallies |= state.tallies
    starts = timeline.first + timeline.span * np.arange(len(timeline.periods) + 1)
    unlearned = np.diff(state.silence.queue.searchsorted(starts)) * state.silence.presumes
    history = [
        {
            "began_at": dt.datetime.fromtimestamp(period.began_at, dt.UTC),
            "first": starts.item(place),
            "decisions": period.decisions,
            "rewards": period.rewards,
            "mean_reward": period.total / period.rewards if period.rewards > unlearned[place] / _YOUNG else None,
            "mean_cost": period.cost / period.decisions,
            "shares": {arm: count / period.decisions for arm, count in period.arms.items()},
        }
        for place, period in enumerate(timeline.periods)
    ]
    return Inspection(
        state.policy_name(),
        shown,
        ledger.issued,
        ledger.expired,
        state.warmed,
        [state.id_of(number) for number in itertools.islice(ledger.numbers(), most_pending)],
        {arm: (int(made), int(paid), total / paid if paid else None) for arm, (made, paid, total) in tallies.items()},
        state.relevance(),
        ledger.issued - ledger.expired - ledger.waiting,
        history,
        state.silence.meaning(settings.default_reward),
        ledger.conflicts,
    )


def page_of(found: Inspection, title: str) -> "Page":
    """The same as a page."""
    from sparsebandits.reports.agent_report import agent_page  # spares Matplotlib's import until it is needed

    arms, features = tables(found)
    shown = {"Arms": arms, "Features": features, "The periods in figures": over_time(found)}
    return agent_page(title, ". ".join(headlines(found)) + ".", found.history, leading_arms(found), shown)


def headlines(found: Inspection) -> list[str]:
    """The settings, and the counts."""
    waiting = found.decisions - found.rewarded - found.expired
    counts = (
        f"{found.decisions:,} decisions: {found.rewarded:,} rewarded, {waiting:,} pending, {found.expired:,} expired"
    )
    counts += f"; and {found.warm_start_rows:,} rows of warm start" if found.warm_start_rows else ""
    policy = f"Policy {found.policy}" + "".join(f", {key} {value}" for key, value in found.settings.items())
    lines = [policy, counts, *[_SILENCES[found.silence]] * bool(waiting or found.expired)]
    return lines + [f"{found.conflicts:,} rewards conflicted with earlier ones, and were not learned"] * bool(
        found.conflicts
    )


def tables(found: Inspection) -> tuple[TextTable, TextTable]:
    """The most played arms, and the most relevant features."""
    arms = TextTable("", ["arm", "decisions", "rewards", "mean reward"])
    for arm, (made, paid, mean) in most_played(found).items():
        arms.rows.append([arm_label(arm), f"{made:,}", f"{paid:,}", number(mean)])
    features = TextTable("", ["feature", "relevance"])
    features.rows = [[str(name), f"{r:.2f}"] for name, r in itertools.islice(found.relevance.items(), SHOWN_FEATURES)]
    for table, total in ((arms, len(found.arms)), (features, len(found.relevance))):
        if total > len(table.rows):
            table.rows.append([f"and {total - len(table.rows):,} more", *[""] * (len(table.header) - 1)])
    return arms, features


def most_played(found: Inspection) -> dict[Name | None, tuple[int, int, float | None]]:
    """As many arms as a reader can take in."""
    return dict(sorted(found.arms.items(), key=lambda item: -item[1][0])[:SHOWN_ARMS])


def over_time(found: Inspection) -> TextTable:
    """A row for each period."""
    arms, has_costs = leading_arms(found, _ARMS_OVER_TIME), any(period["mean_cost"] for period in found.history)
    header = ["from (UTC)", "decisions", "mean reward", *["mean cost"] * has_costs]
    table = TextTable("Over time", header + [f"{arm_label(arm)[:24]} %" for arm in arms])
    for period in found.history:
        row = [f"{period['began_at']:%Y-%m-%d %H:%M:%S}", f"{period['decisions']:,}", number(period["mean_reward"])]
        row += [number(period["mean_cost"])] * has_costs
        table.rows.append(row + [f"{100 * period['shares'].get(arm, 0):.0f}" for arm in arms])
    return table


def leading_arms(found: Inspection, most: int | None = None) -> list[Name]:
    """The named arms that were played most over the periods."""
    plays: Counter[Any] = Counter()
    for period in found.history:
        plays.update({arm: share * period["decisions"] for arm, share in period["shares"].items() if arm is not None})
    return [arm for arm, _ in plays.most_common(most)]


def arm_label(arm: Name | None) -> str:
    """An arm as people read it."""
    return "(rows of a matrix)" if arm is None else str(arm)
