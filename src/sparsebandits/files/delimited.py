"""Text files with separators, as people save them."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.files.header import Cells

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 100, 2**20

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


def read_cells(text: str) -> tuple[Cells, str]:
    """Every row, titles and header included, and the separator that was found."""
    text = text.lstrip("\ufeff")
    if declared := re.match(r'"?sep=([,;\t|])"?[,;\t|]*(?=\n)', text):
        text = text[declared.end() :]
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    fits = {separator: _fit(sample, separator) for separator in (declared[1] if declared else _SEPARATORS)}
    separator = max(fits, key=fits.__getitem__)
    # Polars refuses or misreads a stray quote, as in 5" disk, and a row that is wider than it was told.
    cell, width = f'("([^"]|"")*"|[^"\n{separator}]*)', fits[separator][2] + 1
    if "\x1a" not in text and (
        '"' not in text or pl.Series([text]).str.contains(rf"\A({cell}[\n{separator}])*{cell}\z")[0]
    ):
        data = f"{separator.join(map(str, range(width)))}\n{text}".encode()
        limits.check_table(int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) - 1, width)
        with contextlib.suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(data, separator=separator, infer_schema=False)
            may_be_padded = not text.isascii() or any(mark in text for mark in ' "\t\v\f'.replace(separator, ""))
            return Cells.of_columns(frame.get_columns(), are_trimmed=not may_be_padded), separator
    limits.check_table(text.count(separator), 1)
    # A quote that is still open at the end swallows the added row, and is then known like any other.
    return Cells.of_rows(_rows(itertools.chain(io.StringIO(text), [separator]), separator)), separator


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    taken: list[str] = []
    ended = (line.rstrip("\n\x1a") + "\n" for line in lines)
    kept = (taken.append(line) or line for line in ended)  # type: ignore[func-returns-value]
    for number, row in enumerate(csv.reader(kept, delimiter=separator, skipinitialspace=True), 1):
        # Text after a closing quote does no harm, unless the quote swallowed whole rows.
        if len(taken) > 1 and any("\n" in cell and separator in cell for cell in row):
            try:
                next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                raise InputError(f"Row {number} opens a quote that is never closed.") from None
        taken.clear()
        yield row


def _fit(text: str, separator: str) -> tuple[float, bool, int]:
    """How many of the first rows this separator cuts into one same number of fields."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    widths = [len(row) for row in itertools.islice(filter(None, reader), _SAMPLE_ROWS)]
    usual, rows = next(iter(Counter(width for width in widths if width > 1).most_common(1)), (0, 0))
    # Decimal commas can be as regular as separators, so the comma loses a tie.
    return rows / max(len(widths), 1), bool(rows) and separator != ",", usual
