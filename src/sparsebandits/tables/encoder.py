"""From a round's raw input to the offer that a policy sees."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsebandits.core import limits
from sparsebandits.core.errors import quoted, warn_once
from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.records import Offer, Reading, Situation
from sparsebandits.core.state import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Name, Record, Sparse, Vector
from sparsebandits.numerics.linear import lengthened
from sparsebandits.tables.cells import level_of
from sparsebandits.tables.products import Products
from sparsebandits.tables.records import RecordEncoder

Span = tuple[int, int]
Block = tuple[Matrix | Sparse, Indices]

_UNSET = -1
_MOST_NAMES_TO_COMPARE = 2000
# A named arm's identity is one more level among its features. No user's name can be this long an integer.
_IDENTITY = 2**63


class Encoder(Stateful):
    """Learns names, levels and scales from what is read, and hands on nothing else.

    Contexts and mappings of arm features are encoded; a matrix or sparse input passes as it is. Where a
    context meets arm features, their products join the rows, so that the context can change the winner.
    With `learn` off, nothing changes and whatever is new is ignored.
    """

    def __init__(self, problem: Problem, names: Sequence[Name], standardise: bool) -> None:
        self.problem = problem
        self.standardise = standardise
        self.declared = len(names)
        self.names = list(names)
        self.features = {name: position for position, name in enumerate(names)}
        self.arm_numbers: dict[Name, int] = {}
        self.contexts: RecordEncoder | None = None
        self.sparse_contexts = False
        self.arm_records: RecordEncoder | None = None
        self.products = Products(problem)
        self.plain_columns: Indices = np.zeros(0, dtype=np.intp)
        self.missing_columns: Indices = np.zeros(0, dtype=np.intp)
        self.last_seen: Vector = np.zeros(0)
        self.positions: dict[Span, Indices] = {}
        self.known_columns: dict[Span, Indices] = {}
        problem.features = len(names)

    def meet(self, situation: Situation) -> None:
        """Number the features that are new, sorted by name so that their order never matters."""
        context, arm_features = situation.context, situation.arm_features
        records = arm_features if isinstance(arm_features, list) else []
        for record in [context, *records] if isinstance(context, dict) else records:
            if not record.keys() <= self.features.keys():
                self._add_features(record)
        for span in self._spans(situation):
            if span is not None and span not in self.positions:
                if span[1] > self.declared:
                    self._add_features(range(*span))
                self.positions[span] = self._features_at(span)

    def encode(self, situation: Situation, reading: Reading | None, learn: bool = True) -> Offer:
        """The offer for a situation that `meet` has seen, holding only what `reading` names."""
        read = None
        if reading is not None:
            read = np.zeros(self.problem.features + 1, dtype=bool)
            read[reading.features] = read[NO_FEATURE] = True
        context_span, arm_span = self._spans(situation)
        models = None
        if situation.arm_features is None:
            rows, columns = self._context(situation.context, context_span, read, self.standardise, learn)
            models = self._models(situation.arms or (), learn)
        elif situation.context is None:
            rows, columns = self._arms(situation, arm_span, read, learn)
        else:  # each side is cut down first, since a hashed product could otherwise carry what is unread
            context = self._only_read(*self._context(situation.context, context_span, read, True, learn), read)
            arms = self._only_read(*self._arms(situation, arm_span, read, learn), read)
            rows, columns = self.products.join(*context, *arms, learn)
        rows, columns = self._only_read(rows, columns, read)
        return Offer(rows, columns, self.problem.width, models, reading)

    def positions_of(self, names: Iterable[Name]) -> Indices:
        """The positions of those of these features that are known, rising."""
        return np.array(sorted(self.features[name] for name in names if name in self.features), dtype=np.intp)

    def _only_read(self, rows: Matrix | Sparse, columns: Indices, read: Mask | None) -> Block:
        """A dense copy of the columns that were read: a zero that was read must differ from one that was not."""
        if read is None:
            return rows, columns
        owners = self.problem.owners[:, columns]
        kept = np.flatnonzero(read[owners[0]] & read[owners[1]])
        return rows[:, kept] if isinstance(rows, np.ndarray) else rows[:, kept].toarray(), columns[kept]

    def _context(self, context: Any, span: Span | None, read: Mask | None, scale: bool, learn: bool) -> Block:
        if self.contexts is None:
            if not learn:
                return np.zeros((1, 0)), np.zeros(0, dtype=np.intp)
            self.contexts = RecordEncoder(self.problem, self.features)
        if span is None:
            vector = self.contexts.encode(self._wanted(context or {}, read), read, scale, learn)
            return vector[None], self.contexts.columns
        # Whichever came first, dense or sparse, decides how all vectors are encoded.
        is_dense = isinstance(context, np.ndarray)
        if self.sparse_contexts or not (is_dense or self.contexts.numeric):
            self.sparse_contexts |= learn
            row, columns = self._plain(
                scipy.sparse.csr_array(context[None]) if is_dense else context, span, read, learn
            )
            return _after_a_one(row, columns, self.contexts.columns[0])
        features = self._features_at(span)
        known = features != NO_FEATURE
        values = (context if is_dense else context.toarray()[0])[known]
        vector = self.contexts.encode_vector(self.names, features[known], values, read, scale, learn)
        return vector[None], self.contexts.columns

    def _arms(self, situation: Situation, span: Span | None, read: Mask | None, learn: bool) -> Block:
        """Mappings are always standardised, so that their columns mean the same with a context and without."""
        if span is not None:
            return self._plain(situation.arm_features, span, read, learn)
        assert isinstance(situation.arm_features, list)
        records = [self._wanted(record, read) for record in situation.arm_features]
        if situation.arms is not None:
            named = zip(records, situation.arms, strict=True)
            records = [{**record, _IDENTITY: ascii(arm).encode().hex()} for record, arm in named]
        if self.arm_records is None:
            if not learn:
                return np.zeros((len(records), 0)), np.zeros(0, dtype=np.intp)
            self.arm_records = RecordEncoder(self.problem, self.features)
        if learn:  # first, so that all arms of one offer meet the same scales
            for record in records:
                self.arm_records.encode(record, read, True, learn=True)
        rows = np.array([self.arm_records.encode(record, read, True, learn=False) for record in records])
        return rows, self.arm_records.columns

    def _plain(self, rows: Matrix | Sparse, span: Span, read: Mask | None, learn: bool) -> Block:
        """A matrix as it is, but for missing cells."""
        cells = rows.ravel() if isinstance(rows, np.ndarray) else rows.data
        complete = not math.isnan(np.add.reduce(cells))
        if complete and span in self.known_columns:
            return rows, self.known_columns[span]
        features = self._features_at(span)
        if len(self.plain_columns) <= self.problem.features:
            size = self.problem.features + 1
            self.plain_columns = lengthened(self.plain_columns, size, _UNSET)
            self.missing_columns = lengthened(self.missing_columns, size, _UNSET)
            self.last_seen = lengthened(self.last_seen, size)
        columns = self._columns(self.plain_columns, features, learn)
        if not complete:
            if isinstance(rows, np.ndarray):
                rows, columns = self._filled(rows, columns, features, read, learn)
            else:
                rows = rows.copy()
                np.nan_to_num(rows.data, copy=False)
        if len(columns) and (columns[0] == _UNSET or np.count_nonzero(columns[1:] <= columns[:-1])):
            order = np.argsort(columns)[np.count_nonzero(columns == _UNSET) :]
            return rows[:, order] if isinstance(rows, np.ndarray) else rows[:, order].sorted_indices(), columns[order]
        if complete and learn:
            self.known_columns[span] = columns
        return rows, columns

    def _filled(
        self, rows: Matrix, columns: Indices, features: Indices, read: Mask | None, learn: bool
    ) -> tuple[Matrix, Indices]:
        """Missing cells take the mean of the other arms, and a column marks them."""
        absent = np.isnan(rows)
        wanted = np.ones(len(features), dtype=bool) if read is None else read[features]
        present = len(rows) - absent.sum(axis=0)
        means = np.where(present, np.nansum(rows, axis=0) / np.maximum(present, 1), self.last_seen[features])
        if learn:
            self.last_seen[features[wanted]] = means[wanted]
        marked = wanted & (present < len(rows))
        marks = self._columns(self.missing_columns, features[marked], learn)
        return np.hstack([np.where(absent, means, rows), absent[:, marked]]), np.append(columns, marks)

    def _columns(self, table: Indices, features: Indices, learn: bool) -> Indices:
        columns = table[features]
        if learn and np.count_nonzero(new := columns == _UNSET):
            columns[new] = table[features[new]] = self.problem.add_columns(features[new])
        return columns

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
        if new and 0 < len(self.names) <= _MOST_NAMES_TO_COMPARE:
            known = {level_of(name): name for name in self.names if isinstance(name, str)}
            for name in (name for name in new if isinstance(name, str) and level_of(name) in known):
                warn_once(
                    f"{quoted(name)} is a new feature, apart from {quoted(known[level_of(name)])}. Is that a slip?"
                )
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

    @staticmethod
    def _spans(situation: Situation) -> tuple[Span | None, Span | None]:
        """The positions of a context vector and of a matrix, which counts on from the vector."""
        context = getattr(situation.context, "shape", None)
        matrix = getattr(situation.arm_features, "shape", None)
        first = context[-1] if context else 0
        return (0, first) if context else None, (first, first + matrix[1]) if matrix else None


def _after_a_one(row: Sparse, columns: Indices, constant: np.intp) -> Block:
    """The sparse row with the constant column put in its place, so that each arm has an intercept."""
    place = columns.searchsorted(constant)
    entry = row.indices.searchsorted(place)
    data, indices = np.insert(row.data, entry, 1.0), np.insert(row.indices + (row.indices >= place), entry, place)
    wider = scipy.sparse.csr_array((data, indices, [0, len(data)]), shape=(1, len(columns) + 1))
    return wider, np.insert(columns, place, constant)
