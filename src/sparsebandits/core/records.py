"""What passes between the loop and a policy in one round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Name, Record, Span, Sparse, Vector

JOINT_MODEL = -1


@dataclass(eq=False)
class Situation:
    """One round's raw input: a shared context, named arms, features for each arm, or a mix."""

    context: Record | Vector | Sparse | None = None
    arms: Sequence[Name] | None = None
    arm_features: Matrix | Sparse | list[Record] | None = None

    def size(self) -> int:
        """The number of arms on offer."""
        rows: Any = self.arm_features if self.arms is None else self.arms
        return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)

    def among(self, positions: list[int]) -> "Situation":
        """The same, with only these of its arms.

        Args:
            positions: Places in the offer.
        """
        arms, features = self.arms and [self.arms[position] for position in positions], self.arm_features
        if isinstance(features, list):
            return Situation(self.context, arms, [features[position] for position in positions])
        return Situation(self.context, arms, None if features is None else features[positions])


def records_in(situation: Situation) -> list[Record]:
    """The context and the arms' features, where they are given by name."""
    arms = situation.arm_features if isinstance(situation.arm_features, list) else []
    return [situation.context, *arms] if isinstance(situation.context, dict) else arms


def spans_of(situation: Situation) -> tuple[Span | None, Span | None]:
    """The positions of a context vector and of a matrix, which counts on from the vector."""
    context, matrix = getattr(situation.context, "shape", None), getattr(situation.arm_features, "shape", None)
    first = context[-1] if context else 0
    return (0, first) if context else None, (first, first + matrix[1]) if matrix else None


@dataclass(eq=False)
class Reading(Stateful):
    """The features that a policy asks to read.

    Attributes:
        features: Their positions.
        note: Comes back with the offer and the example.
    """

    features: Indices
    note: Any = None


@dataclass(eq=False)
class Example(Stateful):
    """The arm that was played, with all that learning will need when its reward comes.

    Attributes:
        values: The row's values.
        columns: The column of each value.
        width: The number of columns when it was played.
        model: Its number from the offer's `models`, or −1 where arms have features.
        reading: With one, the other columns are unread; without one they are zero.
        note: The choice's.
        arm: Its position in the offer.
        weight: Falls below 1 as a decision ages under a half-life.
        offset: Its entry in the offer's `offsets`. A policy that adds those learns the reward less this.
    """

    values: Vector
    columns: Indices
    width: int
    model: int = JOINT_MODEL
    reading: Reading | None = None
    note: Any = None
    arm: int = 0
    weight: float = 1.0
    offset: float = 0.0

    def dense(self, width: int | None = None) -> Vector:
        """The row at full width, with zero in the place of what was not read.

        Args:
            width: Pass the problem's, which a late example may fall short of.
        """
        width = self.width if width is None else width
        if len(self.columns) == width:
            return self.values
        row = np.zeros(width)
        row[self.columns] = self.values
        return row


