"""What a non-linear expert asks of the method that it fits."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.window import MOST_ARMS, Window


class Task(NamedTuple):
    """Some rows, with a weight for each, their targets (rows × outputs), and what to expect far from them all."""

    rows: Indices
    targets: Matrix
    weights: Vector
    level: Vector


class Regressor(Stateful, ABC):
    """Fits several tasks at once, which share what is learned of the inputs. All is in standard units."""

    #: Whether it measures distances, and so does better on an input whose long tail has been compressed.
    wants_compressed = False
    #: Whether even a small fit takes long.
    is_slow = False
    #: It is not fitted before there have been so many rewards.
    first_rows = 0
    #: The most arms that it fits, which are the most played.
    most_tasks = MOST_ARMS

    def can_fit(self, window: Window, inputs: int) -> bool:
        """Whether a fit is worth its time."""
        return True

    @abstractmethod
    def fit(self, points: Matrix, inputs: Indices, tasks: list[Task], noise: float, rng: Random) -> None:
        """Fit afresh. `inputs` has a lasting number for each column; `noise` is the share of variance unexplained."""

    @abstractmethod
    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        """Means and, if they are wanted, their standard deviations: points × the outputs of all tasks."""

    @abstractmethod
    def importance(self) -> Vector:
        """How much it makes of each input."""
