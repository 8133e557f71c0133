"""Experts, weighed by their forecasts so far."""

import copy
import math

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask, Random, Vector
from sparsebandits.models.mixture import constants
from sparsebandits.models.mixture.curved import Curved
from sparsebandits.models.mixture.draft import Draft
from sparsebandits.models.mixture.effects import Effects
from sparsebandits.models.mixture.expert import Expert
from sparsebandits.models.mixture.forest import Forest
from sparsebandits.models.mixture.kernel_machine import KernelMachine
from sparsebandits.models.mixture.one_winner import OneWinner
from sparsebandits.models.mixture.profiles import Profiles
from sparsebandits.models.mixture.shuffling import Shuffling
from sparsebandits.models.mixture.sparse_expert import SparseExpert
from sparsebandits.models.mixture.stacking import Stacking
from sparsebandits.models.mixture.subspace_process import SubspaceProcess
from sparsebandits.models.mixture.window import Window
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.numerics import background
from sparsebandits.numerics.linear import lengthened, resized
from sparsebandits.numerics.threads import one_thread

_SPARSE, _EFFECTS, _CURVED = 0, 1, slice(2, None)
_RULED_OUT = -1e9
_REVIEWED = "window effects curved profiles stacking shuffling weights reviewed fitted unscored chances"


