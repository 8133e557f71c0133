"""A few made-up rounds, so that compiling and importing are paid for before any real decision."""

import contextlib

import numpy as np

from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Situation
from sparsebandits.loop import many
from sparsebandits.loop.loop import Loop
from sparsebandits.numerics.threads import one_thread

_ROUNDS, _WIDE_ROUNDS, _WIDE = 40, 3, 410
_BATCH = 160


def warm_up(policy: Policy, is_priced: bool) -> None:
    """Play a copy of the policy on a context, and then on rows wide enough to be screened; or else at a price."""
    rng = np.random.default_rng(0)
    narrow = [Situation({"x": x}, ["a", "b"]) for x in rng.normal(size=_ROUNDS).tolist()]
    wide = [Situation(None, ["a", "b"], rows) for rows in rng.normal(size=(_WIDE_ROUNDS, 2, _WIDE))]
    for situations in (narrow, wide)[: 1 + (policy.most_columns is None and not is_priced)]:
        with contextlib.suppress(InputError), one_thread:  # some policies must be told their features
            loop = Loop(policy, Problem(budget=1 if is_priced else None), ["x"] * is_priced, 0)
            for situation in situations:
                turn = loop.decide(situation)
                loop.learn(turn, rng.normal() + (9 * turn.example.values.sum() * (turn.arm or -1) if is_priced else 0))
            if situations is narrow and loop.takes_batches(["a", "b"]):
                # A new arm is young, so the GLM learns its rewards whatever its weight.
                contexts = Contexts({"x": rng.normal(size=_BATCH)}, _BATCH)
                many.teach_many(
                    loop,
                    contexts,
                    ["a", "b", "c"],
                    np.where(np.arange(_BATCH) < _BATCH - 2, np.arange(_BATCH) % 2, 2),
                    rng.normal(size=_BATCH),
                )
                _play_labels(policy, narrow)


def _play_labels(policy: Policy, situations: list[Situation]) -> None:
    """Some models are fitted only where rewards are successes and failures."""
    loop = Loop(policy, Problem(), [], 0)
    for step, situation in enumerate(situations):
        turn = loop.decide(situation)
        loop.learn(turn, float(step % 3 > 0))
