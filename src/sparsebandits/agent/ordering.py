"""Orders from a caller's input, and what to ask for next. Nothing here changes the agent."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparsebandits.acquisition.order import Order
from sparsebandits.agent import paying, requesting
from sparsebandits.agent.checks import check_widths
from sparsebandits.agent.input_parser import InputParser
from sparsebandits.agent.inputs import NO_ARMS
from sparsebandits.agent.state import AgentState, Call
from sparsebandits.core import limits
from sparsebandits.core.cells import clean_cell, flattened
from sparsebandits.core.errors import InputError, quoted, warn_once
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Cell, Name


def call_of(state: AgentState, context: Any, arms: Any, request: str | None) -> Call:
    """The decision that this input asks for, on an open request or none."""
    settings = state.settings
    if request is not None and request in state.orders:
        order = answered(state, state.orders[request], context, arms, is_last=True)
        _check_has_arms(state, order)
        return Call(order.situation(settings.arms), request, order, tab=paying.tab_of(state, request))
    parser = InputParser(settings.features, None if request is None else requesting.wanted(state, request))
    return Call(parser.situation(context, arms, settings.arms), request, tab=paying.tab_of(state, request))


def paged(call: Call, top: int | None, own_id: str | None = None, unit: str | None = None) -> Call:
    """The call with this many slots, or as many as it has arms, and with the caller's labels."""
    if top == 1 and own_id is None and unit is None:
        return call
    top = min(call.situation.size(), top or limits.ARMS)
    limits.at_most("slots on a page", top, limits.SLOTS, "Give a smaller `top`.")
    return call._replace(top=top, own_id=own_id, unit=unit)


def opened(state: AgentState, context: Any, arms: Any) -> Order:
    """An order with these values in hand, which has asked for nothing yet."""
    settings, wanted = state.settings, None
    if state.loop.problem.is_priced and not state.loop.policy.buys_stepwise:
        wanted = set(settings.features or ())
        for name in flattened(context).keys() - wanted if hasattr(context, "items") else ():
            warn_once(f"{quoted(name)} is ignored, since this policy takes only the agent's `features`.")
    given = _parsed(state, context, arms, wanted, wanted)
    held = state.names_given(given)
    return Order(dict(given.context or {}), given.arms and list(given.arms), given.arm_features, held)  # type: ignore[arg-type]


def answered(state: AgentState, order: Order, context: Any, arms: Any, is_last: bool = False) -> Order:
    """The order with the values that it asked for. If it `is_last` and none are given, those were not bought."""
    given = _parsed(state, context, arms, set(order.asked), {*order.held, *order.bought, *order.asked})
    if is_last and context is None and given.arm_features is None:
        order = dataclasses.replace(order, asked=[])
    return order.answered(given.context or {}, given.arms, given.arm_features)  # type: ignore[arg-type]


def looked_up(order: Order, look_up: Callable[[Any], Any]) -> Order:
    """The order with what `look_up` says of each feature that it asked for."""
    values: dict[Name, Cell] = {}
    for name in order.asked:
        value = look_up(name)
        _check_is_no_mapping(name, value)
        values[name] = clean_cell(value, name)
    return order.answered(values)


def check_can_look_up(state: AgentState, order: Order, look_up: Any) -> None:
    """Refuse, before anything is bought, what `decide(read=…)` could not finish."""
    if not callable(look_up):
        raise InputError("`read` must be a function that takes the name of a feature and gives its value.")
    _check_has_arms(state, order)
    if isinstance(order.arm_features, np.ndarray) and np.isnan(order.arm_features).all(axis=0).any():
        raise InputError("`read` gives one value for the whole decision. To buy features of arms, use `request`.")


def _check_is_no_mapping(name: Name, value: Any) -> None:
    if isinstance(value, Mapping):
        raise InputError(f'{quoted(name)} is one feature, but holds a mapping. Price each leaf, as "{name}.leaf".')


def _check_has_arms(state: AgentState, order: Order) -> None:
    if order.arms is None and order.arm_features is None and state.settings.arms is None:
        raise InputError(NO_ARMS)


def _parsed(state: AgentState, context: Any, arms: Any, shared: set[Name] | None, own: set[Name] | None) -> Situation:
    """A private copy of the `shared` features and the arms' `own`. The context is a record, so that it can grow."""
    declared = state.settings.features
    for name, value in context.items() if isinstance(context, Mapping) else ():
        if name in state.loop.encoder.features and state.loop.problem.is_priced and (shared is None or name in shared):
            _check_is_no_mapping(name, value)
    values = InputParser(declared, shared).situation(context, None, []).context
    offer = InputParser(declared, own).situation(None, arms, [])
    if values is not None and not isinstance(values, dict):
        if hasattr(offer.arm_features, "shape"):
            raise InputError("Beside a matrix of arms, give the context by name, as a mapping.")
        check_widths(state, [Situation(values, None, offer.arm_features)])
        row: Any = values
        cells = (row if isinstance(row, np.ndarray) else row.toarray()[0]).tolist()
        values = {name: cell for name, cell in zip(declared or range(len(cells)), cells, strict=False) if cell == cell}
    found = Situation(values, offer.arms or None, offer.arm_features)
    check_widths(state, [Situation(values or {}, None, offer.arm_features)])
    return copy.deepcopy(found)
