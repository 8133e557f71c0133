"""Records that can be kept outside the log: they encode as they did, and none of their levels or words can be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparsebandits.core.cells import MISSING, as_typed, level_of, quantity_in
from sparsebandits.core.types import Name
from sparsebandits.features import digests, raw_values
from sparsebandits.features.record_encoder import LONGEST_LEVEL, RecordEncoder
from sparsebandits.files.notation import UNKNOWN, Notation, notation_of

_UNKNOWN_WORD = digests.digest("")


@dataclass
class Masker:
    """Masks what `encoder` would take for levels or words. Numbers and dates stay, also where they came as text.

    Unless the records `may_teach`, a word that has no column is not kept even as a digest.
    """

    kinds: Mapping[Name, str]
    notations: Mapping[Name, Notation]
    encoder: RecordEncoder | None
    may_teach: bool

    def __call__(self, features: Any) -> Any:
        """A masked copy of a record, or of a list of them. An array holds only numbers, and is given back."""
        if isinstance(features, list):
            return list(map(self, features))
        if not isinstance(features, dict):
            return features
        return {name: self._cell(name, cell) for name, cell in features.items()}

    def _cell(self, name: Name, cell: Any) -> Any:
        declared = self.kinds.get(name)
        if isinstance(cell, list):
            if declared is None and str not in map(type, cell):
                return cell
            return [self._item(name, item, declared) for item in cell]
        if not isinstance(cell, str) and declared not in ("category", "text"):
            return cell
        if (text := as_typed(cell)) is None or _is_unreadable(text) or self._is_quantity(name, text, declared):
            return cell
        kind = declared or (self.encoder.guessed.get(name) if self.encoder else None)
        has_words = kind == "text" or not (self.encoder and self.encoder.has_met(name))
        spelling = text[:LONGEST_LEVEL] if kind == "text" else text
        return digests.masked(spelling, level_of(spelling), self._words(name, text) if has_words else ())

    def _item(self, name: Name, item: Any, declared: str | None) -> Any:
        if (text := as_typed(item)) is None or _is_unreadable(text):
            return item
        if declared == "number" and raw_values.spelled_number(text) is not None:
            return item
        return digests.masked(text, raw_values.item_level(text), self._words(name, text) if declared == "text" else ())

    def _is_quantity(self, name: Name, text: str, declared: str | None) -> bool:
        notation = self.notations.get(name, UNKNOWN)
        if declared is not None:
            return declared in ("number", "date") and raw_values.spelled_number(text, notation, True) is not None
        if self.encoder and self.encoder.has_met(name):
            return name in self.encoder.numeric and raw_values.spelled_number(text, notation) is not None
        return quantity_in(text) is not None or raw_values.is_date(text) or notation_of([text]) is not None

    def _words(self, name: Name, text: str) -> list[str]:
        words = digests.of_words(text)
        if self.may_teach:
            return words
        known = self.encoder.words[name].places if self.encoder and name in self.encoder.words else {}
        return [word if word in known else _UNKNOWN_WORD for word in words]


def _is_unreadable(text: str) -> bool:
    return digests.is_masked(text) or level_of(text) in MISSING
