"""Entering an agent's decisions in its scorebook, under its hold-out and its sticky arms."""

from collections.abc import Sequence

import numpy as np

from sparsebandits.agent.state import AgentState
from sparsebandits.core.types import Indices, Mask, Matrix, Name
from sparsebandits.loop.turns import Turn, Turns
from sparsebandits.monitoring import contrasts
from sparsebandits.monitoring.assignment import Assignment, Design
from sparsebandits.monitoring.scorebook import RECENT
from sparsebandits.storage.events import Decided, DecidedMany

# Before this many rewards a model's means would only add noise.
_FIRST_REWARDS = 20


def assignment(
    state: AgentState,
    arms: Sequence[Name] | None,
    units: Sequence[str | None] | None,
    count: int,
    now: float,
    ahead: int = 0,
) -> Assignment | None:
    """For so many rows, which come after those `ahead` that are not yet issued. None if the policy's draws stand."""
    design = state.settings.design()
    if not (design.holdout or design.sticky):
        return None
    return Assignment(state.units, design, arms, units, state.ledger.issued + ahead + 1, count, now)


def note_page(state: AgentState, page: Decided, turns: list[Turn]) -> bool:
    """Before the page is issued. Says whether it is held out."""
    book, design, first, arms = state.scorebook, state.settings.design(), state.ledger.issued + 1, page.situation.arms
    key, has_model = state.units.key(page.unit, first), _has_model(state)
    columns, control = book.columns(arms, len(turns[0].probabilities), design)
    terms = control, design.holdout, _floor(design), page.unit is not None and bool(design.holdout or design.sticky)
    for slot, (turn, position) in enumerate(zip(turns, page.positions, strict=True)):
        facts = first + slot, key, state.silence.column_of(None if arms is None else arms[position]), *terms
        if slot:  # all that counts there is whether the page is held out
            book.note((*facts, 0, slot), [contrasts.UNIFORM], [1.0], None)
        else:
            book.note((*facts, position, slot), columns, turn.probabilities, turn.means if has_model else None)
    return bool(design.holds_out(key))


def note_batch(state: AgentState, batch: DecidedMany, turns: Turns, columns: Indices, done: int) -> Mask:
    """The same for the rows of a batch after those that are `done`. `columns` are its arms' in `Silence`."""
    design, first, count = state.settings.design(), state.ledger.issued + 1, len(turns.times)
    units, played = batch.units and batch.units[done : done + count], turns.examples.arms
    keys, (rivals, control) = (
        state.units.keys(units, first, count),
        state.scorebook.columns(batch.arms, len(columns), design),
    )
    terms = control, design.holdout, _floor(design), bool(units and (design.holdout or design.sticky))
    facts = np.column_stack(np.broadcast_arrays(first + np.arange(count), keys, columns[played], *terms)).astype(float)
    state.scorebook.note_many(facts, played, rivals, turns.probabilities, turns.means if _has_model(state) else None)
    return np.asarray(design.holds_out(keys))


def fold(state: AgentState) -> Matrix:
    """Sum up the rows that are old and complete, and give them."""
    kept, done = state.outcomes().parted(state.scorebook.table(), state.ledger.issued - RECENT)
    state.scorebook.fold(kept, done := contrasts.with_fitted(done))
    return done


def _floor(design: Design) -> float:
    return design.explore + design.holdout * (design.baseline is None)


def _has_model(state: AgentState) -> bool:
    return state.silence.reports + state.warmed >= _FIRST_REWARDS
