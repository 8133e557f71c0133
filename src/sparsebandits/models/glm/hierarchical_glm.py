"""The expert in which arms share strength."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from sparsebandits.core.examples import Examples
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.types import Indices, Mask, Vector
from sparsebandits.models.expert import IRRELEVANCE, Expert, no_view
from sparsebandits.models.glm.effect_loops import FIRST_COLUMN
from sparsebandits.models.glm.effect_terms import EffectTerms, Expanded
from sparsebandits.models.glm.hierarchy import Hierarchy
from sparsebandits.models.glm.likelihoods import BERNOULLI, GAMMA, GAUSSIAN
from sparsebandits.models.window import ROUNDING, Window

# Arms × terms. Past it the last columns are left to the other experts.
_MOST_EFFECTS = 1_000_000
# With this share of the rewards at their least value, whether there is a reward is modelled apart from how much.
_FLOOR_SHARE = 0.25
_JOINT = np.array([[JOINT_MODEL]])


class HierarchicalGLM(Expert):
    """Shared, arm and arm × feature effects, under the likelihood that the rewards call for.

    A reward is `floor` + `unit` × the product of the `parts`' targets. Those are one Gaussian; or whether there was
    any reward above the floor; or that and its amount, whose gamma likelihood aims at the mean of a long tail.
    """

    is_linear = True

    def __init__(self, problem: Problem) -> None:
        self.terms = EffectTerms(problem)
        self.parts: list[Hierarchy] = []
        self.floor, self.unit = 0.0, 1.0
        self.made: list[float] = []

    def has_floor(self) -> bool:
        """Whether it takes the rewards for successes and failures."""
        return bool(self.parts) and self.parts[0].likelihood == BERNOULLI

    def targets(self, rewards: Any) -> Any:
        """One reward or many in the parts' units. Where there is a floor, 0 is a failure."""
        targets = (rewards - self.floor) / self.unit
        if not self.has_floor():
            return targets
        return 1.0 * (targets > 0.5) if len(self.parts) == 1 else targets * (targets > ROUNDING)

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        if not self.parts:
            return no_view(offer)
        rows = self.terms.of_offer(offer, self.parts[0].means.shape[1])
        return self._forecast(rows, _JOINT if offer.models is None else offer.models[None])

    def update(self, example: Example, reward: float, is_used: bool) -> None:
        if not (is_used and self.parts):  # the row can wait for the next refit
            self.made.append(math.nan)
            return
        self._reach(example.model + 1)
        stored = np.array([0, len(example.values)]), example.columns, example.values
        rows = self.terms.of_rows(*stored, np.array([example.reading is not None]), self.parts[0].means.shape[1])
        facts = np.array([[example.model + 1, self.targets(reward), example.weight]])
        self.made.append(self.floor + self.unit * math.prod(part.update(rows, facts).item() for part in self.parts))

    def update_many(self, examples: Examples, rewards: Vector, is_used: Mask) -> None:
        """The same for many."""
        made, used = np.full(len(rewards), np.nan), is_used.nonzero()[0]
        if self.parts:
            self._reach(int(examples.models.max()) + 1)
        if self.parts and len(used):
            own = examples.take(used)
            rows = self.terms.of_offer(own.offer(), self.parts[0].means.shape[1])
            facts = np.column_stack([own.models + 1, self.targets(rewards[used]), own.weights])
            made[used] = self.floor + self.unit * np.prod([part.update(rows, facts) for part in self.parts], axis=0)
        self.made += made.tolist()

    def forecasts_made(self, window: Window) -> Vector:
        made, self.made = np.array(self.made), []
        rows, unlearned = window.rows, np.zeros(len(window), dtype=bool)
        unlearned[window.newest()] = np.isnan(made)
        if self.parts and unlearned.any():
            terms = self.terms.of_rows(*rows.cells_of(unlearned), rows.partial[unlearned], self.parts[0].means.shape[1])
            made[np.isnan(made)] = self._forecast(terms, (rows.models[unlearned] - 1)[:, None])[0]
        return made

    def refit(self, window: Window, experts: Mapping[str, Expert]) -> None:
        self._choose_likelihood(window)
        if self.parts:
            self.terms.widen()
            self.terms.reshape(window)
            self._resize(int(window.rows.models.max()))
            for part, data in self._data(window, np.ones(len(window), dtype=bool)):
                part.refit(*data)

    def fold(self, window: Window, leaving: Mask) -> None:
        for part, data in self._data(window, leaving):
            part.fold(*data)
            self.terms.fixed = len(window.moments.sums)

    def decay(self, factor: float) -> None:
        for part in self.parts:
            part.archive *= factor

    def relevance(self) -> Vector:
        """Each feature's probability of mattering, by the Bayes factor of the likeliest group that it has a part in."""
        if not self.parts:
            return np.zeros(self.terms.problem.features)
        probabilities = expit(np.max([part.evidence for part in self.parts], axis=0) - IRRELEVANCE)
        return self.terms.by_feature(probabilities)

    def _forecast(self, rows: Expanded, models: Indices) -> tuple[Vector, Vector]:
        means, deviations = self.parts[0].forecast(rows, models)
        for part in self.parts[1:]:
            amounts, of_amounts = part.forecast(rows, models)
            means, deviations = means * amounts, np.hypot(deviations * amounts, means * of_amounts)
        return self.floor + self.unit * means, self.unit * deviations

    def _choose_likelihood(self, window: Window) -> None:
        """Start afresh if the rewards have changed their kind."""
        rewards, (mean, deviation) = window.rows.rewards, window.reward_scale()
        if not deviation:
            return
        values, floor = window.two_values(), float(np.quantile(rewards, _FLOOR_SHARE / 2, method="lower"))
        paid = rewards > (sum(values) / 2 if values else floor + ROUNDING * max(mean - floor, 0))
        share, rounding = float(paid.mean()), np.abs(rewards[~paid] - floor).sum() / len(rewards)
        if values:
            wanted, floor, unit = [BERNOULLI], values[0], values[1] - values[0]
        elif 0 < share < 1 - _FLOOR_SHARE and np.count_nonzero(~paid) > 2 and rounding <= ROUNDING * (mean - floor):
            wanted, unit = [BERNOULLI, GAMMA], float(rewards[paid].mean()) - floor
        else:
            wanted, floor, unit = [GAUSSIAN], mean, deviation
        has_moved = abs(floor - self.floor) > (ROUNDING * share if BERNOULLI in wanted else 10) * unit
        has_grown = abs(unit - self.unit) > ROUNDING * unit if values else not 1 / 3 < unit / self.unit < 3
        if wanted != [part.likelihood for part in self.parts] or has_moved or has_grown:
            self.parts = [Hierarchy(name, math.log(share / (1 - share)) * (name == BERNOULLI)) for name in wanted]
            self.floor, self.unit, self.terms.fixed = floor, unit, 0

    def _reach(self, line: int) -> None:
        if len(self.terms.shapes) < self.terms.problem.width or line + 1 >= len(self.parts[0].means):
            self._resize(line)

    def _resize(self, line: int) -> None:
        self.terms.widen()
        lines = len(self.parts[0].means)
        lines = lines if line + 1 < lines else line + 2 + line // 4
        size = min(FIRST_COLUMN + len(self.terms.shapes), max(_MOST_EFFECTS // lines, 1))
        families = self.terms.families(size)
        for part in self.parts:
            part.resize(lines, *families)

    def _data(self, window: Window, chosen: Mask) -> list[tuple[Hierarchy, tuple[Expanded, Indices, Vector, Vector]]]:
        """Each part, with the terms, lines, targets and weights of those chosen rows that it learns from."""
        found, targets = [], self.targets(window.rows.rewards)
        for part in self.parts:
            taken = chosen & (targets > 0) if part.likelihood == GAMMA else chosen
            if not taken.any():
                continue
            rows = self.terms.of_rows(*window.rows.cells_of(taken), window.rows.partial[taken], part.means.shape[1])
            seen = np.sign(targets) if part.likelihood == BERNOULLI else targets
            found.append((part, (rows, window.rows.models[taken], seen[taken], window.rows.weights[taken])))
        return found
