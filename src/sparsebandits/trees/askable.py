"""A raw column as the things that a tree can ask about it. Each is read by its own question, as it will be later."""

import calendar
import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.cells import MISSING, moment_in, quantity_in
from sparsebandits.core.contexts import Coded, Column
from sparsebandits.core.errors import InputError
from sparsebandits.core.types import Indices, Mask, Name, Vector
from sparsebandits.features.raw_values import spelled_number, words_in
from sparsebandits.files.notation import FEW, UNKNOWN, Notation, notation_of
from sparsebandits.trees.question import ORDERS, Part, Question, named, text_of

# Only the commonest levels and words are ever named, and none that fewer rows have: that might be one person's.
MOST_LEVELS, _MOST_WORDS, _FEWEST_ROWS = 63, 50, 5
# Text with more values than this is also asked for its words.
_FEW_TEXTS = 20
_TRUTHS = (("0", "0.0", "false", "no"), ("1", "1.0", "true", "yes"))
_AROUND = re.compile(r"[-+(−–]?(\D*?)[-+−]?[\d.,]*\d(?:.*\d)?(\D*?)\)?", re.DOTALL)


class Level(NamedTuple):
    """Spellings that mean the same, and the `word` for them."""

    word: str
    spellings: tuple[str, ...]


class Askable(NamedTuple):
    """Each row's number, or NaN. With `levels`, its place among those; the place after the last is for all others."""

    question: Question
    values: Vector
    levels: Sequence[Level] | None = None
    #: Whether the levels are rising bands, such as "60 - 69".
    is_ordered: bool = False

    def one_of(self, places: Indices) -> Question:
        """The question whether a row has any of these levels."""
        chosen = [own for place, own in enumerate(self.levels or ()) if place in places]
        spellings = tuple(spelling for level in chosen for spelling in level.spellings)
        return self.question._replace(spellings=spellings, words=tuple(level.word for level in chosen))

    def answers(self, question: Question, rows: Indices | slice) -> Mask:
        """Of these rows, to one of its questions."""
        values = self.values[rows]
        if self.levels is not None:
            is_named = np.array([*(level.spellings[0] in question.spellings for level in self.levels), False])
            return is_named[values.astype(np.intp)]
        if question.relation == "known":
            return np.asarray(values == values)
        return values > question.bound if question.relation == "above" else values <= question.bound


def askables(name: Name, column: Column, kind: str | None = None, notation: Notation = UNKNOWN) -> Iterator[Askable]:
    """Numbers as they are; dates by their parts; text by its levels and its words; and lists by their items.

    The kind "string" says only that text is no number and no date.
    """
    if not isinstance(column, Coded):
        numbers = column.astype(np.float64)
        if kind != "category" and not np.isin(numbers[numbers == numbers], (0, 1)).all():
            yield Askable(Question(name, "number"), numbers)
            return
        values, codes = np.unique(column, return_inverse=True)
        column = Coded(values.tolist(), codes)
    counts, texts = np.bincount(column.codes, minlength=len(column.cells)), [*map(text_of, column.cells)]
    given = [text for text in texts if text.lower() not in MISSING]
    if list in map(type, column.cells):
        yield from _contents(name, column, counts)
    elif kind in (None, "date") and given and all(map(moment_in, given)) and all(text[4:5] == "-" for text in given):
        yield from _calendar(name, column, notation.dates if notation.dates in ORDERS else "")
    elif kind == "number" or (kind is None and _are_measures(given, notation)):
        question = _number_question(name, [cell for cell in column.cells if isinstance(cell, str)], notation)
        yield Askable(question, np.array([_number_or_nan(question, cell) for cell in column.cells])[column.codes])
    else:
        words = np.mean([len(words_in(text)) for text in given[:200]]) if len(given) > _FEW_TEXTS else 0
        if kind == "text" or (kind != "category" and words > 1.5):
            yield from _contents(name, column, counts)
        if kind == "category" or words < 3:
            yield _by_levels(name, column, kind == "category")


