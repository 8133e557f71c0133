"""Dropping what is old from a database, a few rows at a time."""

import sqlite3
from collections.abc import Iterable, Iterator

from sparsebandits.core import limits
from sparsebandits.storage.schema import request_number

_ROWS_A_STEP = 500
_PAGES_A_STEP = 500
# A row spills out of its page unless it is 35 bytes shorter, and its header takes 4 more and one for each column.
_BLANK_ROWS, _PAGE_OVERHEAD = 8, 39

#: For each table, the rows from :start to :end that may go. Whatever replay still needs stays. A page of decisions
#: goes whole, and a reward goes after its decision, which may have been dropped while it waited.
_OLD = {
    "decisions": f"""number < :end + {limits.SLOTS} AND number - slot >= :start AND number - slot < :end
        AND made_at < :before AND number - slot NOT IN (
            SELECT number - slot FROM events JOIN decisions USING (number) WHERE kind IN ('decide', 'decide too'))
        AND number < coalesce((SELECT min(number) FROM events WHERE kind = 'decide many'), number + 1)""",
    "rewards": """number < :end AND NOT EXISTS (SELECT 1 FROM decisions WHERE number = rewards.number)
        AND number NOT IN (SELECT number FROM events WHERE kind IN ('reward', 'expire'))""",
    "revisions": """rowid < :end AND NOT EXISTS (SELECT 1 FROM rewards WHERE number = revisions.number)
        AND NOT EXISTS (SELECT 1 FROM decisions WHERE number = revisions.number)""",
    "scores": "part < :end AND last < coalesce((SELECT min(number) FROM decisions), last + 1)",
    "offers": """first < :end AND NOT EXISTS (SELECT 1 FROM decisions WHERE offer = first AND number >= first
        AND number < coalesce((SELECT min(first) FROM offers AS later WHERE later.first > offers.first), 1e18))""",
    "requests": """number < :end AND coalesce(made_at, 0) < :before
        AND number NOT IN (SELECT number FROM events WHERE kind = 'request')""",
    "warm_start_rows": """rowid < :end AND warm_start IN (SELECT number FROM warm_starts WHERE made_at < :before
        EXCEPT SELECT number FROM events WHERE kind = 'warm start')""",
}


def dropping(connection: sqlite3.Connection, before: float) -> Iterator[int]:
    """Each step gives the number of decisions that it dropped."""
    for table, is_old in _OLD.items():
        last, end = connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0, 0
        following = f"SELECT min(rowid) FROM {table} WHERE rowid BETWEEN ? AND ?"
        while (start := connection.execute(following, (end, last)).fetchone()[0]) is not None:
            end = start + _ROWS_A_STEP
            bounds = {"start": start, "end": end, "before": before}
            count = connection.execute(f"DELETE FROM {table} WHERE rowid >= :start AND {is_old}", bounds).rowcount
            yield count if table == "decisions" else 0
    for table in (*_OLD.keys() - {"revisions", "scores"}, "snapshots"):
        _overwrite_first_pages(connection, table)
    for _ in range(0, connection.execute("PRAGMA freelist_count").fetchone()[0], _PAGES_A_STEP):
        for _ in range(_PAGES_A_STEP):  # Python's driver frees only one page for each statement
            connection.execute("PRAGMA incremental_vacuum(1)")
        yield 0


def _overwrite_first_pages(connection: sqlite3.Connection, table: str) -> None:
    """Write over the copies of dropped rows that `secure_delete` misses.

    As a table's first rows go, SQLite shifts the next ones among its first three pages, and leaves their old bytes in
    those pages' unused space. Blank rows of a page each, put in front and taken out again, cover all of that space.
    VACUUM would do so too, but holds up every call while it rewrites the whole log.
    """
    columns = {name: is_key for _, name, *_, is_key in connection.execute(f"PRAGMA table_info({table})")}
    size = connection.execute("PRAGMA page_size").fetchone()[0] - _PAGE_OVERHEAD - len(columns)
    values = ["?1" if is_key else "x''" for is_key in columns.values()]
    insert = f"INSERT INTO {table} (rowid, {', '.join(columns)}) VALUES (?1, {', '.join(values[:-1])}, zeroblob(?2))"
    connection.executemany(insert, [(-number, size) for number in range(1, _BLANK_ROWS + 1)])
    connection.execute(f"DELETE FROM {table} WHERE rowid < 0")


def old_requests(connection: sqlite3.Connection, ids: Iterable[str], before: float) -> list[str]:
    """Those of these requests that were made before a moment, and are still logged."""
    query = "SELECT 1 FROM requests WHERE number = ? AND coalesce(made_at, 0) < ?"
    return [id for id in ids if connection.execute(query, (request_number(id), before)).fetchone()]
