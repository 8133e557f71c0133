"""Knowing a level or a word again without keeping it. An agent stores these digests, so they are part of its format.

A *masked* text stands in for one that must be kept outside the log. It holds the digests of the text's spelling, its
level and its words, and so is encoded as the text itself would be.
"""

import functools
import hashlib
from collections.abc import Iterable

from sparsebandits.core.cells import as_typed, level_of
from sparsebandits.features import raw_values

LETTERS = 12
# Letters alone, so that no masked text reads as a number or a date.
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_MASK = "\ue000"  # for private use, so no language has it
_SPELLING, _LEVEL, _IS_PHRASE, _WORDS = slice(1, 13), slice(13, 25), slice(25, 26), 26


@functools.lru_cache(maxsize=4096)
def digest(text: str) -> str:
    """48 bits of a one-way hash."""
    found = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=LETTERS // 2)
    return found.hexdigest().translate(_AS_LETTERS)


def masked(text: str, level: str, words: Iterable[str]) -> str:
    """The stand-in for a text with this level and these digests of words, whose order it does not keep."""
    return f"{_MASK}{digest(text)}{digest(level)}{'ny'[raw_values.has_several_words(text)]}{''.join(sorted(words))}"


def is_masked(cell: object) -> bool:
    """Whether a value is such a stand-in."""
    return isinstance(cell, str) and cell.startswith(_MASK) and len(cell) >= _WORDS


@functools.lru_cache(maxsize=4096)
def of_spelling(cell: float | str | None) -> str | None:
    """The digest of a value exactly as it is typed. A number's differs from that of the text that spells it."""
    if isinstance(cell, str):
        return cell[_SPELLING] if is_masked(cell) else digest(cell)
    return None if cell is None else digest(f"{_MASK}{as_typed(cell)}")


def of_level(text: str) -> str:
    """The digest that texts share if they differ only by case and spacing."""
    return text[_LEVEL] if is_masked(text) else digest(level_of(text))


def of_item(text: str) -> str:
    """The same for an item of a list."""
    return text[_LEVEL] if is_masked(text) else digest(raw_values.item_level(text))


def of_words(text: str) -> list[str]:
    """The digest of each of a text's first words."""
    if is_masked(text):
        return [text[start : start + LETTERS] for start in range(_WORDS, len(text), LETTERS)]
    return list(map(digest, raw_values.words_in(text)))


def is_phrase(text: str) -> bool:
    """Whether it is more than one word or code."""
    return text[_IS_PHRASE] == "y" if is_masked(text) else raw_values.has_several_words(text)
