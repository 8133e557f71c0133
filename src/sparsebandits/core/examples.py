"""Many examples as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector


@dataclass(eq=False)
class Examples(Stateful):
    """The played arms of many rounds, in each of which named arms shared a context and everything was read.

    Each attribute has what that of an `Example` has, for every round. `examples[i]` is one `Example`.

    Attributes:
        rows: Rounds × `columns`.
        columns: The column of each value. All others are zero.
        width: The number of columns in the problem.
        models: The number of each played arm's model.
        arms: Its position in the offer.
        notes: The choices', as a list or an array; or None where others decided.
        weights: Below 1 for decisions that have aged under a half-life.
    """

    rows: Matrix
    columns: Indices
    width: int
    models: Indices
    arms: Indices
    notes: Any
    weights: Vector

    @classmethod
    def of(cls, example: Example, columns: Indices) -> "Examples | None":
        """One example, if it is of this kind.

        Args:
            example: The example.
            columns: Those that a shared context now has. The example's must be the first of them.
        """
        own = example.columns
        if example.reading is not None or example.model == JOINT_MODEL or not np.array_equal(own, columns[: len(own)]):
            return None
        model, arm = np.array([[example.model], [example.arm]])
        return cls(example.values[None], own, example.width, model, arm, [example.note], np.ones(1))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Example:
        values, note = self.rows[row].copy(), None if self.notes is None else self.notes[row]
        model, arm, weight = self.models.item(row), self.arms.item(row), self.weights.item(row)
        note = note.copy() if isinstance(note, np.ndarray) else note  # a view would keep all the notes alive
        return Example(values, self.columns, self.width, model, None, note, arm, weight)

    def offer(self) -> Offer:
        """The rows, as though each were an arm."""
        return Offer(self.rows, self.columns, self.width)

    def take(self, rows: Indices | slice) -> "Examples":
        """Some of them.

        Args:
            rows: Their positions.
        """
        notes = self.notes
        if notes is not None:
            notes = (
                [notes[row] for row in rows] if isinstance(notes, list) and not isinstance(rows, slice) else notes[rows]
            )
        return Examples(
            self.rows[rows], self.columns, self.width, self.models[rows], self.arms[rows], notes, self.weights[rows]
        )


def joined(parts: Sequence[Examples]) -> Examples:
    """All of these, end to end, where each one's columns are the first of the widest one's."""
    if len(parts) == 1:
        return parts[0]
    widest = max(parts, key=lambda part: part.width)
    rows, first = np.zeros((sum(map(len, parts)), len(widest.columns))), 0
    for part in parts:
        rows[first : first + len(part), : part.rows.shape[1]] = part.rows
        first += len(part)
    notes: Any = [part.notes for part in parts]
    if all(isinstance(own, np.ndarray) and own.shape[1:] == notes[0].shape[1:] for own in notes):
        notes = np.concatenate(notes)
    elif all(own is None for own in notes):
        notes = None
    else:
        notes = [note for part in parts for note in ([None] * len(part) if part.notes is None else part.notes)]
    models, arms, weights = (
        np.concatenate([vars(part)[key] for part in parts]) for key in ("models", "arms", "weights")
    )
    return Examples(rows, widest.columns, widest.width, models, arms, notes, weights)
