"""A caller's batch, checked in full, and decided or predicted as columns where the loop can take it so."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsebandits.agent import checks, deciding, ordering
from sparsebandits.agent.answers import Decisions, Request, receipt_of
from sparsebandits.agent.frames import Frame
from sparsebandits.agent.input_parser import InputParser
from sparsebandits.agent.inputs import clean_id, clean_rewards, each_cleaned, listed_items, naming_rows, offers_of
from sparsebandits.agent.receipts import Receipt
from sparsebandits.agent.state import AgentState
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core import limits
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.records import Situation
from sparsebandits.core.seeds import stream
from sparsebandits.core.types import Indices, Name, Vector
from sparsebandits.loop import many

if TYPE_CHECKING:
    import polars as pl


def decide(transactions: Transactions, given: Any, arms: Any, requests: Any, id: Any, unit: Any) -> Decisions:
    """Rows whose ids have been answered, here or before, get those answers again."""
    state = transactions.state
    frame = Frame(given, "decisions at once", limits.HORIZON, state.settings.features)
    if requests is not None and (
        isinstance(requests, Request | str) or not hasattr(requests, "__len__") or len(requests) != len(frame)
    ):
        raise InputError(f"A request serves one decision, so {len(frame)} rows need a list of {len(frame)}.")
    ids, units = frame.labels(id, "id"), frame.labels(unit, "unit")
    frame.leave_out(id, unit)
    offers = offers_of(arms, len(frame), state.known_arms())
    rows, repeated = list(range(len(frame))), list[Receipt]()
    if ids is not None:
        known, firsts = state.receipts.numbers(), dict(zip(reversed(ids), reversed(rows), strict=True))
        repeated = [receipt_of(decision) for id in firsts.keys() & known.keys() if (decision := state.answered(id))]
        rows = sorted(row for id, row in firsts.items() if id not in known)
        checks.check_own_ids(state, [ids[row] for row in rows])
    if state.purse.limits:  # so that a row's place has no bearing on what is left for it
        stream(state.units.salt, "batch", state.ledger.issued).shuffle(rows)
    elif len(rows) == len(frame):
        return Decisions(_made(transactions, frame, None, offers, requests, ids, units))
    own = (None if each is None else [each[row] for row in rows] for each in (offers, requests, ids, units))
    runs, labels = [*_made(transactions, frame, rows, *own), *repeated], ids or range(len(frame))
    places = {
        label: place for place, label in enumerate([*(labels[row] for row in rows), *(r.ids[0] for r in repeated)])
    }
    return Decisions(runs, [places[label] for label in labels])


def _made(
    transactions: Transactions, frame: Frame, rows: list[int] | None, offers: Any, requests: Any, ids: Any, units: Any
) -> list[Receipt]:
    state = transactions.state
    if not offers:
        return []
    if (
        requests is None
        and (batch := _as_columns(state, frame, offers))
        and not state.purse.limits.keys() >= {*batch[1]}
    ):
        return deciding.decide_many(
            transactions, batch[0] if rows is None else batch[0].take(np.array(rows)), batch[1], ids, units
        )
    contexts, calls = frame.rows(), []
    opened = checks.open_requests(state, [None] * len(offers) if requests is None else requests)
    for place, row in enumerate(range(len(frame)) if rows is None else rows):
        with naming_rows(row, len(frame)):
            call = ordering.call_of(state, contexts[row], offers[place], opened[place])
        calls.append(call._replace(own_id=ids and ids[place], unit=units and units[place]))
    return list(map(receipt_of, deciding.decide(transactions, calls)))


def _as_columns(state: AgentState, frame: Frame, offers: list[Any]) -> tuple[Contexts, Sequence[Name]] | None:
    """The contexts, and the arms that all of them offer by name alone, if the loop can take those at once."""
    if len(set(map(id, offers))) > 1 or state.loop.problem.is_priced:
        return None
    offer = InputParser(state.settings.features, None).situation(None, offers[0], state.settings.arms)
    if offer.arm_features is not None or offer.arms is None or not state.loop.takes_batches(offer.arms):
        return None
    return None if (contexts := frame.contexts()) is None else (contexts, offer.arms)


def predict(state: AgentState, given: Any, arms: Any) -> "pl.DataFrame":
    """A column of means for each arm, which is null in a row that does not offer it."""
    import polars as pl

    frame = Frame(given, "rows", limits.HORIZON, state.settings.features)
    offers = offers_of(arms, len(frame), state.known_arms())
    columns: dict[Name, Any]
    if offers and (batch := _as_columns(state, frame, offers)):
        checks.check_widths(state, [Situation(batch[0][0], batch[1])])
        columns = dict(zip(batch[1], state.predicted(many.predict_many(state.loop, *batch)).T, strict=True))
    else:
        found = []
        for row, (context, offer) in enumerate(zip(frame.rows(), offers, strict=True)):
            with naming_rows(row, len(frame)):
                found.append(state.predict(looked_at(state, context, offer)))
        names = dict.fromkeys(arm for each in found for arm in each) if found else state.settings.arms or ()
        columns = {arm: [each[arm].mean if arm in each else None for each in found] for arm in names}
    if len(set(map(str, columns))) < len(columns):
        twice = next(arm for arm in columns if not isinstance(arm, str) and str(arm) in columns)
        raise InputError(f"The arms {twice} and {quoted(str(twice))} would have columns of one name.")
    return pl.DataFrame([pl.Series(str(arm), means, pl.Float64) for arm, means in columns.items()])


def looked_at(state: AgentState, context: Any, arms: Any) -> Situation:
    """The situation of a call that decides nothing."""
    situation = InputParser(state.settings.features, None).situation(context, arms, state.settings.arms)
    checks.check_widths(state, [situation])
    return situation


def rewards_for(state: AgentState, ids: Any, rewards: Any) -> tuple[Indices, Vector]:
    """The number of each decision, and its reward."""
    listed = listed_items(ids.ids if isinstance(ids, Decisions) else ids, "`ids` must be a list of decisions' ids")
    earned = clean_rewards(rewards, len(listed))
    own = state.receipts.numbers()
    texts = listed if set(map(type, listed)) <= {str} else each_cleaned(lambda id: clean_id(id, "id"), listed)
    found = np.array([own.get(id, 0) for id in texts], dtype=np.intp) if own else np.zeros(len(texts), np.intp)
    if not found.all():
        found = np.where(found, found, state.ledger.find_many(texts))
    for row in np.flatnonzero(found == 0)[:1].tolist():
        with naming_rows(row, len(listed)):
            state.number_of(listed[row])
    return found, earned
