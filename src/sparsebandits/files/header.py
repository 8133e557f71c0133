"""Finding the header among rows of text, and the data below it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, level_of
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.types import Indices

TITLE_ROWS = 50
_NUMBER = re.compile(r"\W*\d[\d\s.,'’]*(e[+-]?\d+)?\W*", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand|sub) ?)?totals?|sum|mean|average|avg|count|gesamt|summe|gesamtergebnis|somme|suma|totale|totaal|"
    r"total général|total general|итого|合计|合計|总计"
)
_MOST_SUMMARIES, _ROUNDING = 4, 0.005
_NO_DATA = "The table needs a header and at least one row."


def count_names(row: Sequence[str | None], expected: set[str]) -> int:
    """How many of the expected column names a row holds."""
    return len({level_of(cell) for cell in row if cell} & expected)


def below_header(text_rows: Iterable[list[str]], source: str, expected: set[str]) -> tuple[list[pl.Series], pl.Series]:
    """The named columns and their rows' numbers, less titles, units, blanks, repeated headers, totals and notes."""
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
    if len(rows) > 2 and _gives_units(row(rows[0]), map(row, rows[1:TITLE_ROWS])):
        notices.info(f"Left out row {rows[0] + 1} of {source}, which gives units.")
        rows = rows[1:]
    count = len(rows)
    while len(rows) - count < _MOST_SUMMARIES and count > 2 and _names_a_summary(row(rows[count - 1])):
        count -= 1
    # The word alone proves nothing: a list of prices may end with a feature named "total".
    if count < len(rows) and any(_is_summed(column, count) for column in columns(range(len(header)))):
        notices.info(f"Left out the totals of {source}, from row {rows[count] + 1}.")
        rows = rows[:count]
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


def _gives_units(first: list[str | None], later: Iterable[list[str | None]]) -> bool:
    """Whether a row has no number and nothing that its column repeats, and its words stand above numbers."""
    if any(cell and _NUMBER.fullmatch(cell) for cell in first):
        return False
    above_numbers = []
    for cell, below in zip(first, itertools.zip_longest(*later), strict=False):
        if _is_filled(cell):
            if cell in below:
                return False
            filled = [other for other in below if other and _is_filled(other)]
            above_numbers.append(len(filled) > 1 and all(map(_NUMBER.fullmatch, filled)))
    return sum(above_numbers) > 1 or above_numbers == [True]


def _names_a_summary(cells: list[str | None]) -> bool:
    """Whether a row has a word such as "Total", and else only numbers."""
    words = [level_of(cell).rstrip(":") for cell in cells if cell and _is_filled(cell) and not _NUMBER.fullmatch(cell)]
    return len(words) == 1 and _SUMMARY.fullmatch(words[0]) is not None


def _is_summed(column: pl.Series, count: int) -> bool:
    """Whether a cell after the first `count` is their sum or their mean, with either decimal mark."""
    for others in (r"[^\d.-]", r"[^\d,-]"):
        numbers = column.str.replace_all(others, "").str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        if total := np.nansum(numbers[:count]):
            mean = total / np.count_nonzero(~np.isnan(numbers[:count]))
            if np.isclose(numbers[count:, None], [total, mean], rtol=_ROUNDING, atol=0).any():
                return True
    return False


def _is_filled(cell: str | None) -> bool:
    return cell is not None and level_of(cell) not in MISSING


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
