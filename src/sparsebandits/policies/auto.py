"""The default policy. docs/auto.md gives the method."""

import math

import numpy as np

from sparsebandits.acquisition.affordable import NOTHING
from sparsebandits.acquisition.buyer import Buyer, RewardScale
from sparsebandits.acquisition.latent.latent_classes import LatentClasses
from sparsebandits.core.basket import Basket
from sparsebandits.core.examples import Examples
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Choice, Example, Offer, Reading
from sparsebandits.core.types import Indices, Matrix, NonNegative, Random, Vector
from sparsebandits.exploration.optimism import Exploration, forced_bonuses
from sparsebandits.models.expert import LATENT_CLASSES
from sparsebandits.models.mixture.mixture import Mixture
from sparsebandits.models.sparse.relevance import relevance
from sparsebandits.models.window import MOST_ARMS
from sparsebandits.numerics.linear import lengthened
from sparsebandits.policies import experts
from sparsebandits.policies.spike_slab import SpikeSlab

# The experts share strength among arms, so their own doubt does most of the exploring. A neglected arm that shares a
# context gets this share of `spike-slab`'s bonus.
_BONUS = 0.35
# Its fair count is the average times this, over the arms squared: among many arms it settles early for a good one.
_EAGERNESS = 20.0
# Where exactly one arm wins, every reward teaches every arm, and optimism keeps only this share of its width.
_MULTICLASS_OPTIMISM = 0.3
# But some arm must then win the rounds that the favourite loses. For each such round the bonus is this much for
# each arm, up to the second.
_BONUS_AN_ARM, _MOST_BONUS = 0.3, 3.0
# Under a budget, the share of the rewards' variance that a feature is worth if only a curve shows it to matter.
_CURVE_WORTH = 0.1
# Successes call for more reads if they are rarer than _RARE, or come from more arms: as the root of how many times.
_RARE, _MOST_DIFFICULTY = 0.25, 32.0


def _patience(offer: Offer) -> float:
    return offer.arms**2 / _EAGERNESS


