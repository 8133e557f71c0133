"""A log that Vowpal Wabbit has kept."""

from collections.abc import Iterator, Mapping

from sparsebandits.agent.logs.log import Log, Logged
from sparsebandits.core.types import Indices, Name
from sparsebandits.files.vw.log import VwLog


class WabbitLog(Log):
    """Its labelled events."""

    def __init__(self, events: VwLog, kinds: Mapping[Name, str]) -> None:
        self.events, self.kinds, self.arms, self.remarks = events, dict(kinds), events.arms, events.remarks
        self.played, self.probabilities, self.rewards = events.played, events.probabilities, events.rewards
        self.names, self.counts = events.names, events.counts if (events.counts != 1).any() else None

    def situations(self, rows: Indices) -> Iterator[Logged]:
        return map(Logged, self.events.situations(rows.tolist()))

    def as_played(self, rows: Indices) -> Iterator[Logged]:
        return map(Logged, self.events.situations(rows.tolist(), only_played=True))
