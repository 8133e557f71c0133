"""Reading an agent back from its database: the last snapshot, and the events since."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsebandits.core.contexts import Contexts
from sparsebandits.files import notation
from sparsebandits.loop.turns import LoggedReading
from sparsebandits.storage.events import (
    Billed,
    Combined,
    Configured,
    Conflicted,
    Decided,
    DecidedMany,
    Event,
    Folded,
    HistoryColumns,
    HistoryRow,
    Planned,
    Requested,
    Reviewed,
    Revised,
    Settled,
    SettledMany,
    Tab,
    Taught,
)
from sparsebandits.storage.schema import OFFER, OWN_ARM, select
from sparsebandits.storage.situations import note_from, order_from, situation_from


def last_snapshot(connection: sqlite3.Connection) -> bytes:
    """The agent as it was last stored whole. Part 0 is written last, and so marks a finished snapshot."""
    finished = "SELECT max(number) FROM snapshots WHERE part = 0"
    query = f"SELECT data FROM snapshots WHERE number = ({finished}) ORDER BY part"
    return b"".join(data for (data,) in select(connection, query))


def events_since(connection: sqlite3.Connection) -> Iterator[Event]:
    """All that has happened since that snapshot, in order. One that is "bare" did not log what was read."""
    query = "SELECT kind, number, features, note FROM events ORDER BY position"
    for kind, number, text, note in select(connection, query).fetchall():
        match kind:
            case "bare request":
                yield Requested(text, None)
            case "request":
                columns = "id, features, progress, context, arms, arm_features"
                id, features, *order = _row(connection, columns, "requests", number)
                yield Requested(_token(id), _reading(features, note), order_from(*order))
            case "decide" | "decide too" | "bare decide":
                page = _page(connection, number, None if kind == "bare decide" else _reading(text, note))
                yield page._replace(is_same_call=kind == "decide too")
            case "warm start":
                yield _warm_start(connection, number, *(note_from(note) or (False, [])))
            case "decide many":
                yield _batch(connection, number, *note_from(note))
            case "settle many":
                yield SettledMany(*note_from(note))
            case "combine":
                yield Combined(number, note_from(note))
            case "combine at":
                yield Combined(number, *note_from(note))
            case "review":
                yield Reviewed(*note_from(note))
            case "revise":
                yield Revised(*note_from(note))
            case "plan":
                yield Planned(*note_from(note))
            case "bill":
                request, before, after, time = note_from(note)
                yield Billed(request, before and Tab(*before), after and Tab(*after), time)
            case "fold":
                yield Folded()
            case "conflict":
                yield Conflicted(number)
            case "configure":
                yield Configured(note_from(note))
            case _:
                yield _settled(connection, number)


def _settled(connection: sqlite3.Connection, number: int) -> Settled:
    """As it was before any correction, which is a later event."""
    *now, time = _row(connection, "reward, expired, settled_at", "rewards", number)
    query = "SELECT reward, expired FROM revisions WHERE number = ? AND kind = 'corrected' ORDER BY rowid"
    reward, expired = select(connection, query, (number,)).fetchone() or now
    return Settled(number, reward, bool(expired), time)


def _page(connection: sqlite3.Connection, last: int, reading: LoggedReading | None) -> Decided:
    """The page that ends with this decision. Its first row holds its input."""
    first = last - _row(connection, "slot", "decisions", last)[0]
    columns = f"id, made_at, request, features_read, cost, bought, own_id, unit, offered, context, {OFFER}"
    id, made_at, request, features_read, cost, bought, own_id, unit, offered, *parts = _row(
        connection, columns, "decisions", first
    )
    positions = [_row(connection, "position", "decisions", number)[0] for number in range(first, last + 1)]
    reading, bought = reading or (request and _reading(features_read, None)), bought and json.loads(bought)
    situation = situation_from(*parts)
    page = Decided(_token(id), made_at, positions, situation, request, reading, cost or 0.0, bought, own_id)
    return page._replace(unit=unit, offered=offered and json.loads(offered))


def _batch(connection: sqlite3.Connection, first: int, count: int, is_same_call: bool) -> DecidedMany:
    id, made_at, arms, offered = _row(connection, "id, made_at, arms, offered", "decisions", first)
    query = "SELECT context, position, own_id, unit FROM decisions WHERE number BETWEEN ? AND ? ORDER BY number"
    texts, positions, own_ids, units = zip(*select(connection, query, (first, first + count - 1)), strict=True)
    if len(texts) < count:
        raise sqlite3.DatabaseError(f"rows of decisions from {first} on are gone")
    contexts = Contexts.of([situation_from(text, None, None).context for text in texts])
    named, whose = (None if labels[0] is None else list(labels) for labels in (own_ids, units))
    batch = DecidedMany(_token(id), made_at, contexts, json.loads(arms), named, whose, np.array(positions))
    return batch._replace(is_same_call=is_same_call, offered=offered and json.loads(offered))


def _warm_start(connection: sqlite3.Connection, number: int, as_columns: bool, notations: list[Any]) -> Taught:
    (kinds,) = _row(connection, "kinds", "warm_starts", number)
    query = f"""SELECT context, {OWN_ARM}, arm_features, reward, features_read, slot
        FROM warm_start_rows WHERE warm_start = ? ORDER BY row"""
    rows = [
        HistoryRow(situation_from(*parts), reward, read and json.loads(read), slot)
        for *parts, reward, read, slot in select(connection, query, (number,))
    ]
    return Taught(
        HistoryColumns.of(rows) if as_columns else rows, dict(json.loads(kinds)), notation.from_lists(notations)
    )


def _row(connection: sqlite3.Connection, columns: str, table: str, number: int) -> Any:
    found = select(connection, f"SELECT {columns} FROM {table} WHERE number = ?", (number,)).fetchone()
    if found is None:
        raise sqlite3.DatabaseError(f"row {number} of {table} is gone")
    return found


def _reading(features: str | None, note: bytes | None) -> LoggedReading:
    return LoggedReading(None if features is None else json.loads(features), note_from(note))


def _token(id: str) -> str:
    return id.rpartition("-")[0]
