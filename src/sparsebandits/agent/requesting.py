"""An agent's open requests, and what each asks for."""

import dataclasses
import math

import numpy as np

from sparsebandits.acquisition import buying
from sparsebandits.acquisition.affordable import affordable
from sparsebandits.acquisition.budget import paid_for
from sparsebandits.acquisition.order import Order
from sparsebandits.agent import paying
from sparsebandits.agent.state import AgentState, Call
from sparsebandits.core.basket import Basket
from sparsebandits.core.records import Reading
from sparsebandits.core.types import Name
from sparsebandits.loop.turns import LoggedReading


def reading_for(
    state: AgentState, order: Order | None, logged: LoggedReading | None = None, most: float = math.inf
) -> Reading | None:
    """Ask the policy for all of a decision's features, unless it has been asked or will go by the order."""
    if order is not None and order.earlier:
        return state.requests[order.earlier[-1]]
    if order is not None and state.loop.buyer():
        return None
    paying.price_features(state)
    return state.loop.request(logged, len(state.requests), most)


def enter(state: AgentState, token: str, reading: Reading | None, order: Order | None) -> str:
    """Open a request in the place of its last step, and give its id. Past `max_pending`, the oldest lapses."""
    state.requested += 1
    id = f"{token}-r{state.requested}"
    state.requests[id] = reading
    if order is not None:
        state.orders[id] = order
        if order.earlier:
            close(state, order.earlier[-1])
    if len(state.requests) > state.settings.max_pending:
        close(state, next(iter(state.requests)))
    return id


def first_step(state: AgentState, order: Order, reading: Reading | None, stepwise: bool, most: float) -> Order:
    """A new order with what it asks for. A policy that does not buy by steps asks for its `reading`."""
    if state.loop.buyer():
        return next_step(
            state, dataclasses.replace(order, ticket=state.loop.time + len(state.requests)), most, stepwise
        )
    problem = state.loop.problem
    wanted = paid_for(reading, problem)
    # A feature in hand earns no discount, so the rest may have become dearer.
    held = _positions(state, order.held)
    wanted = affordable(wanted[~np.isin(wanted, held)], problem, held=held)
    return dataclasses.replace(order, asked=_names(state, wanted.tolist()))


def next_step(state: AgentState, order: Order, most: float, stepwise: bool = True) -> Order:
    """An answered order with what it asks for next, at a cost in all of no more than the `most`. Nothing is learned."""
    buyer = state.loop.buyer()
    if buyer is None or order.ticket is None:
        return order
    known = _positions(state, order.held), _positions(state, order.bought)
    basket, situation = (
        Basket(state.loop.problem, order.ticket, *known, most=most),
        order.situation(state.settings.arms),
    )
    charges = paying.charges(state, situation.arms)
    preview = state.loop.previews(situation, charges) if stepwise else None
    asked = _names(state, buying.next_step(buyer, basket, preview))
    return dataclasses.replace(order, asked=asked, ticket=order.ticket if preview else None)


def requested_names(state: AgentState, request: str) -> list[Name]:
    """The features that an open request names."""
    if request in state.orders:
        return state.orders[request].asked
    return _names(state, paid_for(state.requests[request], state.loop.problem).tolist())


def wanted(state: AgentState, request: str) -> set[Name] | None:
    """The only features to look at for this request; None for all."""
    is_open = state.requests[request] is None and not state.loop.problem.is_priced
    return None if is_open else set(requested_names(state, request))


def read_for(state: AgentState, call: Call) -> LoggedReading | None:
    """All that an order has read; None without one."""
    if (order := call.order) is None:
        return None
    is_open = not state.loop.problem.is_priced and state.requests.get(call.request or "") is None
    return LoggedReading(None if is_open else order.held + order.bought)


def bought(state: AgentState, call: Call) -> list[Name]:
    """The features that a call's decision is charged for."""
    return call.order.bought if call.order else [] if call.request is None else requested_names(state, call.request)


def cost_of(state: AgentState, bought: list[Name]) -> float:
    """What these features cost, in this order."""
    return float(state.loop.problem.cost(_positions(state, bought))) if bought else 0.0


def close(state: AgentState, request: str) -> None:
    """Let a request go."""
    del state.requests[request]
    state.orders.pop(request, None)
    state.tabs.pop(request, None)


def _names(state: AgentState, features: list[int]) -> list[Name]:
    return [state.loop.encoder.names[feature] for feature in features]


def _positions(state: AgentState, names: list[Name]) -> list[int]:
    known = state.loop.encoder.features
    return [known[name] for name in names if name in known]
