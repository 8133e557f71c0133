"""Dropping what is old and settled from a database, a few rows at a time."""

import sqlite3
from collections.abc import Container, Iterator

from sparsebandits.core import limits

_ROWS_A_STEP = 500
_PAGES_A_STEP = 500


def dropping(connection: sqlite3.Connection, before: float, open_requests: Container[str]) -> Iterator[int]:
    """Each step gives the decisions that it dropped. Whatever replay still needs stays, and a page goes whole."""
    connection.execute("PRAGMA secure_delete = ON")
    for table in ("decisions", "requests", "warm_start_rows"):
        start = connection.execute(f"SELECT min(rowid) FROM {table}").fetchone()[0] or 0
        last = connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or -1
        while start <= last:
            end = start + _ROWS_A_STEP
            if table == "decisions":
                yield _decisions(connection, start, end, before)
            else:
                query = _OLD_REQUESTS if table == "requests" else _OLD_WARM_START_ROWS
                rows = connection.execute(query, (start, end, before)).fetchall()
                closed = [(row,) for row, id in rows if id not in open_requests]
                connection.executemany(f"DELETE FROM {table} WHERE rowid = ?", closed)
                yield 0
            start = connection.execute(f"SELECT min(rowid) FROM {table} WHERE rowid >= ?", (end,)).fetchone()[0]
            start = last + 1 if start is None else start
    for _ in range(0, connection.execute("PRAGMA freelist_count").fetchone()[0], _PAGES_A_STEP):
        for _ in range(_PAGES_A_STEP):  # Python's driver frees only one page for each statement
            connection.execute("PRAGMA incremental_vacuum(1)")
        yield 0


_OLD_REQUESTS = """SELECT number, id FROM requests WHERE number >= ? AND number < ? AND coalesce(made_at, 0) < ?
    AND number NOT IN (SELECT number FROM events WHERE kind = 'request')"""
_OLD_WARM_START_ROWS = """SELECT rowid, NULL FROM warm_start_rows WHERE rowid >= ? AND rowid < ? AND warm_start IN (
    SELECT number FROM warm_starts WHERE made_at < ? EXCEPT SELECT number FROM events WHERE kind = 'warm start')"""
_OLD_PAGES = """SELECT min(number), max(number) FROM decisions LEFT JOIN rewards USING (number)
    WHERE number >= ?1 AND number < ?2 + ?4 AND number - slot >= ?1 AND number - slot < ?2 AND made_at < ?3
    GROUP BY number - slot HAVING count(settled_at) = count(*)
    AND NOT max(number IN (SELECT number FROM events WHERE kind IN ('decide', 'reward', 'expire')))"""


def _decisions(connection: sqlite3.Connection, start: int, end: int, before: float) -> int:
    pages = connection.execute(_OLD_PAGES, (start, end, before, limits.SLOTS)).fetchall()
    for table in ("decisions", "rewards"):
        connection.executemany(f"DELETE FROM {table} WHERE number BETWEEN ? AND ?", pages)
    return sum(last - first + 1 for first, last in pages)
