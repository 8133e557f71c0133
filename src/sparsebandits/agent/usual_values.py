"""A small sample of what an agent has been shown, against which a context is explained."""

import hashlib

from sparsebandits.core.records import Situation
from sparsebandits.core.stateful import Stateful
from sparsebandits.storage.situations import as_json, situation_from

SAMPLE = 256
# The sample follows about this many of the latest decisions.
_MEMORY = 64 * SAMPLE
_MOST_BYTES = 2**20


class UsualValues(Stateful):
    """A reservoir (Vitter 1985) of contexts, each with one arm's features. Wide rows fit only its first places."""

    def __init__(self) -> None:
        self.seen = 0
        self.rows: dict[int, tuple[str | None, str | None]] = {}

    def note(self, situation: Situation) -> None:
        """Perhaps keep this one. Its luck comes from the count, so that no decision's draw is disturbed."""
        self.seen += 1
        luck = int.from_bytes(hashlib.blake2b(b"%d" % self.seen, digest_size=8).digest())
        luck, place = divmod(luck, min(self.seen, _MEMORY))
        if (place := self.seen - 1 if self.seen <= SAMPLE else place) < SAMPLE:
            row = as_json(situation.context), as_json(situation.among([luck % situation.size()]).arm_features)
            if (place + 1) * sum(len(part or "") for part in row) <= _MOST_BYTES:
                self.rows[place] = row

    def situations(self) -> list[Situation]:
        """Those that were kept."""
        return [situation_from(context, None, arm) for context, arm in self.rows.values()]
