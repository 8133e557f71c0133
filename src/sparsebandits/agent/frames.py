"""A caller's frame, matrix or list of contexts, as rows or as columns."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparsebandits.agent.input_parser import InputParser
from sparsebandits.agent.inputs import check_size, clean_id, clean_names, each_cleaned, rows_of
from sparsebandits.core import limits
from sparsebandits.core.cells import are_clean, clean_cell
from sparsebandits.core.contexts import EXACT, Column, Contexts, column_of, is_ragged
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.types import Name


class Frame:
    """At most so many of `what`. A vector's values are the `declared` features."""

    def __init__(self, given: Any, what: str, most: int, declared: Sequence[Name] | None) -> None:
        check_size(given, what, most)
        self.parser, self.is_table = (
            InputParser(declared, None),
            hasattr(given, "iter_rows") or hasattr(given, "itertuples"),
        )
        is_matrix = type(given) is np.ndarray and given.ndim == 2 and given.dtype.kind in "fiub"
        self.given: Any = given if self.is_table or is_matrix else rows_of(given, what, most)
        self.names = (
            clean_names(given.columns, "feature", limits.FEATURES) if self.is_table and len(given.columns) else []
        )

    def __len__(self) -> int:
        return len(self.given)

    def labels(self, name: Any, what: str) -> list[str] | None:
        """The column of ids or of units that has this name, if one is named."""
        if name is None:
            return None
        if isinstance(name, bool) or not isinstance(name, str | int):
            raise InputError(f"`{what}` names a column of the rows. It is not this {type(name).__name__}.")
        if self.is_table:
            if name not in self.names:
                raise unknown("column", str(name), list(map(str, self.names)))
            cells = self.given[name].to_list()
        else:
            cells = [row.get(name) if isinstance(row, Mapping) else None for row in self.given]
        if set(map(type, cells)) == {str} and all(cells) and max(map(len, cells)) <= limits.ID_LENGTH:
            with contextlib.suppress(UnicodeError):
                "".join(cells).encode()
                return list(cells)
        return each_cleaned(lambda cell: clean_id(cell, f"{what}, in {quoted(name)},"), cells)

    def leave_out(self, *names: Any) -> None:
        """These columns are no features."""
        if unwanted := set(names) - {None}:
            self.names = [name for name in self.names if name not in unwanted]
            if not self.is_table:
                self.given = [{name: cell for name, cell in row.items() if name not in unwanted} for row in self.given]

    def rows(self) -> list[Any]:
        """Each row as `decide` would take it."""
        if not self.is_table:
            return list(self.given)
        return rows_of(self.given[self.names], most=len(self)) if self.names else [{} for _ in range(len(self))]

    def contexts(self) -> Contexts | None:
        """The clean values by column, unless the rows are too unlike each other."""
        # Where that fails, going by rows finds the one at fault, or flattens nested values.
        with contextlib.suppress(InputError):
            if self.is_table:
                return Contexts({name: column_in(self.given[name], name) for name in self.names}, len(self))
            if isinstance(self.given, np.ndarray) and not (np.abs(self.given) > limits.MAGNITUDE).any():
                return Contexts.of(self.given)  # type: ignore[arg-type]
        if not are_clean(clean := self.rows()):
            clean = each_cleaned(lambda row: {} if row is None else self.parser.situation(row, None, []).context, clean)
        if set(map(type, clean)) == {np.ndarray}:
            return Contexts.of(clean) if len(set(map(len, clean))) == 1 else None
        if set(map(type, clean)) != {dict}:
            return None
        return None if is_ragged(clean) else Contexts.of(clean)


def column_in(series: Any, name: Name) -> Column:
    """A Polars or pandas column."""
    is_polars = hasattr(series, "null_count")
    kind = series.dtype
    if (
        (kind.is_float() or ((kind.is_integer() or str(kind) == "Boolean") and not series.null_count()))
        if is_polars
        else (isinstance(kind, np.dtype) and kind.kind in "fiub")
    ):
        numbers: Any = series.to_numpy()
        is_float = numbers.dtype.kind == "f"
        if not (np.abs(numbers.astype(np.float64, copy=False)) >= (limits.MAGNITUDE if is_float else EXACT)).any():
            return numbers.astype(np.float64, copy=False) if is_float else np.array(numbers)
    cells = series.to_list()
    if not set(map(type, cells)) <= {str, type(None)}:
        return column_of([clean_cell(cell, name) for cell in cells])
    return column_of(cells)
