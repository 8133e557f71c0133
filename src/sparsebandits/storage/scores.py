"""The rows that a scorebook has summed up, which a database keeps so that their rewards can still be revised."""

import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.core.types import Matrix
from sparsebandits.monitoring.contrasts import NUMBER, joined

_ROWS_A_PART = 1024

Statements = list[tuple[str, list[tuple[Any, ...]]]]


class Withdrawal(NamedTuple):
    """Some of those rows, and the statements that take them out of the database."""

    rows: Matrix
    statements: Statements


def kept(table: Matrix) -> Statements:
    """The statements that store these rows."""
    parts = (table[first : first + _ROWS_A_PART] for first in range(0, len(table), _ROWS_A_PART))
    values = [(int(own[0, NUMBER]), int(own[-1, NUMBER]), own.shape[1], own.astype("<f8").tobytes()) for own in parts]
    return [("INSERT INTO scores (first, last, width, data) VALUES (?,?,?,?)", values)]


def withdrawn(connection: sqlite3.Connection, numbers: Sequence[int]) -> Withdrawal:
    """The rows of those of these decisions that have been summed."""
    query = "SELECT part, width, data FROM scores WHERE last >= ? AND first <= ?"
    taken, statements, wanted = list[Matrix](), Statements(), np.array(numbers)
    for part, width, data in connection.execute(query, (min(numbers, default=0), max(numbers, default=0))):
        table = np.frombuffer(data, "<f8").reshape(-1, width)
        if (is_wanted := np.isin(table[:, NUMBER], wanted)).any():
            taken.append(table[is_wanted])
            statements += [("DELETE FROM scores WHERE part = ?", [(part,)]), *kept(table[~is_wanted])]
    width = max((table.shape[1] for table in taken), default=1)
    return Withdrawal(joined(taken, width), statements)
