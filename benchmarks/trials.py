"""One agent playing ready-made rounds. It uses only public names, so that a worker can run it on an earlier release."""

import collections
import contextlib
import logging
import time
from typing import Any, NamedTuple
from unittest import mock

import numpy as np


class Case(NamedTuple):
    """Rounds of (context, arms, means, rewards), and how they are played.

    Rewards come `delay` rounds late. `buying` is None, "stepwise" or "at once". A page has a slot for each `worth`.
    """

    rounds: list[tuple[Any, Any, np.ndarray, np.ndarray]]
    settings: dict[str, Any] | None = None
    delay: int = 0
    buying: str | None = None
    worths: tuple[float, ...] = (1.0,)


def play_patched(case, policy, seed, patches):
    """As `play`, while each of these dotted names has another value. A name that is gone is an error."""
    with contextlib.ExitStack() as held:
        for name, value in (patches or {}).items():
            held.enter_context(mock.patch(name, value))
        return play(case, policy, seed)


def play(case, policy, seed):
    """The net reward on a scale from 0 for uniform play to 1 for the best arm of every round, and CPU µs a round."""
    import sparsebandits as sb

    logging.disable()
    settings, seen = case.settings or {}, np.random.default_rng(seed).random((len(case.rounds), len(case.worths)))
    agent, waiting, net = sb.Agent(policy=policy, seed=seed, **settings), collections.deque(), 0.0
    began = time.process_time()
    for (context, arms, means, rewards), draws in zip(case.rounds, seen, strict=True):
        if case.buying == "stepwise":
            page = [agent.decide(arms=arms, read=context.get)]
        elif len(case.worths) > 1:
            page = agent.rank(context, arms, top=len(case.worths))
        else:
            page = [agent.decide(context, arms, request=agent.request() if case.buying else None)]
        offered = list(page[0].probabilities)
        for decision, worth, draw in zip(page, case.worths, draws, strict=True):
            arm = offered.index(decision.arm)
            net += worth * means[arm] - settings.get("reward_per_cost", 0) * decision.cost
            waiting.append((decision.id, rewards.item(arm) * (draw < worth)))
        while len(waiting) > case.delay:
            agent.reward(*waiting.popleft())
    micros = 1e6 * (time.process_time() - began) / len(case.rounds)
    uniform = sum(case.worths) * sum(means.mean() for _, _, means, _ in case.rounds)
    best = sum(np.sort(means)[::-1][: len(case.worths)] @ case.worths for _, _, means, _ in case.rounds)
    return float((net - uniform) / (best - uniform)), micros
