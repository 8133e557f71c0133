"""Finding the header among rows of text, and the data below it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.cells import level_of
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.types import Indices

TITLE_ROWS = 50
_NO_DATA = "The table needs a header and at least one row."


def count_names(row: Sequence[str | None], expected: set[str]) -> int:
    """How many of the expected column names a row holds."""
    return len({level_of(cell) for cell in row if cell} & expected)


def below_header(text_rows: Iterable[list[str]], source: str, expected: set[str]) -> tuple[list[pl.Series], pl.Series]:
    """The named columns and their rows' numbers, less titles, blank rows, repeated headers and footnotes."""
    cells, widths = _end_to_end(text_rows)
    starts = np.cumsum(widths) - widths
    counts = np.add.reduceat(cells.is_not_null().to_numpy(), starts, dtype=np.intp)
    rows = np.flatnonzero(counts)
    if len(rows) < 2:
        raise InputError(_NO_DATA)

    def row(number: int) -> list[str | None]:
        return cells.slice(starts[number], widths[number]).to_list()

    def columns(places: range) -> Iterator[pl.Series]:
        for block in np.array_split(places, min(len(places), 1 + len(places) * len(rows) // 2**20)):
            spots = np.where(widths[rows] > block[:, None], starts[rows] + block[:, None], len(cells) - 1)
            gathered = cells.gather(spots.ravel())
            yield from (gathered.slice(place * len(rows), len(rows)) for place in range(len(block)))

    top = counts[rows[:TITLE_ROWS]]
    start, *later = np.flatnonzero(top > top.max() / 2).tolist()
    if count_names(row(rows.item(start)), expected) < len(expected):
        start = max([start, *later], key=lambda number: count_names(row(rows.item(number)), expected))
    header, end = row(rows[start]), len(rows)
    while top[start] > 2 and end > start + 2 and counts[rows[end - 1]] == 1:
        end -= 1
    if start or end < len(rows):
        notices.info(f"Left out {start + len(rows) - end} title or footnote rows of {source}.")
    rows, last = rows[start + 1 : end], max(place for place, name in enumerate(header) if name)
    header = header[: last + 1]
    suspects = rows[next(columns(range(last, last + 1))).eq_missing(header[last]).to_numpy()]
    rows = np.setdiff1d(rows, [number for number in suspects if row(number)[: last + 1] == header], True)
    if not len(rows):
        raise InputError(_NO_DATA)
    limits.check_table(len(rows), len(header))
    filled = cells.is_not_null().to_numpy()
    for number in rows[widths[rows] > len(header)].tolist():
        if filled[starts[number] + len(header) : starts[number] + widths[number]].any():
            raise InputError(
                f"Row {number + 1} has more cells than the header has names. "
                "Name every column, and put quotes round a value that holds the separator."
            )
    names = (" ".join((name or f"column {place}").split()) for place, name in enumerate(header, 1))
    named = map(pl.Series.alias, columns(range(len(header))), names)
    return [found for found, name in zip(named, header, strict=True) if name or found.count()], pl.Series(rows + 1)


def _end_to_end(rows: Iterable[list[str]]) -> tuple[pl.Series, Indices]:
    """All cells as one series, so that work does not grow with the columns, and each row's width. The last is null."""
    parts, widths, batch = [], [], list[str]()
    for row in itertools.chain(rows, [None]):
        batch += row or [""]
        widths.append(len(row or " "))
        if row is None or len(batch) > 2**20:
            parts.append(pl.Series(batch, dtype=pl.String).str.strip_chars().replace("", None))
            batch = []
    return pl.concat(parts, rechunk=True), np.array(widths)