class Auto(SpikeSlab):
    """The default: tunes itself, turns non-linear when the data say so, buys only what pays, and rates each feature.

    It has `spike-slab`'s rule, and that policy's model is one of its experts.

    Args:
        width: Standard deviations of optimism.
        without: The experts to leave out, of "sparse", "hierarchical-glm", "forest", "kernel", "subspace",
            "multiclass-forest", "multiclass-kernel" and "latent-classes".
        regressors: Maps names to scikit-learn regressors, which join the experts. An agent that has any can be
            pickled, but not saved.
    """

    uses_blas = True
    buys_stepwise = True

    def __init__(
        self, width: NonNegative = 0.6, without: list[str] | None = None, regressors: dict[str, object] | None = None
    ) -> None:
        super().__init__(width)
        experts.check_choice(without or (), regressors or {})
        self.without, self.regressors = without, regressors

    def start(self, problem: Problem, rng: Random) -> None:
        self.begin(problem, rng)
        self.own, self.joint = (
            Mixture(experts.new_ensemble(self.learner, rng, is_joint, self.without or (), self.regressors or {}))
            for is_joint in (False, True)
        )
        self.buyer: Buyer | None = None
        #: The rows that others decided, since its own last decision.
        self.taught = 0
        self.heed_prices()

    def heed_prices(self) -> None:
        self.own.set_expert(LATENT_CLASSES, LatentClasses() if self.problem.is_priced else None)
        if not self.problem.is_priced:
            self.buyer, self.learner.unseen = None, 0
        elif self.buyer is None:
            self.buyer = Buyer(self.problem, self.rng)
            # What it has learned so far is like a warm start, in which everything was read.
            self.buyer.reads, self.buyer.rounds = self.rounds_read(), self.learner.count
            self.taught = round(self.own.ensemble.count)
        else:
            self.buyer.heed_prices()

    def next_features(self, basket: Basket, offer: Offer | None) -> Indices:
        classes = self.own.ensemble.latent_classes
        assert self.buyer is not None and isinstance(classes, LatentClasses)
        reward_scale = self._reward_scale(self.own if len(self.counts) else self.joint)
        if offer is None or max(offer.arms, len(self.counts)) > MOST_ARMS:
            return NOTHING if basket.spent else self.buyer.all_at_once(basket, self.outlook(), reward_scale)
        if offer.arms == 1:
            return NOTHING
        return self.buyer.next_features(basket, classes.belief(offer, reward_scale.scale), reward_scale)

    def predict(self, offer: Offer) -> tuple[Vector, Vector]:
        return self._inferred(offer, super().predict(offer))

    def forecast_to_decide(self, offer: Offer) -> tuple[Vector, Vector]:
        means, deviations = self.forecaster(offer.models is None).forecast_to_decide(offer)
        return self._inferred(offer, (means if offer.offsets is None else means + offer.offsets, deviations))

    def _inferred(self, offer: Offer, found: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        """To the other experts an unread feature is at its mean, unless they have often seen it so in such a round."""
        classes = self.own.ensemble.latent_classes
        if self.buyer and isinstance(classes, LatentClasses) and offer.reading and self._may_overrule(LATENT_CLASSES):
            reward_scale = self._reward_scale(self.own)
            belief = classes.belief(offer, reward_scale.scale)
            if belief is not None and self.buyer.falls_short(offer.reading.features, belief, reward_scale):
                inferred = np.array(classes.forecast(offer))
                means, deviations = np.where(np.isnan(inferred), found, inferred)
                return means, deviations
        return found

    def expert_weights(self) -> dict[str, float]:
        """Each expert's weight in the blend that has learned from more rows."""
        ensemble = max(self.own.ensemble, self.joint.ensemble, key=lambda ensemble: ensemble.count)
        return {name: weight for name, weight in ensemble.weights.items() if name not in ensemble.unweighted}

    def _may_overrule(self, expert: str) -> bool:
        return self.own.ensemble.weights[expert] < 1 and expert not in self.own.ensemble.unweighted

    def _reward_scale(self, mixture: Mixture) -> RewardScale:
        glm, difficulty, scale = mixture.ensemble.glm, 1.0, self.learner.scale or 1.0
        doubt, success = min(mixture.noise() / scale, 1.0), None
        if glm.has_floor() and len(glm.parts) == 1:
            # Successes vary ever less as it learns, but no less is at stake.
            rate = min(max((self.learner.centre - glm.floor) / glm.unit, 1e-4), 0.5)
            deviation, difficulty = math.sqrt(rate * (1 - rate)), max(len(self.counts) / 2, 1) * max(_RARE / rate, 1)
            scale, doubt, success = deviation * glm.unit, 1.0, 1 / deviation
        return RewardScale(scale, doubt, math.sqrt(min(difficulty, _MOST_DIFFICULTY)), success)

    def decide(self, offer: Offer) -> Choice:
        self._count(offer.reading)
        if self.taught:
            self.own.leave_history(self.taught)
            self.taught = 0
        return super().decide(offer)

    def decide_many(self, offer: Offer) -> Choice:
        self.taught = 0  # only prices make another's rows differ from its own, and then it decides one at a time
        return super().decide_many(offer)

    def _count(self, reading: Reading | None) -> None:
        if self.buyer is not None:
            self.buyer.count(self.problem.on_sale() if reading is None else reading.features)
            if self.learner.unseen or self.buyer.rounds == 1:
                self.learner.unseen = self.buyer.untried()

    def learn(self, example: Example, reward: float) -> None:
        if example.note is None:  # another's decision, which spares this policy a trial
            self._count(example.reading)
            self.taught += 1
        if example.model != JOINT_MODEL and example.note is not None and example.note[0] != example.arm:
            self.own.observe_non_greedy(reward, example.note[1])
        super().learn(example, reward)

    def learn_many(self, examples: Examples, rewards: Vector) -> None:
        if self.buyer is not None:  # it counts what was read, round by round
            Policy.learn_many(self, examples, rewards)
            return
        if examples.notes is not None and self.own.ensemble.glm.has_floor():
            notes = examples.notes.tolist() if isinstance(examples.notes, np.ndarray) else examples.notes
            for note, arm, reward in zip(notes, examples.arms.tolist(), rewards.tolist(), strict=True):
                if note is not None and note[0] != arm:
                    self.own.observe_non_greedy(reward, note[1])
        super().learn_many(examples, rewards)

    def forecaster(self, joint: bool) -> Mixture:
        return self.joint if joint else self.own

    def exploration(self, offer: Offer, means: Matrix) -> Exploration:
        assert offer.models is not None
        likeness, trust = self.own.ensemble.coverage.likeness(offer), self.own.multiclass_trust()
        noises, patience = self.own.noises(offer.models, means), _patience(offer)
        is_settled = not self.own.is_changing(offer)
        if not trust:
            return Exploration(self.width, _BONUS * noises, likeness, patience, is_settled)
        glm = self.own.ensemble.glm
        lost = trust * np.clip(1 - (means.max(axis=1, keepdims=True) - glm.floor) / glm.unit, 0, 1) ** 2
        bonuses = np.maximum(lost * min(_BONUS_AN_ARM * offer.arms, _MOST_BONUS), _BONUS)
        width = self.width * (1 - trust * (1 - _MULTICLASS_OPTIMISM))
        return Exploration(width, bonuses * noises, likeness, patience ** (1 - trust), is_settled)

    def bonuses(self, offer: Offer) -> Vector | float:
        """An item's features may say nothing of its appeal, so one that has a name gets the bonus for neglect."""
        patience = _patience(offer)
        if self.joint.ensemble.count < offer.arms * patience or (rewards := self.joint.rewards_by_name(offer)) is None:
            return 0.0
        # Any of the outstanding rewards may be this arm's, so a long wait leaves the exploring to the draws.
        plays, places = rewards + offer.outstanding()[0].sum() + offer.rounds - 1, np.arange(offer.arms)
        return self.joint.noise() * forced_bonuses(offer.arms, places, plays, np.zeros(0), patience)

    def outlook(self) -> tuple[Vector, float, float]:
        variances, prior_variance, pace = super().outlook()
        return np.maximum(variances, _CURVE_WORTH * self._beyond_sparse() ** 4), prior_variance, pace

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.own.decay(factor)
        self.joint.decay(factor)
        if self.buyer is not None:
            self.buyer.decay(factor)

    def relevance(self) -> Vector:
        # Features are bought where noise is high.
        is_uneven = self.own.ensemble.latent_classes is not None and self.own.ensemble.count > 0
        found: Vector = np.maximum(relevance(self.learner, is_uneven), self._beyond_sparse())
        return found

    def _beyond_sparse(self) -> Vector:
        features = self.problem.features
        # Only the sparse model knows of a common factor. To the others, any feature that is read stands in for it.
        joint = self.joint.ensemble.relevance[: 0 if self.learner.factor and not self.learner.resting else None]
        found: Vector = np.maximum(lengthened(self.own.ensemble.relevance, features), lengthened(joint, features))
        return found
