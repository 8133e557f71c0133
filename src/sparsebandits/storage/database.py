"""Opening an agent's SQLite file, and telling a sound one from the rest.

Only SQLite may open the file: closing it ourselves would drop the locks that this process holds on it.
"""

import contextlib
import os
import sqlite3
import urllib.parse
from collections.abc import Iterator
from pathlib import Path, PurePath

from sparsebandits.core.errors import InputError, notices
from sparsebandits.storage import schema

_WAL_HEADER, _FRAME_HEADER = 32, 24
_LOCKING_BYTE = 2**30  # SQLite never writes the page that holds it


def is_database(path: Path) -> bool:
    """Whether the file is SQLite, sound or not."""
    try:
        if not (path.stat().st_size and path.is_file()):
            return False
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with explained(path), contextlib.closing(_read_only(path)) as connection:
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_IOERR_READ"):
                return False
            raise
    return True


def uri(path: PurePath, options: str) -> str:
    """An absolute path as SQLite takes it. It refuses the host that `as_uri` makes of a Windows share's server."""
    slashed = path.as_posix()
    return f"file://{'' if slashed.startswith('/') else '/'}{urllib.parse.quote(os.fsencode(slashed), '/:')}?{options}"


def wal_of(path: Path) -> Path:
    """Where the write-ahead log is, which holds the latest calls of a database that is open or was killed."""
    return Path(f"{path.resolve()}-wal")


def has_wal(path: Path) -> bool:
    """Whether there is a write-ahead log with anything in it."""
    try:
        return wal_of(path).stat().st_size > 0
    except OSError:
        return False


def _read_only(path: Path) -> sqlite3.Connection:
    """Reading needs files beside the database. Only a connection that could write clears them away again."""
    if wal_of(path).exists():
        options = "mode=ro"
    else:
        options = "mode=rw" if os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK) else "immutable=1"
    connection = sqlite3.connect(uri(path.resolve(), options), uri=True, isolation_level=None)
    connection.execute("PRAGMA query_only = ON")
    return connection


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ours: a bad file is the user's input, a failing disk is an OSError."""
    try:
        yield
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT" if type(error) is sqlite3.DatabaseError else "")
        if name == "SQLITE_NOTADB":
            raise InputError(
                f"{path} is not an agent's database. A file from `save` opens with `Agent.load`."
            ) from None
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_ERROR")):
            raise InputError(f"{path} is damaged or truncated ({error}). Restore it from a copy.") from None
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise InputError(f"Cannot open {path}: {error}.") from None
        if name.startswith("SQLITE_BUSY"):
            raise OSError(f"Another program holds {path} locked. Nothing has changed; try again.") from error
        raise OSError(
            f"Cannot write to {path}: {error}. The call was not recorded, and the agent is as it was."
        ) from error


@contextlib.contextmanager
def reading(path: Path, blank_too: bool = False) -> Iterator[sqlite3.Connection]:
    """A steady, read-only view of a sound database of ours, which does not disturb a running agent."""
    had_wal = has_wal(path)
    if had_wal and not path.stat().st_size:
        raise InputError(f"{path} is truncated: it is empty, but has a -wal file. Restore both from a copy.")
    with explained(path), contextlib.closing(_read_only(path)) as connection:
        connection.execute("BEGIN")
        is_blank = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        if is_blank and connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            raise _without_its_wal(path)  # in format 1 even the tables began in the log
        if not (is_blank and blank_too):
            _check_format(connection, path)
        _check_length(connection, path)
        if not (is_blank or had_wal or has_wal(path)):
            _check_needs_no_wal(connection, path)
        yield connection


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    version = schema.version_of(connection)
    if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION or version < 1:
        raise InputError(f"{path} is a SQLite database, but not an agent's.")
    if version > schema.FORMAT:
        raise InputError(f"{path} is in format {version}, from a newer sparsebandits. Upgrade to open it.")


def _check_length(connection: sqlite3.Connection, path: Path) -> None:
    """SQLite reads what is cut off as zeros, so every page must be whole in the file, or else be in the log."""
    pages, size = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    length = path.stat().st_size
    lacking = set(range(length // size + 1, max(pages, length > 0) + 1)) - {_LOCKING_BYTE // size + 1}
    if lacking and has_wal(path):
        with wal_of(path).open("rb", buffering=0) as wal:
            for start in range(_WAL_HEADER, wal.seek(0, os.SEEK_END), _FRAME_HEADER + size):
                wal.seek(start)
                lacking.discard(int.from_bytes(wal.read(4)))  # a frame begins with its page's number
    if lacking:
        raise InputError(f"{path} is truncated: its end is missing. Restore it from a copy.")


def _check_needs_no_wal(connection: sqlite3.Connection, path: Path) -> None:
    """A writer leaves "opening" in the file itself, and "open" in the log, from where any client may fold it in."""
    if schema.version_of(connection) == 1:
        return
    state, _, *schema_version = connection.execute("SELECT * FROM writer").fetchone()
    if schema_version and schema_version[0] != connection.execute("PRAGMA schema_version").fetchone()[0]:
        return  # SQLite renumbers the schema in a copy that it makes, and such a copy includes the log
    logged = "SELECT 1 FROM decisions UNION ALL SELECT 1 FROM warm_starts"
    if state == "opening" and not connection.execute(logged).fetchone():
        raise _without_its_wal(path)
    if state != "closed":
        notices.warning(
            f"{path} was not closed, and has no -wal file. If it was copied without that, its latest calls are missing."
        )


def _without_its_wal(path: Path) -> InputError:
    return InputError(
        f"{path} was copied or moved without its {path.name}-wal, which holds what the agent has done. "
        "Put that file beside it, or delete it to start afresh. `agent.backup(path)` makes a copy that is whole."
    )
