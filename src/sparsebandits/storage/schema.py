"""The tables of an agent's database in each format, and reading the agent back from them."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsebandits.core.contexts import Contexts
from sparsebandits.files import notation
from sparsebandits.loop.turns import LoggedReading
from sparsebandits.storage.events import (
    Combined,
    Configured,
    Decided,
    DecidedMany,
    Event,
    HistoryColumns,
    HistoryRow,
    Requested,
    Settled,
    SettledMany,
    Taught,
)
from sparsebandits.storage.situations import note_from, order_from, situation_from

APPLICATION = 0x53424E44  # "SBND"

#: Step n takes format n to the next; a new database is format 0. A snapshot follows the last step, in the
#: same transaction, so no step has to carry over the snapshot or the events.
_STEPS = (
    (
        f"PRAGMA application_id = {APPLICATION}",
        "CREATE TABLE snapshot (state BLOB NOT NULL)",
        "CREATE TABLE events (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, number INTEGER, token TEXT)",
        """CREATE TABLE decisions (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL, made_at REAL NOT NULL, arm NOT NULL,
            position INTEGER NOT NULL, probability REAL NOT NULL, exact INTEGER NOT NULL, probabilities TEXT NOT NULL,
            request TEXT, features_read TEXT, context TEXT, arms TEXT, arm_features TEXT)""",
        """CREATE TABLE rewards (
            number INTEGER PRIMARY KEY, reward REAL, expired INTEGER NOT NULL, settled_at REAL NOT NULL)""",
    ),
    (
        "DROP TABLE snapshot",
        "DROP TABLE events",
        """CREATE TABLE snapshots (
            number INTEGER NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (number, part))""",
        """CREATE TABLE events (
            position INTEGER PRIMARY KEY, kind TEXT NOT NULL, number INTEGER NOT NULL, features TEXT, note BLOB)""",
        """CREATE TABLE requests (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL, made_at REAL, features TEXT,
            progress TEXT, context TEXT, arms TEXT, arm_features TEXT)""",
        "ALTER TABLE decisions ADD COLUMN bought TEXT",
        "ALTER TABLE decisions ADD COLUMN cost REAL",
        "ALTER TABLE decisions ADD COLUMN slot INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE warm_starts (
            number INTEGER PRIMARY KEY, made_at REAL NOT NULL, after_decision INTEGER NOT NULL, kinds TEXT NOT NULL)""",
        """CREATE TABLE warm_start_rows (
            warm_start INTEGER NOT NULL, row INTEGER NOT NULL, arm, reward REAL NOT NULL, context TEXT,
            arm_features TEXT, features_read TEXT, slot INTEGER NOT NULL, PRIMARY KEY (warm_start, row))""",
        """CREATE TABLE replies (
            key BLOB NOT NULL UNIQUE, call BLOB NOT NULL, reply BLOB NOT NULL, made_at REAL NOT NULL)""",
        "CREATE TABLE writer (state TEXT NOT NULL, origin TEXT NOT NULL)",
        "INSERT INTO writer VALUES ('closed', hex(randomblob(8)))",
    ),
    (
        "ALTER TABLE writer ADD COLUMN schema_version INTEGER",
        "ALTER TABLE decisions ADD COLUMN own_id TEXT",
        "ALTER TABLE decisions ADD COLUMN unit TEXT",
        "ALTER TABLE decisions ADD COLUMN offer INTEGER",
        "CREATE TABLE offers (first INTEGER PRIMARY KEY, its_arms TEXT, its_features TEXT)",
    ),
)
FORMAT = len(_STEPS)
#: The offer of a warm start's row, as `decisions.arms` would have it.
OWN_ARM = "CASE WHEN arm IS NOT NULL THEN json_array(arm) END"


