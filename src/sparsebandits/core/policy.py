"""The protocol of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.basket import Basket
from sparsebandits.core.errors import InputError
from sparsebandits.core.examples import Examples
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Choice, Example, Offer, Probe, Reading
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Random, Vector


class Policy(Stateful, ABC):
    """Chooses arms and learns from their rewards. Only `decide` and `learn` must be written.

    The constructor takes parameters and does no work; `start` follows once, on a copy. Rewards may
    come late, out of order or never. `predict`, `relevance`, `subspace` and `gauges` must not change
    what the policy does next.

    Attributes:
        standardised: Whether numbers in a context arrive standardised. If not, they are only shifted.
        uses_blas: Whether a live agent should hold BLAS to one thread round every call. That costs some microseconds.
        most_columns: The width past which the policy refuses rows. A live agent refuses a call that would pass it.
        is_sparse: Whether its time follows the values that are not zero, so that many more names and words can have
            a column.
        buys_stepwise: Whether it is asked for `next_features` under prices, in place of a `request`. It must then also
            take features that are not for sale, which may appear at any time.
        heeds_charges: Whether it takes an offer's `charges` from its forecasts. If not, the loop moves its probability
            off the arms that its predictions do not show to be worth their charge.
        is_judged_greedy: Whether `evaluate` judges it by its best prediction, if it has any, and not as it decides.
    """

    standardised = True
    uses_blas = True
    most_columns: int | None = None
    is_sparse = False
    buys_stepwise = False
    heeds_charges = False
    is_judged_greedy = True

    def start(self, problem: Problem, rng: Random) -> None:
        """Get ready to play, or raise InputError to refuse the problem. This one keeps both arguments as attributes.

        Args:
            problem: Its sizes and terms, which grow in place.
            rng: The only source of randomness.
        """
        self.problem = problem
        self.rng = rng

    def request(self) -> Reading | None:
        """The features to read for the next decision; None reads them all."""
        return None

    def next_features(self, basket: Basket, offer: Offer | None) -> Indices:
        """What to buy next, in order, or nothing to stop. It must change nothing: the decision may never be made.

        Args:
            basket: The features in hand, and what each of the others would cost.
            offer: The arms as they look so far. With None this is the only step, so name all that is wanted.
        """
        raise NotImplementedError("A policy that buys stepwise must have `next_features`.")

    def heed_prices(self) -> None:
        """Hear that the problem's budget or prices have changed."""

    def reads_all(self) -> bool:
        """Whether `request` is sure to ask for every feature, so that many rounds can be offered at once."""
        return type(self).request is Policy.request

    @abstractmethod
    def decide(self, offer: Offer) -> Choice | Probe:
        """The probability of each offered arm.

        Args:
            offer: The arms, with only the columns that were read.
        """

    def decide_many(self, offer: Offer) -> Choice:
        """The same for several rounds, with no reward in between. Write it only to be faster than this loop.

        Args:
            offer: The rounds, in which everything was read.
        """
        waiting, lines = (
            offer.outstanding()[0],
            np.zeros(offer.arms, np.intp) if offer.models is None else offer.models + 1,
        )
        waiting, choices = np.pad(waiting, (0, lines.max() + 1)), []
        for round in range(offer.rounds):
            (one := offer.part(round, round + 1)).waiting = waiting
            choices.append(choice := Choice.checked(self.decide(one), (offer.arms,)))
            np.add.at(waiting, lines, choice.probabilities)
        probabilities, notes = np.array([c.probabilities for c in choices]), [c.note for c in choices]
        return Choice(probabilities, all(choice.exact for choice in choices), notes)

    def ranker(self, offer: Offer) -> Callable[[Indices, Vector], Choice] | None:
        """For a page of very many arms with features, a quicker way to fill its slots than to `decide` each afresh.

        The function is given the positions that are left, and `waiting`.

        Args:
            offer: All the arms, in the first slot, with everything read.
        """
        return None

    @abstractmethod
    def learn(self, example: Example, reward: float) -> None:
        """Take in the reward of an earlier decision, or of one that another policy made.

        Args:
            example: The arm that was played.
            reward: What it earned.
        """

    def learn_many(self, examples: Examples, rewards: Vector) -> None:
        """The same for many rewards, in their order. Write it only to be faster than this loop.

        Args:
            examples: The arms that were played.
            rewards: What each earned.
        """
        for row, reward in enumerate(rewards.tolist()):
            self.learn(examples[row], reward)

    def try_again(self, model: int) -> None:
        """Hear that an arm has paid so much that the reward is set aside until it does so again.

        Args:
            model: The arm's number.
        """

    def check_room(self, width: int, rewards: Mapping[int, int]) -> None:
        """Raise InputError unless it has room. A live agent asks before it changes anything.

        Args:
            width: The number of columns.
            rewards: How many more rewards each model number will get.
        """
        if self.most_columns is not None:
            limits.at_most("columns for this policy", width, self.most_columns)

    def fade(self, factor: float) -> None:
        """Multiply the weight of all that was learned. A half-life needs this.

        Args:
            factor: Above 0. A factor of 1 asks whether this is possible.
        """
        raise InputError("cannot forget, so it takes no half-life.")

    def predict(self, offer: Offer) -> tuple[Vector, Vector] | None:
        """Each arm's expected reward and its standard deviation (NaN if unknown), where there is a model.

        Parameters are as in `Policy.decide`.
        """
        return None

    def predict_many(self, offer: Offer) -> Matrix | None:
        """Rounds × arms of expected rewards. Write it only to be faster than this loop.

        Parameters are as in `Policy.decide_many`.
        """
        found = [self.predict(offer.part(round, round + 1)) for round in range(offer.rounds)]
        return None if found[0] is None else np.array([each[0] for each in found if each is not None])

    def relevance(self) -> Vector | None:
        """How much each feature matters, from 0 to 1, where the policy has a view."""
        return None

    def subspace(self) -> Matrix | None:
        """Orthonormal rows, rank × width, that span the directions found to move the reward."""
        return None

    def gauges(self) -> dict[str, float]:
        """Figures that a report plots over time, by their axis label."""
        return {}


def learns_batches(policy: Policy) -> bool:
    """Whether a policy has a `learn_many` of its own."""
    return type(policy).learn_many is not Policy.learn_many


def has_limits(policy: Policy) -> bool:
    """Whether a policy's `check_room` can refuse anything."""
    return policy.most_columns is not None or type(policy).check_room is not Policy.check_room
