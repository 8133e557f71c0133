"""One yes-or-no question about a raw value, as words, as Python and as SQL. The last two must agree on every value."""

import calendar
import contextlib
import datetime as dt
import enum
import json
import math
import re
import string
from typing import Any, Literal, NamedTuple

from sparsebandits.core.errors import InputError, quoted

Part = Literal["number", "text", "date", "month", "hour", "weekday"]
Relation = Literal["at most", "above", "known", "one of", "has"]

# SQLite's `lower` knows only these letters.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_NUMBER, _ISO = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII), re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
#: A date such as 31/01/2024, and how each order of its figures becomes ISO text.
FIGURES = re.compile(r"^(\d\d)[./-](\d\d)[./-](\d{4})")
ORDERS = {"day-first": r"\3-\2-\1", "month-first": r"\3-\1-\2"}
_PLACES = {"date": (0, 10), "month": (5, 2), "hour": (11, 2)}
_LONGEST = 300


class Question(NamedTuple):
    """Whether some `part` of a feature stands in a `relation` to a `bound`, or to any of some `spellings`.

    A date's bound is a number like 20240131. A missing value answers no, unless "" is among the spellings.

    Attributes:
        words: What people are shown in the place of the spellings.
        is_exact: Whether letter case tells spellings apart.
        unit: What stands before a number, and after it.
        replacements: Those that turn a number's text into plain digits.
        dates: How to read 01/02/2024, where the table had its dates so: "day-first" or "month-first".
    """

    feature: str | int
    part: Part
    relation: Relation = "known"
    bound: float = 0.0
    spellings: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    is_exact: bool = False
    unit: tuple[str, str] = ("", "")
    replacements: tuple[tuple[str, str], ...] = ()
    dates: str = ""

    def answer(self, value: Any) -> bool:
        """For a raw value."""
        if self.relation in ("one of", "has"):
            text = self.text_in(value)
            return text in self.spellings if self.relation == "one of" else any(own in text for own in self.spellings)
        number = self.number_in(value)
        return {"known": number == number, "at most": number <= self.bound, "above": number > self.bound}[self.relation]

    def text_in(self, value: Any) -> str:
        """The part as text, which is empty where it is missing."""
        text = text_of(value)
        if self.part == "weekday":
            text = self._as_iso(text)
            return str(dt.date.fromisoformat(text[:10]).isoweekday() % 7) if self._is_date(text) else ""
        return text if self.is_exact else text.translate(_LOWER)

    def number_in(self, value: Any) -> float:
        """The part as a number, or NaN."""
        value = _plain(value)
        if self.part != "number":
            (start, length), text = _PLACES[self.part], self._as_iso(text_of(value))
            digits = text[start : start + length].replace("-", "") if self._is_date(text) else ""
            return float(digits) if digits.isdecimal() else math.nan
        if not isinstance(value, str):
            if isinstance(value, list):
                raise InputError(f"{quoted(self.feature)} must be one number, and not a list.")
            return math.nan if value is None or math.isinf(value) else float(value)
        text, unit = value, self.unit[1]
        for old, new in self.replacements:
            text, unit = text.replace(old, new), unit.replace(old, new)
        if not any(map(str.isdecimal, text := text.strip(" "))):
            return math.nan
        if not (found := _NUMBER.match(text)) or text[found.end() :].strip().lower() not in ("", unit.strip().lower()):
            like = f"{self.unit[0]}12{self.unit[1]}"
            raise InputError(
                f"{quoted(self.feature)} must be a number, or text like {quoted(like)}, not {quoted(value)}."
            )
        return float(found[0]) / (100 if self._is_percent() and "%" in value else 1)

    def sql(self) -> str:
        """A condition for SQLite, which is true where the answer is yes."""
        # In double quotes, the name of a column that is not there would be taken for text.
        column = f"`{str(self.feature).replace('`', '``')}`"
        text = f"trim(coalesce({column}, ''))"
        if self.dates:
            month, day = (4, 1) if self.dates == "day-first" else (1, 4)
            iso = f"substr({text}, 7, 4) || '-' || substr({text}, {month}, 2) || '-' || substr({text}, {day}, 2)"
            text = f"iif({text} GLOB '??[./-]??[./-]????*', {iso} || substr({text}, 11), {text})"
        is_date = f"{text} GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'"
        if self.relation in ("one of", "has"):
            text = text if self.is_exact else f"lower({text})"
            if self.part == "weekday":
                text = f"coalesce(CASE WHEN {is_date} THEN strftime('%w', substr({text}, 1, 10)) END, '')"
            if self.relation == "has":
                return " OR ".join(f"instr({text}, {literal(own)})" for own in self.spellings)
            return f"{text} IN ({', '.join(map(literal, self.spellings))})"
        if self.part == "number":
            number = self._number_sql(column)
        else:
            start, length = _PLACES[self.part]
            digits = f"nullif(replace(substr({text}, {start + 1}, {length}), '-', ''), '')"
            number = f"CASE WHEN {is_date} THEN CAST({digits} AS INTEGER) END"
        signs = {"at most": "<=", "above": ">"}
        return (
            f"{number} IS NOT NULL" if self.relation == "known" else f"{number} {signs[self.relation]} {self.bound!r}"
        )

    def subject(self) -> str:
        """What it asks about, in words."""
        return str(self.feature) if self.part in ("number", "text", "date") else f"the {self.part} of {self.feature}"

    def predicate(self, is_negated: bool = False) -> str:
        """The rest of its sentence. Its negation says nothing of missing values."""
        if self.relation == "has":
            return f"{'lacks' if is_negated else 'has'} {self.words[0]}"
        if self.relation == "one of":
            if is_negated and len(self.words) > 1:
                return f"is neither {' nor '.join(self.words)}"
            return f"is {'not ' * is_negated}{either(self.words)}"
        if self.relation == "known":
            return "is missing" if is_negated else "is known"
        is_low = (self.relation == "at most") != is_negated
        if self.part == "date":
            digits = f"{int(self.bound):08}"
            return f"is {'on or before' if is_low else 'after'} {digits[:4]}-{digits[4:6]}-{digits[6:]}"
        if self.part == "month":
            return f"is {'no later than' if is_low else 'after'} {calendar.month_name[int(self.bound)]}"
        figure = f"{self.bound * (100 if self._is_percent() else 1):.12g}"
        return f"is {'at most' if is_low else 'above'} {self.unit[0]}{figure}{self.unit[1]}"

    def __str__(self) -> str:
        return f"{self.subject()} {self.predicate()}"

    def _number_sql(self, column: str) -> str:
        """A column may hold its numbers as text, which SQLite would compare by the alphabet."""
        text = column
        for old, new in self.replacements:
            text = f"replace({text}, {literal(old)}, {literal(new)})"
        number = f"CAST({text} AS REAL)" + f" / iif(instr({column}, '%'), 100, 1)" * self._is_percent()
        typed = f"WHEN typeof({column}) != 'text' THEN {column} " * bool(self.replacements)
        return f"CASE {typed}WHEN ltrim({text}, ' +-.') GLOB '[0-9]*' THEN {number} END"

    def _as_iso(self, text: str) -> str:
        return FIGURES.sub(ORDERS[self.dates], text) if self.dates else text

    def _is_percent(self) -> bool:
        return self.unit[1].strip() == "%"

    def _is_date(self, text: str) -> bool:
        """Text with no digit is missing. To take 01/02/24 for that would be a wrong answer."""
        if not any(map(str.isdecimal, text)):
            return False
        with contextlib.suppress(ValueError):
            if _ISO.match(text) and dt.date.fromisoformat(text[:10]):
                return True
        raise InputError(f"{quoted(self.feature)} must be a date, or text like 2024-01-31, and not {quoted(text)}.")


def text_of(value: Any) -> str:
    """A raw value as a file or a database would spell it. A list is JSON."""
    value = _plain(value)
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, list):
        return json.dumps([text_of(item) for item in value], ensure_ascii=False)
    return "" if value is None else str(value).strip(" ")


def _plain(value: Any) -> float | int | str | list[Any] | None:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, str) or value is None:
        return value
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, dt.time):
        return (value.hour * 3600 + value.minute * 60 + value.second) / 86_400
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(days=1)
    if type(value).__name__ in ("datetime64", "Interval"):
        return None if str(value) == "NaT" else str(value)
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        return list(value)
    try:
        return value.__index__() if hasattr(value, "__index__") else None if (n := float(value)) != n else n
    except TypeError:
        raise InputError(
            f"A value must be a number, text, a date, a list or None, not {quoted(repr(value))}."
        ) from None


def literal(value: str | int) -> str:
    """A name or a level in SQL."""
    if not isinstance(value, str):
        return str(value)
    return " || char(0) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\0"))


def named(value: object) -> str:
    """An arm or a level in a sentence."""
    return quoted(value, _LONGEST)


def either(words: tuple[str, ...] | list[str], last: str = "or") -> str:
    """Words as a list in a sentence."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]
