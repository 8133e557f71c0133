"""From a round's raw input to the offer that a policy sees."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsebandits.core import limits
from sparsebandits.core.cells import level_of
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import quoted, warn_once
from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.records import JOINT_MODEL, Offer, Reading, Situation, records_in, spans_of
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Block, Indices, Mask, Name, Record, Span, Sparse
from sparsebandits.features.arm_names import DENSE_NAMES, ArmNames
from sparsebandits.features.layout import Layout, entries, side_by_side
from sparsebandits.features.masking import Masker
from sparsebandits.features.matrix_encoder import MatrixEncoder
from sparsebandits.features.products import Products
from sparsebandits.features.ranges import Ranges
from sparsebandits.features.record_encoder import RecordEncoder
from sparsebandits.features.standing_offer import StandingOffer
from sparsebandits.features.vocabulary import DENSE_WORDS, SPARSE_WORDS
from sparsebandits.files.notation import Notation

_MOST_NAMES_TO_COMPARE = 2000


class Encoder(Stateful):
    """Learns names, levels and scales from what is read, and hands on nothing else.

    Contexts and mappings of arm features are encoded; a matrix or sparse input passes as it is. Where a
    context meets arm features, their products join the rows, so that the context can change the winner.
    With `learn` off, nothing changes and whatever is new is ignored.
    """

    def __init__(self, problem: Problem, names: Sequence[Name], standardise: bool, is_sparse: bool = False) -> None:
        self.problem = problem
        self.standardise = standardise
        self.declared = len(names)
        self.names = list(names)
        self.features = {name: position for position, name in enumerate(names)}
        self.positions: dict[Span, Indices] = {}
        #: The kinds that a user has given, which overrule the guess.
        self.kinds: dict[Name, str] = {}
        #: How each feature's numbers or dates are written, where its values have shown that.
        self.notations: dict[Name, Notation] = {}
        #: How many words of a feature may have a column.
        self.words = SPARSE_WORDS if is_sparse else DENSE_WORDS
        self.arm_numbers: dict[Name, int] = {}
        self.contexts: RecordEncoder | None = None
        self.sparse_contexts = False
        self.arm_records: RecordEncoder | None = None
        self.matrices = MatrixEncoder(problem, Ranges(self.names))
        self.products = Products(problem)
        self.arm_names = ArmNames(problem, limits.ARMS if is_sparse else DENSE_NAMES)
        self.standing: StandingOffer | None = None
        problem.features = len(names)

    def declare(self, names: Sequence[Name]) -> None:
        """Take these for the agent's features. They begin with those that it has met."""
        for name in names[len(self.names) :]:
            self._add_features([name])
        self.declared = len(names)

    def meet(self, situation: Situation) -> None:
        """Number the features that are new, sorted by name so that their order never matters."""
        records = records_in(situation)
        for record in records if len(records) == 1 or not self.features.keys() >= set().union(*records) else ():
            if not record.keys() <= self.features.keys():
                self._add_features(record)
        for span in spans_of(situation):
            if span is not None and span not in self.positions:
                if span[1] > self.declared:
                    self._add_features(range(*span))
                self.positions[span] = self._features_at(span)

    def encode(self, situation: Situation, reading: Reading | None, learn: bool = True, scaled: bool = False) -> Offer:
        """The offer for a situation, holding only what `reading` names. To `learn`, it must have been met.

        With `scaled`, `scale_arms` has seen it already.
        """
        context_span, span = spans_of(situation)
        arms, features, names = situation.arms, situation.arm_features, self.arm_names
        if arms is not None and (features is not None or names.features):
            features, span = names.completed(arms, features, span, reading is not None, learn)
        if features is None:
            return self.shared_offer(situation.context, context_span, self._models(arms or (), learn), reading, learn)

        # Each side is cut down first, since a hashed product could otherwise carry what is unread.
        context, read = None, self._mask(reading)
        if situation.context is not None:
            context = self._only_read(self._context(situation.context, context_span, read, True, learn), read)
        standing = self._standing(arms, features, read is None and not scaled) if learn else None
        if standing is not None and standing.block is not None:
            block, layouts = standing.block, standing.layouts()
        elif span is None:
            assert isinstance(features, list)
            block, layouts = self._arm_records(features, read, learn and not scaled), {}
            if standing is not None:
                standing.note(block)
        else:
            block, layouts = self.matrices.encode(features, span, self._features_at(span), read, learn), {}

        def sides() -> list[tuple[Block, Products]]:
            found = [(self._only_read(block, read), self.products)]
            if arms is not None:
                found.append((names.encode(arms, read is not None, learn), names.products))
            return found

        if context is None:
            rows, columns = functools.reduce(side_by_side, (side for side, _ in sides()))
            return Offer(rows, columns, self.problem.width, None, reading)
        values, _, held = entries(*context)
        layout = layouts.get(held.tobytes())
        if layout is None or layout.shape[1] != self.problem.width:
            layout = layouts[held.tobytes()] = Layout(context, sides(), learn, names.capacity > DENSE_NAMES)
        rows, columns = self._only_read(layout.filled(values), read)
        return Offer(rows, columns, self.problem.width, None, reading)

    def shared_offer(
        self, context: Any, span: Span | None, models: Indices, reading: Reading | None, learn: bool
    ) -> Offer:
        """The offer of these arms' own models, which share the context."""
        read = None if reading is None else self._mask(reading)
        block = self._context(context, span, read, self.standardise, learn)
        rows, columns = block if read is None else self._only_read(block, read)
        return Offer(rows, columns, self.problem.width, models, reading)

    def shares_context(self, arms: Sequence[Name]) -> bool:
        """Whether these arms, offered by name alone, each have a model of their own on a dense context."""
        return not self.sparse_contexts and self.arm_names.features.keys().isdisjoint(arms)

    def encode_many(self, contexts: Contexts, arms: Sequence[Name], learn: bool) -> Offer:
        """The offer of such arms in many rounds, in which all was read. It meets whatever is new."""
        columns, models, count = contexts.columns, self._models(arms, learn), len(contexts)
        if learn:
            self.meet(Situation(contexts[0]))
            self.contexts = self.contexts or self._new_records()
        if self.contexts is None:
            return Offer(np.zeros((count, 0)), np.zeros(0, dtype=np.intp), self.problem.width, models, rounds=count)
        if contexts.are_vectors:
            features = zip(self._features_at((0, len(columns))).tolist(), columns.values(), strict=True)
            columns = {self.names[feature]: column for feature, column in features if feature != NO_FEATURE}
        rows = self.contexts.encode_columns(columns, count, self.standardise, learn)
        return Offer(rows, self.contexts.columns, self.problem.width, models, rounds=count)

    def scale_arms(self, situation: Situation, reading: Reading | None) -> None:
        """Learn just the levels and scales of the arms' features, from a situation that has been met."""
        if isinstance(situation.arm_features, list):
            self._arm_records(situation.arm_features, self._mask(reading), learn=True)

    def most_added(self, situation: Situation) -> int:
        """A bound on the columns that a situation can add: two for each number, and one for each level or word."""
        cells = [cell for record in records_in(situation) for cell in record.values()]
        values = sum(len(cell) + 1 if isinstance(cell, str | list) else 1 for cell in cells) + 8 * len(self.kinds)
        values += sum(span[1] - span[0] for span in spans_of(situation) if span)
        numbers = sum(len(records.met) for records in (self.contexts, self.arm_records) if records)
        most = 3 * values + 2 * len(self.names) + numbers + 2
        if situation.arm_features is not None or self.arm_names.features:
            most += len(situation.arms or ()) + self.products.room() + self.arm_names.room()
        return most

    def model_of(self, arm: Name) -> int | None:
        """The model that learns from this arm when it is offered by name alone; None if it is new."""
        return JOINT_MODEL if arm in self.arm_names.features else self.arm_numbers.get(arm)

    def known_arms(self) -> list[Name]:
        """The named arms that have been offered."""
        return list(dict.fromkeys((*self.arm_numbers, *self.arm_names.places, *self.arm_names.features)))

    def has_guessed(self, name: Name) -> bool:
        """Whether this feature has had values, and so a kind, without being given one."""
        return name not in self.kinds and any(r.has_met(name) for r in (self.contexts, self.arm_records) if r)

    def is_category(self, name: Name) -> bool:
        """Whether it has met this feature of the context only as levels."""
        return bool(self.contexts and name in self.contexts.levels and name not in self.contexts.numeric)

    def has_passed_outlier(self) -> bool:
        """Whether a policy has been shown a value that was too early to be judged, and has proved to be an outlier."""
        parts = (self.contexts, self.arm_records, self.matrices)
        return any(part.ranges.has_narrowed() for part in parts if part)

    def maskers(self, may_teach: bool = True) -> tuple[Masker, Masker]:
        """What masks a context, and what masks the features of arms."""
        return Masker(self.kinds, self.notations, self.contexts, may_teach), Masker(
            self.kinds, self.notations, self.arm_records, may_teach
        )

    def positions_of(self, names: Iterable[Name]) -> Indices:
        """The positions of those of these features that are known, rising."""
        return np.array(sorted(self.features[name] for name in names if name in self.features), dtype=np.intp)

    def _mask(self, reading: Reading | None) -> Mask | None:
        if reading is None:
            return None
        read = np.zeros(self.problem.features + 1, dtype=bool)
        read[reading.features] = read[NO_FEATURE] = True
        return read

    def _only_read(self, block: Block, read: Mask | None) -> Block:
        """A dense copy of the columns that were read: a zero that was read must differ from one that was not."""
        if read is None:
            return block
        rows, columns = block
        first, second = read.take(self.problem.owners.take(columns, axis=1))
        kept = (first & second).nonzero()[0]
        return rows[:, kept] if isinstance(rows, np.ndarray) else rows[:, kept].toarray(), columns[kept]

    def _context(self, context: Any, span: Span | None, read: Mask | None, scale: bool, learn: bool) -> Block:
        if self.contexts is None:
            if not learn:
                return np.zeros((1, 0)), np.zeros(0, dtype=np.intp)
            self.contexts = self._new_records()
        if span is None:
            record = self._wanted(context, read) if context and read is not None else context or {}
            return self.contexts.encode([record], read, scale, learn), self.contexts.columns
        # Whichever came first, dense or sparse, decides how all vectors are encoded.
        is_dense, features = isinstance(context, np.ndarray), self._features_at(span)
        if self.sparse_contexts or not (is_dense or self.contexts.numeric):
            self.sparse_contexts |= learn
            row = scipy.sparse.csr_array(context[None]) if is_dense else context
            row, columns = self.matrices.encode(row, span, features, read, learn)
            return _after_a_one(row, columns, self.contexts.columns[0])
        known = features != NO_FEATURE
        values = (context if is_dense else context.toarray()[0])[known]
        row = self.contexts.encode_vector(self.names, features[known], values, read, scale, learn)
        return row, self.contexts.columns

    def _standing(self, arms: Sequence[Name] | None, features: Any, may_stand: bool) -> StandingOffer | None:
        """Any other offer ends the last one's standing, since it may have moved the scales."""
        if not (may_stand and isinstance(features, list)):
            self.standing = None
        elif self.standing is None or not self.standing.is_same(arms, features, self.maskers()[1]):
            self.standing = StandingOffer(arms, features)
        return self.standing

    def _arm_records(self, given: list[Record], read: Mask | None, learn: bool) -> Block:
        """Mappings are always standardised, so that their columns mean the same with a context and without."""
        records = given if read is None else [self._wanted(record, read) for record in given]
        if self.arm_records is None:
            if not learn:
                return np.zeros((len(records), 0)), np.zeros(0, dtype=np.intp)
            self.arm_records = self._new_records()
        return self.arm_records.encode(records, read, True, learn), self.arm_records.columns

    def _new_records(self) -> RecordEncoder:
        return RecordEncoder(self.problem, self.features, self.kinds, self.notations, self.words, Ranges(self.names))

    def _models(self, arms: Sequence[Name], learn: bool) -> Indices:
        numbers = self.arm_numbers
        if learn:
            return np.array([numbers.setdefault(arm, len(numbers)) for arm in arms], dtype=np.intp)
        return np.array([numbers.get(arm, len(numbers)) for arm in arms], dtype=np.intp)

    def _wanted(self, record: Record, read: Mask | None) -> Record:
        if read is None:
            return record
        return {name: cell for name, cell in record.items() if name in self.features and read[self.features[name]]}

    def _add_features(self, names: Iterable[Name]) -> None:
        new = sorted((name for name in names if name not in self.features), key=lambda n: (type(n) is str, n))
        limits.at_most("features", len(self.names) + len(new), limits.FEATURES)
        if new and len(self.names) <= _MOST_NAMES_TO_COMPARE:
            known = {level_of(str(name)): name for name in self.names}
            for name in new[:_MOST_NAMES_TO_COMPARE]:
                if (near := known.setdefault(level_of(str(name)), name)) != name:
                    both = [quoted(one) if isinstance(one, str) else one for one in (name, near)]
                    warn_once(f"{both[0]} is a new feature, apart from {both[1]}. Is that a slip?")
        self.features.update((name, len(self.names) + offset) for offset, name in enumerate(new))
        self.names += new
        self.problem.features = len(self.names)

    def _features_at(self, span: Span) -> Indices:
        """The features behind a run of positions: the declared ones in order, else those named 0, 1, …"""
        if span in self.positions:
            return self.positions[span]
        if span[1] <= self.declared:
            return np.arange(*span)
        return np.array([self.features.get(name, NO_FEATURE) for name in range(*span)], dtype=np.intp)


def _after_a_one(row: Sparse, columns: Indices, constant: np.intp) -> Block:
    """The sparse row with the constant column put in its place, so that each arm has an intercept."""
    place = columns.searchsorted(constant)
    entry = row.indices.searchsorted(place)
    data, indices = np.insert(row.data, entry, 1.0), np.insert(row.indices + (row.indices >= place), entry, place)
    wider = scipy.sparse.csr_array((data, indices, [0, len(data)]), shape=(1, len(columns) + 1))
    return wider, np.insert(columns, place, constant)
