"""The SQLite file of a durable agent, and reading it. See docs/formats.md."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sparsebandits.agent import archive, wire
from sparsebandits.agent.mind import Mind
from sparsebandits.core import limits
from sparsebandits.core.errors import InputError

FORMAT = 1
APPLICATION = 0x53424E44  # "SBND"
SCHEMA = (
    "CREATE TABLE snapshot (state BLOB NOT NULL)",
    "CREATE TABLE events (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, number INTEGER, token TEXT)",
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL, made_at REAL NOT NULL, arm NOT NULL,
        position INTEGER NOT NULL, probability REAL NOT NULL, exact INTEGER NOT NULL, probabilities TEXT NOT NULL,
        request TEXT, features_read TEXT, context TEXT, arms TEXT, arm_features TEXT)""",
    """CREATE TABLE rewards (
        number INTEGER PRIMARY KEY, reward REAL, expired INTEGER NOT NULL, settled_at REAL NOT NULL)""",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_REPLAY = """
    SELECT kind, token, events.number, made_at, decisions.position, request, context, arms, arm_features, reward
    FROM events LEFT JOIN decisions ON kind = 'decide' AND decisions.number = events.number
    LEFT JOIN rewards ON kind = 'reward' AND rewards.number = events.number ORDER BY events.position"""


def is_database(path: Path) -> bool:
    """Whether the file is SQLite, asked of SQLite.

    Opening and closing the file ourselves would drop the locks that this process holds on it.
    """
    try:
        if not path.stat().st_size:
            return False
        with contextlib.closing(_read_only(path)) as connection:
            connection.execute("PRAGMA schema_version")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except sqlite3.Error as error:
        return error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_IOERR_READ") and path.is_file()
    return True


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None)


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ours: a bad file is the user's input, a failing disk is an OSError."""
    try:
        yield
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if name == "SQLITE_NOTADB":
            raise InputError(
                f"{path} is not an agent's database. A file from `save` opens with `Agent.load`."
            ) from None
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_ERROR")):
            raise InputError(f"{path} is damaged or truncated ({error}). Restore it from a copy.") from None
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise InputError(f"Cannot open {path}: {error}.") from None
        raise OSError(
            f"Cannot write to {path}: {error}. The call was not recorded, and the agent is as it was."
        ) from error


def check_format(connection: sqlite3.Connection, path: Path) -> None:
    """Refuse another program's database, or a later version's."""
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
        raise InputError(f"{path} is a SQLite database, but not an agent's.")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise InputError(f"{path} is in format {version}, from a newer sparsebandits. Upgrade to open it.")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """A steady, read-only view, which does not disturb a running agent."""
    with explained(path), contextlib.closing(_read_only(path)) as connection:
        connection.execute("BEGIN")
        check_format(connection, path)
        yield connection


def unpacked(data: bytes, path: Path) -> Mind:
    """The mind in a saved file or a snapshot."""
    try:
        mind = archive.unpack(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(mind, Mind):
        raise InputError(f"{path} does not hold an agent.")
    return mind


def last_snapshot(connection: sqlite3.Connection, path: Path) -> Mind:
    """The mind as it was last stored whole."""
    return unpacked((connection.execute("SELECT state FROM snapshot").fetchone() or [b""])[0], path)


def restore(connection: sqlite3.Connection, path: Path) -> Mind:
    """The last snapshot, brought up to date by the events since.

    A replayed decision is made to play the arm that was logged, so no rounding can change the past.
    """
    mind = last_snapshot(connection, path)
    for kind, token, number, made_at, position, request, *parts, reward in connection.execute(_REPLAY):
        if kind == "request":
            mind.request(token)
        elif kind == "decide":
            mind.decide(wire.situation_from(*parts), request, token, made_at, position)
        elif kind == "reward":
            mind.reward(number, reward)
        else:
            mind.expire([number])
    return mind


def read_mind(path: Path) -> Mind:
    """The mind in either kind of file."""
    if is_database(path):
        with reading(path) as connection:
            return restore(connection, path)
    try:
        limits.at_most(f"bytes in {path}", path.stat().st_size, limits.FILE_BYTES)
        return unpacked(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
