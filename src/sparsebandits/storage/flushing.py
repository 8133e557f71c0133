"""Getting commits onto the disk, many with one wait."""

import os
import threading
from pathlib import Path

from sparsebandits.files.atomic import sync_folder
from sparsebandits.storage.database import wal_of


class Unconfirmed(OSError):
    """A call was committed, but the disk did not confirm it. Only reopening shows whether it was kept."""


class Flusher:
    """Syncs the write-ahead log, as SQLite would in each commit, but while other threads go on committing.

    SQLite holds no locks on that file, so opening it here is safe.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = wal_of(path).open("r+b", buffering=0)
        self.lock = threading.Lock()
        #: The commits so far, and how many of them are on the disk.
        self.made, self.flushed = 1, 0
        self.failure: OSError | None = None
        sync_folder(path.resolve().parent)

    def flush(self) -> None:
        """Return once all the commits that have been made are on the disk."""
        wanted = self.made
        with self.lock:
            if self.flushed < wanted and self.failure is None:
                made = self.made
                try:
                    os.fsync(self.file.fileno())
                    self.flushed = made
                except OSError as error:
                    self.failure = error
            if self.flushed < wanted:
                raise Unconfirmed(f"{self._cause()} This call may or may not be stored.")

    def check(self) -> None:
        """After one failure the system forgets what it could not write, so a later success would prove nothing."""
        if self.failure is not None:
            raise OSError(f"{self._cause()} The agent takes no more calls until it is closed and opened again.")

    def _cause(self) -> str:
        return f"{self.path} could not be synced: {self.failure and self.failure.strerror}."

    def close(self) -> None:
        """Flush for any thread that still waits, and let the file go."""
        with self.file:
            if self.failure is None:
                self.flush()
