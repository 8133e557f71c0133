"""Writing a durable agent's steps to its database."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import filelock

from sparsebandits.agent import archive, database, wire
from sparsebandits.agent.answers import Decision
from sparsebandits.agent.mind import Mind
from sparsebandits.core.errors import InputError
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name

# A snapshot is due after this many events, or more where it is large, so that it costs each event little.
_EVENTS_A_SNAPSHOT = 2000
_SNAPSHOT_BYTES_AN_EVENT = 4000


class Journal:
    """The one writer of a database. Steps are noted as they happen, and committed together."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.process = os.getpid()
        self.noted: list[tuple[str, tuple[Any, ...]]] = []
        self.events, self.due = 0, _EVENTS_A_SNAPSHOT
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(
                f"Cannot open {path}: " + ("it is a folder." if path.is_dir() else "its folder does not exist.")
            )
        self.lock = filelock.FileLock(f"{path.resolve()}.lock", timeout=0, thread_local=False)
        try:
            self.lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{path} is already open for writing. Share that agent between threads, or close it first; "
                "`Agent.load`, `inspect` and `evaluate` can read it meanwhile."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot open {path}: {error.strerror}.") from None
        try:
            with database.explained(path):
                self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except BaseException:
            self.lock.release()
            raise

    def start(self, make: Callable[[], Mind]) -> Mind:
        """The stored mind; or a new one, stored now, if the database is blank."""
        connection = self.connection
        with database.explained(self.path):
            blank = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
            if not blank:
                database.check_format(connection, self.path)
            mind = make() if blank else self.restore()
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
        if blank:
            self.noted = [(statement, ()) for statement in database.SCHEMA]
            self.commit(mind, snapshot=True)
        return mind

    def restore(self) -> Mind:
        """The mind as last committed. Whatever was noted since is forgotten."""
        self.noted = []
        with database.explained(self.path):
            self.connection.rollback()
            self.events = self.connection.execute("SELECT count(*) FROM events").fetchone()[0]
            return database.restore(self.connection, self.path)

    def note_request(self, token: str) -> None:
        """A request was opened."""
        self._note_event("request", None, token)

    def note_decision(
        self,
        number: int,
        decision: Decision,
        position: int,
        situation: Situation,
        request: str | None,
        read: list[Name] | None,
        now: float,
    ) -> None:
        """A decision was made."""
        chances = json.dumps(list(decision.probabilities.values()))
        facts = (
            number,
            decision.id,
            now,
            decision.arm,
            position,
            decision.probability,
            decision.exact,
            chances,
            request,
        )
        names = [None if part is None else json.dumps(part) for part in (read, situation.arms)]
        inputs = (names[0], wire.dumps(situation.context), names[1], wire.dumps(situation.arm_features))
        self.noted.append(("INSERT INTO decisions VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", (*facts, *inputs)))
        self._note_event("decide", number, decision.id.rpartition("-")[0])

    def note_rewards(self, numbers: Sequence[int], reward: float | None, expired: bool, now: float) -> None:
        """These decisions were settled."""
        for number in numbers:
            self.noted.append(("INSERT INTO rewards VALUES (?,?,?,?)", (number, reward, expired, now)))
            self._note_event("expire" if expired else "reward", number, None)

    def _note_event(self, kind: str, number: int | None, token: str | None) -> None:
        self.noted.append(("INSERT INTO events (kind, number, token) VALUES (?,?,?)", (kind, number, token)))
        self.events += 1

    def commit(self, mind: Mind, snapshot: bool = False) -> None:
        """Write all that was noted, or none of it; with `snapshot`, the whole mind too."""
        if snapshot:
            state = archive.pack(mind)
            self.noted += [
                ("DELETE FROM events", ()),
                ("DELETE FROM snapshot", ()),
                ("INSERT INTO snapshot VALUES (?)", (state,)),
            ]
        if self.noted:
            noted, self.noted = self.noted, []
            with database.explained(self.path), self.connection:
                self.connection.execute("BEGIN IMMEDIATE")
                for statement, values in noted:
                    self.connection.execute(statement, values)
        if snapshot:
            self.events, self.due = 0, max(_EVENTS_A_SNAPSHOT, len(state) // _SNAPSHOT_BYTES_AN_EVENT)
        elif self.events >= self.due:
            self.try_snapshot(mind)

    def try_snapshot(self, mind: Mind) -> None:
        """Shorten the next reopening. If that fails nothing is lost, since the events are committed."""
        self.due = self.events + _EVENTS_A_SNAPSHOT
        with contextlib.suppress(OSError, InputError):
            self.commit(mind, snapshot=True)

    def close(self, tidy: bool = True) -> None:
        """Let the file go. If `tidy` and no reader is in the way, it is left as one self-contained file."""
        with contextlib.suppress(sqlite3.Error):
            if tidy:
                self.connection.execute("PRAGMA busy_timeout = 0")
                self.connection.execute("PRAGMA journal_mode = DELETE")
        self.connection.close()
        self.lock.release()
