"""Taking apart the values that are more than one number or level: times, free text and lists."""

import datetime as dt
import functools
import math
import re
from typing import TypeAlias

from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, TRUTH, days, level_of, moment_in, quantity_in
from sparsebandits.core.errors import quoted, warn_once
from sparsebandits.core.types import Cell, Name
from sparsebandits.files.dates import Dates, is_in_figures, lone_date
from sparsebandits.files.notation import UNKNOWN, Notation
from sparsebandits.files.numerals import numeral_in

#: A feature, or one of its parts.
Key: TypeAlias = Name | tuple[Name, str | int]
Parts: TypeAlias = dict[Key, Cell]

MOST_WORDS = 1000
_MOST_LETTERS = 64
# Chinese and Japanese leave no spaces, so there each character is a word.
_WORD = re.compile(rf"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{{1,{_MOST_LETTERS}}}")
_SEPARATED = re.compile(r"\w[^\w\s]*[\s,;|]\W*\w|[\u3040-\u9fff]{2}")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_PACKED_DAY = re.compile(r"(19|20)\d{6}")
# As seconds since 1970 this would be past the year 5000, so it is milliseconds.
_MILLISECONDS_FROM = 1e11
# As seconds this would be the first days of 1970, so it is days as a spreadsheet counts them.
_SPREADSHEET_DAYS, _SPREADSHEET_EPOCH = 1e5, dt.datetime(1899, 12, 30, tzinfo=dt.UTC)


def words_in(text: str) -> list[str]:
    """The first words of a text, whatever their case."""
    return _WORD.findall(level_of(text[: MOST_WORDS * _MOST_LETTERS]))[:MOST_WORDS]


def has_several_words(text: str) -> bool:
    """Whether it is more than one word or code."""
    return _SEPARATED.search(text) is not None


def vector_parts(name: Name, items: list[float | str | None], kind: str | None) -> Parts:
    """A part for each number of a list that is a vector; none for any other."""
    if kind == "number":
        items = [spelled_number(item) if isinstance(item, str) else item for item in items]
    is_vector = kind in (None, "number") and str not in map(type, items)
    return {(name, place): item for place, item in enumerate(items)} if is_vector else {}


def item_level(item: str) -> str:
    """The spelling by which two items of a list count as one."""
    return level_of(item)[:_MOST_LETTERS]


def calendar_parts(name: Name, cell: float | str, notation: Notation) -> Parts:
    """A moment as days since 1970, and the weekday, month and time of day on its own clock.

    Two harmonics give a linear model the shape of a day, with midnight beside the minute before it.
    """
    moment = _moment_of(cell, notation.dates)
    if moment is None:
        return {name: as_number(name, cell, notation)}
    turn = math.tau * (moment.hour * 60 + moment.minute) / 1440
    waves = (math.sin(turn), math.cos(turn), math.sin(2 * turn), math.cos(2 * turn))
    parts: Parts = {(name, f"hour {place}"): wave for place, wave in enumerate(waves)}
    return parts | {name: days(moment), (name, "weekday"): f"d{moment.weekday()}", (name, "month"): f"m{moment.month}"}


def as_number(name: Name, cell: float | str, notation: Notation) -> float | None:
    """The value of a feature that must be a number or a date."""
    if not isinstance(cell, str):
        return cell
    if (number := spelled_number(cell, notation, any_unit=True)) is None and level_of(cell) not in MISSING:
        warn_once(
            f"{quoted(name)} has had text that is not of its kind, or a date like 02/03/2024 before any that shows "
            "the order. Such text counts as missing."
        )
    return number


@functools.lru_cache(maxsize=4096)
def spelled_number(text: str, notation: Notation = UNKNOWN, any_unit: bool = False) -> float | None:
    """The number in text that came for a numeric feature, if the feature's notation is enough to settle it."""
    number, numeral = None, numeral_in(text) if notation.decimal == "comma" else None
    if numeral is None:
        try:
            number = float(text)
        except ValueError:
            number, numeral = TRUTH.get(level_of(text), quantity_in(text)), numeral_in(text)
    if number is None and numeral and (any_unit or numeral.is_plain() or numeral.unit == notation.unit):
        may_be_thousands = numeral.is_open() and numeral.unit and "," not in text and not notation.decimal
        number = (
            None if may_be_thousands else numeral.comma if numeral.point is None else numeral.value(notation.decimal)
        )
    elif number is None:
        number = quantity_in(lone_date(text, notation.dates) or "")
    return number if number is not None and abs(number) <= limits.MAGNITUDE else None


def is_date(text: str) -> bool:
    """Whether text can only be a date: it is ISO, names its month, or is one in figures."""
    return bool(moment_in(text) or is_in_figures(text) or (re.search(r"[^\W\d]", text) and lone_date(text)))


def _moment_of(cell: float | str, order: Dates | None) -> dt.datetime | None:
    if isinstance(cell, str):
        if moment := moment_in(cell) or moment_in(lone_date(cell, order) or ""):
            return moment
        return None if not numeral_in(cell) or (seconds := spelled_number(cell)) is None else _moment_of(seconds, None)
    if _PACKED_DAY.fullmatch(digits := f"{cell:.15g}") and (
        moment := moment_in(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}")
    ):
        return moment
    if 0 < cell < _SPREADSHEET_DAYS:
        return _SPREADSHEET_EPOCH + dt.timedelta(seconds=round(cell * 86_400))
    try:
        return _EPOCH + dt.timedelta(seconds=cell / 1000 if abs(cell) >= _MILLISECONDS_FROM else cell)
    except OverflowError:
        return None