@dataclass(eq=False)
class Offer:
    """The arms of one round, encoded, holding only the columns that were read.

    `decide_many` and `predict_many` get several rounds in one offer. Those have the same arms, and their rows stand
    one round after another.

    Attributes:
        rows: One for each arm where arms have features; else the one row of their shared context.
        columns: The position of each column of `rows`, rising.
        width: The number of columns in the problem.
        models: Under a shared context, a lasting number for each offered arm. Otherwise None: one model scores them
            all.
        reading: What the policy asked to read.
        waiting: `waiting[model + 1]` counts the decisions whose rewards have yet to come; it may stop short.
        offsets: What arms' own models predict, where arms that once shared a context now have features. A policy may
            add them to its joint model's predictions, and so keep what it had learned.
        rounds: How many rounds it holds.
        lag: How many decisions have been made since those whose rewards were learned last.
        charges: Where arms are capped or cost money, the reward that each must bring to pay for itself.
    """

    rows: Matrix | Sparse
    columns: Indices
    width: int
    models: Indices | None = None
    reading: Reading | None = None
    waiting: Vector | None = None
    offsets: Vector | None = None
    rounds: int = 1
    lag: int = 0
    charges: Vector | None = None

    @classmethod
    def of(cls, rows: Matrix) -> "Offer":
        """Arms with these features, all read.

        Args:
            rows: One for each arm.
        """
        return cls(rows, np.arange(rows.shape[1]), rows.shape[1])

    @property
    def arms(self) -> int:
        """The number of arms on offer."""
        return int(self.rows.shape[0]) // self.rounds if self.models is None else len(self.models)

    def dense(self) -> Matrix:
        """`rows` at full width, with zero in the place of what was not read."""
        rows: Matrix = self.rows if isinstance(self.rows, np.ndarray) else self.rows.toarray()
        if len(self.columns) == self.width:
            return rows
        full = np.zeros((len(rows), self.width))
        full[:, self.columns] = rows
        return full

    def outstanding(self) -> tuple[Vector, Indices]:
        """`waiting` and `models`, each empty where it is None."""
        return (
            np.zeros(0) if self.waiting is None else self.waiting,
            np.zeros(0, dtype=np.intp) if self.models is None else self.models,
        )

    def cells(self) -> tuple[Indices, Indices, Vector]:
        """Where each row starts, the values' columns, and the values. Dense rows share one run of columns."""
        rows = self.rows
        if isinstance(rows, np.ndarray):
            return np.arange(len(rows) + 1) * rows.shape[1], self.columns, rows.ravel()
        return rows.indptr.astype(np.intp), self.columns[rows.indices], rows.data

    def part(self, first: int, stop: int) -> "Offer":
        """The offer of a run of its rounds.

        Args:
            first: The first round, from 0.
            stop: The round after the last, which may lie past the end.
        """
        size, stop = self.rows.shape[0] // self.rounds, min(stop, self.rounds)
        own = slice(first * size, stop * size)
        offsets = None if self.offsets is None else self.offsets[own]
        return replace(self, rows=self.rows[own], offsets=offsets, rounds=stop - first)

    def among(self, positions: list[int]) -> "Offer":
        """A copy with only these of its arms.

        Args:
            positions: Places in the offer.
        """
        offsets, charges = (None if each is None else each[positions] for each in (self.offsets, self.charges))
        if self.models is None:
            return replace(self, rows=self.rows[positions], offsets=offsets, charges=charges)
        return replace(self, rows=self.rows.copy(), models=self.models[positions], charges=charges)

    def example(self, arm: int, note: Any = None) -> Example:
        """A copy of what this arm looked like.

        Args:
            arm: Its place in the offer.
            note: The choice's.
        """
        row, model = (arm, JOINT_MODEL) if self.models is None else (0, int(self.models[arm]))
        if isinstance(self.rows, np.ndarray):
            values, columns = self.rows[row].copy(), self.columns
        else:
            stored = slice(self.rows.indptr[row], self.rows.indptr[row + 1])
            values, columns = self.rows.data[stored].copy(), self.columns[self.rows.indices[stored]]
        offset = 0.0 if self.offsets is None else self.offsets.item(arm)
        return Example(values, columns, self.width, model, self.reading, note, arm, 1.0, offset)


@dataclass(eq=False)
class Choice:
    """A probability for each offered arm; the loop draws from it.

    Attributes:
        probabilities: One for each arm, summing to 1. From `decide_many`, a row of those for each round.
        exact: False where they are a Monte Carlo estimate of the policy's own.
        note: Comes back in the example. From `decide_many`, a list or an array with one for each round.
        means: The rewards that the policy expects, in the shape of the probabilities. They narrow an agent's `lift`.
    """

    probabilities: Vector
    exact: bool = True
    note: Any = None
    means: Vector | None = None

    @staticmethod
    def checked(choice: Any, shape: tuple[int, ...]) -> "Choice":
        """What a policy returned, once it is known to be a choice.

        Args:
            choice: What it returned.
            shape: That which the probabilities must have.
        """
        if not isinstance(choice, Choice):
            raise TypeError(f"`decide` must return Choice(the probability of each arm), not {type(choice).__name__}.")
        found = choice.probabilities = np.asarray(choice.probabilities, dtype=np.float64)
        if found.shape != shape:
            is_valid = False
        elif found.ndim == 1 and len(found) < 100:  # a list is much the quicker here
            is_valid = abs(sum(listed := found.tolist()) - 1) < 1e-6 and min(listed) >= 0
        else:
            is_valid = np.abs(found.sum(axis=-1) - 1).max() < 1e-6 and found.min() >= 0
        if not is_valid:
            raise RuntimeError(f"The policy's probabilities are no distribution over {shape[-1]} arms: {found}")
        if choice.means is not None:
            choice.means = np.asarray(choice.means, dtype=np.float64).reshape(shape)
        return choice


@dataclass(eq=False)
class Probe:
    """A query at any point of the problem's box, made instead of playing an arm.

    Attributes:
        point: A value for every feature.
        note: Comes back in the example.
    """

    point: Vector
    note: Any = None
