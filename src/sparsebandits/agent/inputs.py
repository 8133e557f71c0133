"""A caller's rewards, names, times and tables, checked before anything is changed."""

import contextlib
import datetime as dt
import decimal
import numbers
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.cells import clean_name
from sparsebandits.core.contexts import EXACT
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.types import DefaultReward, Name, Vector

_SURROGATE = re.compile("[\ud800-\udfff]")
NO_ARMS = "There are no arms. Give `arms` here, or a default to the Agent."

# About what a row and each of its values take as objects of their own. For few rows, memory is not asked first.
_ROW_BYTES, _VALUE_BYTES, _MANY_ROWS = 1024, 32, 10_000


def clean_reward(reward: Any) -> float:
    """A reward as a finite float."""
    if type(reward) is float and abs(reward) <= limits.MAGNITUDE:
        return reward
    if isinstance(reward, numbers.Real | decimal.Decimal | np.bool_):
        with contextlib.suppress(OverflowError, ValueError):
            if abs(number := float(reward)) <= limits.MAGNITUDE:
                return number
    raise InputError(f"A reward must be a finite number, not the {type(reward).__name__} {quoted(reward)}.")


def clean_default(given: Any) -> DefaultReward:
    """What a silent decision earns."""
    if isinstance(given, str) and given != "auto":
        raise InputError(f'`default_reward` must be a number, None or "auto", not {quoted(given)}.')
    return "auto" if isinstance(given, str) else None if given is None else clean_reward(given)


def clean_moment(when: Any, what: str) -> float:
    """Unix seconds. A time with no zone is local, and a timedelta is so long ago. A slip must not empty a log."""
    if isinstance(when, np.datetime64 | np.timedelta64):
        when = when.astype(f"{when.dtype.kind}8[us]").item()
    if isinstance(when, dt.timedelta) and when >= dt.timedelta(0):
        return time.time() - when.total_seconds()
    if isinstance(when, int | float) and not isinstance(when, bool) and (when == 0 or 1e6 < when < 1e11):
        return float(when)
    if isinstance(when, str | dt.date):
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return (when if isinstance(when, dt.datetime) else dt.datetime.fromisoformat(str(when))).timestamp()
    raise InputError(f"`{what}` must be a date or a time, an age, or seconds since 1970, not {quoted(when)}.")


def clean_rewards(given: Any, count: int) -> Vector:
    """So many rewards, from a list of them or from one for all."""
    if isinstance(given, numbers.Number | np.bool_):
        return np.full(count, clean_reward(given))
    cells = listed_items(given, "`rewards` must be one number, or a list of numbers")
    if len(cells) != count:
        raise InputError(f"There are {count:,} ids and {len(cells):,} rewards. Give one for each, or one for all.")
    if set(map(type, cells)) <= {float, bool} and (np.abs(found := np.array(cells, float)) <= limits.MAGNITUDE).all():
        return found
    return np.array(each_cleaned(clean_reward, cells))


def listed_items(given: Any, wanted: str) -> list[Any]:
    """The items of a list, an array or a column."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise InputError(f"{wanted}, not this {type(given).__name__}.")
    as_list = getattr(given, "tolist", None) or getattr(given, "to_list", None)
    return limits.as_list("rewards at once", as_list() if as_list else given, limits.HORIZON)


def each_cleaned(clean: Callable[[Any], Any], cells: Sequence[Any]) -> list[Any]:
    """What a function makes of the cell of each row. An error says which row it is in."""
    found = []
    try:
        for cell in cells:
            found.append(clean(cell))
    except InputError:
        with naming_rows(len(found), len(cells)):
            raise
    return found


def clean_names(given: Any, what: str, most: int) -> list[Name]:
    """The distinct names of arms or features. A set is sorted, so that its order cannot vary."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"The {what}s must be a list of names, not {quoted(given)}.")
    names = [n if type(n) is str else clean_name(n, f"each {what}") for n in limits.as_list(f"{what}s", given, most)]
    if not names:
        raise InputError(f"At least one {what} is needed.")
    if what == "arm" and _SURROGATE.search("".join(map(str, names))):  # no log could hold it
        broken = next(name for name in names if _SURROGATE.search(str(name)))
        raise InputError(f"The arm {quoted(broken)} is not valid Unicode: it holds half of a surrogate pair.")
    if len(set(names)) < len(names):
        seen: set[Name] = set()
        repeated = next(name for name in names if name in seen or seen.add(name))  # type: ignore[func-returns-value]
        raise InputError(f"The {what} {quoted(repeated)} is named twice.")
    return sorted(names, key=repr) if isinstance(given, set | frozenset) else names


def spelled_out(given: Any) -> Any:
    """An iterator as a list, so that it can be read twice. Anything else is left as it is."""
    return limits.as_list("names", given, limits.FEATURES) if hasattr(given, "__next__") else given


