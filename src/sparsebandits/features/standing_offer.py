"""An offer of arms with features that comes again and again, as a shop's does, and is encoded once."""

import weakref
from collections.abc import Callable, Sequence

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Block, Name, Record
from sparsebandits.features.layout import Layout
from sparsebandits.features.vocabulary import SIGHTINGS

_MOST_LAYOUT_CELLS = 1_000_000


class StandingOffer(Stateful):
    """The last offer. Once it has come often enough for all its levels to have columns, it has no more to teach."""

    def __init__(self, arms: Sequence[Name] | None, records: list[Record]) -> None:
        self.arms = None if arms is None else list(arms)
        #: By position. They are masked when they are stored.
        self.records = dict(enumerate(map(dict, records)))
        self.count = 0
        #: The rows of its features, once they have settled.
        self.block: Block | None = None

    def is_same(self, arms: Sequence[Name] | None, records: list[Record], mask: Callable[[Record], Record]) -> bool:
        """Whether these are the same arms with the same features."""
        if (None if arms is None else list(arms)) != self.arms or len(records) != len(self.records):
            return False
        held = list(self.records.values())
        if records == held:
            return True
        if is_same := all(mask(record) == earlier for record, earlier in zip(records, held, strict=True)):
            self.records = dict(enumerate(map(dict, records)))
        return is_same

    def note(self, block: Block) -> None:
        """Count one more encoding of it."""
        self.count += 1
        self.block = block if self.count > SIGHTINGS else None

    def layouts(self) -> dict[bytes, Layout]:
        """A place for its layouts, by context. They follow from the rest, so they are neither saved nor copied."""
        held = _layouts.setdefault(self, {})
        if held and len(held) * len(next(iter(held.values())).factors) > _MOST_LAYOUT_CELLS:
            held.clear()
        return held


_layouts: weakref.WeakKeyDictionary[StandingOffer, dict[bytes, Layout]] = weakref.WeakKeyDictionary()
