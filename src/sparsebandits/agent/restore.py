"""An agent's state, back from a saved file or a database."""

import sqlite3
from pathlib import Path

from sparsebandits.agent import ledger_entries, paying, requesting, scoring, settling
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.timeline import Timeline
from sparsebandits.agent.usual_values import SAMPLE, UsualValues
from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.loop import many
from sparsebandits.loop.turns import UNASKED, positions_in
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import archive, database, replay, schema
from sparsebandits.storage.events import (
    Billed,
    Combined,
    Configured,
    Conflicted,
    Decided,
    DecidedMany,
    Event,
    Folded,
    Planned,
    Requested,
    Reviewed,
    Revised,
    Settled,
    SettledMany,
    Taught,
)
from sparsebandits.storage.history import decisions_in


def read_state(path: Path) -> AgentState:
    """The state in a saved agent."""
    try:
        limits.at_most(f"bytes in {path}", path.stat().st_size, limits.FILE_BYTES)
        return _unpacked(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def replayed(connection: sqlite3.Connection, path: Path) -> AgentState:
    """A database's last snapshot, brought up to date by the events since."""
    with database.explained(path), one_thread:
        state = _unpacked(replay.last_snapshot(connection), path)
        for event in replay.events_since(connection):
            _apply(state, event)
        if schema.version_of(connection) == 1:
            _recall(state, connection)
    return state


def _recall(state: AgentState, connection: sqlite3.Connection) -> None:
    """Format 1 kept no timeline and no usual values, but its log gives both."""
    state.timeline, state.usual = Timeline(), UsualValues()
    for number, entry in enumerate(decisions_in(connection), 1):
        state.timeline.note_decision(entry.made_at or 0.0, entry.arm(), 0.0)
        if entry.reward is not None:
            state.timeline.note_reward(number, entry.reward)
        if number > state.ledger.issued - SAMPLE:
            state.usual.note(entry.offered()[0])


def _unpacked(data: bytes, path: Path) -> AgentState:
    try:
        state = archive.unpack(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(state, AgentState):
        raise InputError(f"{path} does not hold an agent.")
    return state


def _apply(state: AgentState, event: Event) -> None:
    """Take again a step that was logged."""
    match event:
        case Requested(token, reading, order):
            requesting.enter(state, token, requesting.reading_for(state, order, reading), order)
        case Decided(_, now, positions, situation, request, logged, cost):
            asked, arms = state.requests[request] if request else UNASKED, situation.arms
            rule, charges = scoring.assignment(state, arms, [event.unit], 1, now), paying.charges(state, arms)
            turns = state.loop.fill_page(situation, asked, positions, logged, rule, charges)
            paying.pay(state, arms, positions, cost, now)
            ledger_entries.issue(state, event, turns)
        case Planned():
            paying.plan(state, event)
        case Billed():
            paying.bill(state, event)
        case Combined():
            settling.combine(state, event)
        case DecidedMany(_, now, contexts, arms, _, units, played):
            rule = scoring.assignment(state, arms, units, len(contexts), now)
            parts = many.decide_many(state.loop, contexts, arms, played, rule, paying.charges(state, arms))
            paying.pay(state, arms, positions_in(parts), None, now)
            ledger_entries.issue_many(state, event, parts)
        case SettledMany():
            settling.settle_many(state, event)
        case Settled():
            settling.settle(state, event)
        case Reviewed():
            settling.review(state, event)
        case Revised():
            settling.revise(state, event)
        case Conflicted(count):
            state.ledger.note_conflicts(count)
        case Folded():
            scoring.fold(state)
        case Taught():
            ledger_entries.teach(state, event)
        case Configured(changes):
            state.reconfigure(changes)
