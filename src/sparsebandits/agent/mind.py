"""All that an agent knows. Its steps take checked input, and give the same state when replayed."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.agent.answers import Decision, Prediction, Request
from sparsebandits.agent.ledger import Ledger, Pending
from sparsebandits.agent.player import Player, cost_vector, refusal
from sparsebandits.agent.settings import Settings
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Reading, Situation
from sparsebandits.core.state import Stateful
from sparsebandits.core.types import Mask, Name
from sparsebandits.tables.products import MOST_PRODUCTS


class Mind(Stateful):
    """A player, with the ledger of its decisions and its open requests."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        names = settings.features or []
        problem = Problem(budget=settings.budget, costs=cost_vector(settings.costs, names))
        policy = registry.build("policy", settings.policy)
        try:
            self.player = Player(policy, problem, names, settings.seed, 0, settings.explore, settings.half_life)
        except InputError as error:
            raise refusal(f"The policy {quoted(self.policy_name())}", error) from None
        self.ledger = Ledger()
        self.requests: OrderedDict[str, Reading | None] = OrderedDict()
        self.requested = self.warmed = 0
        #: The widths of context vectors and of matrices, once seen.
        self.widths: list[int | None] = [None, None]
        self.matrix_offset: int | None = None
        #: For each arm (None for anonymous ones): decisions, rewards, and their sum.
        self.tallies: dict[Name | None, list[float]] = {}

    def policy_name(self) -> str:
        """The policy's registered name, or its class's."""
        policy = self.settings.policy
        return str(policy["type"]) if isinstance(policy, dict) else type(policy).__name__

    def request(self, token: str) -> Request:
        """Open a request. Past `max_pending` open ones, the oldest lapses."""
        reading = self.player.request()
        self.requested += 1
        id = f"{token}-r{self.requested}"
        self.requests[id] = reading
        if len(self.requests) > self.settings.max_pending:
            self.requests.popitem(last=False)
        return Request(id, tuple(self.names_read(reading)))

    def names_read(self, reading: Reading | None) -> list[Name]:
        """The features that a reading names."""
        names = self.player.encoder.names
        return names if reading is None else [names[feature] for feature in reading.features.tolist()]

    def decide(
        self, situation: Situation, request: str | None, token: str, now: float, played: int | None = None
    ) -> tuple[Decision, int, Reading | None]:
        """Make a decision; a replay says which arm was `played`. Also gives that position, and what was read."""
        player = self.player
        self.meet(situation)
        reading = player.request() if request is None else self.requests[request]
        turn = player.decide(situation, reading, played)
        assert turn.arm is not None
        if request is not None:
            del self.requests[request]
        chances = turn.probabilities
        arms = range(len(chances)) if situation.arms is None else situation.arms
        named = None if situation.arms is None else arms[turn.arm]
        self.tallies.setdefault(named, [0, 0, 0.0])[0] += 1
        id = self.ledger.issue(token, Pending(turn.example, named, turn.time, now))
        return (
            Decision(id, arms[turn.arm], chances[turn.arm], dict(zip(arms, chances, strict=True)), turn.exact),
            turn.arm,
            reading,
        )

    def meet(self, situation: Situation) -> None:
        """Take note of new features, and of the widths of arrays."""
        self.player.encoder.meet(situation)
        if (widths := _widths(situation)) != (None, None):
            self.matrix_offset = self.matrix_offset if widths[1] is None else widths[0] or 0
            self.widths = [new if new is not None else old for new, old in zip(widths, self.widths, strict=True)]

    def reward(self, number: int, reward: float) -> None:
        """Settle a pending decision."""
        pending = self.ledger.pending[number]
        self.player.learn(pending.example, reward, pending.time)
        del self.ledger.pending[number]
        tally = self.tallies[pending.arm]
        tally[1] += 1
        tally[2] += reward

    def expire(self, numbers: Sequence[int]) -> None:
        """Settle these pending decisions by the rule for lost rewards."""
        for number in numbers:
            pending = self.ledger.expire(number)
            if self.settings.default_reward is not None:
                self.player.learn(pending.example, self.settings.default_reward, pending.time)

    def predict(self, situation: Situation) -> dict[Name, Prediction]:
        """Each arm's prediction. Under a budget, a feature that is not given counts as unread."""
        reading = None
        if self.settings.budget is not None:
            records = situation.arm_features if isinstance(situation.arm_features, list) else []
            names = {name for part in (situation.context, *records) if isinstance(part, dict) for name in part}
            arrays = [part for part in (situation.context, situation.arm_features) if hasattr(part, "shape")]
            given = np.concatenate([[], *map(_given_columns, arrays)]).nonzero()[0]
            reading = Reading(np.union1d(self.player.encoder.positions_of(names), given))
        found = self.player.predict(situation, reading)
        if found is None:
            raise InputError(f"The policy {quoted(self.policy_name())} has no model of rewards, so it cannot predict.")
        arms = range(len(found[0])) if situation.arms is None else situation.arms
        return {arm: Prediction(float(mean), float(spread)) for arm, mean, spread in zip(arms, *found, strict=True)}

    def relevance(self) -> dict[Name, float]:
        """Each feature's relevance, the highest first; all 0 where the policy has no view."""
        names, scores = self.player.encoder.names, self.player.policy.relevance()
        scores = np.zeros(len(names)) if scores is None else np.asarray(scores)
        return {names[position]: float(scores[position]) for position in np.argsort(-scores, kind="stable").tolist()}

    def open_requests(self, requests: Sequence[Request | str | None]) -> list[str | None]:
        """The ids of these requests, each of which must be open."""
        ids = [request.id if isinstance(request, Request) else request for request in requests]
        for id in ids:
            if id is None:
                if self.settings.budget is not None:
                    raise InputError(
                        "Under a budget, call `request()` first, read those features, and pass it as `request`."
                    )
            elif not isinstance(id, str):
                raise InputError("`request` must be what `request()` returned, or its id.")
            elif id not in self.requests:
                raise InputError(f"The request {quoted(id)} is not open. Each serves one decision: ask for a new one.")
        if len(ids) > 1 and ids[0] is not None and len(set(ids)) < len(ids):
            raise InputError("A request serves one decision, and one is given twice.")
        return ids

    def wanted(self, request: str | None) -> set[Name] | None:
        """The only features to look at for this request; None for all."""
        if request is None or (self.requests[request] is None and self.settings.budget is None):
            return None
        return set(self.names_read(self.requests[request]))

    def may_refuse(self, situations: Sequence[Situation]) -> bool:
        """Whether these could take the rows past the policy's width. A feature adds at most two columns a row."""
        most, width = self.player.policy.most_columns, self.player.problem.width
        if most is None:
            return False
        for situation in situations:
            records = situation.arm_features if isinstance(situation.arm_features, list) else []
            named = sum(len(part) + 1 for part in (situation.context, *records) if isinstance(part, dict))
            width += 2 * (1 + named + sum(filter(None, _widths(situation))))
            if situation.context is not None and situation.arm_features is not None:
                width += MOST_PRODUCTS - len(self.player.encoder.products.pairs)
        return width > most

    def check_widths(self, situations: Sequence[Situation]) -> None:
        """Refuse a vector or matrix whose positions cannot mean what they have meant."""
        declared, known = len(self.settings.features or ()), list(self.widths)
        offset = self.matrix_offset
        for situation in situations:
            widths = _widths(situation)
            if widths[1] is not None:
                if offset not in (None, widths[0] or 0):
                    raise InputError(
                        "A matrix's features count on from the context vector's, so give that always or never."
                    )
                offset = widths[0] or 0
            if widths == (None, None) or (not declared and list(widths) == known):
                continue
            total = sum(filter(None, widths))
            has_names = isinstance(situation.context, dict) or isinstance(situation.arm_features, list)
            if declared and (total > declared or (total < declared and not has_names)):
                raise InputError(
                    f"Got {total} values, but the agent has {declared} features. An array keeps its full width."
                )
            for side, (what, width) in enumerate(zip(("context", "matrix of arms"), widths, strict=True)):
                if width is not None and not declared and known[side] not in (None, width):
                    raise InputError(f"The {what} has {width} features, but earlier ones had {known[side]}.")
                known[side] = known[side] if width is None else width

    def check_room(self, count: int, now: float) -> None:
        """Refuse decisions that would leave too many pending."""
        settings, waiting = self.settings, len(self.ledger.pending) + count
        if waiting <= settings.max_pending:
            return
        waiting -= len(self.ledger.overdue(settings.expire_after, now, count))
        if isinstance(settings.expire_after, int):
            waiting = min(waiting, settings.expire_after)
        if waiting > settings.max_pending:
            raise InputError(
                f"{len(self.ledger.pending):,} decisions are waiting for rewards, and max_pending is "
                f"{settings.max_pending:,}. Send their rewards, or make an agent with `expire_after`."
            )


def _given_columns(array: Any) -> Mask:
    """The columns of a vector or matrix that hold a value."""
    if not isinstance(array, np.ndarray):
        return np.ones(array.shape[-1], dtype=bool)
    given: Mask = ~np.isnan(np.atleast_2d(array)).all(axis=0)
    return given


def _widths(situation: Situation) -> tuple[int | None, int | None]:
    context, matrix = (
        getattr(situation.context, "shape", None),
        getattr(situation.arm_features, "shape", None),
    )
    return context[-1] if context else None, matrix[1] if matrix else None
