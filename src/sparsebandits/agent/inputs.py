"""A caller's contexts, arms and rewards, checked before anything is changed."""

import contextlib
import datetime as dt
import decimal
import difflib
import numbers
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.cells import are_clean, clean_cell, clean_name, clean_record, flattened
from sparsebandits.core.contexts import EXACT
from sparsebandits.core.errors import InputError, quoted, warn_once
from sparsebandits.core.records import Situation
from sparsebandits.core.types import DefaultReward, Matrix, Name, Record, Sparse, Vector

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


def check_size(batch: Any, what: str, most: int) -> None:
    """Refuse a frame or a matrix that is too large."""
    shape: Any = getattr(batch, "shape", ())
    if len(shape) == 2:
        limits.at_most(what, shape[0], most)
        limits.at_most(
            "values in one call", batch.nnz if hasattr(batch, "tocsr") else shape[0] * shape[1], limits.TABLE_CELLS
        )


def rows_of(batch: Any, what: str = "arms", most: int = limits.ARMS) -> list[Any]:
    """The rows of a frame, a matrix or a list, each as `decide` would take it."""
    check_size(batch, what, most)
    shape: Any = getattr(batch, "shape", ())
    if len(shape) == 2 and shape[0] > _MANY_ROWS:
        values = batch.nnz if hasattr(batch, "tocsr") else shape[0] * shape[1]
        limits.check_memory(f"Reading {shape[0]:,} rows one by one", _ROW_BYTES * shape[0] + _VALUE_BYTES * values)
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


