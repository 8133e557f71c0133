"""Request, decide, learn: the steps by which a policy is played."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparsebandits.acquisition import buying
from sparsebandits.acquisition.budget import within_budget
from sparsebandits.core.basket import Basket
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Choice, Example, Offer, Probe, Reading, Situation
from sparsebandits.core.seeds import stream
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Name, Random, Vector
from sparsebandits.exploration.charges import charged
from sparsebandits.exploration.distributions import with_floor
from sparsebandits.features.encoder import Encoder
from sparsebandits.features.outliers import Feedback, Outliers
from sparsebandits.loop import slots
from sparsebandits.loop.offsets import Offsets
from sparsebandits.loop.opening import Opening
from sparsebandits.loop.turns import UNASKED, LoggedReading, Overrule, Played, Turn, Unasked
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.spread import Spread

# In rewards.
_LATENESS_MEMORY = 100
# Forgetting costs a refactorisation, so it is done in steps of this share of a half-life.
_DECAY_STEP = 1 / 8
_LEAST_WEIGHT = 1e-12
_LONG_OFFER = 256


class Loop(Stateful):
    """Stands between a policy and the world: it enforces the budget, encodes, and draws the arm.

    A replay passes what was logged, and that stands whatever the policy says now. The policy is still
    asked, since asking moves its own state on.
    """

    def __init__(
        self,
        policy: Policy,
        problem: Problem,
        names: Sequence[Name],
        seed: int | None,
        trial: int = 0,
        explore: float = 0.0,
        half_life: float | None = None,
        kinds: Mapping[Name, str] | None = None,
    ) -> None:
        self.problem = problem
        problem.for_sale = len(names) if problem.is_priced else None
        # Under prices rows are dense, since a zero that was read must differ from one that was not.
        is_sparse = policy.is_sparse and not problem.is_priced
        self.encoder = Encoder(problem, names, policy.standardised, is_sparse)
        self.encoder.kinds.update(kinds or {})
        #: For each model + 1, the decisions whose rewards have yet to come.
        self.waiting: Vector = np.zeros(1)
        self.rng = stream(seed, "arm", trial)
        self.explore = explore
        #: The last decision's, and that of the decision whose reward was learned last.
        self.time = self.learned_time = 0
        #: How many decisions late the recent rewards were learned, on average.
        self.lateness = 0.0

        self.policy_rng: Random = stream(seed, "policy", trial)
        self.restart(policy, half_life)

    def restart(self, policy: Policy, half_life: float | None) -> None:
        """Go on with a copy of this policy, which has learned nothing. The columns and what waits stay as they are."""
        self.offsets, self.outliers, self.spread = Offsets(), Outliers(), Spread()
        self.opening: Opening | None = Opening(policy)
        self.policy = copy.deepcopy(policy)
        self.policy.start(self.problem, self.policy_rng)
        self.set_half_life(half_life)
        self._check_keeps_to_budget()

    def learner(self) -> tuple[Policy, Offsets, Outliers, Opening | None]:
        """All that `restart` replaces."""
        return self.policy, self.offsets, self.outliers, self.opening

    def set_half_life(self, half_life: float | None) -> None:
        """Forget at this pace from now on."""
        if half_life:
            self.policy.fade(1.0)
        self.problem.half_life = half_life
        self.decay_every = max(round(half_life * _DECAY_STEP), 1) if half_life else 0
        self.decay_factor = 0.5 ** (self.decay_every / half_life) if half_life else 1.0

    def set_prices(self, terms: Problem, names: Sequence[Name]) -> None:
        """Buy these features on the terms of another problem from now on."""
        self.encoder.declare(names)
        for term in ("budget", "costs", "reward_per_cost", "groups", "discounted", "requires"):
            setattr(self.problem, term, getattr(terms, term))
        self.problem.for_sale = len(names) if terms.is_priced else None
        self.policy.heed_prices()
        self._check_keeps_to_budget()

    def buyer(self) -> Policy | None:
        """The policy, if it buys a step at a time and reading is not free."""
        is_free = self.problem.budget is None and not self.problem.reward_per_cost
        return self.policy if self.policy.buys_stepwise and not is_free else None

    def request(self, logged: LoggedReading | None = None, others: int = 0, most: float = math.inf) -> Reading | None:
        """All that the policy wants read for one decision, within the budget and the `most` that there is money for.

        So many `others` are open.
        """
        if buyer := self.buyer():
            if logged is not None:
                return self.reading_of(logged.features)
            return Reading(buying.fill(buyer, Basket(self.problem, self.time + others, most=most), None).read())
        reading = self.policy.request()
        if logged is not None:
            return self._as_logged(reading, logged)
        return reading if reading is None and self.problem.budget is None else within_budget(reading, self.problem)

    def previews(self, situation: Situation, charges: Vector | None = None) -> buying.Preview | None:
        """How a situation looks part of the way through buying; None unless named arms share its context."""
        if situation.arm_features is not None or situation.arms is None:
            return None
        is_joint = JOINT_MODEL in map(self.encoder.model_of, situation.arms)
        return None if is_joint else functools.partial(self.preview, situation, charges=charges)

    def decide(self, situation: Situation, reading: Reading | Unasked | None = UNASKED) -> Turn:
        """Play one round on the `reading` of an earlier request."""
        return self.fill_page(situation, reading, [None], None)[0]

    def fill_page(
        self,
        situation: Situation,
        reading: Reading | Unasked | None,
        played: Sequence[int | None],
        logged: LoggedReading | None,
        overrule: Overrule | None = None,
        charges: Vector | None = None,
    ) -> list[Turn]:
        """Read once, then play a round for each slot among the arms that are left. A replay says what was `played`."""
        self.encoder.meet(situation)
        bought = None
        if reading is not UNASKED:
            reading = reading if logged is None else self._as_logged(reading, logged)
        elif logged is None and (buyer := self.buyer()):
            basket = buying.fill(buyer, Basket(self.problem, self.time), self.previews(situation))
            reading, bought = Reading(basket.read()), basket.bought
        else:
            reading = self.request(logged)
        offer = self._offer(situation, reading, len(played) - 1, learn=True)
        offer.charges = charges
        if len(played) == 1:
            return [self._turn(slots.placed(self.problem, offer, 0), played[0], bought, overrule)]
        is_long = offer.arms > _LONG_OFFER and offer.models is None and reading is None
        if is_long and (charges is None or self.policy.heeds_charges) and (ranker := self.policy.ranker(offer)):
            return self._ranked(offer, ranker, played, overrule)
        turns, left = [], list(range(offer.arms))
        for slot, position in enumerate(played):
            place = None if position is None else left.index(position)
            own = slots.placed(self.problem, offer.among(left), slot)
            turns.append(turn := self._turn(own, place, bought, overrule, left if slot else None))
            assert turn.arm is not None
            turn.left, left = left, left[: turn.arm] + left[turn.arm + 1 :]
        return turns

    def learn(self, played: Played, reward: float | None) -> None:
        """Credit a reward to its decision. None says that there will be none."""
        line = played.example.model + 1
        if reward is not None:
            self.credit(played, reward)
        if line < len(self.waiting):  # a probe is not counted
            self.waiting[line] = max(self.waiting[line] - 1, 0)

    def wait_again(self, models: Indices) -> None:
        """Count decisions of these models as waiting, which were learned as zeros and now have rewards after all."""
        counts = np.bincount(models + 1, minlength=len(self.waiting))
        self.waiting = lengthened(self.waiting, len(counts)) + counts

    def teach(
        self,
        situation: Situation,
        arm: int,
        reward: float,
        read: Iterable[Name] | None,
        slot: int = 0,
        scaled: bool = False,
    ) -> None:
        """Learn from a decision that someone else made, having `read` these features or else all."""
        self.encoder.meet(situation)
        offer = slots.placed(self.problem, self._offer(situation, self.reading_of(read), slot, True, scaled), slot)
        self.credit(Played(offer.example(arm), self.tick()), reward)

    def takes_batches(self, arms: Sequence[Name]) -> bool:
        """Whether rounds that offer these arms by name alone can be taken many at once."""
        return not self.problem.is_priced and self.policy.reads_all() and self.encoder.shares_context(arms)

    def screened(self, example: Example, reward: float) -> list[Feedback]:
        """What is to be learned now: nothing for an outlier, or else this reward and those that it vouches for."""
        feedbacks = self.outliers.passed(example, reward)
        if not feedbacks and reward > self.outliers.high:
            self.policy.try_again(example.model)
        return feedbacks

    def scale_arms(self, situation: Situation, read: Iterable[Name] | None) -> None:
        """Learn the scales of the arms' features before they are taught as `scaled`, so that order cannot skew them."""
        self.encoder.meet(situation)
        self.encoder.scale_arms(situation, self.reading_of(read))

    def preview(
        self, situation: Situation, reading: Reading | None = None, slot: int = 0, charges: Vector | None = None
    ) -> Offer:
        """The offer for a round that is not played. Changes nothing."""
        (offer := self._offer(situation, reading, 0, learn=False)).charges = charges
        return slots.placed(self.problem, offer, slot)

    def floored(self, given: Any, shape: tuple[int, ...], offer: Offer | None = None) -> Choice:
        """A policy's choice, checked, with the offer's charges and the exploration floor in its probabilities."""
        choice = Choice.checked(given, shape)
        if offer is not None and offer.charges is not None and not self.policy.heeds_charges:
            choice.probabilities = charged(self.policy, offer, choice.probabilities, self.spread.deviation(), self.rng)
        probabilities = with_floor(choice.probabilities, self.explore) if self.explore else choice.probabilities
        return Choice(probabilities, choice.exact, choice.note, choice.means)

    def probabilities(self, offer: Offer) -> list[float]:
        """The probability that each arm of a previewed offer would have."""
        return list(self.floored(self.policy.decide(offer), (offer.arms,)).probabilities.tolist())

    def predict(self, situation: Situation, reading: Reading | None = None) -> tuple[Vector, Vector] | None:
        """Each arm's expected reward and its standard deviation. Changes nothing."""
        return self.policy.predict(self.preview(situation, reading))

    def check_room(
        self,
        rounds: Sequence[tuple[Situation, Reading | None]],
        rewards: Mapping[int, int],
        contexts: Contexts | None = None,
    ) -> None:
        """Refuse rounds, a batch of contexts, or rewards for each model, that the policy could not take."""
        width, most = self.problem.width, self.policy.most_columns
        if most is not None and contexts is not None:
            encoder = copy.deepcopy(self.encoder)
            for own in contexts.parts():
                width = encoder.encode_many(contexts.take(own), (), learn=True).width
        elif most is not None and width + sum(self.encoder.most_added(situation) for situation, _ in rounds) > most:
            encoder = copy.deepcopy(self.encoder)
            for situation, reading in rounds:
                encoder.meet(situation)
                encoder.encode(situation, reading)
            width = encoder.problem.width
        self.policy.check_room(width, rewards)

    def reading_of(self, names: Iterable[Name] | None) -> Reading | None:
        """The reading of the features with these names."""
        return None if names is None else Reading(self.encoder.positions_of(names))

    def logged(self, reading: Reading | None) -> LoggedReading:
        """A reading as a log holds it."""
        if reading is None:
            return LoggedReading(None)
        return LoggedReading([self.encoder.names[feature] for feature in reading.features.tolist()], reading.note)

    def reseed(self) -> None:
        """Draw differently from now on than any copy of this loop."""
        for rng in (self.rng, self.policy_rng):
            rng.bit_generator.state = np.random.default_rng().bit_generator.state

    def weight_at(self, times: Any) -> Any:
        """What a decision from this time, or each of these, now counts for under the half-life."""
        return np.maximum(
            self.decay_factor ** (self.time // self.decay_every - times // self.decay_every), _LEAST_WEIGHT
        )

    def note_learned(self, last: int, lateness: float, count: int) -> None:
        """Note so many rewards, their mean lateness, and the decision of the last."""
        self.learned_time = last
        self.lateness += (lateness - self.lateness) * (1 - math.exp(-count / _LATENESS_MEMORY))

    def lag(self, ahead: int = 0) -> int:
        """How old the policy's news is, so many decisions from now.

        Late sales come in runs, so one fresh reward does not make it new.
        """
        return max(self.time + ahead - self.learned_time, int(self.lateness))

    def credit(self, played: Played, reward: float) -> None:
        """Teach the policy one reward."""
        example = played.example
        self.note_learned(played.time, self.time - played.time, 1)
        if self.decay_every:
            example.weight = float(self.weight_at(played.time))
        for feedback in self.screened(example, reward):
            if self.opening:
                self.opening.note(*feedback)
            self.policy.learn(*feedback)
            self.spread.add(feedback[1])
        if self.opening and self.opening.is_over():
            self._end_opening(self.opening)
        if example.model != JOINT_MODEL:
            self.offsets.rewarded.add(example.model)

    def _end_opening(self, opening: Opening) -> None:
        self.opening, is_clipped = None, opening.clip_features(self.problem.is_product())
        feedbacks = self.outliers.reconsidered(opening.feedbacks)
        if is_clipped or len(feedbacks) < len(opening.feedbacks) or self.encoder.has_passed_outlier():
            self.policy = opening.policy
            self.policy.start(self.problem, self.policy_rng)
            self.spread = Spread()
            for feedback in feedbacks:
                self.policy.learn(*feedback)
                self.spread.add(feedback[1])

    def _check_keeps_to_budget(self) -> None:
        """A trial run on a copy, so that a refusal comes at once."""
        if self.problem.budget is not None and self.buyer() is None:
            within_budget(copy.deepcopy(self.policy).request(), self.problem)

    def _offer(
        self, situation: Situation, reading: Reading | None, last_slot: int, learn: bool, scaled: bool = False
    ) -> Offer:
        offer = self.encoder.encode(situation, reading, learn, scaled)
        offer.lag = self.lag()
        if last_slot:
            slots.reach(self.problem, last_slot, self.policy.most_columns)
            offer.width = self.problem.width
        if offer.models is not None:
            return offer
        return self.offsets.added(offer, situation, self.encoder, self.policy, learn)

    def _ranked(
        self,
        offer: Offer,
        ranker: Callable[[Indices, Vector], Choice],
        played: Sequence[int | None],
        overrule: Overrule | None,
    ) -> list[Turn]:
        turns, left = [], np.arange(offer.arms)
        for slot, position in enumerate(played):
            choice = self.floored(ranker(left, self.waiting), left.shape)
            place = None if position is None else int(left.searchsorted(position))
            arm = self._drawn(choice, place, overrule, left.tolist() if slot and overrule else None)
            example = slots.marked(self.problem, offer.example(left.item(arm), choice.note), slot)
            turns.append(self._played(example, arm, choice, None, None))
            turns[-1].left, left = left.tolist(), np.delete(left, arm)
        return turns

    def _turn(
        self,
        offer: Offer,
        played: int | None,
        bought: list[int] | None,
        overrule: Overrule | None,
        left: list[int] | None = None,
    ) -> Turn:
        offer.waiting = self.waiting
        choice = self.policy.decide(offer)
        if isinstance(choice, Probe):
            self.opening = None  # to start the policy again would orphan its probes
            example = Offer.of(np.asarray(choice.point, dtype=np.float64)[None]).example(0, choice.note)
            return Turn(example, self.tick(), None, [0.0] * offer.arms, True, offer.reading, bought)
        arm = self._drawn(choice := self.floored(choice, (offer.arms,), offer), played, overrule, left)
        return self._played(offer.example(arm, choice.note), arm, choice, offer.reading, bought)

    def _drawn(self, choice: Choice, played: int | None, overrule: Overrule | None, left: list[int] | None) -> int:
        """A replay draws too, so that later draws are the same. The choice gets the probabilities that stand."""
        running = choice.probabilities.cumsum()
        arm = int(running.searchsorted(self.rng.random() * running.item(-1), "right"))
        if overrule is not None:
            found, arms = overrule(choice.probabilities[None], np.array([arm if played is None else played]), left)
            choice.probabilities, arm = found[0], arms.item(0)
        return arm if played is None else played

    def _played(
        self, example: Example, arm: int, choice: Choice, reading: Reading | None, bought: list[int] | None
    ) -> Turn:
        self.waiting = lengthened(self.waiting, example.model + 2)
        self.waiting[example.model + 1] += 1
        return Turn(
            example, self.tick(), arm, choice.probabilities.tolist(), choice.exact, reading, bought, None, choice.means
        )

    def _as_logged(self, asked: Reading | None, logged: LoggedReading) -> Reading | None:
        """A note that could not be logged is taken from the policy, if it has asked for the same again."""
        reading = self.reading_of(logged.features)
        if reading is not None:
            reading.note = logged.note
            if logged.note is None and asked is not None:
                is_same = np.isin(asked.features, reading.features).all()
                reading.note = asked.note if is_same else None
        return reading

    def tick(self, decisions: int = 1) -> int:
        """Move the clock on, and return the last decision's time."""
        self.time += decisions
        if self.decay_every and (steps := self.time // self.decay_every - (self.time - decisions) // self.decay_every):
            self.policy.fade(factor := max(self.decay_factor**steps, _LEAST_WEIGHT))
            # What is set aside or kept ages like what was learned.
            for example, _ in (*self.outliers.held, *(self.opening.feedbacks if self.opening else ())):
                example.weight = max(example.weight * factor, _LEAST_WEIGHT)
        return self.time
