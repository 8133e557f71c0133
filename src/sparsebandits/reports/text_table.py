"""A small table for people, in a terminal, a page or a CSV file."""

import io
import math
from dataclasses import dataclass, field

import polars as pl
from rich.box import Box
from rich.console import Console
from rich.table import Table

from sparsebandits.core.errors import printable
from sparsebandits.core.wording import number
from sparsebandits.numerics.intervals import Interval

_RULED = Box("    \n    \n -  \n" + "    \n" * 5, ascii=True)


@dataclass
class TextTable:
    """Rows of text under a header. Only the columns in `words` are aligned to the left."""

    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    words: tuple[int, ...] = (0,)

    def __str__(self) -> str:
        table = Table(box=_RULED, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
        for place, name in enumerate(self.header):
            table.add_column(printable(name), justify="left" if place in self.words else "right", no_wrap=True)
        for row in self.rows:
            table.add_row(*map(printable, row))
        drawn = io.StringIO()
        Console(file=drawn, width=10**5, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
        return "\n".join(
            [*([printable(self.title)] if self.title else []), *map(str.rstrip, drawn.getvalue().splitlines())]
        )


def span(interval: Interval) -> str:
    """An interval's limits."""
    return "n/a" if math.isnan(interval.low) else f"{number(interval.low)} to {number(interval.high)}"


def with_span(interval: Interval) -> str:
    """An estimate, with its limits in brackets where it has any."""
    return number(interval.value) + ("" if math.isnan(interval.low) else f" ({span(interval)})")


def as_csv(frame: pl.DataFrame) -> bytes:
    """CSV in which a spreadsheet cannot take a user's text for a formula."""
    risky = r"^\s*[=+\-@]|^[\t\r]"
    text = [pl.col(name) for name, kind in frame.schema.items() if kind == pl.String]
    guarded = [pl.when(c.str.contains(risky)).then("'" + c).otherwise(c).alias(c.meta.output_name()) for c in text]
    return frame.with_columns(guarded).write_csv().encode()
