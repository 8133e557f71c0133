"""The replies that were given under idempotency keys. Each is committed with the call that it answers."""

import time

from sparsebandits.storage import database
from sparsebandits.storage.journal import Journal

KEPT_SECONDS = 24 * 3600
_SWEEP_EVERY = 256
_SWEEP = "DELETE FROM replies WHERE made_at < ? AND rowid IN (SELECT rowid FROM replies ORDER BY rowid LIMIT ?)"


class Replies:
    """Keys and calls are digests. It is used under the agent's lock."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        #: Those of the group that is yet to be committed.
        self.noted: dict[bytes, tuple[bytes, bytes]] = {}
        self.count = 0

    def find(self, key: bytes) -> tuple[bytes, bytes] | None:
        """The call that was made with this key, and its reply."""
        if key in self.noted:
            return self.noted[key]
        query = "SELECT call, reply FROM replies WHERE key = ? AND made_at >= ?"
        with database.explained(self.journal.path):
            found = self.journal.connection.execute(query, (key, time.time() - KEPT_SECONDS)).fetchone()
        return None if found is None else (found[0], found[1])

    def note(self, key: bytes, call: bytes, reply: bytes) -> None:
        """Keep a reply. Now and then the oldest go, faster than new ones come."""
        now, notes = time.time(), self.journal.noted
        self.noted[key] = call, reply
        notes.append(("INSERT OR REPLACE INTO replies VALUES (?,?,?,?)", [(key, call, reply, now)]))
        if self.count % _SWEEP_EVERY == 0:
            notes.append((_SWEEP, [(now - KEPT_SECONDS, 4 * _SWEEP_EVERY)]))
        self.count += 1
        self.journal.accept()
