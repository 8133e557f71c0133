"""All that an agent knows. Its steps take checked input, and give the same state when replayed."""

import contextlib
import dataclasses
import functools
from collections import Counter, OrderedDict
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsebandits import registry
from sparsebandits.acquisition import buying
from sparsebandits.acquisition.affordable import affordable
from sparsebandits.acquisition.budget import paid_for
from sparsebandits.acquisition.order import Order
from sparsebandits.agent import masking
from sparsebandits.agent.answers import Decision, Prediction, decision_in, receipt_of
from sparsebandits.agent.inputs import clean_id
from sparsebandits.agent.ledger import Block, Ledger, Pending
from sparsebandits.agent.receipts import Receipt, Receipts
from sparsebandits.agent.settings import PRICES, Settings
from sparsebandits.agent.timeline import Timeline
from sparsebandits.agent.usual_values import UsualValues
from sparsebandits.core.basket import Basket
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, quoted, refusal
from sparsebandits.core.examples import Examples, joined
from sparsebandits.core.records import Reading, Situation, records_in, spans_of
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask, Name
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.turns import UNASKED, LoggedReading, Turn, Turns
from sparsebandits.numerics import background
from sparsebandits.storage.archive import Snapshot
from sparsebandits.storage.events import (
    Combined,
    Configured,
    Decided,
    DecidedMany,
    Event,
    HistoryColumns,
    Requested,
    Settled,
    SettledMany,
    Taught,
)

T = TypeVar("T")


class Call(NamedTuple):
    """A page of `top` decisions to be made: its input, the request that it closes, and the order behind it."""

    situation: Situation
    request: str | None = None
    order: Order | None = None
    top: int = 1
    own_id: str | None = None
    unit: str | None = None


