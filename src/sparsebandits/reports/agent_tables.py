"""An inspection in sentences and tables, for a terminal and for a page."""

import decimal
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sparsebandits.core.errors import printable
from sparsebandits.core.types import Name
from sparsebandits.core.wording import money, number
from sparsebandits.monitoring.findings import is_alarming
from sparsebandits.monitoring.lift import rival_name
from sparsebandits.monitoring.segments import sentence_of
from sparsebandits.reports.text_table import TextTable

if TYPE_CHECKING:
    from sparsebandits.reports.inspection import Inspection

SHOWN_FEATURES, SHOWN_ARMS, _ARMS_OVER_TIME, _HEADING = 15, 50, 4, 24
# The agent's mean in two comparisons is the same if it differs by less than this share of the interval.
_SAME = 0.1
_SILENCES = {
    "zero": "A decision that stays silent counts as 0",
    "default reward": "A decision that stays silent earns the default reward",
    "unknown": "A decision that stays silent is not learned, since its outcome is unknown",
    "undecided": "Too few rewards have come to tell what silence means",
}


def as_text(found: "Inspection") -> str:
    """All of it, in the order of the page."""
    blocks: list[Any] = [[*answers(found), *(finding.message for finding in found.health[1:])]]
    blocks += [rivals(found), segments(found), [spending(found)], purchases(found)]
    blocks += [headlines(found), arms(found), features(found), over_time(found)]
    blocks.append(["Oldest pending: " + ", ".join(found.pending[:5])] * bool(found.pending))
    texts = ("\n".join(map(printable, b)) if isinstance(b, list) else str(b) if b.rows else "" for b in blocks)
    return "\n\n".join(filter(None, texts))


def answers(found: "Inspection") -> list[str]:
    """Does it pay, who gets what, and is it healthy?"""
    state = "It needs attention." if is_alarming(found.health) else "It is healthy."
    health = f"{state} {found.health[0].message}" if found.health else "It is healthy: nothing is amiss."
    if not found.decisions:
        first = "Too early to tell whether the agent pays, or who gets what: it has made no decision yet."
        rest = "" if found.settings.get("holdout") else " To measure its lift soonest, set `holdout`, such as 0.1."
        return [first, f"Call `decide` for an arm, and then `reward` with that decision's id.{rest}", health]
    return [found.lift.message, sentence_of(found.segments, found.decisions), health]


def rivals(found: "Inspection") -> TextTable:
    """What each arm would earn if everybody got it, beside the agent."""
    header = ["if everybody got", "mean reward", "the agent's lift (95% interval)"]
    table = TextTable("One arm for everybody", header, words=(0, 2))
    known = [lift for lift in found.lifts if math.isfinite(lift.low)]
    if not known:
        return table
    own = found.lift if found.lift in known else known[0]
    table.rows.append(["the agent's choice", number(own.reward), ""])
    for lift in sorted(known, key=lambda lift: lift.value):
        name = "a random arm" if lift.against is None else str(lift.against)
        name += " (past a limit)" * ("would pass a limit" in lift.message)
        if abs(lift.reward - own.reward) > _SAME * (lift.high - lift.low) > 0:  # as in a page's first slot
            name += f" (in {lift.decisions:,} decisions, where the agent earned {number(lift.reward)})"
        table.rows.append([name, number(lift.reward - lift.value), _lift_cell(lift.value, lift.low, lift.high)])
    early = [lift.against for lift in found.lifts if lift not in known and lift.decisions > own.decisions / 10]
    table.rows += [["a random arm" if arm is None else str(arm), "too early", ""] for arm in early]
    return table


def segments(found: "Inspection") -> TextTable:
    """Each group, with its arm and its lift."""
    table = TextTable("Who gets what", ["who", "share", "mostly gets", "lift (95% interval)"], words=(0, 2, 3))
    for own in found.segments if any(own.arm is not None for own in found.segments) else ():
        gift = f"{'other arms' if own.arm is None else own.arm} ({own.given:.0%})"
        table.rows.append([own.rule, f"{own.share:.0%}", gift, _lift_cell(own.lift, own.low, own.high)])
    return table


def _lift_cell(value: float, low: float, high: float) -> str:
    return f"{number(value, 2)} ({number(low, 2)} to {number(high, 2)})" if math.isfinite(low) else "not known"


