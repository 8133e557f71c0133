"""Experts' forecasts, blended by how well each has forecast so far."""

import copy
import math

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Vector
from sparsebandits.models.expert import GLM, LATENT_CLASSES, SPARSE, Expert
from sparsebandits.models.mixture.background_review import BackgroundReview
from sparsebandits.models.mixture.ensemble import BATCH_GROWTH, LEAST_STEP, MOST_STEP, SKIM_FROM, Ensemble
from sparsebandits.numerics import background
from sparsebandits.numerics.linear import lengthened

# From this many rows a review is made on a copy, which is adopted so many rewards later. A service can then
# work on it beside its decisions, and has a second for that at 250 rewards a second.
_BACKGROUND_FROM, _BACKGROUND_ROWS = 8192, 256
# The sparse model shares nothing among arms, so one with fewer rewards than this is left to the GLM.
_YOUNG_ARM = 10
# Under prices, a warm start that makes up this share of the rows leaves the classes alone in charge for a while.
_HISTORY_SHARE = 0.25
# What the experts work out for so many rows stays in the processor's cache.
_ROWS_AT_ONCE = 1024


class Mixture(Stateful):
    """Serves either arms with features, in one joint model, or named arms that share a context.

    It forecasts and learns row by row, and has its ensemble reviewed when that is due.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        #: The rewards of each named arm. The last place serves all later ones.
        self.rewards: Vector = np.zeros(1)
        self.review: BackgroundReview | None = None

    def set_expert(self, name: str, expert: Expert | None) -> None:
        """Take on an expert if there is none of this name, or with None let it go."""
        if (expert is None) == (name in self.ensemble.experts):
            self._end_review()
            self.ensemble.set_expert(name, expert)

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        """The experts' forecasts, blended. Where one has no view of an arm, a linear one stands in."""
        ensemble, step = self.ensemble, max(_ROWS_AT_ONCE * offer.rounds // offer.rows.shape[0], 1)
        if offer.rounds > step:
            parts = [self.forecast(offer.part(at, at + step), with_deviations) for at in range(0, offer.rounds, step)]
            means, deviations = np.hstack(parts)
            return means, deviations
        weights = {name: weight for name, weight in ensemble.weights.items() if weight}
        if weights.get(SPARSE) == 1 and offer.models is None:
            return ensemble.sparse.forecast(offer)
        views = np.array([ensemble.experts[name].forecast(offer, with_deviations) for name in weights])
        if SPARSE in weights and offer.models is not None and self._has_young_arms():
            is_young = self.rewards.take(offer.models, mode="clip") < _YOUNG_ARM
            views[list(weights).index(SPARSE), :, np.tile(is_young, offer.rounds)] = np.nan
        if math.isnan(views.sum()):
            stand_in = ensemble.glm if ensemble.glm.parts else ensemble.sparse
            views = np.where(np.isnan(views), stand_in.forecast(offer), views)
        means, deviations = (np.array([*weights.values()]) @ views.reshape(len(views), -1)).reshape(2, -1)
        return means, deviations

    def noise(self) -> float:
        """The standard deviation of what it cannot explain."""
        return self.ensemble.stacking.error() or self.ensemble.sparse.learner.noise()

    def non_linear_weights(self) -> tuple[float, float]:
        """The weight of the non-linear experts that fit each arm apart, and that of the multiclass ones."""
        weighted = list(zip(self.ensemble.experts.values(), self.ensemble.weights.values(), strict=True))
        multiclass = sum(weight for expert, weight in weighted if expert.is_multiclass)
        return sum(weight for expert, weight in weighted if not expert.is_linear) - multiclass, min(multiclass, 1.0)

    def update(self, example: Example, reward: float) -> None:
        """Learn one reward."""
        ensemble = self.ensemble
        if example.reading is None and len(held := example.values.nonzero()[0]) < len(example.values):
            example.values, example.columns = example.values[held], example.columns[held]
        is_young = False
        if example.model != JOINT_MODEL:
            self.rewards = lengthened(self.rewards, example.model + 2)
            is_young = self._has_young_arms() and self.rewards[example.model] < _YOUNG_ARM
            self.rewards[example.model] += 1
        if self.review is None:
            ensemble.window.add(example, reward)
        else:
            self.review.later.append((copy.copy(example), reward, is_young))
        ensemble.sparse.update(example, reward, is_used=not is_young)
        ensemble.update_glm(example, reward, is_young)
        ensemble.count += 1
        self._keep_up()

    def update_many(self, examples: Examples, rewards: Vector) -> None:
        """Learn many in stretches, with a review after each. Once the experts have seen enough, only after the last."""
        self._end_review()
        ensemble, done = self.ensemble, 0
        while done < len(rewards):
            wanted = math.ceil(ensemble.count * (BATCH_GROWTH - 1) + LEAST_STEP)
            may_skim, left = ensemble.reviewed >= SKIM_FROM, len(rewards) - done
            wanted = min(wanted, left - MOST_STEP) if may_skim and left > MOST_STEP else wanted
            own = slice(done, done + min(wanted, ensemble.window.rows.room(examples.rows.shape[1])))
            part, done = examples.take(own), own.stop
            is_young = self._count_rewards(part.models)
            ensemble.window.rows.add_many(part, rewards[own])
            ensemble.sparse.update_many(part, rewards[own], ~is_young)
            ensemble.glm.update_many(part, rewards[own], is_young | (ensemble.weights[GLM] > 0))
            ensemble.count += len(part)
            if may_skim and len(rewards) - done >= MOST_STEP:
                ensemble.skim(len(rewards) - done, examples.rows.shape[1])
            else:
                while ensemble.queue or ensemble.is_review_due():
                    ensemble.step()

    def _count_rewards(self, models: Indices) -> Mask:
        """Count these arms' rewards, and say of each whether its arm was young until then."""
        self.rewards = lengthened(self.rewards, int(models.max()) + 2)
        is_young = np.zeros(len(models), dtype=bool)
        for model in np.unique(models[self.rewards[models] < _YOUNG_ARM]) if self._has_young_arms() else ():
            is_young[np.flatnonzero(models == model)[: math.ceil(_YOUNG_ARM - self.rewards[model])]] = True
        self.rewards += np.bincount(models, minlength=len(self.rewards))
        return is_young

    def observe_non_greedy(self, reward: float, greedy_mean: float) -> None:
        """Count the reward of an arm that was played though the greedy arm was expected to pay more."""
        if (glm := self.ensemble.glm).has_floor():
            self.ensemble.multiclass.observe(reward > glm.floor, (greedy_mean - glm.floor) / glm.unit)

    def leave_history(self, rows: float) -> None:
        """Hear that the last rows were another's. They read more, so they do not show who can forecast from less."""
        self._end_review()
        ensemble, classes = self.ensemble, self.ensemble.latent_classes
        if classes is None or not classes.has_fit() or LATENT_CLASSES in ensemble.unweighted:
            return
        if rows > _HISTORY_SHARE * ensemble.count:
            ensemble.stacking.decay(0.0)
            ensemble.weights = {name: float(name == LATENT_CLASSES) for name in ensemble.experts}
            ensemble.unscored = ensemble.window.unsettled()

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        self.ensemble.decay(factor)
        if self.review is not None:
            self.review.decay(factor)

    def _keep_up(self) -> None:
        """Take one step of whatever heavy work is due, so that no reward waits for all of it."""
        ensemble = self.ensemble
        if self.review is not None:
            if len(self.review.later) >= _BACKGROUND_ROWS:
                self._end_review()
            elif not background.is_busy():
                background.finish()
                self.review.advance()
        elif ensemble.queue or ensemble.is_review_due():
            if ensemble.queue or ensemble.window.seen < _BACKGROUND_FROM:
                ensemble.step()
            else:
                self.review = BackgroundReview(ensemble)
                background.begin(self.review.finish)

    def _end_review(self) -> None:
        if self.review is not None:
            self.ensemble, self.review = self.review.adopted(self.ensemble), None

    def _has_young_arms(self) -> bool:
        """Whether there are rows enough to say more of an arm than its own first few do."""
        return self.ensemble.window.seen >= 3 * _YOUNG_ARM and bool(self.ensemble.glm.parts)
