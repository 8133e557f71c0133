"""Text files with separators, as people save them."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from sparsebandits.core.errors import InputError

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 100

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


def read_rows(text: io.TextIOWrapper) -> tuple[Iterator[list[str]], str]:
    """Every row, titles and header included, and the separator that was found."""
    start = text.read(2**22).lstrip("\ufeff") + text.readline()
    if declared := re.match(r'"?sep=([,;\t|])"?[,;\t|]*(?=\n)', start):
        separator, start = declared[1], start[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _fit(start, separator))
    # A quote that is still open at the end swallows the added row, and is then known like any other.
    return _rows(itertools.chain(io.StringIO(start), text, [separator]), separator), separator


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
