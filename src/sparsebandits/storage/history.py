"""What a database holds of each decision, and of each row of a warm start."""

import functools
import heapq
import json
import math
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.storage import schema
from sparsebandits.storage.situations import situation_from


class Entry(NamedTuple):
    """One row of a log, with its bulky parts still as JSON. That of a warm start has no `id` and no `probability`.

    All slots of a page have its input and what was `bought` for it.
    `position` is the arm's among all that were offered for the page, and `above` those of the slots before it.
    """

    id: str | None
    made_at: float | None
    probability: float | None
    exact: bool | None
    reward: float | None
    expired: bool | None
    slot: int
    cost: float | None
    bought: str | None
    features_read: str | None
    context: str | None
    arms: str | None
    arm_features: str | None
    position: int
    above: tuple[int, ...] = ()
    unit: str | None = None
    settled_at: float | None = None
    #: Whether its reward, or its silence, has been taken back; and how many rewards conflicted with it.
    retracted: bool = False
    conflicts: int = 0
    number: int = 0
    held_out: bool = False

    def offered(self) -> tuple[Situation, int]:
        """The arms that were left for its slot, and the position among them of the one that was played."""
        whole = situation_from(self.context, self.arms, self.arm_features)
        if not self.above:
            return whole, self.position
        left = [position for position in range(whole.size()) if position not in self.above]
        return whole.among(left), left.index(self.position)

    def arm(self) -> Name | None:
        """The name of the arm that was played, if it has one."""
        return _names(self.arms)[self.position] if self.arms else None

    def read(self) -> list[Name] | None:
        """The features that were read, where not all were."""
        return None if self.features_read is None else list(json.loads(self.features_read))


@functools.lru_cache(16)
def _names(arms: str) -> list[Name]:
    return list(json.loads(arms))


def entries_of(connection: sqlite3.Connection, since: float, before: float) -> Iterator[Entry]:
    """All that a database logged between two times, oldest first."""
    parts = _warm_start_rows_in(connection, since, before), decisions_in(connection, since, before)
    return heapq.merge(*parts, key=lambda entry: entry.made_at or 0)


def decisions_in(connection: sqlite3.Connection, since: float = -math.inf, before: float = math.inf) -> Iterator[Entry]:
    """The decisions, in order. Only the first row of a page holds its input."""
    query = f"""SELECT coalesce(own_id, id), made_at, probability, exact, reward, expired, slot, cost, bought,
        features_read, context, {schema.OFFER}, position, NULL, unit, settled_at,
        coalesce(retracted, 0) OR expired IS NOT 0 AND coalesce(
            (SELECT max(kind = 'retracted part') > max(kind = 'part') FROM revisions
            WHERE number = decisions.number), 0),
        (SELECT count(*) FROM revisions WHERE number = decisions.number AND kind = 'conflict'), number, held_out
        FROM decisions LEFT JOIN rewards USING (number) WHERE made_at >= ? AND made_at < ? ORDER BY number"""
    first = Entry(*[None] * 14)  # type: ignore[arg-type]
    for row in schema.select(connection, query, (since, before)):
        entry = Entry(*row)._replace(above=())
        if entry.slot == 0 and (entry.arms, entry.arm_features) == (first.arms, first.arm_features):
            entry = entry._replace(arms=first.arms, arm_features=first.arm_features)  # one copy serves for all
        if entry.slot == 0:
            first, above = entry, list[int]()
        else:
            entry = entry._replace(
                bought=first.bought,
                context=first.context,
                arms=first.arms,
                arm_features=first.arm_features,
                above=tuple(above),
            )
        above.append(entry.position)
        yield entry


def _warm_start_rows_in(connection: sqlite3.Connection, since: float, before: float) -> Iterator[Entry]:
    """The rows of all warm starts, as they were learned."""
    query = f"""SELECT NULL, made_at, NULL, NULL, reward, 0, slot, NULL, NULL, features_read, context,
        {schema.OWN_ARM}, arm_features, 0 FROM warm_start_rows JOIN warm_starts ON warm_start = number
        WHERE made_at >= ? AND made_at < ? ORDER BY warm_start, row"""
    return (Entry(*row) for row in schema.select(connection, query, (since, before)))
