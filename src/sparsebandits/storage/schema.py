"""The tables of an agent's database in each format."""

import sqlite3
from typing import Any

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
        "ALTER TABLE decisions ADD COLUMN held_out INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE scores (part INTEGER PRIMARY KEY AUTOINCREMENT, first INTEGER NOT NULL, last INTEGER NOT NULL,
            width INTEGER NOT NULL, data BLOB NOT NULL)""",
        "ALTER TABLE decisions ADD COLUMN offered TEXT",
        "ALTER TABLE decisions ADD COLUMN offer INTEGER",
        "CREATE TABLE offers (first INTEGER PRIMARY KEY, its_arms TEXT, its_features TEXT)",
        "ALTER TABLE rewards ADD COLUMN retracted INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE revisions (number INTEGER NOT NULL, kind TEXT NOT NULL, reward REAL, expired INTEGER NOT NULL,
            made_at REAL NOT NULL)""",
        "CREATE INDEX revisions_by_number ON revisions (number)",
    ),
)
FORMAT = len(_STEPS)
_BEFORE_3 = """offers (first, its_arms, its_features) AS (SELECT 0, NULL, NULL WHERE 0),
    revisions (rowid, number, kind, reward, expired) AS (SELECT 0, 0, 0, 0, 0 WHERE 0),
    rewards AS (SELECT *, 0 retracted FROM main.rewards)"""
_DECISIONS_3 = "NULL own_id, NULL unit, 0 held_out, NULL offered, NULL offer"
#: A reader leaves a database as it is, so it sees an earlier format through these.
_AS_TODAY = {
    1: f"""WITH {_BEFORE_3},
        decisions AS (
            SELECT *, NULL bought, NULL cost, 0 slot, {_DECISIONS_3} FROM main.decisions),
        snapshots (number, part, data) AS (SELECT 1, 0, state FROM snapshot),
        events (position, kind, number, features, note) AS (
            SELECT position, 'bare ' || kind, number, token, NULL FROM main.events),
        warm_starts (number, made_at) AS (SELECT 0, 0 WHERE 0),
        warm_start_rows (warm_start, row, arm, reward, context, arm_features, features_read, slot) AS (
            SELECT 0, 0, 0, 0, 0, 0, 0, 0 WHERE 0) """,
    2: f"WITH {_BEFORE_3}, decisions AS (SELECT *, {_DECISIONS_3} FROM main.decisions) ",
}
#: A decision's arms and their features. A long offer has a row of its own.
OFFER = """coalesce(arms, (SELECT its_arms FROM offers WHERE first = offer)),
    coalesce(arm_features, (SELECT its_features FROM offers WHERE first = offer))"""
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


def select(connection: sqlite3.Connection, query: str, parameters: tuple[Any, ...] = ()) -> sqlite3.Cursor:
    """A query on today's tables, in a database of any format."""
    return connection.execute(_AS_TODAY.get(version_of(connection), "") + query, parameters)


def request_number(id: str) -> int:
    """The key of a request's row."""
    return int(id.rpartition("-r")[2])
