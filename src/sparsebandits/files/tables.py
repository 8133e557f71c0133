"""A file, a frame or an array, as named columns with the rows that hold data."""

import enum
import operator
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.cells import as_typed, clean_cell, clean_kinds, flattened, level_of
from sparsebandits.core.errors import InputError, listed, notices, quoted, unknown
from sparsebandits.core.types import Mask
from sparsebandits.files.binary import read_sheet, unpacked
from sparsebandits.files.delimited import read_cells
from sparsebandits.files.documents import records_in
from sparsebandits.files.header import Cells, below_header
from sparsebandits.files.parquet import read_parquet
from sparsebandits.files.text import opened


@dataclass(frozen=True)
class Table:
    """Columns as the source had them. `rows` numbers each row as its source does, for messages.

    Only text files and spreadsheets have a `separator`. `mixed` has the cells of columns that mix numbers and text.
    """

    frame: pl.DataFrame
    rows: pl.Series
    source: str
    separator: str | None = None
    mixed: Mapping[str, list[Any]] = field(default_factory=dict)

    def find(self, name: object) -> str:
        """The column of this name, whatever its case and spacing."""
        if str(name) in self.frame.columns:
            return str(name)
        for column in self.frame.columns:
            if level_of(column) == level_of(str(name)):
                return column
        raise InputError(f"{self.source}: {unknown('column', name, self.frame.columns)}")

    def kinds(self, given: Any) -> dict[str, str]:
        """A user's kinds, by the columns that they name."""
        return {self.find(name): kind for name, kind in clean_kinds(given).items()}

    def cells(self, column: str) -> list[Any]:
        """A column's values, each of the type that it came as."""
        return (
            [self.mixed[column][row - 1] for row in self.rows] if column in self.mixed else self.frame[column].to_list()
        )

    def without(self, names: Iterable[object]) -> "Table":
        """The table less these columns."""
        return replace(self, frame=self.frame.drop({self.find(name) for name in names}))

    def keep(self, rows: pl.Series) -> "Table":
        """The table with only the rows marked true."""
        return replace(self, frame=self.frame.filter(rows), rows=self.rows.filter(rows))

    def fault(self, column: str, bad: pl.Series | Mask, cause: str) -> InputError:
        """The error for the first marked cell of a column."""
        first = pl.Series(bad).arg_true()[0]
        value = self.frame[column][first]
        shown = "empty" if value in (None, "") else quoted(value)
        return InputError(f"{self.source}, row {self.rows[first]}: {quoted(column)} is {shown}. {cause}")


