"""An agent's steps that pay from its purse. Each is taken alike when it is replayed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.agent.state import AgentState
from sparsebandits.core.types import Name, Vector
from sparsebandits.spending.purse import MONEY
from sparsebandits.storage.events import Billed, Planned, Tab


def price_features(state: AgentState) -> None:
    """Tell the policy what money is worth today."""
    if state.purse.buys_features:
        state.loop.problem.reward_per_cost = state.purse.reward_per_cost(state.loop.spread)


def charges(state: AgentState, arms: Sequence[Name] | None) -> Vector | None:
    """Today's charge for each arm. It also sets today's price of features."""
    if not state.purse:
        return None
    price_features(state)
    return found if arms and (found := state.purse.charges(arms, state.loop.spread)).any() else None


def arm_cost(state: AgentState, arms: Sequence[Name] | None, position: int) -> float:
    """Arms that have no names are free."""
    return 0.0 if arms is None else state.purse.arm_costs.get(arms[position], 0.0)


def pay(state: AgentState, arms: Sequence[Name] | None, played: Any, first: float | None, now: float) -> None:
    """Pay for decisions that played these positions. The `first` one's cost is given where it may include features."""
    if state.purse.limits:
        uses = state.purse.uses(arms) if arms else np.zeros((max(played) + 1, len(state.purse.limits)))
        features = 0.0 if first is None else first - arm_cost(state, arms, played[0])
        state.purse.pay(uses, np.asarray(played), features, now, state.loop.spread)


def plan(state: AgentState, event: Planned) -> None:
    """Hear of a batch."""
    state.purse.begin(event.rows, event.time, event.levels)


def bill(state: AgentState, event: Billed) -> None:
    """Change what a decision has paid ahead. With no tab `after`, it is about to be made, and will then pay for all."""
    request, before, after, now = event
    if request is not None and after:
        state.tabs[request] = (*after,)
    if not state.purse.buys_features:
        return
    money = state.purse.limits[MONEY]
    money.arrive(now, 0)
    money.pay_ahead(paid(state, before, now), after.features + after.arm if after else 0.0)
    if after:
        more = after.features - (before.features if before else 0.0)
        state.purse.steer_by_features(more, after.arm, before is None, now, state.loop.spread)


def paid(state: AgentState, tab: Tab | None, now: float) -> float:
    """What a tab is still good for."""
    money = state.purse.limits.get(MONEY)
    return tab.features + tab.arm if tab and money and money.holds(tab.time, now) else 0.0


def tab_of(state: AgentState, request: str | None) -> Tab | None:
    """What an open request has paid ahead."""
    return Tab(*state.tabs[request]) if request in state.tabs else None


class Means(NamedTuple):
    """The most that one decision's `features` may cost, once its cheapest `arm` is provided for."""

    features: float = math.inf
    arm: float = 0.0


def means(state: AgentState, tab: Tab | None, arms: Sequence[Name] | None, now: float) -> Means:
    """Of a decision that has paid this tab."""
    purse = state.purse
    if not purse.buys_features:
        return Means()
    money, uncapped = purse.limits[MONEY], [arm for arm in arms or () if arm not in purse.limits]
    room = money.room(1, now) + money.borrowed(paid(state, tab, now))
    arm = min(purse.costs(uncapped).min() if uncapped else 0.0, max(room, 0.0))
    bought = tab.features if tab else 0.0
    most = min(room - arm - money.reserve(arm, now), bought + money.at_once(purse.lump, arm, now))
    return Means(max(most, bought), float(arm))
