"""Which levels and words earn a column. All is bounded, so that identifiers cannot widen the rows without end."""

import weakref

from sparsebandits.core.stateful import Stateful

EAGER_LEVELS = 16
SIGHTINGS = 8
MOST_VARIANTS = 32
MOST_SPELLINGS = 4096
_LONGEST_SPELLING = 256
#: How many levels or words of one feature can have a column, in dense rows and in sparse ones.
DENSE_WORDS, SPARSE_WORDS = 256, 2048


class Levels(Stateful):
    """The digests of one feature's levels or words, with their places. The first get one at once; others must recur."""

    def __init__(self, feature: int) -> None:
        self.feature = feature
        self.places: dict[str | None, int] = {}
        self.sightings: dict[str | None, int] = {}
        #: Each level's first spelling. Another has a place among the `variants` as well as the level's, so that
        #: the two share what they have in common and can still differ.
        self.firsts: dict[str | None, str | None] = {}
        self.variants: dict[str | None, int] = {}
        #: Whether every level so far has been a number, written as text.
        self.all_numerals = True

    def admits(self, level: str | None, capacity: int, enough: float = SIGHTINGS) -> bool:
        """Count a level that has no column, and say whether it has now earned one of so many.

        The fewer columns are left, the more often it must recur, so there is long room for a new one that is common.
        So many sightings are always `enough`.
        """
        if len(self.places) < EAGER_LEVELS or level is None:
            return True
        free = 1 - len(self.places) / capacity
        return free > 0 and self._sighted(level) >= min(1.5 / free**2, enough)

    def first_spelling(self, level: str | None, spelling: str | None) -> str | None:
        """How this process first saw a level spelled. That serves only a notice, and is neither saved nor copied."""
        firsts = _first_spellings.setdefault(self, {})
        if len(firsts) < MOST_SPELLINGS and len(spelling or "") <= _LONGEST_SPELLING:
            firsts.setdefault(level, spelling)
        return firsts.get(level, spelling)

    def _sighted(self, level: str | None) -> int:
        if len(self.sightings) >= MOST_SPELLINGS:
            self.sightings.clear()
        self.sightings[level] = self.sightings.get(level, 0) + 1
        return self.sightings[level]


_first_spellings: weakref.WeakKeyDictionary[Levels, dict[str | None, str | None]] = weakref.WeakKeyDictionary()