def version_of(connection: sqlite3.Connection) -> int:
    """The database's format."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def upgrade(connection: sqlite3.Connection) -> None:
    """Bring the tables to today's format, within the caller's transaction."""
    for step in _STEPS[version_of(connection) :]:
        for statement in step:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def last_snapshot(connection: sqlite3.Connection) -> bytes:
    """The agent as it was last stored whole. Part 0 is written last, and so marks a finished snapshot."""
    finished = "SELECT max(number) FROM snapshots WHERE part = 0"
    query = f"SELECT data FROM snapshots WHERE number = ({finished}) ORDER BY part"
    if version_of(connection) == 1:
        query = "SELECT state FROM snapshot"
    return b"".join(data for (data,) in connection.execute(query))


def events_since(connection: sqlite3.Connection) -> Iterator[Event]:
    """All that has happened since that snapshot, in order."""
    is_first = version_of(connection) == 1
    query = f"SELECT kind, number, {'token, NULL' if is_first else 'features, note'} FROM events ORDER BY position"
    for kind, number, text, note in connection.execute(query).fetchall():
        if kind == "request" and is_first:
            yield Requested(text, None)
        elif kind == "request":
            columns = "id, features, progress, context, arms, arm_features"
            id, features, *order = _row(connection, columns, "requests", number)
            yield Requested(_token(id), _reading(features, note), order_from(*order))
        elif kind == "decide":
            yield _page(connection, number, None if is_first else _reading(text, note))
        elif kind == "warm start":
            yield _warm_start(connection, number, *(note_from(note) or (False, [])))
        elif kind == "decide many":
            yield _batch(connection, number, note_from(note))
        elif kind == "settle many":
            yield SettledMany(*note_from(note))
        elif kind == "combine":
            yield Combined(number, note_from(note))
        elif kind == "configure":
            yield Configured(note_from(note))
        else:
            reward, expired = _row(connection, "reward, expired", "rewards", number)
            yield Settled(number, reward, bool(expired))


def offer_in(connection: sqlite3.Connection) -> str:
    """What selects a decision's arms and their features. A long offer has a row of its own."""
    parts = (("arms", "its_arms"), ("arm_features", "its_features"))
    if version_of(connection) < 3:
        return "arms, arm_features"
    return ", ".join(f"coalesce({own}, (SELECT {shared} FROM offers WHERE first = offer))" for own, shared in parts)


def _page(connection: sqlite3.Connection, last: int, reading: LoggedReading | None) -> Decided:
    """The page that ends with this decision. Its first row holds its input. Format 1 had no `reading` in the event."""
    first = last - (_row(connection, "slot", "decisions", last)[0] if reading else 0)
    columns = f"id, made_at, request, features_read, {'cost' if reading else 0.0}, context, {offer_in(connection)}"
    id, made_at, request, features_read, cost, *parts = _row(connection, columns, "decisions", first)
    positions = [_row(connection, "position", "decisions", number)[0] for number in range(first, last + 1)]
    reading = reading or (request and _reading(features_read, None))
    bought, own_id = _row(
        connection, "bought, own_id" if version_of(connection) > 2 else "NULL, NULL", "decisions", first
    )
    return Decided(
        _token(id),
        made_at,
        positions,
        situation_from(*parts),
        request,
        reading,
        cost,
        bought and json.loads(bought),
        own_id,
    )


def _batch(connection: sqlite3.Connection, first: int, count: int) -> DecidedMany:
    id, made_at, arms = _row(connection, "id, made_at, arms", "decisions", first)
    query = "SELECT context, position, own_id FROM decisions WHERE number BETWEEN ? AND ? ORDER BY number"
    texts, positions, own_ids = zip(*connection.execute(query, (first, first + count - 1)), strict=True)
    if len(texts) < count:
        raise sqlite3.DatabaseError(f"rows of decisions from {first} on are gone")
    contexts = Contexts.of([situation_from(text, None, None).context for text in texts])
    named = None if own_ids[0] is None else list(own_ids)
    return DecidedMany(_token(id), made_at, contexts, json.loads(arms), named, np.array(positions))


def _warm_start(connection: sqlite3.Connection, number: int, as_columns: bool, notations: list[Any]) -> Taught:
    (kinds,) = _row(connection, "kinds", "warm_starts", number)
    query = f"""SELECT context, {OWN_ARM}, arm_features, reward, features_read, slot
        FROM warm_start_rows WHERE warm_start = ? ORDER BY row"""
    rows = [
        HistoryRow(situation_from(*parts), reward, read and json.loads(read), slot)
        for *parts, reward, read, slot in connection.execute(query, (number,))
    ]
    return Taught(
        HistoryColumns.of(rows) if as_columns else rows, dict(json.loads(kinds)), notation.from_lists(notations)
    )


def _row(connection: sqlite3.Connection, columns: str, table: str, number: int) -> Any:
    found = connection.execute(f"SELECT {columns} FROM {table} WHERE number = ?", (number,)).fetchone()
    if found is None:
        raise sqlite3.DatabaseError(f"row {number} of {table} is gone")
    return found


def _reading(features: str | None, note: bytes | None) -> LoggedReading:
    return LoggedReading(None if features is None else json.loads(features), note_from(note))


def request_number(id: str) -> int:
    """The key of a request's row."""
    return int(id.rpartition("-r")[2])


def _token(id: str) -> str:
    return id.rpartition("-")[0]