class InputParser:
    """Reads one call's input. Only the `wanted` features are looked at, where that is not None."""

    def __init__(self, declared: Sequence[Name] | None, wanted: Set[Name] | None) -> None:
        self.declared = declared or ()
        self.wanted = wanted

    def situation(self, context: Any, arms: Any, default: list[Name] | None) -> Situation:
        """The context and the arms in the forms that the encoder takes."""
        shared = None if context is None else self._record(context) if type(context) is dict else self._context(context)
        if arms is None:
            if default is None:
                raise InputError(NO_ARMS)
            return Situation(shared, default)
        first = getattr(shared, "shape", (0,))[-1]
        if type(arms) is np.ndarray and arms.ndim == 2 and arms.dtype.kind in "fiub":
            return Situation(shared, None, self._numbers(arms, first))
        if hasattr(arms, "tocsr"):
            return Situation(shared, None, self._sparse(arms, first))
        if isinstance(arms := by_index(arms), Mapping):
            return Situation(shared, clean_names(arms, "arm", limits.ARMS), self._records(arms.values(), first))
        if hasattr(arms, "columns"):
            return Situation(shared, None, self._records(rows_of(arms), first))
        is_sequence = isinstance(arms, Iterable) and not isinstance(arms, str | Set)
        items = limits.as_list("arms", arms, limits.ARMS) if is_sequence else arms
        if isinstance(items, list) and items and hasattr(items[0], "__len__") and not isinstance(items[0], str | bytes):
            if (names := names_in(items)) and all(type(name) is str and name in (default or ()) for name in names):
                raise InputError(
                    "`arms` holds lists of arms' names. Give one list, or to `decide_many` one for each row."
                )
            return Situation(shared, None, self._records(items, first))
        return Situation(shared, clean_names(items, "arm", limits.ARMS))

    def _context(self, context: Any) -> Record | Matrix | Sparse:
        if hasattr(context, "tocsr"):
            row = self._sparse(context.reshape((1, -1)) if context.ndim == 1 else context, 0)
            if row.shape[0] == 1:
                return row
        elif hasattr(context, "columns") or getattr(context, "ndim", 1) == 2:
            if len(context) == 1:
                return self._context(rows_of(np.asarray(context) if isinstance(context, np.ndarray) else context)[0])
        else:
            found = self._row(context, 0)
            return self._numbers(found[None], 0)[0] if isinstance(found, np.ndarray) else found
        raise InputError("A context is one row. For several, use `decide_many`; for one row an arm, `arms=`.")

    def _row(self, row: Any, first: int) -> Record | Matrix:
        """One context or arm: a record, or an array if it is all numbers in order."""
        if hasattr(row, "_asdict"):
            row = row._asdict()
        if hasattr(row, "items"):
            return self._record(row)
        if isinstance(row, str | bytes | Set) or not isinstance(row, Iterable) or getattr(row, "ndim", 1) != 1:
            raise InputError(f"Features must be a mapping, a Series or a vector, not this {type(row).__name__}.")
        if isinstance(row, np.ndarray) and row.dtype.kind in "fiub":
            limits.at_most("features", len(row), limits.FEATURES)
            return np.ma.filled(row.astype(np.float64), np.nan) if np.ma.isMA(row) else row
        values = limits.as_list("features", row, limits.FEATURES)
        names = self._names(first, len(values))
        cells = [clean_cell(v, n) if self._wants(n) else None for n, v in zip(names, values, strict=True)]
        if any(isinstance(cell, str | list) for cell in cells):
            return {name: cell for name, cell in zip(names, cells, strict=True) if self._wants(name)}
        return np.array(cells, dtype=np.float64)

    def _record(self, raw: Any) -> Record:
        if type(raw) is not dict and len(dict(raw.items())) < len(raw):
            clean_names(raw.keys(), "feature", limits.FEATURES)
        if self.wanted is not None:
            raw = flattened(raw)
            self._warn_of_slips(raw, self.wanted)
            raw = {name: value for name, value in raw.items() if name in self.wanted}
        limits.at_most("features", len(raw), limits.FEATURES)
        return clean_record(raw)

    def _warn_of_slips(self, raw: Any, wanted: Set[Name]) -> None:
        """A mistyped name would be ignored as unread, and the feature that it stands for be missing for good."""
        absent = {name.casefold(): name for name in wanted if isinstance(name, str) and name not in raw}
        for name in set(dict(raw.items())).difference(self.declared) if absent else ():
            for near in difflib.get_close_matches(str(name).casefold(), absent, n=1, cutoff=0.8):
                warn_once(f"{quoted(name)} is not a feature and is ignored. Did you mean {quoted(absent[near])}?")

    def _records(self, arms: Iterable[Any], first: int) -> list[Record] | Matrix:
        given = limits.as_list("arms", arms, limits.ARMS)
        if self.wanted is None and are_clean(given) and max(map(len, given)) <= limits.FEATURES:
            return given
        rows = [self._row({} if arm is None else arm, first) for arm in given]
        if not rows:
            raise InputError("At least one arm is needed.")
        if len({len(row) for row in rows if isinstance(row, np.ndarray)}) > 1:
            raise InputError("The arms' vectors differ in length.")
        if all(isinstance(row, np.ndarray) for row in rows):
            return self._numbers(np.array(rows), first)
        named = (
            dict(zip(self._names(first, len(r)), r, strict=True)) if isinstance(r, np.ndarray) else r for r in rows
        )
        return [self._record(record) for record in named]

    def _numbers(self, rows: Matrix, first: int) -> Matrix:
        self._check_shape(rows.shape)
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        if self.wanted is not None:
            rows = np.where(self._mask(first, rows.shape[1]), rows, np.nan)
        self._check_sizes(rows.ravel(), (), rows.shape[1], first)
        return rows

    def _sparse(self, rows: Sparse, first: int) -> Sparse:
        import scipy.sparse

        self._check_shape(rows.shape, dense=False)
        rows = scipy.sparse.csr_array(rows, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        if self.wanted is not None:
            rows.data[~self._mask(first, rows.shape[1])[rows.indices]] = 0
            rows.eliminate_zeros()
        self._check_sizes(rows.data, rows.indices, rows.shape[1], first)
        return rows

    def _check_shape(self, shape: tuple[int, ...], dense: bool = True) -> None:
        if not shape[0]:
            raise InputError("At least one arm is needed.")
        limits.at_most("arms", shape[0], limits.ARMS)
        limits.at_most("features", shape[1], limits.FEATURES)
        limits.at_most("values in a round (arms × features)", shape[0] * shape[1] * dense, limits.ROUND_CELLS)

    def _check_sizes(self, cells: Matrix, columns: Any, width: int, first: int) -> None:
        if np.einsum("i,i", cells, cells) <= limits.MAGNITUDE**2:
            return
        for place in np.flatnonzero(np.abs(cells) > limits.MAGNITUDE)[:1]:
            clean_cell(cells[place], self._names(first, width)[columns[place] if len(columns) else place % width])

    def _names(self, first: int, count: int) -> Sequence[Name]:
        return (
            self.declared[first : first + count] if first + count <= len(self.declared) else range(first, first + count)
        )

    def _wants(self, name: Name) -> bool:
        return self.wanted is None or name in self.wanted

    def _mask(self, first: int, count: int) -> Any:
        return np.fromiter(map(self._wants, self._names(first, count)), bool, count)