class Mixture(Stateful):
    """Serves either arms with features, in one `joint` model, or named arms that share a context.

    At each review it scores the experts on the rows since the last, weighs them anew, and refits those that are due.
    """

    def __init__(self, problem: Problem, rng: Random, learner: SparseLearner, joint: bool) -> None:
        self.window = Window(problem, rng)
        self.sparse, self.effects = SparseExpert(learner), Effects(problem)
        self.curved = [Curved(Forest(), rng), Curved(KernelMachine(), rng)]
        if joint:
            self.curved += [Curved(SubspaceProcess(), rng)]
        else:
            guide = OneWinner(KernelMachine(), rng)
            self.curved += [OneWinner(Forest(), rng, guide), guide]
        self.profiles: Profiles | None = None
        self.experts = self._listed()
        self.stacking = Stacking(len(self.experts))
        self.shuffling = Shuffling(problem, rng)
        self.weights = [1.0] + [0.0] * (len(self.experts) - 1)
        #: The rows so far, faded; and that count at the last review, and at each expert's last refit.
        self.count = self.reviewed = 0.0
        self.fitted: Vector = np.zeros(len(self.experts))
        self.queue: list[int] = []
        #: How many of the rows since the last review say nothing of the experts.
        self.unscored = 0
        #: The rewards of each named arm. The last place serves all later ones.
        self.rewards: Vector = np.zeros(1)
        #: The evidence, in nats, that arms which were not the favourite pay too often for there to be one winner.
        self.upsets = 0.0
        #: For each feature, how surely it matters to the effects or to a curved expert, as of the last refit.
        self.chances: Vector = np.zeros(0)
        self.draft: Draft | None = None

    def infer_unread(self, wanted: bool) -> None:
        """Take on the expert that prices call for, or let it go."""
        if wanted == (self.profiles is not None):
            return
        self._take_up_draft()
        self.profiles = Profiles(self.sparse, self.window.rng) if wanted else None
        self.experts = self._listed()
        size = len(self.experts)
        self.stacking, self.fitted, self.queue = Stacking(size), resized(self.fitted, (size,)), []
        self.weights = resized(np.array(self.weights), (size,)).tolist()
        self.weights[_SPARSE] += round(1 - sum(self.weights), 9)
        if self.window.unsettled():
            self.step()
        elif len(self.window):
            self.queue = [size - 1] * wanted
        while self.queue:
            self.step()

    def forecast(self, offer: Offer) -> tuple[Vector, Vector]:
        """The experts' forecasts, blended. Where one has no view of an arm, a linear one stands in."""
        if self.weights[_SPARSE] == 1 and offer.models is None:
            return self.sparse.forecast(offer)
        shares = np.array(list(filter(None, self.weights)))
        views = np.array([e.forecast(offer) for e, weight in zip(self.experts, self.weights, strict=True) if weight])
        if self.weights[_SPARSE] and offer.models is not None and self._has_young_arms():
            views[0, :, self.rewards.take(offer.models, mode="clip") < constants.YOUNG_ARM] = np.nan
        if math.isnan(views.sum()):
            stand_in = self.effects if self.effects.parts else self.sparse
            views = np.where(np.isnan(views), stand_in.forecast(offer), views)
        means, spreads = views.transpose(1, 2, 0) @ shares
        return means, spreads

    def noise(self) -> float:
        """The standard deviation of what it cannot explain."""
        return self.stacking.error() or self.sparse.learner.noise()

    def curved_shares(self) -> tuple[float, float]:
        """The weights of the curved experts that fit each arm apart, and of those that suppose one winner."""
        one_winner = sum(w for e, w in zip(self.experts, self.weights, strict=True) if e.one_winner)
        return sum(self.weights[_CURVED]) - one_winner, min(one_winner, 1.0)

    def trust(self) -> float:
        """From 0 to 1, how well the outsiders' failures have borne out that one arm wins."""
        return min(max(-self.upsets / constants.TRUSTED, 0.0), 1.0) * self._may_have_one_winner()

    def update(self, example: Example, reward: float) -> None:
        """Learn one reward."""
        if example.reading is None and len(held := example.values.nonzero()[0]) < len(example.values):
            example.values, example.columns = example.values[held], example.columns[held]
        is_young = False
        if example.model != JOINT_MODEL:
            self.rewards = lengthened(self.rewards, example.model + 2)
            is_young = self._has_young_arms() and self.rewards[example.model] < constants.YOUNG_ARM
            self.rewards[example.model] += 1
        if self.draft is None:
            self.window.add(example, reward)
        else:
            self.draft.later.append((copy.copy(example), reward, is_young))
        self.sparse.update(example, reward, scored=not is_young)
        self.effects.update(example, reward, wanted=is_young or self.weights[_EFFECTS] > 0)
        self.count += 1
        step = min(self.reviewed * (constants.GROWTH - 1) + constants.LEAST_STEP, constants.MOST_STEP)
        if self.draft is not None:
            if len(self.draft.later) >= constants.DRAFT_ROWS:
                self._take_up_draft()
            elif not background.is_busy():
                background.finish()
                self.draft.advance()
        elif self.queue or self.count >= self.reviewed + step or self.window.rows.is_full():
            if self.queue or self.window.seen < constants.DRAFT_FROM:
                self.step()
            else:
                self._begin_draft()

    def step(self) -> None:
        """Review, or make the next refit that the last review called for."""
        with one_thread:
            if self.queue:
                self.experts[self.queue.pop()].refit(self.window)
            else:
                self._review()
            while self.queue and len(self.window) < constants.STAGGER_FROM:
                self.experts[self.queue.pop()].refit(self.window)
        if not self.queue:
            # To the effects, that a feature was read is itself a sign, where that depends on the other features.
            self.chances = np.maximum(self.effects.relevance() * (self.profiles is None), self.shuffling.relevance())

    def hear_of_outsider(self, reward: float, favourite: float) -> None:
        """Count the reward of an arm that was played though the `favourite` was expected to pay more (Wald 1945)."""
        if not self.effects.has_floor():
            return
        floor, unit = self.effects.floor, self.effects.unit
        most = min(max(1 - (favourite - floor) / unit, 0.0), 0.5) + constants.UPSET_SLACK
        step = math.log1p(constants.UPSET_EXCESS / (most if reward > floor else most - 1))
        self.upsets = min(max(self.upsets + step, -constants.MOST_NATS), constants.MOST_NATS)

    def leave_history(self, rows: float) -> None:
        """Hear that the last rows were another's. They read more, so they do not show who can forecast from less."""
        self._take_up_draft()
        if (
            self.profiles is not None
            and self.profiles.model is not None
            and rows > constants.HISTORY_SHARE * self.count
        ):
            self.stacking.fade(0.0)
            self.weights = [float(expert is self.profiles) for expert in self.experts]
            self.unscored = self.window.unsettled()

    def fade(self, factor: float) -> None:
        """Multiply the weight of every row."""
        for part in (self.window, self.stacking, self.shuffling):
            part.fade(factor)
        for expert in self.experts:
            expert.fade(factor)
        self.count *= factor
        self.reviewed *= factor
        self.upsets *= factor
        self.fitted *= factor
        if self.draft is not None:
            self.draft.fade(factor)

    def _listed(self) -> list[Expert]:
        return [self.sparse, self.effects, *self.curved, *filter(None, [self.profiles])]

    def _begin_draft(self) -> None:
        """The draft takes the window, and a copy of all else that a review looks at."""
        window, learner = self.window, self.sparse.learner
        frozen = copy.copy(learner)
        copies: dict[int, object] = {id(window): window, id(learner): frozen}
        self.window = Window(window.problem, window.rng)
        self.window.seen = window.seen
        frozen.working, frozen.posterior, window.problem, window.rng = copy.deepcopy(
            (learner.working, learner.posterior, window.problem, window.rng), copies
        )
        copies[id(self.window)] = window
        self.draft, self.sparse.made = Draft(copy.deepcopy(self, copies)), []
        background.begin(self.draft.finish)

    def _take_up_draft(self) -> None:
        if (draft := self.draft) is None:
            return
        background.finish()
        draft.finish()
        reviewed, problem, self.draft = draft.mixture, self.window.problem, None
        reviewed.fade(draft.faded)
        vars(self).update({part: getattr(reviewed, part) for part in _REVIEWED.split()})
        self.window.problem = self.effects.terms.problem = self.shuffling.problem = problem
        self.sparse.learner.resting, self.experts = reviewed.sparse.learner.resting, self._listed()
        if self.profiles is not None:
            self.profiles.sparse = self.sparse
        for example, reward, is_young in draft.later:
            self.window.add(example, reward)
            self.effects.update(example, reward, wanted=is_young or self.weights[_EFFECTS] > 0)

    def _may_have_one_winner(self) -> bool:
        """On a page even the right arm can go unseen."""
        return self.upsets <= constants.REFUTED and not len(self.window.problem.slot_columns)

    def _has_young_arms(self) -> bool:
        """Whether there are rows enough to say more of an arm than its own first few do."""
        return self.window.seen >= 3 * constants.YOUNG_ARM and bool(self.effects.parts)

    def _review(self) -> None:
        self.window.settle()
        is_silent = self._score()
        shares = self.stacking.weights(np.where(is_silent, _RULED_OUT, self._head_starts(is_silent)))
        weights = np.where(shares < constants.LEAST_WEIGHT, 0, shares)
        self.weights, self.reviewed = (weights / weights.sum()).tolist(), self.count
        # Under prices it also guides the search for features, so it must keep up whatever its weight.
        self.sparse.learner.resting = not (weights[_SPARSE] or self.window.problem.is_priced)
        # Profiles model only the features that are known to matter, so they cannot stand in for this search.
        searchers = (weights if self.profiles is None else shares)[_CURVED][: len(self.curved)]
        if searchers.any():
            self.shuffling.test(self.curved[searchers.argmax()], self.window)
        if self.profiles is not None:
            self.profiles.one_winner = self._may_have_one_winner() and len(self.curved[-1].terms) > 0
            self.profiles.relevance = self.shuffling.relevance()
        if self.window.rows.is_full():
            leaving = self.window.leaving()
            for expert in self.experts:
                expert.fold(self.window, leaving)
            self.window.drop(leaving)
        self.queue = np.flatnonzero(self._due(np.where(is_silent, constants.LOST, shares))).tolist()
        self.fitted[self.queue] = self.count

    def _score(self) -> Mask:
        """Count the experts' errors on the new rows, and say which had no view of any."""
        window, newest = self.window, self.window.newest()
        made = np.array([expert.forecasts_made(window) for expert in self.experts])
        is_silent: Mask = np.isnan(made).all(axis=1)
        is_silent[_SPARSE] = False
        made[_EFFECTS] = np.where(np.isnan(made[_EFFECTS]), made[_SPARSE], made[_EFFECTS])
        made = np.where(np.isnan(made), made[_EFFECTS], made)
        self.stacking.fade((self.reviewed / self.count) ** constants.MEMORY_POWER)
        own, self.unscored = slice(min(self.unscored, window.new - 1), None), 0
        scored = newest[own]
        self.stacking.add(
            made[:, own], window.rows.rewards[scored], window.rows.weights[scored], np.array(self.weights)
        )
        return is_silent

    def _head_starts(self, is_silent: Mask) -> Vector:
        """Each expert's log prior odds. Forecasts of the played arm do not show how well the others are known."""
        starts = np.zeros(len(self.experts))
        starts[_EFFECTS if self.effects.has_floor() else _SPARSE] = constants.LINEAR_START
        is_one_winner = np.array([expert.one_winner for expert in self.experts])
        if not self._may_have_one_winner():
            starts[is_one_winner] = _RULED_OUT
        elif (is_one_winner & ~is_silent).any():
            starts[_CURVED] = np.where(is_one_winner[_CURVED], 1, -1) * constants.ONE_WINNER_START * self.trust()
        return starts

    def _due(self, shares: Vector) -> Mask:
        """Which experts to refit now. The further one is behind, the less is spent on it."""
        growth = np.ones(len(shares))
        if self.count > constants.BENCH_FROM:
            growth[shares < constants.LEAST_WEIGHT] = constants.BENCH_GROWTH
            growth[shares < constants.LOST] = constants.LOST_GROWTH
        left = self.sparse.learner.posterior.noise if shares[_SPARSE] > 1 / 3 else 1.0
        if left < constants.SOLVED:
            growth[shares < 1 / 3] = constants.SOLVED_GROWTH
        is_due: Mask = self.count >= np.minimum(self.fitted * growth, self.fitted + constants.LONGEST_REST)
        is_due[_SPARSE] = False  # it keeps its own schedule
        are_cheap = [left > constants.WORTH_A_SEARCH or not expert.regressor.is_dear for expert in self.curved]
        is_due[_CURVED][: len(self.curved)] &= are_cheap
        is_due[-1] |= self.profiles is not None  # the buyer needs them, whatever their weight
        return is_due