def _by_levels(name: Name, column: Coded, is_exact: bool = False) -> Askable:
    """Spellings that differ only by case are one level, as are those of a missing value, unless several are common."""
    counts, typed = np.bincount(column.codes, minlength=len(column.cells)).tolist(), Counter[str]()
    for cell, count in zip(column.cells, counts, strict=True):
        typed[text_of(cell)] += count
    common, lowered = [text for text, count in typed.items() if count >= _FEWEST_ROWS], Question(name, "text").text_in
    is_truth = not is_exact and set(map(lowered, typed)) <= {*_TRUTHS[0], *_TRUTHS[1], *MISSING}
    shared = [*(_TRUTHS if is_truth else ())]
    if not is_exact and sum(text.lower() in MISSING for text in common) < 2:
        shared.append(tuple(sorted(MISSING)))
    is_exact |= not is_truth and len(set(map(lowered, common))) < len(common)
    question, groups = Question(name, "text", "one of", is_exact=is_exact), dict[tuple[str, ...], Counter[str]]()
    for text, count in typed.items():
        key = next((own for own in shared if lowered(text) in own), (question.text_in(text),))
        groups.setdefault(key, Counter())[text] = count
    levels, is_boolean = list[Level](), bool in map(type, column.cells)
    for key, seen in sorted(groups.items(), key=lambda group: -group[1].total())[:MOST_LEVELS]:
        if seen.total() >= _FEWEST_ROWS:
            word = "missing" if "" in key else key[2] if is_boolean and key in _TRUTHS else _word(seen)
            # A database may hold the code 7 as 7.0.
            floats = [f"{own}.0" for own in key if re.fullmatch(r"-?\d{1,15}", own) and f"{own}.0" not in typed]
            levels.append(Level(word, tuple(dict.fromkeys([*key, *map(question.text_in, seen), *floats]))))
    sizes = {level: quantity_in(level.spellings[0]) for level in levels if "" not in level.spellings}
    is_ordered = len(sizes) > 2 and None not in sizes.values()
    levels.sort(key=lambda level: (level not in sizes, sizes.get(level) or 0 if is_ordered else 0))
    places = {spelling: place for place, level in enumerate(levels) for spelling in level.spellings}
    found = [places.get(question.text_in(cell), len(levels)) for cell in column.cells]
    return Askable(question, np.array(found, dtype=np.float64)[column.codes], levels, is_ordered)


def _number_or_nan(question: Question, cell: Any) -> float:
    with contextlib.suppress(InputError):
        return question.number_in(cell)
    return np.nan


def _word(seen: Counter[str]) -> str:
    text = seen.most_common(1)[0][0]
    return text if text in ("0", "1") else named(text)


def _are_measures(texts: list[str], notation: Notation) -> bool:
    sample = texts[:200]
    is_plain = len(texts) > FEW and all(spelled_number(text) is not None and text[-1].isdigit() for text in sample)
    return bool(notation.unit or notation_of(sample) or (is_plain and not any(" " in text for text in sample)))


def _number_question(name: Name, texts: list[str], notation: Notation) -> Question:
    """It drops what these texts have before and among their digits, such as a currency or a mark for thousands."""
    figures = [found for text in texts if (found := _AROUND.fullmatch(text.strip()))]
    units = Counter((found[1], found[2]) for found in figures).most_common(1)
    unit = units[0][0] if units else ("", "")
    strays = {letter for found in figures for letter in found[0][: found.start(2)]} - set("0123456789.+-eE")
    is_comma = (notation.decimal or (notation_of([found[0] for found in figures[:200]]) or UNKNOWN).decimal) == "comma"
    replacements = [(unit[0], "")] * bool(unit[0].strip()) + [(".", ""), (",", ".")] * is_comma
    replacements += [(own, "-" if own in "(−–" else "") for own in sorted(strays - {*unit[0], *"," * is_comma})]
    return Question(name, "number", unit=unit, replacements=tuple(replacements))


def _calendar(name: Name, column: Coded, dates: str) -> Iterator[Askable]:
    parts: tuple[Part, ...] = ("date", "month", "hour")
    for question in (Question(name, part, dates=dates) for part in parts):
        yield Askable(question, np.array([*map(question.number_in, column.cells)])[column.codes])
    question, order = Question(name, "weekday", "one of", dates=dates), [*"1234560", ""]
    days = np.array([order.index(question.text_in(cell)) for cell in column.cells], dtype=np.float64)
    yield Askable(question, days[column.codes], [*map(Level, calendar.day_name, map(tuple, order))])


def _contents(name: Name, column: Coded, counts: Indices) -> Iterator[Askable]:
    """A word counts wherever it stands in a text, even within another. So very short ones say little."""
    question, tally = Question(name, "text", "has"), Counter[tuple[str, ...]]()
    for cell, count in zip(column.cells, counts.tolist(), strict=True):
        tally.update(dict.fromkeys(_items_in(cell, question), count))
    texts = [*map(question.text_in, column.cells)]
    for (word, *spellings), count in tally.most_common(_MOST_WORDS):
        if count >= _FEWEST_ROWS:
            is_lacking = np.array([not any(own in text for own in spellings) for text in texts], dtype=np.float64)
            yield Askable(question, is_lacking[column.codes], [Level(named(word), tuple(spellings))])


def _items_in(cell: Any, question: Question) -> Iterator[tuple[str, ...]]:
    """Each with its spellings, which for a list's item are those of JSON and of Python."""
    if isinstance(cell, str):
        yield from ((word, word) for word in words_in(cell) if len(word) > 2 or not word.isascii())
    for item in (question.text_in(item) for item in cell if isinstance(item, str)) if isinstance(cell, list) else ():
        yield item, *dict.fromkeys([json.dumps(item, ensure_ascii=False), json.dumps(item), repr(item)])
