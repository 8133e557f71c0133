"""Finding the header among rows of text, and the data below it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, TRUTH, level_of
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.types import Indices
from sparsebandits.files.numerals import numeral_in

TITLE_ROWS = 50
_NUMBER = re.compile(r"\W*\d[\d\s.,'’]*(e[+-]?\d+)?\W*", re.IGNORECASE)
#: What a row of units may have above a column of text or dates.
_KIND = re.compile(r"[\[(].*[\])]|text|string|name|id|category|date|time|datetime|[ymd]{2,4}\W.*")
_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totale?s?|totaal|sum|summe|somme|suma|gesamt\w*|mean|average|итого|[合总][计計])\b.*"
)
_MOST_SUMMARIES, _ROUNDING = 4, 0.001
_NO_DATA = "The table needs a header and at least one row."


def count_names(row: Sequence[str | None], expected: set[str]) -> int:
    """How many of the expected column names a row holds."""
    return len({level_of(cell) for cell in row if cell} & expected)


class Cells(NamedTuple):
    """All of a table's cells as one series, so that work does not grow with the columns. A blank is null.

    Row r has `widths[r]` cells, which stand `step` apart from `starts[r]` on. The last cell belongs to no row.
    """

    series: pl.Series
    starts: Indices
    widths: Indices
    step: int

    @classmethod
    def of_rows(cls, rows: Iterable[list[str]]) -> "Cells":
        """From rows of any lengths."""
        parts, widths, batch = [], [], list[str]()
        for row in itertools.chain(rows, [None]):
            batch += row or [""]
            widths.append(len(row or " "))
            if row is None or len(batch) > 2**20:
                parts.append(pl.Series(batch, dtype=pl.String))
                batch = []
        return cls(_trimmed(pl.concat(parts)), np.cumsum(widths) - widths, np.array(widths), 1)

    @classmethod
    def of_columns(cls, columns: list[pl.Series], are_trimmed: bool) -> "Cells":
        """From columns of one length."""
        count, series = len(columns[0]), pl.concat([*columns, pl.Series([None], dtype=pl.String)])
        series = series.rechunk() if are_trimmed else _trimmed(series)
        return cls(series, np.arange(count), np.full(count, len(columns)), count)

    def counts(self) -> Indices:
        """How many cells of each row are filled."""
        filled = self.series.is_not_null().to_numpy()
        if self.step == 1:
            return np.add.reduceat(filled, self.starts, dtype=np.intp)
        counts: Indices = filled[:-1].reshape(-1, self.step).sum(axis=0)
        return counts


def _trimmed(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars().rechunk()
    return cells.scatter((cells == "").arg_true(), None)


def below_header(table: Cells, source: str, expected: set[str]) -> tuple[list[pl.Series], pl.Series]:
    """The named columns and their rows' numbers, less titles, units, blanks, repeated headers, totals and notes."""
    (cells, starts, widths, step), counts = table, table.counts()
    rows = np.flatnonzero(counts)
    if len(rows) < 2:
        raise InputError(_NO_DATA)

    def row(number: int) -> list[str | None]:
        return cells.gather(starts[number] + step * np.arange(widths[number])).to_list()

    def columns(places: range) -> Iterator[pl.Series]:
        if step > 1 and rows[-1] - rows[0] < len(rows):  # they stand together
            yield from (cells.slice(rows[0] + step * place, len(rows)) for place in places)
            return
        for block in np.array_split(places, min(len(places), 1 + len(places) * len(rows) // 2**20)):
            spots = np.where(widths[rows] > block[:, None], starts[rows] + step * block[:, None], len(cells) - 1)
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
    if not len(rows):
        raise InputError(_NO_DATA)
    suspects = rows[next(columns(range(last, last + 1))).eq_missing(header[last]).to_numpy()]
    rows = np.setdiff1d(rows, [number for number in suspects if row(number)[: last + 1] == header], True)
    if not len(rows):
        raise InputError(_NO_DATA)
    if len(rows) > 2 and _gives_units(row(rows[0]), map(row, rows[1:TITLE_ROWS])):
        notices.warning(f"Left out row {rows[0] + 1} of {source}, which gives units.")
        rows = rows[1:]
    count = len(rows)
    while len(rows) - count < _MOST_SUMMARIES and count > 2 and any(map(_is_summary, row(rows[count - 1]))):
        count -= 1
    if count < len(rows) and _are_totals(columns(range(len(header))), count):
        notices.warning(f"Left out the totals of {source}, from row {rows[count] + 1}.")
        rows = rows[:count]
    limits.check_table(len(rows), len(header))
    wider, filled = rows[widths[rows] > len(header)], cells.is_not_null().to_numpy()
    for place in range(len(header), widths[wider].max(initial=0)):
        wider = wider[widths[wider] > place]
        for number in wider[filled[starts[wider] + step * place]]:
            raise InputError(
                f"Row {number + 1} has more cells than the header has names. "
                "Name every column, and put quotes round a value that holds the separator."
            )
    names = (" ".join((name or f"column {place}").split()) for place, name in enumerate(header, 1))
    named = map(pl.Series.alias, columns(range(len(header))), names)
    return [found for found, name in zip(named, header, strict=True) if name or found.count()], pl.Series(rows + 1)


def _gives_units(first: list[str | None], later: Iterable[list[str | None]]) -> bool:
    """Whether a row has no value: only words above columns of numbers, and elsewhere at most a word such as "text"."""
    words = [level_of(cell) if cell and _is_filled(cell) else None for cell in first]
    if any(word and not word.startswith("[") and (word in TRUTH or numeral_in(word)) for word in words):
        return False
    is_above_numbers = False
    for word, below in zip(words, itertools.zip_longest(*later), strict=False):
        if word:
            filled = [other for other in below if other and _is_filled(other)]
            is_numeric = len(filled) > 1 and all(map(_NUMBER.fullmatch, filled))
            if not (is_numeric or (_KIND.fullmatch(word) and word not in map(level_of, filled))):
                return False
            is_above_numbers |= is_numeric
    return is_above_numbers


def _is_summary(cell: str | None) -> bool:
    return cell is not None and _SUMMARY.fullmatch(level_of(cell)) is not None


def _are_totals(columns: Iterable[pl.Series], count: int) -> bool:
    """Whether the rows after the first `count` sum those up. A word alone proves nothing: an arm may be named "total".

    So the word must be new to its column, one column must add up, and another must too or be blank only there.
    """
    sums = gaps = 0
    for column in columns:
        data, summary = column[:count], column[count:]
        if any(_is_summary(cell) and cell in data for cell in summary):
            return False
        sums += _is_summed(column, count)
        gaps += not data.has_nulls() and summary.has_nulls()
    return sums > 0 and sums + gaps > 1


def _is_summed(column: pl.Series, count: int) -> bool:
    """Whether a cell after the first `count` is their sum, with either decimal mark."""
    for others in (r"[^\d.-]", r"[^\d,-]"):
        numbers = column.str.replace_all(others, "").str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        total = np.nansum(numbers[:count])
        if total and np.isclose(numbers[count:], total, rtol=_ROUNDING, atol=0).any():
            return True
    return False


def _is_filled(cell: str | None) -> bool:
    return cell is not None and level_of(cell) not in MISSING
