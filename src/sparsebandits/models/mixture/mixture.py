"""Experts' forecasts, blended by how well each has forecast so far."""

import copy
import math
from dataclasses import replace

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.problem import NO_FEATURE
from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.models.drift.tracker import Tracker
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
# The multiclass experts are relied on in full from this weight.
_TRUSTED_SHARE = 0.3
# What the experts work out for so many rows stays in the processor's cache.
_ROWS_AT_ONCE = 1024
# Of a batch, the tracker sees only the last rows: this many, and no more than take so many forecasts.
_TRACKED_ROWS, _TRACKED_FORECASTS = 4096, 200_000
# A round's stake is its best mean over the usual reward, within this factor and to this power.
_MOST_STAKE, _STAKE_POWER = 2.0, 3


class Mixture(Stateful):
    """Serves either arms with features, in one joint model, or named arms that share a context.

    It forecasts and learns row by row, and has its ensemble reviewed when that is due.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        #: The rewards of each named arm, by its model. The last place serves all later ones. A joint model has them
        #: by the columns of the arms' names.
        self.rewards: Vector = np.zeros(1)
        self.review: BackgroundReview | None = None
        self.tracker = Tracker()
        #: The context, the models and the blend of the last decision, while nothing has been learned since.
        self.latest: tuple[Vector, Indices, Vector] | None = None

    def set_expert(self, name: str, expert: Expert | None) -> None:
        """Take on an expert if there is none of this name, or with None let it go."""
        if (expert is None) == (name in self.ensemble.experts):
            self._end_review()
            self.ensemble.set_expert(name, expert)

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        """The blend, corrected for what has changed of late, but not past a failure's reward or a success's."""
        means, deviations = self._corrected(offer, *self._blend(offer, with_deviations))
        if self.is_changing(offer) and (glm := self.ensemble.glm).has_floor():
            means = means.clip(glm.floor, glm.floor + glm.unit if len(glm.parts) == 1 else None)
        return means, deviations

    def forecast_to_decide(self, offer: Offer) -> tuple[Vector, Vector]:
        """The same without bounds, which would make ties. If the reward comes next, it need not be forecast again."""
        means, deviations = self._blend(offer)
        self.tracker.decisions += 1
        if offer.models is not None and offer.rounds == 1:
            self.latest = offer.rows[0].copy(), offer.models.copy(), means.copy()
        return self._corrected(offer, means, deviations)

    def _corrected(self, offer: Offer, means: Vector, deviations: Vector) -> tuple[Vector, Vector]:
        if not self.is_changing(offer):
            return means, deviations
        shifts, variances = self.tracker.corrections(offer, self._standardised(means))
        return means + shifts, np.sqrt(deviations**2 + variances)

    def is_changing(self, offer: Offer) -> bool:
        """Whether the recent errors show a change. A half-life that was given overrules them."""
        return self.ensemble.window.problem.half_life is None and self.tracker.shows_change(offer.lag)

    def _standardised(self, means: Vector) -> Vector:
        learner = self.ensemble.sparse.learner
        return (means - learner.centre) / (learner.scale or 1.0)

    def _track(self, rows: Offer, models: Indices, made: Vector, rewards: Vector, weights: Vector) -> None:
        if self.tracker.leading is not self.ensemble.leading:
            self.tracker.follow(self.ensemble.leading)
        self.tracker.update(rows, models + 1, self._standardised(made), rewards - made, weights)

    def _track_one(self, example: Example, reward: float) -> None:
        """Before the experts learn the reward, so that their error on it is honest."""
        models, latest = np.array([example.model]), self.latest
        own = None if example.model == JOINT_MODEL else models
        row = Offer(example.values[None], example.columns, example.width, own, example.reading)
        is_latest = latest is not None and np.array_equal(latest[0], example.values)
        made = latest[2][latest[1] == example.model] if latest and is_latest else np.zeros(0)
        made = made if len(made) == 1 else self._blend(row, with_deviations=False)[0]
        self.ensemble.coverage.add(row, models)
        self._track(row, models, made, np.array([reward]), np.array([example.weight], dtype=float))

    def _track_last(self, examples: Examples, rewards: Vector) -> None:
        """After the experts have learned these rewards, or both would make up for the same errors."""
        last = slice(-min(_TRACKED_ROWS, max(_TRACKED_FORECASTS // len(self.rewards), 1)), None)
        examples, rewards = examples.take(last), rewards[last]
        (models, places), rows = np.unique(examples.models, return_inverse=True), examples.offer()
        means = self._blend(replace(rows, models=models, rounds=len(rewards)), with_deviations=False)[0]
        made = means.reshape(len(rewards), -1)[np.arange(len(rewards)), places]
        self._track(rows, examples.models, made, rewards, examples.weights)

    def _blend(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        """The experts' forecasts, blended. Where one has no view of an arm, a linear one stands in."""
        ensemble, step = self.ensemble, max(_ROWS_AT_ONCE * offer.rounds // offer.rows.shape[0], 1)
        if offer.rounds > step:
            parts = [self._blend(offer.part(at, at + step), with_deviations) for at in range(0, offer.rounds, step)]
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

    def noises(self, models: Indices, means: Matrix) -> Matrix:
        """Rounds × named arms: how far each of these forecasts may err.

        Where sales of any amount are rare, an arm that has had none has barely erred, so it gets the noise of all.
        And its gap is least for those who buy nothing, so its trials must be drawn to those who do.
        """
        glm, learner, best = self.ensemble.glm, self.ensemble.sparse.learner, means.max(axis=1, keepdims=True)
        noises, usual = self.tracker.noises(models, best - means), learner.centre - glm.floor
        if len(glm.parts) < 2 or not 0 < usual < learner.scale:
            return noises
        stakes = ((best - glm.floor) / usual).clip(1 / _MOST_STAKE, _MOST_STAKE) ** _STAKE_POWER
        found: Matrix = np.maximum(noises, self.tracker.noise()) * stakes
        return found

    def rewards_by_name(self, offer: Offer) -> Vector | None:
        """How many rewards each of these arms with features has had, or None if they have no names."""
        if not isinstance(offer.rows, np.ndarray) or not len(names := self._are_names(offer.columns).nonzero()[0]):
            return None
        counts = lengthened(self.rewards, offer.width)[offer.columns[names]]
        found: Vector = np.where(offer.rows[: offer.arms, names] != 0, counts, counts.max()).min(axis=1)
        return found

    def _are_names(self, columns: Indices) -> Mask:
        """The other columns of no feature mark all arms alike, so an arm's own count is the least of them."""
        found: Mask = self.ensemble.window.problem.owners.take(columns, axis=1).max(axis=0) == NO_FEATURE
        return found

    def multiclass_trust(self) -> float:
        """From 0 to 1, how far to rely on exactly one arm's paying in each round."""
        ensemble = self.ensemble
        weight = sum(weight for name, weight in ensemble.weights.items() if ensemble.experts[name].is_multiclass)
        return min(weight / _TRUSTED_SHARE, 1.0) * ensemble.trust() if weight else 0.0

    def update(self, example: Example, reward: float) -> None:
        """Learn one reward."""
        ensemble = self.ensemble
        if ensemble.sparse.learner.scale:  # until two rewards differ, an error says only how far they are from 0
            self._track_one(example, reward)
        self.latest = None
        if example.reading is None and len(held := example.values.nonzero()[0]) < len(example.values):
            example.values, example.columns = example.values[held], example.columns[held]
        is_young = False
        if example.model != JOINT_MODEL:
            self.rewards = lengthened(self.rewards, example.model + 2)
            is_young = self._has_young_arms() and self.rewards[example.model] < _YOUNG_ARM
            self.rewards[example.model] += 1
        elif len(names := example.columns[self._are_names(example.columns) & (example.values != 0)]):
            self.rewards = lengthened(self.rewards, names.max() + 1)
            self.rewards[names] += 1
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
        self.latest, unreviewed = None, examples.take(slice(max(len(rewards) - ensemble.window.unsettled(), 0), None))
        ensemble.coverage.add(unreviewed.offer(), unreviewed.models)
        self._track_last(examples, rewards)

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
            self.ensemble.multiclass.observe(glm.targets(reward) > 0, (greedy_mean - glm.floor) / glm.unit)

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
