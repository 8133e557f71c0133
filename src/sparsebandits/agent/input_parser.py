"""One call's context and arms, in the forms that the encoder takes."""

import difflib
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sparsebandits.agent.inputs import NO_ARMS, by_index, clean_names, names_in, rows_of
from sparsebandits.core import limits
from sparsebandits.core.cells import are_clean, clean_cell, clean_record, flattened
from sparsebandits.core.errors import InputError, quoted, warn_once
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Matrix, Name, Record, Sparse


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
