"""The contexts of many rounds, held as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.types import Cell, Indices, Name, Record, Vector

# A float holds every integer below this.
EXACT = 2**53
_ROWS_AT_ONCE = 8192


class Coded(NamedTuple):
    """A column as its distinct values, and for each row the position of its own among them."""

    cells: list[Cell]
    codes: Indices

    def counted(self) -> tuple["Coded", list[int]]:
        """The same with only the values that it has, in the order in which they first come; and each one's count."""
        used, firsts, codes, counts = np.unique(self.codes, True, True, True)
        order = firsts.argsort()
        return Coded([self.cells[code] for code in used[order].tolist()], order.argsort()[codes]), counts[
            order
        ].tolist()


#: Numbers are an array, in which NaN is missing. It may be of integers or booleans, which a log then shows as such.
Column = Vector | Coded


def column_of(cells: Sequence[Cell]) -> Column:
    """Clean values as a column."""
    types = set(map(type, cells))
    if types <= {float, int, bool, type(None)}:
        numbers = np.array(cells, dtype=np.float64)
        if int not in types or not (np.abs(numbers) >= EXACT).any():
            return numbers.astype(types.pop()) if types in ({int}, {bool}) else numbers
    keys = [tuple(cell) if type(cell) is list else cell for cell in cells] if list in types else cells
    distinct: dict[Any, Cell] = dict(zip(keys, cells, strict=True))
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    return Coded([*distinct.values()], np.fromiter(map(codes.__getitem__, keys), np.intp, len(keys)))


def is_ragged(records: Sequence[Any]) -> bool:
    """Whether each record names so few of all the features that their columns would be mostly blank."""
    return len(set().union(*records)) * len(records) > 8 * sum(map(len, records))


def recoded(cells: Sequence[Cell], codes: Indices) -> Column:
    """The column whose rows have these of some clean values."""
    found = column_of(cells)
    return Coded(found.cells, found.codes[codes]) if isinstance(found, Coded) else found[codes]


@dataclass(eq=False)
class Contexts:
    """`count` contexts. If they `are_vectors`, their columns are named by position, and all are numbers."""

    columns: dict[Name, Column]
    count: int
    are_vectors: bool = False

    @classmethod
    def of(cls, contexts: Sequence[Any]) -> "Contexts":
        """From clean records, or from vectors of one length."""
        if isinstance(contexts[0], np.ndarray):
            return cls(dict(enumerate(np.asarray(contexts, dtype=np.float64).T)), len(contexts), True)
        names = dict.fromkeys(chain.from_iterable(contexts))
        return cls({name: column_of([*map(dict.get, contexts, repeat(name))]) for name in names}, len(contexts))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> Record | Vector:
        cells = [c.cells[c.codes[row]] if isinstance(c, Coded) else c.item(row) for c in self.columns.values()]
        if self.are_vectors:
            return np.array(cells, dtype=np.float64)
        return {name: cell if cell == cell else None for name, cell in zip(self.columns, cells, strict=True)}

    def parts(self) -> list[slice]:
        """Runs of rows to be worked through in turn, which bounds the memory that a batch needs on the way."""
        return [slice(first, first + _ROWS_AT_ONCE) for first in range(0, self.count, _ROWS_AT_ONCE)]

    def take(self, rows: Indices | slice) -> "Contexts":
        """Some of them."""
        columns = {
            n: Coded(c.cells, c.codes[rows]) if isinstance(c, Coded) else c[rows] for n, c in self.columns.items()
        }
        return Contexts(columns, len(range(self.count)[rows] if isinstance(rows, slice) else rows), self.are_vectors)
