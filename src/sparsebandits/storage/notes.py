"""The rows that a durable agent's steps add to its database."""

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from sparsebandits.acquisition.order import Order
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Mask, Matrix, Vector
from sparsebandits.files import notation
from sparsebandits.loop.turns import LoggedReading, Turn, Turns, positions_in
from sparsebandits.storage import schema, scores
from sparsebandits.storage.events import (
    Billed,
    Combined,
    Decided,
    DecidedMany,
    HistoryColumns,
    HistoryRow,
    Planned,
    Reviewed,
    Revised,
    SettledMany,
    Taught,
)
from sparsebandits.storage.situations import as_json, each_as_json, order_cells, pack_note

# An offer of more arms is logged once for as long as it stands, and only the played arm's probability is.
_LONG_OFFER = 100
# So many rows of a batch take about as long to replay as one event does.
_ROWS_AN_EVENT = 8
_NEW_DECISION = """INSERT INTO decisions (number, id, made_at, arm, position, slot, probability, exact, probabilities,
    features_read, request, context, arms, arm_features, offer, bought, own_id, offered, unit, held_out, cost)
    VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"""
_NEW_REVISION = "INSERT INTO revisions VALUES (?,?,?,?,?)"
_NEW_REWARD = "INSERT INTO rewards (number, reward, expired, settled_at) VALUES (?,?,?,?)"


