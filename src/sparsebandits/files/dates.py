"""Dates and times, as people write them."""

import contextlib
import datetime as dt
import functools
import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple, get_args

from sparsebandits.core.cells import level_of

Dates = Literal["day-first", "month-first", "year-first"]

_CLOCK = re.compile(
    r"(?:(?<=\d)[t:]| at )?(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)? ?([+-]\d\d(?::?\d\d)?)?(?: ?(?:\(.*\)|[a-z]{1,2}[sde]t)\b\)?)?"
)
_NUMERIC = re.compile(r"(?:[a-z]+\W+)??(\d{4}|\d\d?)[-/. 年년] ?(\d\d?)[-/. 月월] ?(\d{4}|\d\d?)[日일]?")
_IN_FIGURES = re.compile(r"\s*(\d\d?([-/.])\d\d?\2\d{4}|\d{4}([/.])\d\d?\3\d\d?|\d\d?/\d\d?/\d\d)(?![-\d./])")
MONTH = re.compile(r"(0[1-9]|1[0-2])[-/.]((?:19|20)\d\d)")
# Tables mostly record the past, so a year ahead counts as this many behind.
_AHEAD = 5


class Reading(NamedTuple):
    """ISO text, on its own clock, for each cell that is a date in this order; and the years that had two digits."""

    order: Dates
    dates: dict[str, str]
    years: list[int]


def best_readings(cells: Collection[str], given: Dates | None) -> list[Reading]:
    """Those that make dates of the most cells. The order that was given comes first."""
    usual = _reading(cells, given or "day-first")
    if len(usual.dates) == len(cells) and (given or all(re.match(r"\d{4}", cell) for cell in cells)):
        return [usual]
    *readings, last = usual, *(_reading(cells, order) for order in get_args(Dates) if order != usual.order)
    likeliest = max(readings, key=lambda reading: len(reading.dates))
    # Any day could be a year, so years come first only where that makes fewer of them, or little else will do.
    if last.order != "year-first" or len(last.years) < len(likeliest.years) or len(likeliest.dates) <= len(cells) / 2:
        readings.append(last)
    most = max(len(reading.dates) for reading in readings)
    return [reading for reading in readings if len(reading.dates) == most]


def _reading(cells: Iterable[str], order: Dates) -> Reading:
    found = {}
    for cell in cells:
        day, clock = _apart(level_of(cell)) if len(cell) < 100 else ("", None)
        if clock is not None and (date := _date_in(day, order)):
            found[cell] = date, clock, not re.search(r"\d{4}", day)
    years = _in_full({date.year % 100 for date, _, is_short in found.values() if is_short})
    dates = {
        cell: f"{date.replace(year=years[date.year % 100]) if is_short else date}T{clock}"
        for cell, (date, clock, is_short) in found.items()
    }
    return Reading(order, dates, sorted(years.values()))


def lone_date(text: str, order: Dates | None = None) -> str | None:
    """One cell's ISO text, if it is a date in this order, or one that needs no other cell to settle which."""
    if order and (found := _reading([text], order).dates):
        return found[text]
    readings = {*_reading([text], "day-first").dates.values(), *_reading([text], "month-first").dates.values()}
    return readings.pop() if len(readings) == 1 else None


def is_in_figures(text: str) -> bool:
    """Whether a cell is a date in figures, in some order. With a short year it needs slashes: 1.2.10 is a version."""
    is_like = _IN_FIGURES.match(text) is not None
    return is_like and any(_reading([text], order).dates for order in ("day-first", "month-first"))


def proven_order(cells: Collection[str]) -> Dates | None:
    """Day first or month first, if that makes dates of more of these cells than the other does."""
    days, months = (len(_reading(cells, order).dates) for order in ("day-first", "month-first"))
    return None if days == months else "day-first" if days > months else "month-first"


def _apart(text: str) -> tuple[str, str | None]:
    """The day, which many cells share, and the ISO time; None for a time that cannot be."""
    if not (clock := _CLOCK.search(text)):
        return text, "00:00:00.000000"
    hour, minute, second, fraction, half, universal, zone = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    time = f"{hours:02}:{minute}:{second:0>2}.{fraction[:6]:0<6}{zone or (universal and '+00:00')}"
    day = f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,.")
    return day, time if hours < 24 and minute < "60" and second < "60" else None


@functools.lru_cache(maxsize=2**16)
def _date_in(day: str, order: Dates) -> dt.date | None:
    with contextlib.suppress(ValueError, OverflowError):
        if numeric := _NUMERIC.fullmatch(day):
            first, second, third = map(int, numeric.groups())
            if len(numeric[1]) == 4:
                return dt.date(first, second, third)
            if order == "year-first":
                return dt.date(2000 + first, second, third) if len(numeric[1]) == 2 else None
            year = {2: 2000 + third, 4: third}.get(len(numeric[3]), 0)
            return dt.date(year, second, first) if order == "day-first" else dt.date(year, first, second)
        if month := MONTH.fullmatch(day):
            return dt.date(int(month[2]), int(month[1]), 1)
        if re.search("[a-z]{3}", day) and len(re.findall(r"\d+", day)) == 2:
            from dateutil import parser

            # After a month's name the day comes next, so only "24-Mar-05" can be either way round.
            is_year_first = order == "year-first" and re.match(r"(?:[a-z]+\W+)?\d\d\W*[a-z]{3}", day) is not None
            date = parser.parse(day, default=dt.datetime(4, 1, 1), ignoretz=True, yearfirst=is_year_first).date()
            return date if date.year > 4 else None
    return None


def _in_full(short: Collection[int]) -> dict[int, int]:
    """Years of two digits, in the centuries that keep them closest to each other and to the present."""
    now = dt.date.today().year

    def spread(years: dict[int, int]) -> int:
        first, last = min(years.values(), default=now), max(years.values(), default=now)
        return last - first + (max(last, now) - min(first, now)) * (_AHEAD if last > now else 1)

    ends = range(now, now + 100 if short else now + 1)
    return min(({year: end - (end - year) % 100 for year in short} for end in ends), key=spread)
