"""One raw value, as a number, a text or missing."""

import datetime as dt
import decimal
import enum
import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence, Set
from itertools import chain
from typing import Any

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, listed, quoted, unknown
from sparsebandits.core.types import Cell, Name, Record

#: Spellings of a missing value, after `level_of`. "none" is not one: it is often a real level.
MISSING = frozenset({"", "na", "n/a", "n.a", "#n/a", "nan", "null", "<na>", "nat", "?", "-", "--", "–", "—"})

#: A category's values are its levels, exactly as they are typed.
KINDS = ("number", "category", "text", "date")

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

_BAND = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:[-–]|to) ?(\d{1,15}(?:\.\d+)?)")
_OPEN_BAND = re.compile(r"(\d{1,15}(?:\.\d+)?) ?\+|[<>≤≥]=? ?(\d{1,15}(?:\.\d+)?)")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DAY = dt.timedelta(days=1)
_NUMBERS = frozenset({float, int, bool})
_PLAIN = _NUMBERS | {str, type(None)}


def level_of(text: str) -> str:
    """The spelling by which two texts count as one level: case, spacing, Unicode form and a full stop aside."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().rstrip(".")


def merged_notice(merges: Mapping[Name, Sequence[tuple[Any, Any]]]) -> str:
    """The notice that, in these columns, some spellings were each taken for another."""
    said, (first, *others) = [], sorted(merges, key=lambda name: not all(map(all, merges[name])))
    for name in (first, *others[:2]):
        shown = [" for ".join(quoted(cell, 30) if cell else "a blank" for cell in pair) for pair in merges[name][:2]]
        more = f" and {len(merges[name]) - 2:,} more" if len(merges[name]) > 2 else ""
        said.append(f"In {quoted(name, 40)}, took {', '.join(shown)}{more}.")
    if others[2:]:
        said.append(f"Likewise in {listed(others[2:], 4)}.")
    return f"{' '.join(said)} If they differ, {keeping_apart(None if others else first)}."


def keeping_apart(name: Name | None) -> str:
    """How to have a column's values taken exactly as they are typed."""
    return (
        f"give {'the column' if name is None else quoted(name)} the kind category (`kinds`, or --kind COLUMN=category)"
    )


def matched(names: Sequence[Name], known: Sequence[Name]) -> dict[Name, Name]:
    """Each name of a feature as it is known. A file cannot tell 1 from "1", and people mix up letter case."""
    exact, given = set(known), set(names)
    by_level = {level_of(str(name)): name for name in known if name not in given}
    return {name: name if name in exact else by_level.pop(level_of(str(name)), name) for name in names}


def days(moment: dt.date) -> float:
    """A date or a time as days since 1970; one without a zone is taken as UTC."""
    if not isinstance(moment, dt.datetime):
        moment = dt.datetime(moment.year, moment.month, moment.day)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)) - _EPOCH) / _DAY


def moment_in(text: str) -> dt.datetime | None:
    """The date or time that ISO text spells."""
    try:
        return dt.datetime.fromisoformat(text.strip()) if text.count("-") >= 2 else None
    except ValueError:
        return None


def as_typed(cell: float | str | None) -> str | None:
    """A value as a category's level. A number is what a file would spell it as."""
    if cell is None or isinstance(cell, str):
        return cell or None
    return str(int(cell) if cell == int(cell) else cell)


@functools.lru_cache(maxsize=4096)
def quantity_in(text: str) -> float | None:
    """The number behind text that can only be a quantity: an ISO date, or a band such as "60 - 69" or "90+".

    A band counts as its middle and an open one as a tenth beyond its edge, so that bands keep their order.
    """
    level = level_of(text)
    if (band := _BAND.fullmatch(level)) and float(band[1]) < float(band[2]):
        return (float(band[1]) + float(band[2])) / 2
    if band := _OPEN_BAND.fullmatch(level):
        edge = float(band[1] or band[2])
        return edge + 0.1 * max(edge, 1) * (-1 if level[0] in "<≤" else 1)
    return days(moment) if (moment := moment_in(text)) else None


def clean_name(name: Any, what: str) -> Name:
    """The name of an arm or a feature, as a plain string or integer."""
    if isinstance(name, str):
        return name if type(name) is str else "".join(name)
    if isinstance(name, numbers.Integral) and not isinstance(name, bool) and abs(int(name)) < 2**63:
        return int(name)
    raise InputError(f"The name of {what} must be a string or an integer, not {quoted(repr(name))}.")


