"""The one loop: request, decide, learn. Experiments, live agents and evaluation all drive a Player."""

import bisect
import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Lt

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Choice, Example, Offer, Probe, Reading, Situation
from sparsebandits.core.seeds import stream
from sparsebandits.core.state import Stateful
from sparsebandits.core.types import Name, Vector
from sparsebandits.exploration.distributions import with_floor
from sparsebandits.tables.cells import level_of
from sparsebandits.tables.encoder import Encoder

Seed = Annotated[int, Ge(0), Lt(2**64)]

# Forgetting costs a refactorisation, so it is done in steps of this share of a half-life.
_FADE_STEP = 1 / 8


@dataclass(eq=False)
class Turn:
    """One decision. A probe has no `arm`, and its example is the point."""

    arm: int | None
    probabilities: list[float]
    exact: bool
    example: Example
    time: int


class Player(Stateful):
    """Stands between a policy and the world: it enforces the budget, encodes, and draws the arm."""

    def __init__(
        self,
        policy: Policy,
        problem: Problem,
        names: Sequence[Name],
        seed: int | None,
        trial: int = 0,
        explore: float = 0.0,
        half_life: float | None = None,
    ) -> None:
        self.problem = problem
        self.encoder = Encoder(problem, names, policy.standardised)
        self.rng = stream(seed, "arm", trial)
        self.explore = explore
        self.time = 0
        self.fade_every = max(round(half_life * _FADE_STEP), 1) if half_life else 0
        self.fade_factor = 0.5 ** (self.fade_every / half_life) if half_life else 1.0

        self.policy = copy.deepcopy(policy)
        self.policy.start(problem, stream(seed, "policy", trial))
        if half_life:
            self.policy.fade(1.0)
        if problem.budget is not None:  # a trial run on a copy, so that a refusal comes at once
            self._checked(copy.deepcopy(self.policy).request())

    def request(self) -> Reading | None:
        """What the policy wants read, once it is known to fit the budget."""
        reading = self.policy.request()
        return reading if reading is None and self.problem.budget is None else self._checked(reading)

    def decide(self, situation: Situation, reading: Reading | None, played: int | None = None) -> Turn:
        """Play one round. The encoder must have met the situation. A replay says which arm was `played`."""
        offer = self.encoder.encode(situation, reading)
        choice = self.policy.decide(offer)
        time = self.tick()
        if isinstance(choice, Probe):
            example = Offer.of(np.asarray(choice.point, dtype=np.float64)[None]).example(0, choice.note)
            return Turn(None, [0.0] * offer.arms, True, example, time)
        if not isinstance(choice, Choice):
            raise TypeError(f"`decide` must return Choice(the chance of each arm), not {type(choice).__name__}.")
        chances = np.asarray(choice.probabilities, dtype=np.float64)
        listed = chances.tolist() if chances.shape == (offer.arms,) else [math.nan]
        if not abs(sum(listed) - 1) < 1e-6 or min(listed) < 0:
            raise RuntimeError(f"The policy's chances are no distribution over {offer.arms} arms: {chances}")
        if self.explore:
            listed = with_floor(chances, self.explore).tolist()
        running = list(itertools.accumulate(listed))
        arm = bisect.bisect(running, self.rng.random() * running[-1])
        arm = arm if played is None else played
        return Turn(arm, listed, choice.exact, offer.example(arm, choice.note), time)

    def observe(self, situation: Situation, arm: int, reading: Reading | None = None) -> Example:
        """The example for a decision that someone else made."""
        self.encoder.meet(situation)
        return self.encoder.encode(situation, reading).example(arm)

    def learn(self, example: Example, reward: float, time: int) -> None:
        """Credit a reward to the decision made at this time."""
        if self.fade_every:
            steps = self.time // self.fade_every - time // self.fade_every
            example.weight = max(self.fade_factor**steps, 1e-12)
        self.policy.learn(example, reward)

    def tick(self) -> int:
        """Move the clock on by one decision, and return that decision's time."""
        self.time += 1
        if self.fade_every and self.time % self.fade_every == 0:
            self.policy.fade(self.fade_factor)
        return self.time

    def predict(self, situation: Situation, reading: Reading | None = None) -> tuple[Vector, Vector] | None:
        """Each arm's expected reward and its standard deviation. Changes nothing."""
        return self.policy.predict(self.encoder.encode(situation, reading, learn=False))

    def _checked(self, reading: Reading | None) -> Reading | None:
        problem = self.problem
        if reading is None:
            cost = problem.cost(np.arange(problem.features))
            if not problem.covers(cost):
                price = "" if problem.costs is None else f", which cost {cost:g}"
                raise InputError(
                    f"reads all {problem.features} features{price}, but the budget is {problem.budget:g}.\n"
                    "Use a policy that chooses its features (auto, linucb-subset), or remove the budget."
                )
            return None
        features = np.asarray(reading.features, dtype=np.intp)
        if problem.costs is not None:
            features = np.append(features, np.flatnonzero(problem.costs == 0))
        features = np.unique(features)
        if len(features) and not 0 <= features[0] <= features[-1] < problem.features:
            raise InputError(f"asked for a feature outside 0 to {problem.features - 1}.")
        if not problem.covers(problem.cost(features)):
            raise InputError(
                f"asked for features that cost {problem.cost(features):g}, but the budget is {problem.budget:g}."
            )
        return Reading(features, reading.note)


def refusal(who: str, error: InputError) -> InputError:
    """A policy's refusal with its name in front. One in lower case goes on from the name."""
    return InputError(f"{who}{': ' if str(error)[:1].isupper() else ' '}{error}")


def feature_names(features: int | Sequence[Name]) -> list[Name]:
    """The names of features that were given by name or by number."""
    limits.at_most("features", features if isinstance(features, int) else len(features), limits.FEATURES)
    return list(range(features)) if isinstance(features, int) else list(features)


def cost_vector(costs: Mapping[Name, float] | None, names: Sequence[Name]) -> Vector | None:
    """The cost of each feature; one that is not named costs 1. Files spell a numbered feature as text."""
    if costs is None:
        return None
    positions: dict[Name, int] = {level_of(str(name)): position for position, name in enumerate(names)}
    positions.update((name, position) for position, name in enumerate(names))
    vector = np.ones(len(names))
    for name, cost in costs.items():
        position = positions.get(name, positions.get(level_of(str(name))))
        if position is None:
            raise unknown("feature in the costs", name, names)
        if not (math.isfinite(cost) and cost >= 0):
            raise InputError(f"The cost of {quoted(name)} must be 0 or more, not {cost}.")
        vector[position] = cost
    return vector