class Notes:
    """Statements that wait to be committed, each with its rows."""

    def __init__(self) -> None:
        self.noted: list[tuple[str, Iterable[tuple[Any, ...]]]] = []
        self.last_offer: tuple[int, Any, Any] | None = None
        #: The events since the last snapshot was begun, and how many of them have yet to pay a step of it.
        self.events = self.unpaid = 0

    def note_request(self, id: str, reading: LoggedReading, order: Order | None, now: float) -> None:
        """A request was opened."""
        row = request_row(id, reading, order, now)
        self.noted.append(("INSERT INTO requests VALUES (?,?,?,?,?,?,?,?)", [row]))
        self._note_event("request", row[0], None, pack_note(reading.note))

    def note_page(self, first: int, event: Decided, turns: list[Turn], is_held_out: bool, costs: list[float]) -> None:
        """Decisions were made, from this number on. The event has its reading, whether or not a request named it."""
        situation, reading, bought, rows = event.situation, event.reading, event.bought, []
        assert reading is not None
        features = _listed(reading.features)
        is_long = situation.size() > _LONG_OFFER
        offer = self._long_offer(first, situation) if is_long else None
        given = as_json(situation.context), *((None, None) if offer else _offer_cells(situation)), offer
        once: tuple[Any, ...] = (
            event.request,
            *given,
            _listed(bought),
            event.own_id,
            _listed(event.offered),
            event.unit,
            int(is_held_out),
        )
        for slot, (turn, position) in enumerate(zip(turns, event.positions, strict=True)):
            arm, probabilities = position if situation.arms is None else situation.arms[position], turn.probabilities
            facts = (first + slot, f"{event.token}-{first + slot}", event.made_at, arm, position, slot)
            odds = (probabilities[turn.arm or 0], turn.exact, "[]" if is_long else to_json(probabilities).decode())
            rows.append((*facts, *odds, None if bought is None else features, *once, costs[slot]))
            once = (None,) * 8 + once[-2:]
        self.noted.append((_NEW_DECISION, rows))
        note = None if event.request else pack_note(reading.note)
        self._note_event(
            "decide too" if event.is_same_call else "decide", first + len(rows) - 1, features, note, len(rows)
        )

    def note_reward(self, number: int, reward: float | None, expired: bool, now: float) -> None:
        """This decision was settled."""
        self.noted.append((_NEW_REWARD, [(number, reward, expired, now)]))
        self._note_event("expire" if expired else "reward", number)

    def _long_offer(self, number: int, situation: Situation) -> int | None:
        """The row of `offers` that has these arms, which is the last one while a catalogue stays as it is."""
        arms, features = situation.arms, situation.arm_features
        if not isinstance(features, list | None):
            return None
        if self.last_offer is None or self.last_offer[1:] != (arms, features):
            self.last_offer = (number, arms and list(arms), features and list(map(dict, features)))
            self.noted.append(("INSERT INTO offers VALUES (?,?,?)", [(number, *_offer_cells(situation))]))
        return self.last_offer[0]

    def note_batch(self, first: int, event: DecidedMany, turns: list[Turns], held_out: Mask, costs: Vector) -> None:
        """A batch of decisions was made, from this number on."""
        numbers, same = range(first, first + len(event.contexts)), itertools.repeat
        positions = positions_in(turns)
        each = np.vstack([part.probabilities for part in turns])
        exact, played = all(part.exact for part in turns), each[np.arange(len(each)), positions].tolist()
        listed = (f"[{row}]" for row in to_json(each.tolist()).decode()[2:-2].split("],["))
        ids, arms = (f"{event.token}-{number}" for number in numbers), map(event.arms.__getitem__, positions.tolist())
        columns: dict[str, Iterable[Any]] = {"number": numbers, "id": ids, "arm": arms, "position": positions.tolist()}
        columns |= {"probability": played, "probabilities": listed, "context": each_as_json(event.contexts)}
        columns |= {"made_at": same(event.made_at), "exact": same(int(exact)), "arms": same(_listed(event.arms))}
        # Python's sqlite3 is slow to bind None and booleans, so a column that would hold only None is left out.
        columns |= {name: labels for name, labels in (("own_id", event.own_ids), ("unit", event.units)) if labels}
        columns |= {"held_out": held_out.astype(int).tolist()} if held_out.any() else {}
        columns |= {"offered": same(_listed(event.offered))} if event.offered else {}
        columns["cost"] = costs.tolist()
        statement = f"INSERT INTO decisions ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self.noted.append((statement, zip(*columns.values(), strict=False)))
        self._note_event("decide many", first, None, pack_note((len(numbers), event.is_same_call)), len(numbers))

    def note_rewards(self, event: SettledMany) -> None:
        """These decisions were settled. SQLite stores NaN as NULL."""
        columns = event.numbers.tolist(), event.rewards.tolist(), event.expired.astype(int).tolist()
        self.noted.append((_NEW_REWARD, zip(*columns, itertools.repeat(event.time), strict=False)))
        self._note_event("settle many", event.numbers.item(0), None, pack_note((*event,)), len(event.numbers))

    def note_combined(self, event: Combined, part: float) -> None:
        """With this part, the rewards of a decision now come to so much."""
        self.noted.append((_NEW_REVISION, [(event.number, "part", part, 0, event.time)]))
        self._note_event("combine at", event.number, None, pack_note(event[1:]))

    def note_parts(self, kind: str, rows: list[int]) -> None:
        """These parts of combined rewards are of another kind from now on."""
        self.noted.append(("UPDATE revisions SET kind = ? WHERE rowid = ?", [(kind, row) for row in rows]))

    def note_review(self, event: Reviewed, decisions: int) -> None:
        """The waiting decisions were weighed, after this many decisions."""
        self._note_event("review", decisions, None, pack_note((*event,)), 0)

    def note_plan(self, event: Planned) -> None:
        """A batch was priced."""
        self._note_event("plan", 0, None, pack_note((*event,)), 0)

    def note_bill(self, event: Billed) -> None:
        """A tab changed."""
        tabs = (tab and (*tab,) for tab in (event.before, event.after))
        self._note_event("bill", 0, None, pack_note((event.request, *tabs, event.time)))

    def note_fold(self, summed: Matrix) -> None:
        """The scorebook summed up these rows."""
        self.noted += scores.kept(summed)
        self._note_event("fold", 0, count=0)

    def note_conflicts(self, rewards: list[tuple[int, float]], now: float) -> None:
        """These decisions were sent rewards that differ from those that they had had."""
        self.noted.append((_NEW_REVISION, [(number, "conflict", reward, 0, now) for number, reward in rewards]))
        self._note_event("conflict", len(rewards))

    def note_revision(self, event: Revised, now: float) -> None:
        """A retracted reward stays in its row. One that is replaced moves to `revisions`."""
        moved = "INSERT INTO revisions SELECT number, ?, reward, expired, ? FROM rewards WHERE number = ?"
        kinds = [("retracted" if reward is None else "corrected", now, number) for number, *_, reward in event.changes]
        self.noted.append((moved, kinds))
        change = "reward = coalesce(?1, reward), expired = 0, retracted = ?1 IS NULL"
        rows = [(reward, number) for number, _, _, reward in event.changes]
        self.noted.append((f"UPDATE rewards SET {change} WHERE number = ?2", rows))
        self._note_event("revise", 0, None, pack_note((*event,)))

    def note_changes(self, changes: dict[str, Any], decisions: int) -> None:
        """Settings were changed, after this many decisions."""
        self._note_event("configure", decisions, None, pack_note(changes))

    def note_warm_start(self, number: int, event: Taught, count: int, decisions: int, now: float) -> None:
        """This many rows were learned, after this many decisions."""
        facts = (number, now, decisions, json.dumps(list(event.kinds.items())))
        if isinstance(past := event.rows, HistoryColumns):
            arms, contexts = map(past.arms.__getitem__, past.played.tolist()), each_as_json(past.contexts)
            cells = ((*row, None, None, 0) for row in zip(arms, past.rewards.tolist(), contexts, strict=True))
        else:
            cells = (_history_cells(row) for row in past)
        rows = ((number, row, *own) for row, own in enumerate(cells, 1))
        self.noted.append(("INSERT INTO warm_starts VALUES (?,?,?,?)", [facts]))
        self.noted.append(("INSERT INTO warm_start_rows VALUES (?,?,?,?,?,?,?,?)", rows))
        note = pack_note([isinstance(past, HistoryColumns), notation.as_lists(event.notations)])
        self._note_event("warm start", number, None, note, count)

    def _note_event(
        self, kind: str, number: int, features: str | None = None, note: bytes | None = None, count: int = 1
    ) -> None:
        self.noted.append(("INSERT INTO events VALUES (NULL,?,?,?,?)", [(kind, number, features, note)]))
        self.events += 1 + count // _ROWS_AN_EVENT if kind.endswith("many") else count
        self.unpaid += count


def _listed(names: Sequence[Any] | None) -> str | None:
    return None if names is None else json.dumps(names)


def _offer_cells(situation: Situation) -> tuple[str | None, str | None]:
    return _listed(situation.arms), as_json(situation.arm_features)


def _history_cells(past: HistoryRow) -> tuple[Any, ...]:
    situation, reward, read, slot = past
    arm = situation.arms and situation.arms[0]
    return arm, reward, as_json(situation.context), as_json(situation.arm_features), _listed(read), slot


def request_row(id: str, reading: LoggedReading, order: Order | None, now: float | None) -> tuple[Any, ...]:
    return schema.request_number(id), id, now, _listed(reading.features), *order_cells(order)
