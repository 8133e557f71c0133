"""A small sample of what an agent has been shown, against which a context is explained."""

from typing import Any

import numpy as np

from sparsebandits.core.contexts import Contexts
from sparsebandits.core.records import Situation
from sparsebandits.core.stateful import Stateful
from sparsebandits.numerics.luck import luck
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
        draw, place = divmod(luck(self.seen), min(self.seen, _MEMORY))
        if (place := self.seen - 1 if self.seen <= SAMPLE else place) < SAMPLE:
            self._keep(place, situation.context, situation.among([draw % situation.size()]).arm_features)

    def note_many(self, contexts: Contexts) -> None:
        """The same for each of these."""
        seen = self.seen + 1 + np.arange(len(contexts), dtype=np.uint64)
        places = np.where(seen <= SAMPLE, seen - 1, luck(seen) % np.minimum(seen, _MEMORY))
        rows, self.seen = np.flatnonzero(places < SAMPLE), self.seen + len(contexts)
        for place, row in dict(zip(places[rows].tolist(), rows.tolist(), strict=True)).items():
            self._keep(place, contexts[row], None)

    def _keep(self, place: int, context: Any, arm: Any) -> None:
        row = as_json(context), as_json(arm)
        if (place + 1) * sum(len(part or "") for part in row) <= _MOST_BYTES:
            self.rows[place] = row

    def situations(self) -> list[Situation]:
        """Those that were kept."""
        return [situation_from(context, None, arm) for context, arm in self.rows.values()]
