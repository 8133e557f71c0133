"""One battery of checks for any policy, ours or a plug-in's."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.core.errors import InputError
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.turns import Turn
from sparsebandits.numerics.threads import one_thread
from sparsebandits.storage import archive

__all__ = ["check_policy"]

_FEATURES, _ARMS, _ROUNDS, _BUDGET = 6, 3, 40, 3
_NAMES: list[Name] = ["low", "medium", "high"]


def check_policy(policy: Any) -> None:
    """Raise AssertionError, naming the check, unless the policy behaves.

    With arm features, a shared context and both, it must give valid probabilities from the first round, at any
    scale of reward and with rewards late; repeat under a seed; be unchanged by being looked at; leave its
    input alone; go on the same after being saved; and keep to a budget. It may refuse a budget, or
    being saved, with an InputError. A policy that probes is checked with arm features only.

    Args:
        policy: A name, a spec or an object.
    """
    built = registry.build("policy", policy)
    shapes = ["arm features", "a shared context", "both"]
    try:
        _Game(built, "arm features", probes=False).loop()
    except InputError:
        shapes = shapes[:1]
    for shape in shapes:
        for check in _CHECKS:
            try:
                with one_thread:
                    check(_Game(built, shape, probes=len(shapes) == 1))
            except Exception as error:
                name = check.__name__.strip("_").replace("_", " ")
                raise AssertionError(f'Failed "{name}" with {shape}: {type(error).__name__}: {error}') from error


@dataclass
class _Game:
    policy: Policy
    shape: str
    probes: bool

    def loop(self, budget: int | None = None) -> Loop:
        problem = Problem(0, _ARMS, 2000, budget, None, (-3.0, 3.0) if self.probes else None)
        return Loop(self.policy, problem, range(_FEATURES), seed=1)

    def situations(self, first: int = 0, last: int = _ROUNDS) -> Iterator[Situation]:
        for step in range(first, last):
            rows = np.random.default_rng(step).normal(size=(_ARMS, _FEATURES))
            rows[:, 1] = 1.0
            if self.shape == "arm features":
                yield Situation(None, None, rows)
            elif self.shape == "both":
                yield Situation(rows[0, :3], None, np.ascontiguousarray(rows[:, 3:]))
            else:  # with a missing value, a level that comes late, and an arm that is not always offered
                context: dict[Name, Any] = dict(enumerate(rows[0].tolist()))
                context |= {2: None if step % 7 == 3 else context[2], 5: f"level {step // 15}"}
                yield Situation(context, _NAMES[: 2 if step % 5 == 4 else 3])

    def play(
        self,
        loop: Loop,
        first: int = 0,
        last: int = _ROUNDS,
        scale: float = 1.0,
        batch: int = 1,
        between: Callable[[Situation], object] | None = None,
    ) -> list[list[float]]:
        """The probabilities of each round. Rewards come in batches, the newest first."""
        probabilities: list[list[float]] = []
        waiting: list[Turn] = []
        for situation in self.situations(first, last):
            turn = loop.decide(situation)
            probabilities.append(turn.probabilities)
            waiting.append(turn)
            if between:
                between(situation)
            while len(probabilities) % batch == 0 and waiting:
                due = waiting.pop()
                loop.learn(due, scale * float(np.tanh(due.example.values[:3].sum()) + (due.arm == 1)))
        return probabilities


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


def _valid_chances_at_any_scale_of_reward(game: _Game) -> None:
    for scale in (0.0, -1.0, 1e7):
        game.play(game.loop(), scale=scale)


def _takes_rewards_late_and_out_of_order(game: _Game) -> None:
    game.play(game.loop(), batch=13)


def _repeats_under_a_seed(game: _Game) -> None:
    _require(game.play(game.loop()) == game.play(game.loop()), "two runs differ; draw only from `self.rng`")


def _treats_identical_arms_alike(game: _Game) -> None:
    loop = game.loop()
    if game.shape == "arm features" and not game.probes:
        twins = Situation(None, None, np.ones((_ARMS, _FEATURES)))
        turn = loop.decide(twins)
        _require(
            not turn.exact or np.allclose(turn.probabilities, 1 / _ARMS),
            "ties are not split evenly; see `best_of`",
        )


def _is_unchanged_by_being_looked_at(game: _Game) -> None:
    loop = game.loop()

    def look(situation: Situation) -> None:
        predicted, relevance = loop.predict(situation), loop.policy.relevance()
        _require(predicted is None or np.isfinite(predicted[0]).all(), "a prediction is not finite")
        if relevance is not None:
            _require(len(relevance) == _FEATURES, "relevance needs one number for each feature")
            _require(np.all((relevance >= 0) & (relevance <= 1)), "relevance must lie between 0 and 1")
        loop.policy.subspace()
        loop.policy.gauges()

    _require(
        game.play(loop, between=look) == game.play(game.loop()),
        "`predict` or `relevance` changed later decisions",
    )


def _leaves_its_input_alone(game: _Game) -> None:
    originals = game.situations()

    def compare_and_spoil(situation: Situation) -> None:
        original = next(originals)
        if isinstance(situation.arm_features, np.ndarray):
            _require(
                np.array_equal(situation.arm_features, np.asarray(original.arm_features)),
                "it wrote to the offer's rows",
            )
            situation.arm_features.fill(1e9)

    spoiled = game.play(game.loop(), between=compare_and_spoil)
    _require(spoiled == game.play(game.loop()), "it kept the offer's rows without copying them")


def _goes_on_the_same_after_saving(game: _Game) -> None:
    loop = game.loop()
    game.play(loop, last=_ROUNDS // 2)
    try:
        restored = archive.unpack(archive.pack(loop))
    except InputError:
        restored = copy.deepcopy(loop)
    _require(
        game.play(restored, first=_ROUNDS // 2) == game.play(loop, first=_ROUNDS // 2),
        "the copy plays differently",
    )


def _keeps_to_a_budget_or_refuses_it_at_once(game: _Game) -> None:
    try:
        loop = game.loop(_BUDGET)
        loop.request()
    except InputError:
        return
    game.play(loop)


_CHECKS = (
    _valid_chances_at_any_scale_of_reward,
    _takes_rewards_late_and_out_of_order,
    _repeats_under_a_seed,
    _treats_identical_arms_alike,
    _is_unchanged_by_being_looked_at,
    _leaves_its_input_alone,
    _goes_on_the_same_after_saving,
    _keeps_to_a_budget_or_refuses_it_at_once,
)
