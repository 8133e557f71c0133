"""Columns for records of raw values, learned from the values as they come."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import scipy.sparse

from sparsebandits.core.cells import MISSING, as_typed, level_of, merged_notice, moment_in, quantity_in
from sparsebandits.core.contexts import Coded, Column, recoded
from sparsebandits.core.errors import quoted, warn_once
from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Cell, Indices, Mask, Matrix, Name, Record, Vector
from sparsebandits.features import digests, raw_values
from sparsebandits.features.ranges import Ranges
from sparsebandits.features.raw_values import Key, Parts, spelled_number
from sparsebandits.features.vocabulary import EAGER_LEVELS, MOST_SPELLINGS, MOST_VARIANTS, SIGHTINGS, Levels
from sparsebandits.files.notation import FEW, UNKNOWN, Notation, notation_of
from sparsebandits.files.numerals import numeral_in
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.standardising import LATE, ORIGIN, place_numbers

_LATE_AFTER = 20
# A feature is taken for free text once it has had this many levels, or one of this many words.
_TEXT_FROM = 8
LONGEST_LEVEL = 256
_DATES_TRIED = 20
_ALL: Mask = np.zeros(0, dtype=bool)
_CONSTANT = 0
_MISSING = repeat(np.nan)  # NumPy reads these faster than None


class RecordEncoder(Stateful):
    """Turns records into rows; `columns[i]` is the problem's column for place i, and place 0 is 1.

    A number takes one column, and one more to mark it missing once it has been. A text takes one column
    for each level, missing included, and one more for each further spelling of a level. A feature that mixes
    numbers and text has both. Times, free text and
    lists are first taken apart. Levels, spellings and words are held only as digests.
    """

    def __init__(
        self,
        problem: Problem,
        features: dict[Name, int],
        kinds: dict[Name, str],
        notations: dict[Name, Notation],
        room: int,
        ranges: Ranges,
    ) -> None:
        self.problem = problem
        self.features = features
        self.kinds, self.notations = kinds, notations
        self.room = room
        self.ranges = ranges
        self.columns: Indices = problem.add_columns(np.array([NO_FEATURE]))
        self.met: dict[Key, None] = {}
        self.full_reads = 0

        self.numeric: dict[Key, int] = {}
        self.numeric_features: Indices = np.zeros(0, dtype=np.intp)
        self.number_places: Indices = np.zeros(0, dtype=np.intp)
        self.missing_places: Indices = np.zeros(0, dtype=np.intp)
        self.moments: Matrix = np.zeros((0, 5))

        self.levels: dict[Key, Levels] = {}
        self.spellings: list[dict[str | None, int]] = []
        self.words: dict[Name, Levels] = {}
        #: The features that were found to be dates or free text.
        self.guessed: dict[Name, str] = {}

    def encode(self, records: Sequence[Record], read: Mask | None, standardise: bool, learn: bool) -> Matrix:
        """A row for each record, all on the same scales. `read` marks the wanted features; they hold no others."""
        plain: Sequence[Mapping[Any, Any]] = records
        words: Sequence[list[int]] = ()
        has_new = learn and not all(map(self.met.__contains__, chain.from_iterable(records)))
        if has_new or (learn and (self.kinds or self.guessed or self.notations)):
            unsettled = {*self.kinds, *self.guessed, *self.notations}
            for name in {name for record in records for name in record if name in unsettled or name not in self.met}:
                self._study(
                    name, [*dict.fromkeys(cell for record in records if isinstance(cell := record.get(name), str))]
                )
        if self.kinds or self.guessed or list in set(map(type, chain.from_iterable(r.values() for r in records))):
            plain, words = zip(*(self._taken_apart(record, learn) for record in records), strict=True)
            has_new = learn
        for record in plain if has_new else ():
            if not record.keys() <= self.met.keys():
                self._meet({key: cell for key, cell in record.items() if key not in self.met})
        cells = [list(map(record.get, self.numeric, _MISSING)) for record in plain]
        spelled = (map(digests.of_spelling, map(record.get, self.levels)) for record in plain)
        places = [list(map(dict.get, self.spellings, spellings)) for spellings in spelled]
        if None in chain.from_iterable(places) or str in set(map(type, chain.from_iterable(cells))):
            width = len(self.columns), len(self.levels)
            cells, places = self._read(plain, read, learn)
            if width != (len(self.columns), len(self.levels)):  # a new column holds for the earlier records too
                cells, places = self._read(plain, read, False)
        rows = self._encode_numbers(np.array(cells, dtype=np.float64), read, standardise, learn)
        if places[0]:
            rows[np.arange(len(rows))[:, None], np.array(places)] = 1.0
        for key, levels in self.levels.items():
            if levels.variants and (read is None or read[levels.feature]):
                for row, record in zip(rows, plain, strict=True):
                    row[levels.variants.get(digests.of_spelling(record.get(key)), _CONSTANT)] = 1.0
        for row, marked in zip(rows, words, strict=False):
            row[marked] = 1.0
        return rows

    def encode_columns(self, columns: Mapping[Name, Column], count: int, standardise: bool, learn: bool) -> Matrix:
        """The same for `count` records that were read whole. The work is done once for each distinct value."""
        guessed, parts, words = len(self.guessed), dict[Key, Column](), list[tuple[list[list[int]], Indices]]()
        for name in sorted(columns, key=self._feature_of):
            self._take_column_apart(name, columns[name], parts, words, learn)
        if learn:
            self._meet({key: self._first_value(key, column) for key, column in parts.items() if key not in self.met})
        numbers = {key: self._numbers_in(key, parts[key], learn) for key in list(self.numeric) if key in parts}
        absent = Coded([None], np.zeros(count, np.intp))
        places = [self._places_in(key, n, parts.get(key, absent), learn) for n, key in enumerate(self.levels)]
        if len(self.guessed) > guessed:  # a feature has proved to be free text, in these rows too
            return self.encode_columns(columns, count, standardise, learn)
        table = np.full((count, len(self.numeric)), np.nan)
        for place, key in enumerate(self.numeric):
            if key in parts:
                table[:, place] = numbers[key] if key in numbers else self._numbers_in(key, parts[key], False)
        rows = self._encode_numbers(table, None, standardise, learn)
        for own in chain.from_iterable(places):
            rows[np.arange(count), own] = 1.0
        for marked, codes in words:
            sizes, flat = np.array(list(map(len, marked))), np.fromiter(chain.from_iterable(marked), np.intp)
            marks = scipy.sparse.csr_array((flat + 1, flat, np.append(0, sizes.cumsum())), (len(marked), rows.shape[1]))
            rows[marks[codes].nonzero()] = 1.0
        return rows

    def _take_column_apart(self, name: Name, column: Column, parts: Any, words: list[Any], learn: bool) -> None:
        """Add a column's numbers and levels to `parts`, and the places of its distinct values' words to `words`."""
        if not isinstance(column, Coded) and self.kinds.get(name, "number") == "number" and name not in self.guessed:
            parts[name] = column
            return
        (cells, codes), counts = _coded(column).counted()
        records: list[Record] = [{name: cell} for cell in cells]
        if learn:
            self._study(name, cells)
        if not (name in self.kinds or name in self.guessed or list in map(type, cells)):
            parts[name] = Coded(cells, codes)
            return
        apart = [self._taken_apart(record, learn) for record in records]
        if learn and name in self.words:  # a word earns its column by recurring, and then has it in every row
            for record, repeats in zip(records, counts, strict=True):
                for _ in range(min(repeats, SIGHTINGS) - 1):
                    self._taken_apart(record, True)
            apart = [self._taken_apart(record, False) for record in records]
        for key in dict.fromkeys(chain.from_iterable(own for own, _ in apart)):
            parts[key] = recoded([own.get(key) for own, _ in apart], codes)
        if name in self.words:
            words.append(([marked for _, marked in apart], codes))

    def _first_value(self, key: Key, column: Column) -> Cell:
        if not isinstance(column, Coded):
            return next(iter(column[column == column][:1].tolist()), None)
        given = (cell for cell in column.cells if cell is not None)
        return next((c for c in given if self._is_category(key) or level_of(str(c)) not in MISSING), None)

    def _numbers_in(self, key: Key, column: Column, learn: bool) -> Vector:
        if not isinstance(column, Coded):
            return column
        return np.array([self._as_number(key, cell, learn) for cell in column.cells], dtype=np.float64)[column.codes]

    def _places_in(self, key: Key, position: int, column: Column, learn: bool) -> list[Indices]:
        """Each row's level's place, and its variant's."""
        (cells, codes), counts = _coded(column).counted()
        places = [_CONSTANT] * len(cells)
        for code, (cell, count) in enumerate(zip(cells, counts, strict=True)):
            for _ in range(min(count, SIGHTINGS) if learn else 1):  # a later level earns its column by recurring
                if place := self._place(key, position, cell, None, learn):
                    places[code] = place
                    break
        spelled: Any = cells
        variants = [
            self.levels[key].variants.get(spelling, _CONSTANT) for spelling in map(digests.of_spelling, spelled)
        ]
        return [np.array(own)[codes] for own in (places, variants) if any(own)]

    def encode_vector(
        self,
        names: list[Name],
        features: Indices,
        values: Vector,
        read: Mask | None,
        standardise: bool,
        learn: bool,
    ) -> Matrix:
        """The row of a vector of numbers, whose entries are these features."""
        if read is not None:
            values = np.where(read[features], values, np.nan)
        if self.levels or self.kinds or not np.array_equal(features, self.numeric_features):
            present = np.flatnonzero(values == values).tolist()
            return self.encode([{names[features[i]]: float(values[i]) for i in present}], read, standardise, learn)
        return self._encode_numbers(values[None], read, standardise, learn)

    def number_in(self, key: Any, text: str) -> float | None:
        """The number in text that came for this feature."""
        return spelled_number(text, self.notations.get(key, UNKNOWN))

    def has_met(self, name: Name) -> bool:
        """Whether this feature has had a value."""
        return name in self.met or name in self.words or (name, 0) in self.met

    def _encode_numbers(self, numbers: Matrix, read: Mask | None, standardise: bool, learn: bool) -> Matrix:
        self.full_reads += len(numbers) * (learn and read is None)
        own = np.arange(numbers.shape[1])
        clipped = self.ranges.clipped(numbers.ravel(), own, self.numeric_features, learn, self.moments)
        numbers = clipped.reshape(numbers.shape)
        wanted = _ALL if read is None else read[self.numeric_features]
        parts = (numbers, self.moments, self.number_places, self.missing_places, wanted)
        rows = place_numbers(*parts, len(self.columns), standardise, learn)
        if not len(rows):
            new = np.isnan(numbers).any(axis=0) & (self.missing_places == _CONSTANT) & (read is None or wanted)
            self.missing_places[new] = self._new_places(self.numeric_features[new])
            rows = place_numbers(*parts, len(self.columns), standardise, learn)
        return rows

    def _study(self, name: Name, cells: Sequence[Cell]) -> None:
        """Guess the kind of a new feature from its distinct values, and learn how its numbers or dates are written."""
        kind, notation = self.kinds.get(name) or self.guessed.get(name), self.notations.get(name, UNKNOWN)
        if kind in ("category", "text") or (kind is None and name in self.met and name not in self.numeric):
            return
        texts = [cell for cell in cells if isinstance(cell, str) and level_of(cell) not in MISSING]
        if texts and kind is None and not self.has_met(name):
            if 2 * sum(map(raw_values.is_date, texts[:_DATES_TRIED])) > len(texts[:_DATES_TRIED]):
                kind = self.guessed[name] = "date"
            elif found := notation_of(texts):
                notation = self.notations.setdefault(name, found)
            elif any(digests.is_phrase(text) and len(digests.of_words(text)) >= _TEXT_FROM for text in texts):
                kind = self.guessed[name] = "text"
        if texts and (kind in ("date", "number") or (kind is None and name in self.numeric)):
            unsettled = [text for text in texts if not moment_in(text)] if kind == "date" else texts
            if (notation := notation.settled_by(unsettled, kind == "date")) != UNKNOWN:
                self.notations[name] = notation

    def _taken_apart(self, record: Record, learn: bool) -> tuple[Parts, list[int]]:
        """A record of single numbers and levels, and the places of the words that it held."""
        parts: Parts = dict(record.items())
        places: list[int] = []
        whole = [n for n, cell in record.items() if n in self.kinds or n in self.guessed or type(cell) is list]
        for name in sorted(whole, key=self._feature_of):
            cell, declared, words = parts.pop(name), self.kinds.get(name), list[str]()
            kind = declared or self.guessed.get(name)
            if isinstance(cell, list):
                vector = raw_values.vector_parts(name, cell, declared)
                words = [] if vector else self._items(name, cell, declared, learn)
                parts |= vector or {(name, "length"): len(words)}
            elif cell is None or kind == "category":
                parts[name] = cell
            elif kind == "date" and (declared or isinstance(cell, str)):
                parts |= raw_values.calendar_parts(name, cell, self.notations.get(name, UNKNOWN))
            elif kind == "text":
                words = digests.of_words(as_typed(cell) or "")
                if not declared:  # it may yet be a category, such as a town
                    parts[name] = cell[:LONGEST_LEVEL] if isinstance(cell, str) else cell
            else:
                parts[name] = raw_values.as_number(name, cell, self.notations.get(name, UNKNOWN))
            places += self._word_places(name, words, learn)
        return parts, places

    def _words_of(self, name: Name) -> Levels:
        if name not in self.words:
            self.words[name] = Levels(self._feature_of(name))
        return self.words[name]

    def _items(self, name: Name, cell: list[Any], declared: str | None, learn: bool) -> list[str]:
        """The digests of a list's items, or of their words."""
        items = list(filter(None, map(as_typed, cell)))
        if declared == "text":
            return [word for item in items for word in digests.of_words(item)][: raw_values.MOST_WORDS]
        if declared:
            return list(filter(None, map(digests.of_spelling, items)))
        levels = list(map(digests.of_item, items))
        for item, level in zip(items, levels, strict=True) if learn else ():
            if not digests.is_masked(item) and (first := self._words_of(name).first_spelling(level, item)) != item:
                warn_once(merged_notice({name: [(item, first)]}))
        return levels

    def _word_places(self, name: Name, words: list[str], learn: bool) -> list[int]:
        if not (name in self.words or (learn and words)):
            return []
        known = self._words_of(name)
        for word in sorted(set(words)) if learn else ():  # so that what is stored does not show their order
            if word not in known.places and known.admits(word, self.room, enough=np.inf):
                known.places[word] = int(self._new_places(np.array([known.feature]))[0])
        return [known.places[word] for word in words if word in known.places]

    def _read(self, records: Sequence[Mapping[Any, Any]], read: Mask | None, learn: bool) -> tuple[Any, Any]:
        """The numbers and the levels' places of records that hold a spelling not seen before."""
        cells, places = [], []
        for record in records:
            cells.append([self._as_number(key, record.get(key), learn) for key in self.numeric])
            places.append([self._place(key, n, record.get(key), read, learn) for n, key in enumerate(self.levels)])
        return cells, places

    def _meet(self, cells: Parts) -> None:
        """Give columns to features that have their first value, in an order that the record's cannot change."""
        numbers = {}
        for key in sorted(cells, key=self._feature_of):
            cell = cells[key]
            if self._is_category(key):
                if cell is not None:
                    self._add_levels(key)
            elif isinstance(cell, str):
                if (quantity := self.number_in(key, cell) if key in self.notations else quantity_in(cell)) is not None:
                    numbers[key] = quantity
                elif level_of(cell) not in MISSING:
                    self._add_levels(key)
            elif isinstance(cell, int | float):
                numbers[key] = cell
        self._add_numbers(numbers)

    def _add_numbers(self, first: dict[Key, float], is_late: bool = False) -> None:
        if not first:
            return
        features = np.array(list(map(self._feature_of, first)))
        self.numeric.update(zip(first, features.tolist(), strict=True))
        self.met.update(dict.fromkeys(first))
        self.numeric_features = np.append(self.numeric_features, features)
        self.number_places = np.append(self.number_places, self._new_places(features))
        self.missing_places = lengthened(self.missing_places, len(self.numeric), _CONSTANT)
        self.moments = lengthened(self.moments, len(self.numeric))
        self.moments[-len(first) :, ORIGIN] = list(first.values())
        if is_late or self.full_reads >= _LATE_AFTER:
            self.moments[-len(first) :, LATE] = 1
            self.missing_places[-len(first) :] = self._new_places(features)

    def _add_levels(self, key: Key) -> None:
        self.levels[key] = Levels(self._feature_of(key))
        self.spellings.append({})
        self.met[key] = None

    def _as_number(self, key: Key, cell: Cell, learn: bool) -> Cell:
        """A numeric feature's value, which may have come as text."""
        if not isinstance(cell, str):
            return cell
        number = self.number_in(key, cell)
        if number is None and learn and key not in self.levels and level_of(cell) not in MISSING:
            warn_once(f"{quoted(key)} has held numbers, and now text that is not one. Such text counts as a category.")
            self._add_levels(key)
        return number

    def _place(self, key: Key, position: int, cell: Any, read: Mask | None, learn: bool) -> int:
        """Where a spelling goes; the constant's place stands for nowhere."""
        levels, spellings, spelling = self.levels[key], self.spellings[position], digests.of_spelling(cell)
        if spelling in spellings:
            return spellings[spelling]
        if read is not None and not read[levels.feature]:
            return _CONSTANT
        if cell is None or self._is_category(key):
            level = digests.of_spelling(as_typed(cell))
        elif not isinstance(cell, str):
            if learn and key not in self.numeric:
                self._add_numbers({key: cell})
            return _CONSTANT
        elif key in self.numeric and self.number_in(key, cell) is not None:
            return _CONSTANT
        else:
            level = None if level_of(cell) in MISSING else digests.of_level(cell)
        is_guessed = learn and not isinstance(key, tuple) and key not in self.kinds
        if level not in levels.places:
            if is_guessed and level:
                self._judge(key, levels, cell)
            if not (learn and levels.admits(level, self.room)):
                return _CONSTANT
            levels.places[level] = int(self._new_places(np.array([levels.feature]))[0])
        # Missing is remembered only where it cannot stand for unread.
        if learn and len(spellings) < MOST_SPELLINGS and (cell is not None or read is None):
            tidy = digests.of_spelling(" ".join(cell.split()) or None) if isinstance(cell, str) else spelling
            if is_guessed and levels.firsts.setdefault(level, tidy) != tidy and len(levels.variants) < MOST_VARIANTS:
                levels.variants[spelling] = levels.variants.get(tidy) or int(
                    self._new_places(np.array([levels.feature]))[0]
                )
                levels.variants.setdefault(tidy, levels.variants[spelling])
            spellings[spelling] = levels.places[level]
        return levels.places[level]

    def _judge(self, name: Any, levels: Levels, new: str) -> None:
        """Notice a feature whose many levels are really free text, or really numbers."""
        numeral = numeral_in(new)
        levels.all_numerals &= numeral is not None
        if not (numeral and levels.all_numerals):
            if len(levels.places) >= _TEXT_FROM and digests.is_phrase(new):
                self.guessed.setdefault(name, "text")
        elif numeral.unit and len(levels.places) >= FEW and name not in self.numeric:
            self.notations.setdefault(name, Notation(numeral.unit))
            self._add_numbers({name: self.number_in(name, new) or 0.0}, is_late=True)
        elif not numeral.unit and len(levels.places) == EAGER_LEVELS - 1:
            warn_once(f"{quoted(name)} comes as text, so it is a category. If it is a quantity, pass numbers.")

    def _is_category(self, key: Key) -> bool:
        return not isinstance(key, tuple) and self.kinds.get(key) == "category"

    def _feature_of(self, key: Key) -> int:
        return self.features.get(key[0] if isinstance(key, tuple) else key, NO_FEATURE)

    def _new_places(self, features: Indices) -> Indices:
        first = len(self.columns)
        self.columns = np.append(self.columns, self.problem.add_columns(features))
        return np.arange(first, len(self.columns))


def _coded(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    return Coded([cell if cell == cell else None for cell in distinct.tolist()], codes)
