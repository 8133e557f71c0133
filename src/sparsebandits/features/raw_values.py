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
from sparsebandits.files.dates import lone_date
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
_SPREADSHEET_DAYS = 1e5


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


def calendar_parts(name: Name, cell: float | str) -> Parts:
    """A moment as days since 1970, and the weekday, month and time of day on its own clock.

    Two harmonics give a linear model the shape of a day, with midnight beside the minute before it.
    """
    moment = _moment_of(cell)
    if moment is None:
        return {name: as_number(name, cell)}
    if not isinstance(cell, str) and 0 < cell < _SPREADSHEET_DAYS:
        warn_once(f"{quoted(name)} has had a number that falls in January 1970. Format a spreadsheet's days as dates.")
    turn = math.tau * (moment.hour * 60 + moment.minute) / 1440
    waves = (math.sin(turn), math.cos(turn), math.sin(2 * turn), math.cos(2 * turn))
    parts: Parts = {(name, f"hour {place}"): wave for place, wave in enumerate(waves)}
    return parts | {name: days(moment), (name, "weekday"): f"d{moment.weekday()}", (name, "month"): f"m{moment.month}"}


def as_number(name: Name, cell: float | str) -> float | None:
    """The value of a feature that must be a number or a date."""
    if not isinstance(cell, str):
        return cell
    if (number := spelled_number(cell, any_unit=True)) is None and level_of(cell) not in MISSING:
        warn_once(
            f"{quoted(name)} has had text that is not of its kind, or that reads two ways, like 02/03/2024. "
            "Such text counts as missing."
        )
    return number


@functools.lru_cache(maxsize=4096)
def spelled_number(text: str, any_unit: bool = False) -> float | None:
    """The number in text that came for a numeric feature, if it needs no other value to settle it."""
    try:
        number: float | None = float(text)
    except ValueError:
        number = TRUTH.get(level_of(text), quantity_in(text))
    if number is None and (numeral := numeral_in(text)) and (any_unit or numeral.is_plain()):
        may_be_thousands = numeral.is_open() and numeral.unit and "," not in text
        number = None if may_be_thousands else numeral.comma if numeral.point is None else numeral.point
    elif number is None:
        number = quantity_in(lone_date(text) or "")
    return number if number is not None and abs(number) <= limits.MAGNITUDE else None


def is_date(text: str) -> bool:
    """Whether text can only be a date: it is ISO, or names its month."""
    return bool(moment_in(text) or (re.search(r"[^\W\d]", text) and lone_date(text)))


def _moment_of(cell: float | str) -> dt.datetime | None:
    if isinstance(cell, str):
        if moment := moment_in(cell) or moment_in(lone_date(cell) or ""):
            return moment
        return None if not numeral_in(cell) or (seconds := spelled_number(cell)) is None else _moment_of(seconds)
    if _PACKED_DAY.fullmatch(digits := f"{cell:.15g}") and (
        moment := moment_in(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}")
    ):
        return moment
    try:
        return _EPOCH + dt.timedelta(seconds=cell / 1000 if abs(cell) >= _MILLISECONDS_FROM else cell)
    except OverflowError:
        return None
