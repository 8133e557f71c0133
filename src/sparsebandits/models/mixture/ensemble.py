"""Experts by name, their rows and their weights: all that a review changes."""

import math
from collections.abc import Collection, Iterable
from typing import cast

import numpy as np

from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask, Vector
from sparsebandits.models.drift.coverage import Coverage
from sparsebandits.models.drift.leading_terms import LeadingTerms
from sparsebandits.models.expert import GLM, LATENT_CLASSES, SPARSE, Expert
from sparsebandits.models.glm.hierarchical_glm import HierarchicalGLM
from sparsebandits.models.mixture.sparse_expert import SparseExpert
from sparsebandits.models.mixture.stacking import Stacking
from sparsebandits.models.non_linear.expert import NonLinear
from sparsebandits.models.non_linear.multiclass_test import MulticlassTest
from sparsebandits.models.non_linear.permutation_importance import PermutationImportance
from sparsebandits.models.window import Window
from sparsebandits.numerics.threads import one_thread

# Experts are scored and refitted each time the rows have grown this much, so the work stays in proportion.
_GROWTH = 1.12
# Fewer new rows are not worth a review; with more, a long run would be slow to notice a change.
LEAST_STEP, MOST_STEP = 3, 2048
# From this many rows a refit is long enough to feel, so each waits for a reward of its own.
_STAGGER_FROM = 60
# An expert without weight refits at the first growth, and one whose share is below _LOST at the second.
_BENCH_GROWTH, _LOST_GROWTH, _LOST = 1.5, 2.5, 0.02
# Before this many rows, an expert that is behind has more likely not yet found its features than lost. One that
# searches for a subspace has twice as many.
_BENCH_FROM = 200
# Where the sparse model leaves less than this share of the variance, the others refit at this growth.
_SOLVED, _SOLVED_GROWTH = 0.1, 3.0
# An expert whose every fit is dear is left alone unless the sparse model leaves this share.
_WORTH_A_SEARCH = 0.3
# However far behind, an expert is refitted after this many rows.
_LONGEST_REST = 16_384
# A smaller share does not repay the time of a forecast in every round.
_LEAST_WEIGHT = 0.1
# Experts improve as they learn, so an error from when there were 1/k of the rows counts k to the minus this.
_MEMORY_POWER = 2.0
# In nats: the head start of the linear expert that suits the rewards.
_LINEAR_START = 4.0
# Once it is trusted that one arm wins each round, the non-linear experts that suppose so start this far ahead, and the
# others as far behind. From so many rows an arm that fades, since rates that merely sum to about 1 pass the test too.
_MULTICLASS_START, _MULTICLASS_ROWS = 14.0, 30
# Within one batch of rewards, the rows grow by this much between reviews; and past so many, only the last is made.
BATCH_GROWTH, SKIM_FROM = 1.5, 2000
# Until then the GLM alone is refitted, each time that the rows have grown this much.
_SKIM_GROWTH = 4
# The most fits that an expert gets at the end of such a batch.
_MOST_FITS = 5
_RULED_OUT = -1e9


