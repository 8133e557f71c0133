"""Writing a durable agent's steps to its database."""

import contextlib
import itertools
import os
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from sparsebandits.core.errors import InputError, notices, warn_once
from sparsebandits.files.atomic import OWNER_ONLY, make_private
from sparsebandits.loop.turns import LoggedReading
from sparsebandits.numerics import background
from sparsebandits.storage import database, schema
from sparsebandits.storage.archive import Snapshot
from sparsebandits.storage.flushing import Flusher
from sparsebandits.storage.notes import Notes, request_row

# A snapshot is due after this many events, or more where it is large, so that it costs each event little.
_EVENTS_A_SNAPSHOT = 2000
_SNAPSHOT_BYTES_AN_EVENT = 2000
_BYTES_A_PIECE = 2**16


def _locked(path: Path) -> contextlib.AbstractContextManager[object]:
    """The lock that a database's one writer holds."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(
            f"Cannot open {path}: " + ("it is a folder." if path.is_dir() else "its folder does not exist.")
        )
    try:
        return filelock.FileLock(f"{path.resolve()}.lock", timeout=0, mode=OWNER_ONLY, thread_local=False).acquire()
    except filelock.Timeout:
        raise InputError(
            f"{path} is already open for writing. Share that agent between threads, or close it first; "
            "`Agent.load`, `inspect` and `evaluate` can read it meanwhile."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None


class Journal(Notes):
    """The one writer of a database. Steps are noted as they happen, and committed together.

    A snapshot is written a step with each event, so that no call waits for all of it.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path.absolute()
        self.process = os.getpid()
        #: How many of its notes belong to calls that have succeeded.
        self.accepted = 0
        self.flusher: Flusher | None = None
        #: Whether the readers let it empty the write-ahead log that the last writer left.
        self.began_afresh = False
        self.due = _EVENTS_A_SNAPSHOT
        self.snapshot_steps: Iterator[None] | None = None
        with contextlib.ExitStack() as held:
            held.enter_context(_locked(path))
            self.version = 0
            if path.exists():  # looked at as a reader first, since a writer would fold the log into a damaged file
                with database.reading(path, blank_too=True) as connection:
                    self.version = schema.version_of(connection)
            else:  # SQLite gives its -wal and -shm files the same mode
                path.resolve().touch(OWNER_ONLY)
            with database.explained(path):
                self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            held.callback(self.connection.close)
            self.held = held.pop_all()
        # A program that ends without closing its agent still leaves a closed file.
        self.release = weakref.finalize(self, _release, self.held, self.process)

    def begin(self, snapshot: Callable[[], Snapshot], open_requests: Callable[[], Mapping[str, LoggedReading]]) -> None:
        """Get ready to write. A new or older database comes to today's format in one transaction."""
        connection = self.connection
        for suffix in ("", "-wal", "-shm"):
            make_private(Path(f"{self.path.resolve()}{suffix}"))
        with database.explained(self.path):
            connection.execute("PRAGMA secure_delete = ON")
            if self.version:  # a new one's tables go into the file itself, which is thereby never blank
                connection.execute("PRAGMA journal_mode = WAL")
            if self.version < schema.FORMAT:
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                if self.version:  # earlier formats left what they had deleted in free pages
                    connection.execute("VACUUM")
                with self.transaction():
                    schema.upgrade(connection)
                    rows = (request_row(id, reading, None, None) for id, reading in open_requests().items())
                    connection.executemany("INSERT OR IGNORE INTO requests VALUES (?,?,?,?,?,?,?,?)", rows)
                    self.snapshot_now(snapshot())
                if self.version:
                    notices.info(f"{self.path} is now in format {schema.FORMAT}, which earlier versions cannot open.")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            self._note_schema_version()
            self.began_afresh = _truncate_wal(connection)
            connection.execute("UPDATE writer SET state = 'open'")
        self.held.callback(_mark_closed, connection)
        self.rewind()

    def empty_wal(self) -> bool:
        """Leave no earlier version of any page on the disk, and say whether the readers have allowed that."""
        with database.explained(self.path):
            if not _truncate_wal(self.connection):
                return False
        with self.transaction():  # an open database is known by a log that is not empty
            self.connection.executemany("UPDATE writer SET state = ?", [("opening",), ("open",)])
        return True

    def start_syncing(self) -> None:
        """Count the commits from now on, for `flusher` to put on the disk."""
        self.flusher = Flusher(self.path)
        self.held.callback(self.flusher.close)

    def rewind(self) -> None:
        """Forget whatever is not committed."""
        self.noted, self.accepted, self.snapshot_steps, self.last_offer = [], 0, None, None
        with database.explained(self.path):
            self.connection.rollback()
            self.events, self.unpaid = self.connection.execute("SELECT count(*) FROM events").fetchone()[0], 0

    def next_warm_start(self) -> int:
        """The number of the next warm start."""
        with database.explained(self.path):
            return self._highest("number", "warm_starts") + 1

    def accept(self) -> None:
        """Mark all that has been noted as fit to commit."""
        self.accepted = len(self.noted)

    def commit(self) -> None:
        """Write all that was accepted, or none of it."""
        accepted, self.noted, self.accepted = self.noted[: self.accepted], [], 0
        grouped: dict[str, list[Iterable[tuple[Any, ...]]]] = {}
        for statement, rows in accepted:
            grouped.setdefault(statement, []).append(rows)
        with self.transaction():
            for statement, parts in grouped.items():
                self.connection.executemany(statement, itertools.chain.from_iterable(parts))
        if self.flusher:
            self.flusher.made += 1

    def snapshot_now(self, snapshot: Snapshot) -> None:
        """Write a whole snapshot within the caller's transaction."""
        self.snapshot_steps, self.events = None, 0
        for _ in self._steps_of(snapshot):
            pass

    def rewrite(self) -> None:
        """Write the whole file afresh, since deleting rows leaves copies of them in the unused space of pages."""
        with database.explained(self.path):
            self.connection.execute("VACUUM")
            self._note_schema_version()
            self.connection.execute("UPDATE writer SET state = 'open'")

    def _note_schema_version(self) -> None:
        """The file itself thereby shows that it has a log: see `database._check_needs_no_wal`."""
        (version,) = self.connection.execute("PRAGMA schema_version").fetchone()
        self.connection.execute("UPDATE writer SET state = 'opening', schema_version = ?", (version,))

    def restart_snapshot(self) -> None:
        """Make a snapshot of all the events so far due at once."""
        self.snapshot_steps, self.due = None, 0

    def advance_snapshot(self, snapshot: Callable[[], Snapshot], closing: bool = False) -> None:
        """Shorten the next reopening. If that fails nothing is lost, since the events are committed."""
        steps, self.unpaid = self.unpaid, 0
        if closing and (self.events or self.snapshot_steps):
            self.restart_snapshot()
        # Unless it is wanted at once, a snapshot lets a refit end first.
        if self.snapshot_steps is None and self.due and (self.events < self.due or background.is_busy()):
            return
        # Put back only if all goes well, since a step that was rolled back leaves a hole.
        work, self.snapshot_steps = self.snapshot_steps, None
        try:
            with self.transaction():
                if work is None:
                    self.events, self.due = 0, _EVENTS_A_SNAPSHOT
                    work = self._steps_of(snapshot())
                unfinished = any(taken >= steps and not closing for taken, _ in enumerate(work, 1))
            self.snapshot_steps = work if unfinished else None
        except (OSError, InputError) as error:
            cause = error.__cause__ or error
            warn_once(f"No snapshot could be written to {self.path}. Nothing is lost, but reopening slows. ({cause})")

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Statements that take effect together."""
        with database.explained(self.path):
            self.connection.execute("BEGIN IMMEDIATE")
            with self.connection:
                yield

    def _steps_of(self, snapshot: Snapshot) -> Iterator[None]:
        """Store a snapshot of the events so far. Its first step must come before any further event."""
        connection, insert = self.connection, "INSERT INTO snapshots VALUES (?,?,?)"
        number, covered = self._highest("number", "snapshots") + 1, self._highest("position", "events")
        yield
        yield from self._pruned()  # what a kill left half-written
        while snapshot.advance():
            yield
        size = min(_BYTES_A_PIECE, connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) // 2)
        written = 0
        for part, piece in enumerate(snapshot.pieces(size), 1):
            connection.execute(insert, (number, part, piece))
            written += len(piece)
            yield
        connection.execute(insert, (number, 0, snapshot.header()))
        connection.execute("DELETE FROM events WHERE position <= ?", (covered,))
        self.due = max(_EVENTS_A_SNAPSHOT, written // _SNAPSHOT_BYTES_AN_EVENT)
        yield from self._pruned()

    def _pruned(self) -> Iterator[None]:
        """Delete all but the last finished snapshot, a piece at a time."""
        query = "SELECT rowid FROM snapshots WHERE number != (SELECT max(number) FROM snapshots WHERE part = 0)"
        for piece in self.connection.execute(query).fetchall():
            yield
            self.connection.execute("DELETE FROM snapshots WHERE rowid = ?", piece)

    def _highest(self, column: str, table: str) -> int:
        return self.connection.execute(f"SELECT max({column}) FROM {table}").fetchone()[0] or 0


def _mark_closed(connection: sqlite3.Connection) -> None:
    """The file stays in WAL mode: going back into it would have to wait for every reader."""
    with contextlib.suppress(sqlite3.Error):
        connection.rollback()
        connection.execute("UPDATE writer SET state = 'closed'")
        _truncate_wal(connection)


def empty_closed_wal(path: Path) -> bool:
    """As `Journal.empty_wal`, once the writer has gone. A new writer sees to it itself."""
    if not database.has_wal(path):
        return True
    with (
        database.explained(path),
        contextlib.closing(sqlite3.connect(database.uri(path.resolve(), "mode=rw"), uri=True)) as connection,
    ):
        return connection.execute("SELECT state FROM writer").fetchone() != ("closed",) or _truncate_wal(connection)


def _truncate_wal(connection: sqlite3.Connection) -> bool:
    """Fold the log into the file and cut it to nothing, unless a reader is in the way. It waits for none."""
    (patience,) = connection.execute("PRAGMA busy_timeout").fetchone()
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        connection.execute(f"PRAGMA busy_timeout = {patience}")


def _release(held: contextlib.ExitStack, process: int) -> None:
    if process == os.getpid():
        held.close()
