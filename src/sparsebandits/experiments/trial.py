"""One policy playing one environment once."""

import copy
import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandits.acquisition.budget import feature_names, paid_for
from sparsebandits.core.environment import Environment, Round
from sparsebandits.core.errors import InputError
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.seeds import stream
from sparsebandits.experiments.diagnostics import checkpoints, final_beliefs, progress
from sparsebandits.experiments.post import Post, Reporting
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.turns import Turn
from sparsebandits.numerics import jit

PROBE = -1


@dataclass(eq=False)
class Arena:
    """An environment, and the terms on which it is played."""

    environment: Environment
    horizon: int
    #: The budget and the prices, of which each trial gets a copy.
    terms: Problem = field(default_factory=Problem)
    reporting: Reporting = field(default_factory=Reporting)
    kinds: Mapping[Any, str] | None = None

    def seat(self, policy: Policy, seed: int, trial: int) -> tuple[Environment, Loop]:
        """A fresh environment and loop. Raises InputError if the policy cannot play here."""
        environment = copy.copy(self.environment)
        environment.start(stream(seed, "environment", trial))
        if environment.relevant is not None and np.ndim(environment.relevant) != 1:
            raise InputError("The environment's `relevant` must list the positions of the features that matter.")
        problem = dataclasses.replace(self.terms, arms=environment.arms, horizon=self.horizon, box=environment.box)
        names = feature_names(environment.features)
        return environment, Loop(policy, problem, names, seed, trial, kinds=self.kinds)


@dataclass(eq=False)
class Outcome:
    """A trial's rounds as columns, and what else was seen of the policy, as plain data."""

    rounds: dict[str, NDArray[Any]]
    details: dict[str, Any] = field(default_factory=dict)


def play(arena: Arena, policy: Policy, seed: int = 0, trial: int = 0) -> Outcome:
    """Play a trial. Every policy meets the same rounds under the same seed and trial."""
    environment, loop = arena.seat(policy, seed, trial)
    horizon, problem = arena.horizon, loop.problem
    played = np.empty((horizon, 7))
    post = Post(arena.reporting, loop, stream(seed, "delay", trial))
    totals = np.zeros(environment.arms)
    reads = np.zeros(problem.features)
    pauses, trace = checkpoints(horizon), []
    seconds, full_reads, full_cost = sum(jit.first_calls), 0, problem.cost(paid_for(None, problem))

    for step in range(horizon):
        offered = environment.round()
        if offered.arm_features is None and offered.arms is None:
            offered.arms = range(len(offered.means))
        elif hasattr(offered.arm_features, "shape"):
            offered.arms = None  # probes and true subspaces have a number for each feature, and none for a name
        began = time.thread_time()
        turn = loop.decide(offered)
        mean, reward = _payoff(environment, offered, turn)
        post.send(turn, reward)
        seconds += time.thread_time() - began

        if turn.reading is None:
            count, full_reads = problem.features, full_reads + 1
            cost = count if problem.costs is None else full_cost
        else:
            count = len(turn.reading.features)
            reads[turn.reading.features] += 1
            cost = problem.cost(paid_for(turn.reading, problem) if turn.bought is None else turn.bought)
        arm = PROBE if turn.arm is None else turn.arm
        best = offered.means[offered.means.argmax()]
        played[step] = arm, turn.probabilities[arm], reward, mean, best, count, cost
        if environment.best_fixed is None:
            totals[: len(offered.means)] += offered.means
        if step + 1 in pauses:
            trace.append({"round": step + 1, **progress(loop, environment)})

    arms, probabilities, rewards, means, bests, counts, costs = played.T
    fixed = float(totals.max() / horizon) if environment.best_fixed is None else environment.best_fixed
    rounds: dict[str, NDArray[Any]] = {
        "arm": arms.astype(np.int32),
        "probability": probabilities.copy(),
        "reward": rewards.copy(),
        "regret": bests - means,
        "regret_fixed_arm": fixed - means,
        "features_read": counts.astype(np.int32),
        "cost": costs.copy(),
    }
    view = final_beliefs(loop, environment, offered, (reads + full_reads) / horizon)
    return Outcome(
        rounds,
        {"seconds": max(seconds - sum(jit.first_calls), 0.0), "best_fixed": fixed, "trace": trace, **view},
    )


def _payoff(environment: Environment, offered: Round, turn: Turn) -> tuple[float, float]:
    """The noise-free and the noisy reward of a turn."""
    if turn.arm is not None:
        return offered.means.item(turn.arm), offered.rewards.item(turn.arm)
    if environment.box is None:
        raise InputError("probed an environment that cannot be probed.")
    mean = environment.probe(turn.example.values)
    return mean, mean + float(offered.rewards[0] - offered.means[0])
