"""An expert that fits a non-linear regressor to the window."""

from collections.abc import Mapping

import numpy as np

from sparsebandits.core.problem import NO_FEATURE
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.expert import Expert, no_view
from sparsebandits.models.non_linear.regressor import Regressor, Task
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.models.window import Window
from sparsebandits.numerics.linear import carried

# Fewer rows than this cannot show a curve.
FIRST_FIT = 24
# These bound the time of a refit: the inputs, and rows × inputs.
MOST_INPUTS, _INPUT_CELLS = 400, 1_200_000
NO_OUTPUT = -1
_BLIND_ROWS = 20


class NonLinear(Expert):
    """Gives its regressor a task for each arm. An unread input is at its mean."""

    def __init__(self, regressor: Regressor) -> None:
        self.regressor = regressor
        #: The inputs; none while there is no fit.
        self.terms = Terms.none()
        #: The regressor's output for each model + 1. The last place serves all later models.
        self.outputs: Indices = np.array([NO_OUTPUT])
        self.centre, self.scale = 0.0, 1.0
        #: Recent sums of its squared errors and of the rewards' squared deviations.
        self.errors = self.squares = 0.0

    @property
    def is_slow(self) -> bool:  # type: ignore[override]
        return self.regressor.is_slow

    @property
    def first_rows(self) -> int:  # type: ignore[override]
        return self.regressor.first_rows

    def expected(self, outputs: Matrix) -> Matrix:
        """The standardised rewards that the regressor's outputs stand for."""
        return outputs

    def has_fit(self) -> bool:
        return len(self.terms) > 0

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        if not len(self.terms):
            return no_view(offer)
        means, deviations = self.regressor.forecast(self.terms.of_offer(offer), with_deviations)
        if offer.models is None:
            return self.centre + self.scale * means[:, 0], self.scale * deviations[:, 0]
        outputs = self.outputs.take(offer.models + 1, mode="clip")
        scales = np.where(outputs == NO_OUTPUT, np.nan, self.scale)
        means, deviations = self.expected(means).take(outputs, axis=1), deviations.take(outputs, axis=1, mode="clip")
        return (self.centre + scales * means).ravel(), (scales * deviations).ravel()

    def played(self, points: Matrix, lines: Indices) -> Vector:
        """The expected reward at each point, for its own model + 1."""
        outputs = self.outputs.take(lines, mode="clip")
        means = self.expected(self.regressor.forecast(points, False)[0])[np.arange(len(points)), outputs]
        return np.where(outputs == NO_OUTPUT, np.nan, self.centre + self.scale * means)

    def forecasts_made(self, window: Window) -> Vector:
        if not len(self.terms):
            return np.full(window.new, np.nan)
        newest = window.newest()
        made = self.played(window.matrix(self.terms, newest), window.rows.models[newest])
        rewards, memory = window.rows.rewards[newest], (1 - window.new / min(window.seen, 2 * len(window))) ** 4
        self.errors = memory * self.errors + float(np.nansum((rewards - made) ** 2))
        self.squares = memory * self.squares + float((rewards - self.centre) ** 2 @ (made == made))
        return made

    def refit(self, window: Window, experts: Mapping[str, Expert]) -> None:
        centre, scale = window.reward_scale()
        terms = self._inputs(window) if scale and len(window) >= FIRST_FIT else Terms.none()
        outputs, tasks = self.outputs, list[Task]()
        if len(terms) and self.regressor.can_fit(window, len(terms)):
            outputs, tasks = self.tasks(window, (window.rows.rewards - centre) / scale, experts)
        if not tasks:
            self.terms = Terms.none()
            return
        noise = min((self.errors + scale**2) / (self.squares + 2 * scale**2), 1.0)
        self.regressor.fit(window.matrix(terms, np.arange(len(window))), terms.numbers, tasks, noise, window.rng)
        self.terms, self.outputs, self.centre, self.scale = terms, outputs, centre, scale

    def tasks(self, window: Window, rewards: Vector, experts: Mapping[str, Expert]) -> tuple[Indices, list[Task]]:
        """What to fit to these standardised rewards, and the output that each model then has."""
        return _tasks_by_arm(window, rewards, self.regressor.most_tasks)

    def _inputs(self, window: Window) -> Terms:
        """A term for each column of a feature or a slot; of too many, those in use and those that explain most."""
        terms = window.terms(self.regressor.wants_compressed)
        owners = window.problem.owners[:, terms.columns]
        is_input = (owners[0] != NO_FEATURE) | np.isin(terms.columns, window.problem.slot_columns)
        terms = terms.take(np.flatnonzero(is_input & (owners[1] == NO_FEATURE)))
        room = min(MOST_INPUTS, _INPUT_CELLS // len(window))
        if len(terms) <= room:
            return terms
        scores = window.explained(window.rows_by_arm().values())[terms.columns]
        if len(self.terms):
            in_use = carried(self.regressor.importance(), self.terms.numbers, terms.numbers)
            scores[np.argsort(-in_use, kind="stable")[: room // 4]] = np.inf
        return terms.take(np.sort(np.argsort(-scores, kind="stable")[:room]))


def _tasks_by_arm(window: Window, rewards: Vector, most: int) -> tuple[Indices, list[Task]]:
    """A task for each of the most played models."""
    rows, by_arm = window.rows, window.rows_by_arm(most)
    outputs = np.full(rows.models.max() + 2, NO_OUTPUT)
    outputs[list(by_arm)] = np.arange(len(by_arm))
    # Later rows were chosen for being good, so the first tell best what an untried place pays.
    blind = slice(_BLIND_ROWS + 2 * (len(outputs) - 1))
    level = np.average(rewards[blind], weights=rows.weights[blind], keepdims=True)
    return outputs, [Task(own, rewards[own, None], rows.weights[own], level) for own in by_arm.values()]