class Ensemble(Stateful):
    """At each review it scores the experts on the rows since the last, weighs them anew, and refits those that are due.

    The `unweighted` experts are fitted, since others rely on them, but get no weight.
    """

    def __init__(self, window: Window, experts: dict[str, Expert], unweighted: Collection[str]) -> None:
        self.window, self.experts, self.unweighted = window, experts, list(unweighted)
        self.stacking, self.importance, self.multiclass = (
            Stacking(len(experts)),
            PermutationImportance(),
            MulticlassTest(),
        )
        self.weights = {name: float(name == SPARSE) for name in experts}
        #: The rows so far, decayed; and that count at the last review, and at each expert's last refit.
        self.count = self.reviewed = 0.0
        self.fitted = dict.fromkeys(experts, 0.0)
        #: The experts that wait to be refitted, the next one last.
        self.queue: list[str] = []
        #: How many of the rows since the last review say nothing of the experts.
        self.unscored = 0
        #: For each feature, how surely it matters to the GLM or to a non-linear expert, as of the last refit.
        self.relevance: Vector = np.zeros(0)
        self.leading, self.coverage = LeadingTerms.none(), Coverage.none()

    @property
    def sparse(self) -> SparseExpert:
        """The expert that is always ready, and knows the rewards' scale."""
        return cast(SparseExpert, self.experts[SPARSE])

    @property
    def glm(self) -> HierarchicalGLM:
        """The expert that has a view of every arm, and knows the rewards' likelihood."""
        return cast(HierarchicalGLM, self.experts[GLM])

    @property
    def latent_classes(self) -> Expert | None:
        """The expert that infers unread features, which is there only under prices."""
        return self.experts.get(LATENT_CLASSES)

    def set_expert(self, name: str, expert: Expert | None) -> None:
        """Take on an expert and fit it at once, or with None let one go. All are then scored afresh."""
        if expert is None:
            del self.experts[name]
        else:
            self.experts[name] = expert
        self.stacking, self.queue = Stacking(len(self.experts)), []
        self.weights, self.fitted = (
            {n: held.get(n, 0.0) for n in self.experts} for held in (self.weights, self.fitted)
        )
        self.weights[SPARSE] += round(1 - sum(self.weights.values()), 9)
        if self.window.unsettled():
            self.step()
        elif len(self.window) and expert is not None:
            self.queue = [name]
        while self.queue:
            self.step()

    def update_glm(self, example: Example, reward: float, is_young: bool) -> None:
        """It speaks for young arms, whatever its weight."""
        self.glm.update(example, reward, is_used=is_young or self.weights[GLM] > 0)

    def is_review_due(self) -> bool:
        """Whether the rows have grown enough since the last."""
        step = min(self.reviewed * (_GROWTH - 1) + LEAST_STEP, MOST_STEP)
        return self.count >= self.reviewed + step or self.window.rows.is_full()

    def step(self) -> None:
        """Review, or make the next refit that the last review called for."""
        with one_thread:
            if self.queue:
                self.experts[self.queue.pop()].refit(self.window, self.experts)
            else:
                self._review()
            while self.queue and len(self.window) < _STAGGER_FROM:
                self.experts[self.queue.pop()].refit(self.window, self.experts)
        if not self.queue:
            # To the GLM, that a feature was read is itself a sign, where that depends on the other features.
            self.relevance = np.maximum(self.glm.relevance() * (self.latent_classes is None), self._permuted())

    def skim(self, to_come: int, width: int) -> None:
        """In place of a review, when so many more rows of this width are to follow at once: only make room for them.

        The GLM sums up the rows that leave by its present fit, so that is renewed as they grow. Before the last
        rows every expert's is, so that none is scored on a stale fit.
        """
        self.window.settle()
        self.sparse.made, self.glm.made = [], []
        is_last, is_stale = to_come <= MOST_STEP, self.count >= _SKIM_GROWTH * self.fitted[GLM]
        is_behind = self.count >= min(BATCH_GROWTH * self.reviewed, self.reviewed + 4 * MOST_STEP)
        with one_thread:
            for name in reversed(self.experts):
                if (is_last and is_behind and self._is_due(name, self._shares())) or (is_stale and name == GLM):
                    self._catch_up(name)
            if (
                is_full := self.window.rows.is_full()
            ) or is_last:  # so that the last refit has all the rows that it can
                room = 0 if is_full else self.window.rows.room(width)
                self._drop(min(len(self.window) // 2, to_come + 1 - room))

    def may_be_multiclass(self) -> bool:
        """On a page even the right arm can go unseen."""
        return not (self.multiclass.is_refuted() or len(self.window.problem.slot_columns))

    def trust(self) -> float:
        """From 0 to 1, how surely exactly one arm pays."""
        return self.multiclass.trust() * self.may_be_multiclass()

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        self.window.decay(factor)
        self.stacking.decay(factor)
        self.importance.decay(factor)
        self.multiclass.decay(factor)
        for name, expert in self.experts.items():
            expert.decay(factor)
            self.fitted[name] *= factor
        self.count *= factor
        self.reviewed *= factor

    def _review(self) -> None:
        self.window.settle()
        silent = self._score()
        priors = self._log_priors(silent)
        shares = dict(zip(self.experts, self.stacking.weights(priors).tolist(), strict=True))
        weights = np.array([share if share >= _LEAST_WEIGHT else 0.0 for share in shares.values()])
        self.weights, self.reviewed = dict(zip(shares, (weights / weights.sum()).tolist(), strict=True)), self.count
        # Under prices it also guides the search for features, so it must keep up whatever its weight.
        self.sparse.learner.resting = not (self.weights[SPARSE] or self.window.problem.is_priced)
        self._test_features(shares)
        self.leading = LeadingTerms.of(self.window)
        self.coverage = Coverage.of(self.window, self.leading)
        self._drop(len(self.window) // 2 * self.window.rows.is_full())
        shares |= dict.fromkeys(silent, _LOST)
        self.queue = [name for name in self.experts if self._is_due(name, shares)]
        self.fitted |= dict.fromkeys(self.queue, self.count)

    def _catch_up(self, name: str) -> None:
        """Refit an expert. One that joins late gets a fit for each review skipped, since each improves its metric.

        While it is behind, a linear expert can win on the rows of the batch, though it is far out on the other arms.
        """
        expert, skipped = self.experts[name], math.log(self.count / max(self.fitted[name], 1), BATCH_GROWTH)
        for _ in range(min(max(round(skipped), 1), _MOST_FITS) if expert.first_rows else 1):
            expert.refit(self.window, self.experts)
        self.fitted[name] = self.count

    def _shares(self) -> dict[str, float]:
        return dict(zip(self.experts, self.stacking.weights(self._log_priors([])).tolist(), strict=True))

    def _drop(self, rows: int) -> None:
        if rows > 0:
            leaving = self.window.leaving(rows)
            for expert in self.experts.values():
                expert.fold(self.window, leaving)
            self.window.drop(leaving)

    def _score(self) -> list[str]:
        """Count the experts' errors on the new rows, and name those that had no view of any."""
        window, rows = self.window, self.window.rows
        made = {name: expert.forecasts_made(window) for name, expert in self.experts.items()}
        silent = [name for name, forecasts in made.items() if name != SPARSE and np.isnan(forecasts).all()]
        stand_in = np.where(np.isnan(made[GLM]), made[SPARSE], made[GLM])
        filled = np.array([np.where(np.isnan(forecasts), stand_in, forecasts) for forecasts in made.values()])
        self.stacking.decay((self.reviewed / self.count) ** _MEMORY_POWER)
        own, self.unscored = slice(min(self.unscored, window.new - 1), None), 0
        scored = window.newest()[own]
        self.stacking.add(
            filled[:, own], rows.rewards[scored], rows.weights[scored], np.array([*self.weights.values()])
        )
        return silent

    def _log_priors(self, silent: list[str]) -> Vector:
        """Forecasts of the played arm do not show how well the others are known, so some experts start ahead."""
        priors = _LINEAR_START * self._among([GLM if self.glm.has_floor() else SPARSE])
        is_multiclass = np.array([expert.is_multiclass for expert in self.experts.values()])
        is_out = self._among([*silent, *self.unweighted])
        if not self.may_be_multiclass():
            is_out |= is_multiclass
        elif (is_multiclass & ~is_out).any():
            sides = [0 if e.is_linear else 1 if e.is_multiclass else -1 for e in self.experts.values()]
            start = _MULTICLASS_START * min(_MULTICLASS_ROWS * self.window.rows.models.max() / (self.count + 1), 1.0)
            priors += np.array(sides) * start * self.trust()
        return np.where(is_out, _RULED_OUT, priors)

    def _test_features(self, shares: dict[str, float]) -> None:
        """Latent classes model only the features that are known to matter, so they cannot stand in for this search."""
        claims = self.weights if self.latent_classes is None else shares
        searchers = {name: expert for name, expert in self.experts.items() if isinstance(expert, NonLinear)}
        if any(map(claims.get, searchers)):
            self.importance.test(searchers[max(searchers, key=claims.__getitem__)], self.window)
        if self.latent_classes is not None:
            has_fit = [expert.has_fit() for expert in searchers.values() if expert.is_multiclass]
            self.latent_classes.advise(self._permuted(), self.may_be_multiclass() and any(has_fit[-1:]))

    def _is_due(self, name: str, shares: dict[str, float]) -> bool:
        """Whether to refit an expert now. The further it is behind, the less is spent on it."""
        if name in (SPARSE, LATENT_CLASSES):  # one keeps its own schedule, and the buyer always needs the other
            return name == LATENT_CLASSES
        if self.window.seen < (expert := self.experts[name]).first_rows:
            return False
        left = self.sparse.learner.posterior.noise if shares[SPARSE] > 1 / 3 else 1.0
        if expert.is_slow and left <= _WORTH_A_SEARCH:
            return False
        share, fitted, growth = shares[name], self.fitted[name], 1.0
        if left < _SOLVED and share < 1 / 3:
            growth = _SOLVED_GROWTH
        elif self.count > _BENCH_FROM * (1 + expert.is_slow) and share < _LEAST_WEIGHT:
            growth = _LOST_GROWTH if share < _LOST else _BENCH_GROWTH
        return self.count >= min(fitted * growth, fitted + _LONGEST_REST)

    def _permuted(self) -> Vector:
        return self.importance.relevance(self.window.problem.features)

    def _among(self, names: Iterable[str]) -> Mask:
        return np.isin(list(self.experts), list(names))
