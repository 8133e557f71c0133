"""The facts that a durable agent logs, and that replay applies."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.loop.order import Order
from sparsebandits.loop.turns import LoggedReading


class Requested(NamedTuple):
    """A request was opened. Format 1 did not log its `reading`."""

    token: str
    reading: LoggedReading | None
    order: Order | None = None


class Decided(NamedTuple):
    """A page of decisions was made, most often of one. Its `reading` is None where format 1 did not log it."""

    token: str
    made_at: float
    positions: list[int]
    situation: Situation
    request: str | None
    reading: LoggedReading | None
    cost: float


class Combined(NamedTuple):
    """A decision that stays open has had rewards, which come to this."""

    number: int
    reward: float


class Settled(NamedTuple):
    """A decision got its reward, or expired. With no `reward` it was dropped."""

    number: int
    reward: float | None
    expired: bool


class HistoryRow(NamedTuple):
    """A row of a warm start: a situation of one arm. `features_read` is None unless some features were unread."""

    situation: Situation
    reward: float
    features_read: list[Name] | None
    slot: int = 0


class Taught(NamedTuple):
    """A warm start, whose rows can be gone through more than once. `kinds` are those that were given."""

    rows: Iterable[HistoryRow]
    kinds: dict[Name, str]


class Configured(NamedTuple):
    """These fields of the settings were changed."""

    changes: dict[str, Any]


Event = Requested | Decided | Combined | Settled | Taught | Configured