class AgentState(Stateful):
    """A loop, with the ledger of its decisions and its open requests."""

    def __init__(self, settings: Settings) -> None:
        self.settings = self.created = settings
        names, problem = settings.features or [], settings.terms()
        policy, kinds = registry.build("policy", settings.policy), settings.kinds
        try:
            self.loop = Loop(policy, problem, names, settings.seed, 0, settings.explore, settings.half_life, kinds)
        except InputError as error:
            raise refusal(f"The policy {quoted(self.policy_name())}", error) from None
        self.ledger, self.receipts = Ledger(), Receipts()
        self.requests: OrderedDict[str, Reading | None] = OrderedDict()
        #: For those open requests that had values in hand, or go by steps.
        self.orders: dict[str, Order] = {}
        self.requested = self.warmed = 0
        #: The widths of context vectors and of matrices, once seen.
        self.widths: list[int | None] = [None, None]
        self.matrix_offset: int | None = None
        #: For each arm (None for anonymous ones): decisions, rewards, and their sum.
        self.tallies: dict[Name | None, list[float]] = {}
        self.timeline, self.usual = Timeline(), UsualValues()

    def policy_name(self) -> str:
        """The policy's registered name, or its class's."""
        policy = self.settings.policy
        return str(policy["type"]) if isinstance(policy, dict) else type(policy).__name__

    def snapshot(self, has_log: bool = True) -> Snapshot:
        """Begin to store this state. What grows with the traffic is left to the snapshot's later steps."""
        background.finish()
        plain: list[dict[Any, Any]] = [self.ledger.pending, self.receipts.runs, self.requests]
        plain += [self.orders] if has_log else []
        return Snapshot(self, [*((mapping, None) for mapping in plain), *self.masks(has_log)])

    def masks(self, has_log: bool) -> masking.Masks:
        """Each mapping that holds text which is not to be stored as it is, with what masks its values."""
        encoder = self.loop.encoder
        masks = masking.masks_of(encoder, self.usual.rows)
        return masks if has_log else [*masks, (self.orders, functools.partial(masking.masked_order, encoder))]

    def apply(self, event: Event) -> None:
        """Take again a step that was logged."""
        match event:
            case Requested(token, reading, order):
                self.enter(token, self.reading_for(order, reading), order)
            case Decided(_, _, positions, situation, request, logged):
                asked = self.requests[request] if request else UNASKED
                self.issue(event, self.loop.fill_page(situation, asked, positions, logged))
            case Combined(number, reward):
                self.ledger.combine(number, reward)
            case DecidedMany(_, _, contexts, arms, _, played):
                self.issue_many(event, self.loop.decide_many(contexts, arms, played))
            case SettledMany():
                self.settle_many(event)
            case Settled(number, reward, expired):
                self.settle(number, reward, expired)
            case Taught():
                self.teach(event)
            case Configured(changes):
                self.settings = self.configure(self.loop, changes)

    def configure(self, loop: Loop, changes: dict[str, Any]) -> Settings:
        """Make these changes in a loop, which may be a copy of its own, and give the settings that it then has."""
        settings = dataclasses.replace(self.settings, **changes)
        terms = settings.terms() if changes.keys() & PRICES else None
        try:
            if terms is not None:
                loop.set_prices(terms, settings.features or [])
            if "half_life" in changes:
                loop.set_half_life(settings.half_life)
        except InputError as error:
            raise refusal(f"The policy {quoted(self.policy_name())}", error) from None
        loop.explore = settings.explore
        return settings

    def reading_for(self, order: Order | None, logged: LoggedReading | None = None) -> Reading | None:
        """Ask the policy for all of a decision's features, unless it has been asked or will go by the order."""
        if order is not None and order.earlier:
            return self.requests[order.earlier[-1]]
        return None if order is not None and self.loop.buyer() else self.loop.request(logged, len(self.requests))

    def enter(self, token: str, reading: Reading | None, order: Order | None) -> str:
        """Open a request in the place of its last step, and give its id. Past `max_pending`, the oldest lapses."""
        self.requested += 1
        id = f"{token}-r{self.requested}"
        self.requests[id] = reading
        if order is not None:
            self.orders[id] = order
            if order.earlier:
                self._close(order.earlier[-1])
        if len(self.requests) > self.settings.max_pending:
            self._close(next(iter(self.requests)))
        return id

    def first_step(self, order: Order, reading: Reading | None, stepwise: bool) -> Order:
        """A new order with what it asks for. A policy that does not buy by steps asks for its `reading`."""
        if self.loop.buyer():
            return self.next_step(dataclasses.replace(order, ticket=self.loop.time + len(self.requests)), stepwise)
        problem = self.loop.problem
        wanted = paid_for(reading, problem)
        # A feature in hand earns no discount, so the rest may have become dearer.
        wanted = affordable(wanted[~np.isin(wanted, self._positions(order.held))], problem)
        return dataclasses.replace(order, asked=self._names(wanted.tolist()))

    def next_step(self, order: Order, stepwise: bool = True) -> Order:
        """An answered order with what it asks for next. Changes nothing."""
        buyer = self.loop.buyer()
        if buyer is None or order.ticket is None:
            return order
        basket = Basket(self.loop.problem, order.ticket, self._positions(order.held), self._positions(order.bought))
        preview = self.loop.previews(order.situation(self.settings.arms)) if stepwise else None
        asked = self._names(buying.next_step(buyer, basket, preview))
        return dataclasses.replace(order, asked=asked, ticket=order.ticket if preview else None)

    def requested_names(self, request: str) -> list[Name]:
        """The features that an open request names."""
        if request in self.orders:
            return self.orders[request].asked
        return self._names(paid_for(self.requests[request], self.loop.problem).tolist())

    def wanted(self, request: str) -> set[Name] | None:
        """The only features to look at for this request; None for all."""
        is_open = self.requests[request] is None and not self.loop.problem.is_priced
        return None if is_open else set(self.requested_names(request))

    def read_for(self, call: Call) -> LoggedReading | None:
        """All that an order has read; None without one."""
        if (order := call.order) is None:
            return None
        is_open = not self.loop.problem.is_priced and self.requests.get(call.request or "") is None
        return LoggedReading(None if is_open else order.held + order.bought)

    def names_given(self, situation: Situation) -> list[Name]:
        """The features that a situation names, or that its arrays hold a value of. Known arms bring their own."""
        records, arm_names = records_in(situation), self.loop.encoder.arm_names
        if situation.arm_features is None:
            offered = situation.arms or self.settings.arms or ()
            records = records + [known for arm in offered if isinstance(known := arm_names.features.get(arm), dict)]
        arrays = [part for part in (situation.context, situation.arm_features) if hasattr(part, "shape")]
        given, declared = np.concatenate([[], *map(_given_columns, arrays)]).nonzero()[0], self.settings.features
        numbered = [declared[position] if declared else position for position in given.tolist()]
        return list(dict.fromkeys([*(name for record in records for name in record), *numbered]))

    def known_arms(self) -> list[Name]:
        """The default arms, and the other named ones that have been offered."""
        return list(dict.fromkeys((*(self.settings.arms or ()), *self.loop.encoder.known_arms())))

    def cost_of(self, bought: list[Name]) -> float:
        """What these features cost, in this order."""
        return float(self.loop.problem.cost(self._positions(bought))) if bought else 0.0

    def issue(self, page: Decided, turns: list[Turn]) -> list[Decision]:
        """Enter the loop's turns in the ledger, and close their request."""
        situation, bought, cost, decisions = page.situation, page.bought or [], page.cost, []
        if page.request is not None:
            self._close(page.request)
        self._note_input(situation)
        offered = range(len(turns[0].probabilities)) if situation.arms is None else situation.arms
        for slot, (turn, position) in enumerate(zip(turns, page.positions, strict=True)):
            arm, arms = offered[position], offered if turn.left is None else map(offered.__getitem__, turn.left)
            named = None if situation.arms is None else arm
            self.tallies.setdefault(named, [0, 0, 0.0])[0] += 1
            self.timeline.note_decision(page.made_at, named, cost)
            number = self.ledger.issue(page.token, Pending(turn.example, turn.time, named, page.made_at))
            id = page.own_id or f"{page.token}-{number}"
            probabilities = dict(zip(arms, turn.probabilities, strict=True))
            decisions.append(
                Decision(id, arm, probabilities[arm], probabilities, turn.exact, tuple(bought), cost, slot)
            )
            bought, cost = [], 0.0
        if page.own_id is not None:
            self.receipts.add(number, receipt_of(decisions[0], page.made_at), next(iter(self.ledger.pending)))
        return decisions

    def issue_many(self, batch: DecidedMany, turns: list[Turns]) -> list[Receipt]:
        """The same for a batch."""
        ledger, arms, receipts, before = self.ledger, list(batch.arms), [], self.ledger.issued
        self._note_inputs(batch.contexts)
        for examples, times, probabilities, exact in turns:
            first, count = ledger.issued + 1, len(times)
            none, waiting = np.full(count, np.nan), np.ones(count, dtype=bool)
            ledger.issue(
                batch.token, Block(first + np.arange(count), examples, times, arms, batch.made_at, none, waiting)
            )
            for position, plays in Counter(examples.arms.tolist()).items():
                self.tallies.setdefault(arms[position], [0, 0, 0.0])[0] += plays
            self.timeline.note_decisions(batch.made_at, arms, examples.arms)
            if batch.own_ids is None:
                ids = [f"{batch.token}-{number}" for number in range(first, first + count)]
            else:
                ids = batch.own_ids[first - before - 1 : ledger.issued - before]
            receipts.append(Receipt(ids, arms, examples.arms, probabilities, exact, made_at=batch.made_at))
            if batch.own_ids is not None:
                self.receipts.add(first, receipts[-1], next(iter(ledger.pending)))
        return receipts

    def id_of(self, number: int) -> str:
        """The id that a decision was answered with."""
        found = self.receipts.find(number)
        return found[0].ids[found[1]] if found else self.ledger.id_of(number)

    def find(self, id: Any) -> int | None:
        """The number behind an id, the caller's or our own."""
        if type(id) is not str:
            with contextlib.suppress(InputError):
                id = clean_id(id, "id")
        return (self.receipts.numbers().get(id) if type(id) is str else None) or self.ledger.find(id)

    def number_of(self, id: Any) -> int:
        """The same, but an id never issued is an error."""
        if (number := self.find(id)) is None:
            raise InputError(f"This agent issued no decision with the id {quoted(id)}. Pass a decision's `id`.")
        return number

    def answered(self, own_id: str | None) -> Decision | None:
        """The decision that was made under an id of the caller's, if any was."""
        found = None if own_id is None else self.receipts.find(self.receipts.numbers().get(own_id, 0))
        return found and decision_in(*found)

    def on_expiry(self, number: int) -> Settled:
        """What becomes of a pending decision when its time is up."""
        combined = self.ledger.so_far(number)
        return Settled(number, self.settings.default_reward if combined is None else combined, combined is None)

    def settle(self, number: int, reward: float | None, expired: bool) -> None:
        """Settle a pending decision. It stays pending if the policy refuses the reward."""
        pending = self.ledger.entry(number)
        self.loop.learn(pending, reward)
        self._close_one(pending, number, reward, expired)

    def _close_one(self, pending: Pending, number: int, reward: float | None, expired: bool) -> None:
        self.ledger.close(number, expired or reward is None)
        if reward is not None:
            self._tally(pending.arm, 1, reward)
            self.timeline.note_reward(number, reward)

    def settle_many(self, event: SettledMany) -> None:
        """Settle pending decisions, and learn their rewards together where they can be held as arrays."""
        numbers, rewards, expired = event
        parts, contexts = list[Any](), self.loop.encoder.contexts
        for held, rows, places in self.ledger.located(numbers):
            if isinstance(held, Block):
                parts.append((held, rows, places, held.examples.take(rows), held.times[rows]))
            elif contexts and (one := Examples.of(held.example, contexts.columns)) is not None:
                parts.append((held, rows, places, one, np.array([held.time])))
            else:
                self.settle(*event.one(places[0]))
        if not parts:
            return
        _, _, chosen, examples, times = zip(*parts, strict=True)
        self.loop.learn_many(joined(examples), np.concatenate(times), rewards[np.concatenate(chosen)])
        for held, rows, places, own, _ in parts:
            if isinstance(held, Pending):
                self._close_one(held, *event.one(places[0]))
                continue
            is_paid = rewards[places] == rewards[places]
            self.ledger.close_rows(held, rows, expired[places] | ~is_paid)
            played, paid = own.arms[is_paid], rewards[places[is_paid]]
            counts, totals = np.bincount(played), np.bincount(played, paid)
            for position in counts.nonzero()[0].tolist():
                self._tally(held.arms[position], counts.item(position), totals.item(position))
            self.timeline.note_rewards(numbers[places[is_paid]], paid)

    def _tally(self, arm: Name | None, rewards: int, total: float) -> None:
        self.tallies[arm][1] += rewards
        self.tallies[arm][2] += total

    def teach(self, history: Taught) -> None:
        """Learn the rows of a warm start, in their order."""
        loop, rewards = self.loop, []
        loop.encoder.kinds.update(history.kinds)
        loop.encoder.notations.update(history.notations)
        if isinstance(past := history.rows, HistoryColumns):
            loop.outliers.expect(past.rewards.tolist())
            loop.teach_many(past.contexts, past.arms, past.played, past.rewards)
            self._note_inputs(past.contexts)
            self.warmed += len(past.rewards)
            return
        for situation, reward, read, _ in past:
            rewards.append(reward)
            if isinstance(situation.arm_features, list):
                loop.scale_arms(situation, read)
        loop.outliers.expect(rewards)
        for situation, reward, read, slot in past:
            loop.teach(situation, 0, reward, read, slot, isinstance(situation.arm_features, list))
        for row in past:  # last, since only the loop is put back if a row is refused
            self._note_input(row.situation)
        self.warmed += len(rewards)

    def predict(self, situation: Situation) -> dict[Name, Prediction]:
        """Each arm's prediction. Under prices, a feature that is not given counts as unread."""
        reading = self.loop.reading_of(self.names_given(situation) if self.loop.problem.is_priced else None)
        found = self.predicted(self.loop.predict(situation, reading))
        arms = range(len(found[0])) if situation.arms is None else situation.arms
        return {
            arm: Prediction(float(mean), float(deviation)) for arm, mean, deviation in zip(arms, *found, strict=True)
        }

    def predicted(self, found: T | None) -> T:
        """What the policy predicted, if it can."""
        if found is None:
            raise InputError(f"The policy {quoted(self.policy_name())} has no model of rewards, so it cannot predict.")
        return found

    def relevance(self) -> dict[Name, float]:
        """Each feature's relevance, the highest first; all 0 where the policy has no view."""
        names, scores = self.loop.encoder.names, self.loop.policy.relevance()
        scores = np.zeros(len(names)) if scores is None else np.asarray(scores)
        return {names[position]: float(scores[position]) for position in np.argsort(-scores, kind="stable").tolist()}

    def _close(self, request: str) -> None:
        del self.requests[request]
        self.orders.pop(request, None)

    def _names(self, features: list[int]) -> list[Name]:
        return [self.loop.encoder.names[feature] for feature in features]

    def _positions(self, names: list[Name]) -> list[int]:
        known = self.loop.encoder.features
        return [known[name] for name in names if name in known]

    def _note_inputs(self, contexts: Contexts) -> None:
        self.usual.note_many(contexts)
        if contexts.are_vectors:
            self.widths[0] = len(contexts.columns)

    def _note_input(self, situation: Situation) -> None:
        self.usual.note(situation)
        if type(situation.context) is dict and situation.arm_features is None:
            return
        context, matrix = spans_of(situation)
        if context is not None:
            self.widths[0] = context[1]
        if matrix is not None:
            self.matrix_offset, self.widths[1] = matrix[0], matrix[1] - matrix[0]


def _given_columns(array: Any) -> Mask:
    """The columns of a vector or matrix that hold a value."""
    if not isinstance(array, np.ndarray):
        return np.ones(array.shape[-1], dtype=bool)
    given: Mask = ~np.isnan(np.atleast_2d(array)).all(axis=0)
    return given
