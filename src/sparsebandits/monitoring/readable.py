"""Raw values as the columns that a rule in words can speak of."""

import calendar
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsebandits.core.cells import moment_in
from sparsebandits.core.contexts import Coded, Column, recoded
from sparsebandits.core.types import Name
from sparsebandits.features.raw_values import spelled_number, words_in
from sparsebandits.models.rule_tree import Item

# Text with more values than this is not spoken of by its values, but by its commonest so many words.
_LEVELS, _ITEMS = 20, 50


def readable(name: Name, column: Column) -> Iterator[tuple[Name | Item, Column]]:
    """The column itself; or the numbers that it spells, the parts of its dates, or its items or words."""
    cells: Sequence[Any] = column.cells if isinstance(column, Coded) else ()
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not isinstance(column, Coded) or not (len(texts) > _LEVELS or list in map(type, cells)):
        yield name, column
    elif texts and all(map(moment_in, texts[:_LEVELS])):
        moments: list[Any] = [moment_in(cell) if isinstance(cell, str) else None for cell in cells]
        for part in ("year", "month", "hour"):
            yield f"the {part} of {name}", recoded([own and getattr(own, part) for own in moments], column.codes)
        days = [own and calendar.day_name[own.weekday()] for own in moments]
        yield f"the weekday of {name}", recoded(days, column.codes)
    elif texts and all(spelled_number(text) is not None for text in texts[:_LEVELS]):
        yield name, recoded([spelled_number(cell) if isinstance(cell, str) else None for cell in cells], column.codes)
    else:
        yield name, column
        items = [_items_in(cell) for cell in cells]
        counts = Counter(item for code in column.codes.tolist() for item in items[code])
        for item, _ in counts.most_common(_ITEMS):
            yield Item(name, item), np.array([item in own for own in items])[column.codes]


def _items_in(cell: Any) -> dict[str, None]:
    found = words_in(cell) if isinstance(cell, str) else cell if isinstance(cell, list) else ()
    return dict.fromkeys(item for item in found if isinstance(item, str))
