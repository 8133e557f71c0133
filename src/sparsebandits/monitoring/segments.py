"""Who gets what?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsebandits.core.contexts import Contexts
from sparsebandits.core.types import Matrix, Name
from sparsebandits.monitoring import contrasts
from sparsebandits.monitoring.contrasts import ARM, KEY, NUMBER
from sparsebandits.monitoring.lift import rival_name
from sparsebandits.monitoring.sums import BUCKETS, Sums
from sparsebandits.trees.askable import askables
from sparsebandits.trees.rules import rules_for

if TYPE_CHECKING:
    import polars as pl

FEWEST_DECISIONS = 200
_EVERYBODY = "everybody"
# One unit in so many serves to find the segments. They are measured on the others.
_FINDING = 3
_NEARLY_ALL = 0.9


class Segment(NamedTuple):
    """The `share` of the decisions that meet a `rule`. The share `given` of those got its commonest `arm`."""

    rule: str
    share: float
    arm: Name | None
    given: float
    lift: float
    low: float
    high: float


def segments_in(
    table: Matrix, contexts: Contexts, mature: Matrix, arms: Sequence[Name | None], rival: int | None
) -> list[Segment]:
    """From recent rows with their contexts, and the rows that have outcomes. With no `rival` there are no lifts."""
    played, is_own = table[:, ARM].astype(np.intp), ~contrasts.is_held_out(table)
    if len(table) < FEWEST_DECISIONS or not is_own.any():
        return []
    is_finding = table[:, KEY] // BUCKETS % _FINDING == 0
    marks = np.eye(len(arms))[played]
    columns = [part for item in contexts.columns.items() for part in askables(*item)]
    # The lower slots of a page follow its first, and have its key.
    owners = np.maximum(table[:, NUMBER].searchsorted(mature[:, NUMBER], "right") - 1, 0)
    is_measured = (mature[:, KEY] == table[owners, KEY]) & (mature[:, NUMBER] >= table[0, NUMBER]) & ~is_finding[owners]
    rules, found = rules_for(columns, marks, np.flatnonzero(is_finding & is_own)), []
    for rule, is_in in rules:
        counts = np.bincount(played[is_in & is_own])
        measured = mature[is_measured & is_in[owners]]
        lift = (Sums.none() if rival is None else Sums.of(measured)).lift(rival or 0, among=len(rules))
        words, given = " and ".join(rule) or _EVERYBODY, float(counts.max() / counts.sum())
        found.append(Segment(words, float(is_in.mean()), arms[int(counts.argmax())], given, *lift))
    return sorted(found, key=lambda segment: -segment.share)


def sentence_of(segments: Sequence[Segment], decisions: int) -> str:
    """The same in one sentence."""
    if not segments:
        more = FEWEST_DECISIONS - decisions if decisions < FEWEST_DECISIONS else FEWEST_DECISIONS
        return f"Too early to tell who gets what: that takes about {more} more decisions."
    if all(segment.arm is None for segment in segments):
        return "There is no telling who gets which arm, since the arms have no names or are too many."
    if len(segments) == 1:
        opening = (
            "Nearly everybody gets"
            if segments[0].given >= _NEARLY_ALL
            else "No simple rule says who gets what; the commonest arm is"
        )
        return f"{opening} {_gift(segments[0])}."
    parts = [f"where {segment.rule}, it mostly gives {_gift(segment)}" for segment in segments[:3]]
    rest = f"; and {sum(own.share for own in segments[3:]):.0%} are in smaller groups" if len(segments) > 3 else ""
    return "W" + "; ".join(parts)[1:] + rest + "."


def _gift(segment: Segment) -> str:
    return f"{'other arms' if segment.arm is None else rival_name(segment.arm)} ({segment.given:.0%} of the time)"


def as_frame(segments: Sequence[Segment]) -> "pl.DataFrame":
    """Arms are text unless all are numbers."""
    import polars as pl

    is_numbered = bool(segments) and not any(isinstance(segment.arm, str) for segment in segments)
    types = dict.fromkeys(Segment._fields, pl.Float64()) | {
        "rule": pl.String,
        "arm": pl.Int64 if is_numbered else pl.String,
    }
    return pl.DataFrame(
        [pl.Series(name, [getattr(own, name) for own in segments], kind, strict=False) for name, kind in types.items()]
    )