def clean_id(given: Any, what: str) -> str:
    """A caller's id or unit as text, so that 17 and "17" are one."""
    if isinstance(given, float) and given.is_integer() and abs(given) < EXACT:
        given = int(given)
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral | uuid.UUID) or given == "":
        raise InputError(f"The {what} must be text or an integer, not {quoted(repr(given))}.")
    limits.at_most(f"characters in the {what}", len(text := str(given)), limits.ID_LENGTH)
    if _SURROGATE.search(text):
        raise InputError(f"The {what} {quoted(text)} is not valid Unicode: it holds half of a surrogate pair.")
    return text


@contextlib.contextmanager
def naming_rows(row: int, rows: int) -> Iterator[None]:
    """Say which of several rows an error is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Row {row}: {error}" if rows > 1 else str(error)) from None


def check_size(batch: Any, what: str, most: int) -> tuple[int, int]:
    """Refuse a frame or a matrix that is too large, or else count its rows and values. Anything else has none."""
    shape: Any = getattr(batch, "shape", ())
    if len(shape) != 2:
        return 0, 0
    values = batch.nnz if hasattr(batch, "tocsr") else shape[0] * shape[1]
    limits.at_most(what, shape[0], most)
    limits.at_most("values in one call", values, limits.TABLE_CELLS)
    return shape[0], values


def rows_of(batch: Any, what: str = "arms", most: int = limits.ARMS) -> list[Any]:
    """The rows of a frame, a matrix or a list, each as `decide` would take it."""
    rows, values = check_size(batch, what, most)
    if rows > _MANY_ROWS:
        limits.check_memory(f"Reading {rows:,} rows one by one", _ROW_BYTES * rows + _VALUE_BYTES * values)
    if hasattr(batch, "iter_rows"):
        return list(batch.iter_rows(named=True))
    if hasattr(batch, "itertuples"):
        names = clean_names(batch.columns, "feature", limits.FEATURES) if len(batch.columns) else []
        return [dict(zip(names, row[1:], strict=True)) for row in batch.itertuples(name=None)]
    if hasattr(batch, "tocsr"):
        batch = batch.tocsr()
        return [batch[row : row + 1] for row in range(batch.shape[0])]
    if isinstance(batch, str | Mapping) or not isinstance(batch, Iterable):
        raise InputError(f"Expected a frame, a matrix or a list of rows, not this {type(batch).__name__}.")
    return limits.as_list(what, batch, most)


def by_index(arms: Any) -> Any:
    """A frame of arms as a mapping from its index to its rows, unless that is just the row numbers."""
    index: Any = getattr(arms, "index", None) if hasattr(arms, "columns") else None
    if index is None or (index.name is None and list(index) == list(range(len(index)))):
        return arms
    try:
        names = clean_names(index, "arm", limits.ARMS)
    except InputError as error:
        raise InputError(f"{error} A frame's index names its arms. For anonymous ones, reset it.") from None
    return dict(zip(names, rows_of(arms), strict=True))


def offers_of(arms: Any, rows: int, known: Iterable[Name]) -> list[Any]:
    """The offer for each row of a batch: the same for all, unless `arms` is a list of names for each.

    Lists of numbers are the rows of a matrix, unless every number is a `known` arm.
    """
    arms = as_lists(arms)
    if isinstance(arms, list | tuple) and (names := names_in(arms)):
        are_known = set(known).issuperset(names) and all(len(set(offer)) == len(offer) for offer in arms)
        if len(arms) == rows and (are_known or all(isinstance(name, str) for name in names)):
            return list(arms)
        if are_known:
            raise InputError(f"`arms` holds {len(arms)} lists of names, for {rows} rows. Give one list, or one a row.")
    return [arms] * rows


def as_lists(arms: Any) -> Any:
    """A column or an array that holds lists of text, as a list of lists. Anything else is only spelled out."""
    if isinstance(arms := spelled_out(arms), Mapping | Set | str) or hasattr(arms, "columns") or hasattr(arms, "tocsr"):
        return arms
    first = next(iter(arms), None) if isinstance(arms, Iterable) and getattr(arms, "shape", None) != () else None
    is_list = isinstance(first, Iterable) and not isinstance(first, str | Mapping) and not hasattr(first, "_asdict")
    if first is None or not (is_list and all(isinstance(name, str) for name in first)):
        return arms
    return [list(names) if hasattr(names, "dtype") else names for names in arms]


def names_in(lists: Sequence[Any]) -> list[Any]:
    """All the items of some lists, if each could be the name of an arm."""
    if not all(isinstance(items, list | tuple | Set) and not hasattr(items, "_asdict") for items in lists):
        return []
    names = [name for items in lists for name in items]
    return names if all(isinstance(n, str | numbers.Integral) and not isinstance(n, bool) for n in names) else []
