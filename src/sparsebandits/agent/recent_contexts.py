"""The contexts of an agent's latest decisions: from its log, or else from memory that is never stored."""

import bisect
import json
import math
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandits.core.contexts import Contexts
from sparsebandits.core.types import Name
from sparsebandits.monitoring.scorebook import RECENT
from sparsebandits.storage import database, schema
from sparsebandits.storage.situations import situation_from

# Wide contexts are fewer, so that they hold about this many values; but no fewer than the second number.
_VALUES, _FEWEST = 400_000, 400


class RecentContexts:
    """Serves an agent that keeps no log."""

    def __init__(self) -> None:
        #: The first number of each decision or batch, its count, and its context or contexts.
        self.runs: deque[tuple[int, int, Any]] = deque()

    def note(self, first: int, given: Any, features: int) -> None:
        """Keep one context, or the last of a batch of them."""
        most, count = rows_for(features), 1
        if isinstance(given, Contexts):
            count = min(len(given), most)
            first, given = first + len(given) - count, given.take(np.arange(len(given) - count, len(given)))
        elif not isinstance(given, dict):
            given = given.copy() if isinstance(given, np.ndarray) else None
        self.runs.append((first, count, given))
        while sum(self.runs[0][:2]) <= first + count - most:
            self.runs.popleft()


def rows_for(features: int) -> int:
    """How many of the latest contexts are looked at."""
    return min(max(_VALUES // (features + 1), _FEWEST), RECENT)


def read(
    runs: Sequence[tuple[int, int, Any]], log: Path | None, wanted: list[int], names: Sequence[Name]
) -> tuple[list[int], Contexts]:
    """Those of the wanted numbers whose contexts are known, and those. `names` are those of a vector's positions."""
    found, firsts = dict[int, Any](), [first for first, _, _ in runs]
    if log is not None:
        query = "SELECT number, context FROM decisions WHERE number IN (SELECT value FROM json_each(?)) AND slot = 0"
        with database.reading(log) as connection:
            rows = schema.select(connection, query, (json.dumps(wanted),))
            found = {number: situation_from(text, None, None).context for number, text in rows}
    for number in wanted[bisect.bisect_left(wanted, firsts[0]) :] if runs else ():
        first, count, given = runs[bisect.bisect(firsts, number) - 1]
        if number < first + count:
            found[number] = given[number - first] if isinstance(given, Contexts) else given
    numbers = sorted(found)
    records = [_named(found[number], names) for number in numbers]
    counts = Counter(name for record in records for name in record)
    rare = {name for name, count in counts.items() if count < math.ceil(len(records) / 50)}
    records = [{name: own[name] for name in own.keys() - rare} for own in records] if rare else records
    return numbers, Contexts.of(records) if records else Contexts({}, 0)


def _named(context: Any, names: Sequence[Name]) -> dict[Name, Any]:
    if isinstance(context, np.ndarray):
        return dict(zip(names or range(len(context)), context.tolist(), strict=False))
    return context if isinstance(context, dict) else {}