def spending(found: "Inspection") -> str:
    """What has been spent, under which limits, and what is left of the reward. It is empty where nothing costs."""
    settings, purse, mean = found.settings, found.spending, found.spent / max(found.decisions, 1)
    what = " and ".join(["features"] * bool(found.purchases) + ["arms"] * ("arm_costs" in settings)).capitalize()
    parts = [f"{what} have cost {money(found.spent)} in all, or {money(mean)} a decision."] * bool(what)
    if math.isfinite(purse.allowed):
        when = "In this period" if "spend_period" in settings else "So far"
        parts.append(f"{when} it has spent {money(purse.spent)} of the {money(purse.allowed)} that it may.")
        parts.append(f"It buys what brings a reward of at least {number(purse.reward_per_cost, 2)} a unit of money.")
    caps: Any = settings.get("caps")
    parts += [
        f"{rival_name(arm)} has had {share:.1%} of the decisions, under a cap of {100 * caps[arm]:g}%."
        for arm, share in purse.shares.items()
    ]
    known = [(count, count * reward) for _, count, reward in found.arms.values() if reward is not None]
    if what and known and isinstance(rate := settings.get("reward_per_cost"), float):
        earned = sum(total for _, total in known) / sum(count for count, _ in known)
        whose = "With the hold-out, the" if settings.get("holdout") else "The"
        parts.append(f"{whose} mean reward is {number(earned)}, and the net reward {number(earned - rate * mean)}.")
    return " ".join(parts)


def purchases(found: "Inspection") -> TextTable:
    """The features that were bought most."""
    counts = Counter(found.purchases).most_common(SHOWN_FEATURES)
    rows = [[str(name), f"{count:,}", f"{count / found.decisions:.0%}"] for name, count in counts]
    return _with_rest(TextTable("Spending", ["feature", "times bought", "of decisions"], rows), len(found.purchases))


def headlines(found: "Inspection") -> list[str]:
    """The settings, and the counts."""
    waiting = found.decisions - found.rewarded - found.expired
    counts = (
        f"{found.decisions:,} decisions: {found.rewarded:,} rewarded, {waiting:,} pending, {found.expired:,} expired"
    )
    counts += f"; and {found.warm_start_rows:,} rows of warm start" if found.warm_start_rows else ""
    shown = (
        f"{decimal.Decimal(f'{value:.10g}'):,f}" if type(value) in (int, float) else value
        for value in found.settings.values()
    )
    policy = f"Policy {found.policy}" + "".join(
        f", {key} {value}" for key, value in zip(found.settings, shown, strict=True)
    )
    lines = [policy, counts, *[_SILENCES[found.silence]] * bool(waiting or found.expired)]
    conflicts = f"{found.conflicts:,} rewards conflicted with earlier ones, and were not learned"
    return lines + [conflicts] * bool(found.conflicts)


def arms(found: "Inspection") -> TextTable:
    """The most played. Their mean rewards are of different people, and would be taken for a comparison."""
    table = TextTable("Arms", ["arm", "decisions", "share"])
    for arm, (made, _, _) in most_played(found).items():
        table.rows.append([arm_label(arm), f"{made:,}", f"{made / max(found.decisions, 1):.0%}"])
    return _with_rest(table, len(found.arms))


def features(found: "Inspection") -> TextTable:
    """The most relevant."""
    rows = [[str(name), f"{value:.2f}"] for name, value in itertools.islice(found.relevance.items(), SHOWN_FEATURES)]
    return _with_rest(TextTable("Features", ["feature", "relevance"], rows), len(found.relevance))


def _with_rest(table: TextTable, total: int) -> TextTable:
    if total > len(table.rows):
        table.rows.append([f"and {total - len(table.rows):,} more", *[""] * (len(table.header) - 1)])
    return table


def most_played(found: "Inspection") -> dict[Name | None, tuple[int, int, float | None]]:
    """As many arms as a reader can take in."""
    return dict(sorted(found.arms.items(), key=lambda item: -item[1][0])[:SHOWN_ARMS])


def over_time(found: "Inspection") -> TextTable:
    """A row for each period."""
    shown, has_costs = leading_arms(found, _ARMS_OVER_TIME), bool(found.spent)
    header = ["from (UTC)", "decisions", "mean reward", *["mean cost"] * has_costs]
    table = TextTable("Over time", header + [f"{name} %" for name in _told_apart([str(arm) for arm in shown])])
    for period in found.history:
        row = [f"{period['began_at']:%Y-%m-%d %H:%M:%S}", f"{period['decisions']:,}", number(period["mean_reward"])]
        row += [money(period["mean_cost"])] * has_costs
        table.rows.append(row + [f"{100 * period['shares'].get(arm, 0):.0f}" for arm in shown])
    return table


def _told_apart(names: Sequence[str]) -> list[str]:
    """Each long name, cut to the place where it differs from the one that is most like it."""
    found = []
    for name in names:
        shared = max((_shared(name, other) for other in names if other != name), default=0)
        start = 0 if shared < _HEADING else max(min(shared - _HEADING // 2, len(name) - _HEADING), 0)
        found.append("…" * (start > 0) + name[start : start + _HEADING] + "…" * (start + _HEADING < len(name)))
    return found


def _shared(first: str, second: str) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, first, second))))


def leading_arms(found: "Inspection", most: int) -> list[Name]:
    """The named arms that were played most over the periods."""
    plays: Counter[Any] = Counter()
    for period in found.history:
        plays.update({arm: share * period["decisions"] for arm, share in period["shares"].items() if arm is not None})
    return [arm for arm, _ in plays.most_common(most)]


def arm_label(arm: Name | None) -> str:
    """An arm as people read it."""
    return "(rows of a matrix)" if arm is None else str(arm)