def read_table(source: Any, expected: Iterable[object] = (), encoding: str | None = None) -> Table:
    """Read CSV, TSV, JSON Lines, Parquet or xlsx, a pandas or Polars frame, a mapping of columns, or a 2-D array.

    `expected` names columns that help to tell the header from titles above it.
    """
    if not isinstance(source, str | os.PathLike):
        try:
            frame, mixed = _from_memory(source)
            return replace(_numbered(frame, "the table"), mixed=mixed)
        except UnicodeError as error:
            raise InputError(f"The table holds text that is not valid Unicode ({error}).") from None
    path = Path(source)
    try:
        limits.check_file("bytes in the file", path.stat().st_size)
        return _from_bytes(path.read_bytes(), str(path), {level_of(str(name)) for name in expected}, encoding)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        expected_text = encoding or "Unicode or Windows-1252"
        raise InputError(f"{path} is not text in {expected_text}. Name its true encoding with --encoding.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _numbered(frame: pl.DataFrame, source: str) -> Table:
    if frame.is_empty():
        raise InputError("The table has no rows.")
    leaves = [leaf for column in frame.get_columns() for leaf in _leaves(column)]
    names = _distinct([leaf.name for leaf in leaves], set())
    frame = pl.DataFrame([leaf.alias(name) for leaf, name in zip(leaves, names, strict=True)])
    return Table(frame, pl.int_range(1, len(frame) + 1, eager=True), source)


def _leaves(column: pl.Series) -> list[pl.Series]:
    """The column, or one for each field that is nested in it."""
    if isinstance(column.dtype, pl.BaseExtension):  # as pandas' periods and intervals become
        return _leaves(column.ext.storage())
    if column.dtype == pl.Struct:
        fields = column.struct.unnest().get_columns()
        return [leaf for field in fields for leaf in _leaves(field.alias(f"{column.name}.{field.name}"))]
    if column.dtype == pl.Object:
        return [_column(name, values, {}) for name, values in _unnested(column.name, column.to_list())]
    item = getattr(column.dtype, "inner", column.dtype)
    if item.is_nested() or item in (pl.Object, pl.Binary):
        raise InputError(f"The column {quoted(column.name)} holds {column.dtype}. A cell is a value or a list of them.")
    return [column.arr.to_list() if column.dtype == pl.Array else column]


def _from_bytes(data: bytes, source: str, expected: set[str], encoding: str | None) -> Table:
    data = unpacked(data)
    if not data or data.isspace():
        raise InputError("The file is empty.")
    if data.startswith(b"PAR1"):
        return _numbered(read_parquet(data), source)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        cells, separator = Cells.of_rows(read_sheet(data, expected)), ","
    elif re.match(r'\ufeff?\s*(\[\s*)?\{\s*["}]', text := opened(data, source, encoding).read()):
        limits.check_memory("Reading it", 12 * len(data))
        return replace(read_table(records_in(text)), source=source)
    else:
        cells, separator = read_cells(text)
    columns, numbers = below_header(cells, source, expected)
    names = _distinct([column.name for column in columns], expected)
    return Table(pl.DataFrame(dict(zip(names, columns, strict=True))), numbers, source, separator)


def _distinct(names: list[str], expected: set[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        if name in taken and level_of(name) in expected:
            raise InputError(f"Two columns are named {quoted(name)}. Rename one.")
        unique, copy = _literal(name), 1
        while unique in taken:
            copy += 1
            unique = f"{name} ({copy})"
        taken[unique] = None
    if renamed := [new for new, old in zip(taken, names, strict=True) if new != _literal(old)]:
        notices.info(f"Some column names repeat, so these were numbered: {listed(renamed)}.")
    return list(taken)


def _literal(name: str) -> str:
    """Polars takes "*" and "^…$" for patterns. A trailing space, which matching ignores, keeps them names."""
    return f"{name} " if name in ("*", "") or (name.startswith("^") and name.endswith("$")) else name


def _from_memory(source: Any) -> tuple[pl.DataFrame, dict[str, list[Any]]]:
    if isinstance(source, pl.LazyFrame):
        limits.check_table(source.select(pl.len()).collect().item(), len(source.collect_schema()))
        source = source.collect()
    if len(getattr(source, "shape", ())) == 2:
        limits.check_table(*source.shape)
    if isinstance(source, pl.DataFrame):
        return source, {}
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        limits.check_table(len(source), len(keys := dict.fromkeys(key for row in source for key in row)))
        source = {key: [row.get(key) for row in source] for key in keys}
    elif isinstance(source, Mapping):
        limits.check_table(max(map(operator.length_hint, source.values()), default=0), len(source))
    if not hasattr(source, "items"):
        array = source.toarray() if hasattr(source, "toarray") else source
        array = array if isinstance(array, np.ndarray) else np.array(array, dtype=object)
        if array.ndim != 2:
            raise InputError(f"Expected a file, a frame or a 2-D array, not this {type(source).__name__}.")
        source = dict(enumerate(array.T))
    named = [leaf for name, values in source.items() for leaf in _unnested(name, values)]
    names = _distinct([str(name) for name, _ in named], set())
    mixed: dict[str, list[Any]] = {}
    columns = [_column(name, values, mixed) for name, (_, values) in zip(names, named, strict=True)]
    if len({len(column) for column in columns}) > 1:
        raise InputError("The table's columns differ in length.")
    return pl.DataFrame(columns), mixed


def _unnested(name: Any, values: Any) -> list[tuple[Any, Any]]:
    """A column of Python values, or one for each leaf of the mappings in it."""
    is_typed = getattr(values, "dtype", np.object_) != np.object_
    if is_typed or isinstance(values, str) or not isinstance(values, Iterable):
        return [(name, values)]
    cells = list(values)
    if not any(isinstance(cell, Mapping) for cell in cells):
        return [(name, cells)]
    rows = [flattened({name: cell}) for cell in cells]
    return [(leaf, [row.get(leaf) for row in rows]) for leaf in dict.fromkeys(leaf for row in rows for leaf in row)]


def _column(name: str, values: Any, mixed: dict[str, list[Any]]) -> pl.Series:
    """One column of pandas, NumPy or Python values. Mixed ones go in `mixed`, and as text are typed like a file's."""
    kind = getattr(values, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return pl.Series(name, np.asarray(values))
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"The column {quoted(name)} must be a sequence of values.")
    cells = [int(value) if _is_integer(value) else clean_cell(value, name) for value in values]
    kinds = set(map(type, cells)) - {type(None)}
    if list in kinds:
        lists = [cell if isinstance(cell, list | None) else [cell] for cell in cells]
        if not any(isinstance(item, str) for items in lists for item in items or ()):
            return pl.Series(name, lists, pl.List(pl.Float64), strict=False)
        return pl.Series(name, [items and list(map(as_typed, items)) for items in lists], pl.List(pl.String))
    if str not in kinds:  # a float would round a long id
        is_long = kinds == {int} and any(abs(cell) >= 2**53 for cell in cells if isinstance(cell, int))
        return pl.Series(name, cells, pl.Int64 if is_long else pl.Float64, strict=False)
    if len(kinds) > 1:
        mixed[name] = cells
    return pl.Series(
        name, [f"{c:.17g}" if isinstance(c, float) else c if c is None else str(c) for c in cells], pl.String
    )


def _is_integer(value: Any) -> bool:
    return (
        isinstance(value, int | np.integer)
        and not isinstance(value, bool | enum.Enum | np.timedelta64)
        and abs(int(value)) < 2**63
    )
