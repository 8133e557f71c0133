"""Keeping a call within an agent's limits. An arm that they cannot pay for is withheld, as if it were not on offer.

So the policy, the floor and the hold-out all draw among arms that are allowed, and the logged probabilities are true.
"""

import functools

import numpy as np

from sparsebandits.agent import paying, requesting
from sparsebandits.agent.state import AgentState, Call
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, listed
from sparsebandits.core.types import Matrix, Name, Vector
from sparsebandits.core.wording import money
from sparsebandits.loop import many
from sparsebandits.spending.purse import MONEY
from sparsebandits.storage.events import Planned

# A batch is priced on the forecasts for so many of its rows, or for fewer if those are made one at a time.
_PRICED_ROWS, _PRICED_CALLS = 20_000, 1000


class Rations:
    """Each of the calls stands for `rows` decisions. It raises InputError unless all can have some arm.

    That arm, the *standby*, is set aside for each, so that earlier rows cannot leave a later one with nothing.
    """

    def __init__(self, state: AgentState, calls: list[Call], now: float, rows: int = 1) -> None:
        self.state, self.calls, self.now, self.left = state, calls, now, len(calls) * rows
        purse = state.purse
        self.uses_of = functools.cache(purse.uses)
        self.is_money = is_money = np.array([key is MONEY for key in purse.limits])
        self.features = np.outer([requesting.cost_of(state, requesting.bought(state, c)) for c in calls], is_money)
        room = purse.room(self.left, now) - self.features.sum(axis=0)
        if MONEY in purse.limits:
            room[is_money] += sum(purse.limits[MONEY].borrowed(paying.paid(state, call.tab, now)) for call in calls)
        self.standbys = np.zeros(self.features.shape)
        for place, call in enumerate(calls):
            uses = self._uses(call)
            fitting = uses[(rows * uses <= room).all(axis=1)]
            if not len(fitting):
                raise self._refusal(call, uses, room, rows)
            self.standbys[place] = fitting[np.lexsort([fitting @ is_money, fitting @ ~is_money])[0]]
            room -= rows * self.standbys[place]
        #: What is set aside for the rows that have yet to be decided.
        self.needs: Vector = (self.features + rows * self.standbys).sum(axis=0)

    def of_call(self, place: int) -> list[int]:
        """The positions that the next call may offer, whichever of them fill its page."""
        call, standby = self.calls[place], self.standbys[place]
        self.left, self.needs = self.left - 1, self.needs - self.features[place] - standby
        uses = self._uses(call)
        kept, reserves = np.arange(len(uses)), self.state.purse.reserves(standby, self.now)
        may_go = np.arange(len(uses)) != (uses == standby).all(axis=1).argmax()
        while True:
            slots = min(call.top, len(kept))
            room = self.state.purse.room(slots + self.left, self.now) - self.needs - self.features[place]
            room = np.maximum(room - reserves, np.minimum(room, slots * standby) if slots > 1 else standby)
            if not (is_fit := (uses[kept] <= np.maximum(room, standby)).all(axis=1)).all():
                kept = kept[is_fit]
            elif (is_over := np.sort(uses[kept], axis=0)[-slots:].sum(axis=0) > room).any():
                kept = np.delete(kept, np.where(may_go[kept], uses[kept, is_over.argmax()], -1).argmax())
            else:
                return list(kept.tolist())

    def of_rows(self) -> tuple[list[int], int]:
        """The positions that the next rows of one call may offer; and how many rows can, whatever they play."""
        purse, uses, standby = self.state.purse, self._uses(self.calls[0]), self.standbys[0]
        spare = purse.room(self.left, self.now) - self.left * standby - purse.reserves(standby, self.now)
        kept = np.flatnonzero((uses - standby <= (spare := np.maximum(spare, 0))).all(axis=1))
        risks = (uses[kept] - standby).max(axis=0)
        rows = int((spare[risks > 0] / risks[risks > 0]).min(initial=self.left))
        rows = min(rows, purse.stride(uses[kept], self.now)) if risks.any() else rows
        self.left -= rows
        return list(kept.tolist()), rows

    def planned(self, contexts: Contexts | None = None) -> Planned:
        """The prices at which the batch would spend what it may, if the policy has a view of it."""
        state, purse, loop = self.state, self.state.purse, self.state.loop
        arms = list(dict.fromkeys(arm for call in self.calls[:_PRICED_CALLS] for arm in call.situation.arms or ()))
        means = self._means(arms, contexts) if arms and loop.spread.squares else None
        if means is None:
            return Planned(self.left, self.now, {})
        forced = state.settings.design().forced(arms)
        levels = purse.levels_for(means, purse.uses(arms), forced, self.left, self.now, loop.spread)
        return Planned(self.left, self.now, levels)

    def _means(self, arms: list[Name], contexts: Contexts | None) -> Matrix | None:
        if contexts is not None:
            return many.predict_many(self.state.loop, contexts.take(slice(_PRICED_ROWS)), arms)
        calls, loop = self.calls[:_PRICED_CALLS], self.state.loop
        places = {arm: place for place, arm in enumerate(arms)}
        means = np.full((len(calls), len(arms)), -np.inf)
        for row, (situation, *_) in zip(means, calls, strict=True):
            reading = loop.reading_of(self.state.names_given(situation) if loop.problem.is_priced else None)
            if (found := loop.predict(situation, reading)) is None:
                return None
            row[[places[arm] for arm in situation.arms or ()]] = found[0]
        return means

    def _uses(self, call: Call) -> Matrix:
        if call.situation.arms is None:
            return np.zeros((call.situation.size(), len(self.state.purse.limits)))
        return self.uses_of(tuple(call.situation.arms))

    def _refusal(self, call: Call, uses: Matrix, room: Vector, rows: int) -> InputError:
        if not (is_open := (rows * uses <= room)[:, ~self.is_money].all(axis=1)).any():
            arms = call.situation.arms or ()
            return InputError(f"Every arm on offer has reached its cap: {listed(arms)}. Offer one that has none.")
        cheapest = uses[is_open][:, self.is_money].min()
        whose = "this decision" if self.left == 1 else f"these {self.left:,} decisions"
        return InputError(
            f"`spend` does not leave enough for {whose}: the cheapest arm on offer costs {money(cheapest)}. "
            "Raise it with `configure`, or offer a free arm."
        )
