"""Sizes past which input is refused before anything is allocated. docs/limits.md lists them."""

import itertools
from collections.abc import Iterable
from typing import TypeVar

from sparsebandits.core.errors import InputError
from sparsebandits.core.memory import room_in_container

T = TypeVar("T")

FEATURES = 1_000_000
ARMS = 100_000
SLOTS = 100
SWEEP = 10_000
HORIZON = 10_000_000
ROUND_CELLS = 50_000_000
DENSE_COLUMNS = 5_000
TRIALS = 100_000
NESTING = 16
LIST_ITEMS = 8192
MAGNITUDE = 1e100
SPEC_BYTES = 2**24
FILE_BYTES = 2**32
TABLE_CELLS = 500_000_000
OWN_IDS = 2_000_000
ID_LENGTH = 256
SERVED_BYTES = 2**20
SERVED_BATCH_BYTES = 2**24
SERVED_FEATURES = 5_000
SERVED_ARMS = 10_000


def at_most(what: str, size: float, limit: float, advice: str = "") -> None:
    """Refuse a size that is past its limit."""
    if size > limit:
        raise InputError(f"Too many {what}: {size:,}, and the limit is {limit:,}. {advice}".strip())


def as_list(what: str, items: Iterable[T], limit: int) -> list[T]:
    """The items, of which no more are taken than shows them to be too many: they may have no end."""
    taken = list(itertools.islice(items, limit + 1))
    if len(taken) > limit:
        raise InputError(f"Too many {what}: the limit is {limit:,}.")
    return taken


def check_file(what: str, size: int) -> None:
    """Refuse a file that is too long to be read."""
    at_most(what, size, FILE_BYTES)
    check_memory(f"With {size:,} {what}, reading it", 4 * size)


def check_table(rows: int, columns: int) -> None:
    """Refuse a table that is too large to be read."""
    at_most("columns", columns, FEATURES)
    at_most("cells in the table", rows * columns, TABLE_CELLS)
    check_memory(f"A table of {rows * columns:,} cells", 32 * rows * columns)


def check_memory(what: str, size: int) -> None:
    """Refuse what the system or a container would not grant. Polars cannot survive a refusal, so it is asked first."""
    try:
        if size > room_in_container():
            raise MemoryError
        bytes(size)  # zeroed pages cost nothing until they are touched
    except MemoryError:
        raise InputError(f"{what} takes over {size / 1e9:.1f} GB, which is past the limit of memory here.") from None
