"""Deleting one unit's rows from a database."""

import json
import sqlite3

from sparsebandits.storage.schema import request_number

_NUMBERS = "SELECT number FROM decisions WHERE unit = ?"


def numbers_of(connection: sqlite3.Connection, unit: str) -> list[int]:
    """The decisions that were made for it."""
    return [number for (number,) in connection.execute(_NUMBERS, (unit,))]


def time_of_latest(connection: sqlite3.Connection, count: int) -> float:
    """When the first of the latest so many decisions was made."""
    query = "SELECT min(made_at) FROM (SELECT made_at FROM decisions ORDER BY number DESC LIMIT ?)"
    return connection.execute(query, (count,)).fetchone()[0] or 0.0


def delete(connection: sqlite3.Connection, unit: str) -> None:
    """Its decisions, with their rewards and every step of their requests; and replies that repeat its ids."""
    query = "SELECT request FROM decisions WHERE unit = ? AND request IS NOT NULL"
    for (last,) in connection.execute(query, (unit,)).fetchall():
        found = connection.execute("SELECT progress FROM requests WHERE number = ?", (request_number(last),)).fetchone()
        steps = [last, *(json.loads(found[0])["earlier"] if found and found[0] else ())]
        connection.executemany("DELETE FROM requests WHERE number = ?", [(request_number(id),) for id in steps])
    query = "SELECT json_quote(own_id) FROM decisions WHERE unit = ? AND own_id IS NOT NULL"
    own_ids = connection.execute(query, (unit,)).fetchall()
    connection.executemany("DELETE FROM replies WHERE instr(reply, CAST(? AS BLOB))", own_ids)
    for table in ("rewards", "revisions", "decisions"):
        connection.execute(f"DELETE FROM {table} WHERE number IN ({_NUMBERS})", (unit,))
