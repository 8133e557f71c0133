"""The protocol of a regressor that a policy can be built on."""

from abc import ABC, abstractmethod

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.core.problem import Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Random, Vector


class Model(Stateful, ABC):
    """Predicts rewards from dense rows. Only `predict` and `update` must be written.

    A policy holds one copy for arms with features, or one for each arm under a shared context. It calls
    `start`, then `widen` whenever rows get longer; earlier rows count as zero in the new columns.
    Reading a model (all but `update` and `fade`) must not change what it does next.

    Attributes:
        importance_is_chance: Whether `importance` is a probability. If not, a policy reports it as a share of the
            largest.
        most_columns: The width past which `widen` refuses.
    """

    importance_is_chance = False
    most_columns: int | None = None

    def start(self, problem: Problem, rng: Random) -> None:
        """Get ready, or raise InputError to refuse the problem.

        Parameters are as in `Policy.start`.
        """
        self.rng = rng
        self.width = 0

    def widen(self, width: int) -> None:
        """Expect rows of this length from now on.

        Args:
            width: The number of columns, which never falls.
        """
        self.width = width

    def check_room(self, width: int, rows: int) -> None:
        """Raise InputError unless it can take this many more rows of this length.

        Args:
            width: The number of columns.
            rows: How many more will come.
        """
        if self.most_columns is not None:
            limits.at_most("columns for this model", width, self.most_columns, "Use auto, which is linear in them.")

    @abstractmethod
    def predict(self, rows: Matrix) -> Vector:
        """The expected reward of each row.

        Args:
            rows: A dense matrix at full width.
        """

    @abstractmethod
    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        """Learn from one row.

        Args:
            row: Dense, at full width.
            reward: What it earned.
            weight: Below 1 under a half-life.
        """

    def forecast(self, rows: Matrix) -> tuple[Vector, Vector]:
        """The expected reward of each row, and the standard deviation of that estimate.

        Parameters are as in `Model.predict`.
        """
        raise NotImplementedError

    def draw(self, rows: Matrix, count: int, rng: Random) -> Matrix:
        """Joint draws of the rows' expected rewards from the posterior, count × rows.

        Args:
            rows: A dense matrix at full width.
            count: The number of draws.
            rng: The source of randomness.
        """
        raise NotImplementedError

    def radius(self) -> float:
        """How many of `forecast`'s standard deviations the theory's confidence bound spans."""
        raise NotImplementedError

    def fade(self, factor: float) -> None:
        """Multiply the weight of every row seen so far.

        Parameters are as in `Policy.fade`.
        """
        raise InputError("cannot forget, so it takes no half-life.")

    def importance(self) -> Vector | None:
        """How much each column matters, from 0 up, where the model has a view."""
        return None

    def gauges(self) -> dict[str, float]:
        """Figures that a report plots over time, by their axis label; summed over arms."""
        return {}

    def offers(self, method: str) -> bool:
        """Whether this model has its own `forecast`, `draw` or `radius`.

        Args:
            method: One of those three names.
        """
        return getattr(type(self), method) is not getattr(Model, method)