def clean_cell(value: Any, name: Name) -> Cell:
    """A value from Python, NumPy or pandas as a float, a string, None, or a list of those. A set holds text."""
    if type(value) is float and abs(value) <= limits.MAGNITUDE:
        return value
    if isinstance(value, str | bytes | bytearray | Mapping) or not isinstance(value, Collection):
        return _single(value, name)
    if getattr(value, "ndim", 1) == 0:
        return _single(np.asarray(value)[()] if value is not np.ma.masked else None, name)
    limits.at_most(f"items in the feature {quoted(name)}", len(value), limits.LIST_ITEMS)
    items = value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" else value
    if isinstance(value, Set):
        return [*sorted(filter(None, (as_typed(_single(item, name)) for item in items)))]
    return list(items) if _are_plain(items) else [_single(item, name) for item in items]


def _single(value: Any, name: Name) -> float | str | None:
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, str) or type(value).__name__ == "Interval":  # as `pandas.cut` makes
        return str(value)
    if isinstance(value, np.datetime64):
        return _single(value.astype("datetime64[us]").item(), name)
    if isinstance(value, np.timedelta64):
        return _single(value.astype("timedelta64[us]").item(), name)
    if type(value).__name__ == "Period":
        return _single(value.start_time, name)
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        return value / _DAY
    if isinstance(value, dt.time):
        return (value.hour * 3600 + value.minute * 60 + value.second) / 86_400
    if not isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        raise InputError(
            f"The feature {quoted(name)} holds a {type(value).__name__}. "
            "A value must be a number, text, a boolean, a date or None; a list of those; or a mapping of values."
        )
    number = math.inf if isinstance(value, int) and value.bit_length() > 1000 else float(value)
    if abs(number) > limits.MAGNITUDE:
        raise InputError(f"The feature {quoted(name)} is {number}; numbers must lie within ±{limits.MAGNITUDE}.")
    if isinstance(value, numbers.Integral) and abs(number) >= 2**53:  # a float would round a long id
        return int(value)
    return None if math.isnan(number) else number


def clean_record(raw: Mapping[Any, Any]) -> Record:
    """The mapping with plain names and values, and its nested ones flattened. A plain one is returned as it is."""
    if type(raw) is dict and set(map(type, raw)) <= {str, int} and _are_plain(raw.values()):
        return raw
    return {clean_name(name, "a feature"): clean_cell(value, name) for name, value in flattened(raw).items()}


def are_clean(records: Sequence[Any]) -> bool:
    """Whether `clean_record` would return each of these as it is."""
    if set(map(type, records)) != {dict} or not set(map(type, chain.from_iterable(records))) <= {str, int}:
        return False
    return _are_plain([*chain.from_iterable(map(dict.values, records))])


def flattened(raw: Mapping[Any, Any], depth: int = 0) -> dict[Any, Any]:
    """The mapping with a name such as "visitor.age" for each leaf of those nested in it."""
    limits.at_most("levels of nested mappings", depth, limits.NESTING)
    flat: dict[Any, Any] = {}
    for name, value in raw.items():
        leaves = {name: value}
        if type(value) not in _PLAIN and isinstance(value, Mapping):
            leaves = {f"{name}.{leaf}": cell for leaf, cell in flattened(value, depth + 1).items()}
        for leaf in leaves.keys() & flat.keys():
            raise InputError(f"The feature {quoted(leaf)} is named twice.")
        flat |= leaves
        limits.at_most("features", len(flat), limits.FEATURES)
    return flat


def _are_plain(values: Collection[Any]) -> bool:
    kinds = set(map(type, values))
    if not kinds <= _PLAIN:
        return False
    found = values if kinds <= _NUMBERS else [value for value in values if type(value) in _NUMBERS]
    try:
        return math.hypot(*found) <= limits.MAGNITUDE  # false too for NaN, which must become None
    except OverflowError:
        return False


def clean_kinds(kinds: Any) -> dict[Name, str]:
    """The kinds that a user has given to features or columns, which overrule the guess."""
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise InputError(f'`kinds` must map names to kinds, as in {{"zip": "category"}}, not {quoted(kinds)}.')
    for kind in kinds.values():
        if not isinstance(kind, str) or kind not in KINDS:
            raise unknown("kind", kind, KINDS)
    return {clean_name(name, "a feature"): kind for name, kind in kinds.items()}
