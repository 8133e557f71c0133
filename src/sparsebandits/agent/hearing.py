"""An agent's log, without the rewards and the silence that say nothing."""

import math
import sqlite3
from collections.abc import Iterator

from sparsebandits.agent.state import AgentState
from sparsebandits.storage.history import Entry, entries_of


def marked_for_good(
    state: AgentState, connection: sqlite3.Connection, since: float = -math.inf, before: float = math.inf
) -> Iterator[Entry]:
    """What an agent logged between two times. Where only successes come, silence that says nothing is marked retracted.

    That is silence while the feed had stopped; and that which follows a retracted reward of the same arm, up to its
    next reward. So an arm loses its zeros in the proportion of its rewards, however late those came.
    """
    is_sales, stops = state.silence.is_of_sales(), state.silence.stops.spans
    spans, combined = state.retracted, state.ledger.combined() if state.retracted else {}
    owners, newest = dict[object, Entry](), max((last for _, last in spans), default=0)
    for entry in entries_of(connection, since, before):
        if not (is_sales and (spans or stops) and entry.number):
            yield entry
        elif entry.expired == 0 or entry.retracted or entry.number in combined:
            owners[entry.arm()] = entry
            yield entry
        else:
            owner = owners.get(entry.arm())
            is_owned = owner is not None and owner.retracted and entry.number <= newest
            lost = [*stops, *(span for span in spans if owner is None or owner.number <= span[0])]
            yield entry._replace(retracted=is_owned or any(first < entry.number <= last for first, last in lost))


def logged_by(
    state: AgentState, connection: sqlite3.Connection, since: float = -math.inf, before: float = math.inf
) -> Iterator[Entry]:
    """The same, with the silence of a stop that still goes on marked too. A late delivery may yet undo that."""
    stops = state.silence.unheard()[len(state.silence.stops.spans) :]
    for entry in marked_for_good(state, connection, since, before):
        is_lost = stops and entry.expired != 0 and entry.number > stops[0][0]
        yield entry._replace(retracted=True) if is_lost else entry


def heard_by(
    state: AgentState, connection: sqlite3.Connection, since: float = -math.inf, before: float = math.inf
) -> Iterator[Entry]:
    """Only the entries that are not marked."""
    return (entry for entry in logged_by(state, connection, since, before) if not entry.retracted)
