"""What keeps a named arm itself when one joint model scores all the arms."""

import contextlib
import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsebandits.core import limits
from sparsebandits.core.errors import warn_once
from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Block, Indices, Name, Span
from sparsebandits.features.products import Products

#: How many names get a column of their own where rows are dense.
DENSE_NAMES = 1024
_SHARED_COLUMNS, _COLUMNS_A_NAME = 256, 3
_MOST_PRODUCTS = 1024
_SPARSE_FROM = 256


class ArmNames(Stateful):
    """A column for each of the first `capacity` names. Each later one marks three of 256 that they share.

    An arm that comes by name alone has the features that it last had.
    """

    def __init__(self, problem: Problem, capacity: int) -> None:
        self.problem = problem
        self.capacity = capacity
        self.places: dict[Name, int] = {}
        self.columns: Indices = np.zeros(0, dtype=np.intp)
        # Apart from the features' products, which a large catalogue would otherwise crowd out.
        self.products = Products(problem, _MOST_PRODUCTS)
        #: The last record or vector of each arm of the joint model. A value is replaced, never changed.
        self.features: OrderedDict[Name, Any] = OrderedDict()
        self.span: Span | None = None

    def room(self) -> int:
        """How many columns it may add, beyond one for each new name."""
        return self.products.room() + _SHARED_COLUMNS * (len(self.columns) <= self.capacity)

    def encode(self, arms: Sequence[Name], dense: bool, learn: bool) -> Block:
        """One row for each arm, which marks its name. Sparse, if the policy allows, once there are many names."""
        places: Any = list(map(self.places.get, arms))
        rows: Any = np.arange(len(arms))
        if None in places:
            if learn:
                self._add([arm for arm in arms if arm not in self.places])
            marked = [(self.places[arm],) if arm in self.places else self._shared_places(arm) for arm in arms]
            rows, places = rows.repeat(list(map(len, marked))), [place for own in marked for place in own]
        shape = len(arms), len(self.columns)
        if not dense and self.capacity > DENSE_NAMES and len(self.columns) > _SPARSE_FROM:
            return scipy.sparse.csr_array((np.ones(len(rows)), (rows, places)), shape=shape), self.columns
        marks = np.zeros(shape)
        marks[rows, places] = 1.0
        return marks, self.columns

    def completed(
        self, arms: Sequence[Name], given: Any, span: Span | None, partial: bool, learn: bool
    ) -> tuple[Any, Span | None]:
        """The arms' features and their span: as given, or as remembered if any of these arms has had some."""
        if given is not None:
            if learn:
                self._remember(arms, given, partial)
                self.span = span or self.span
            return given, span
        if self.features.keys().isdisjoint(arms):
            return None, None
        known = [self.features.get(arm, {}) for arm in arms]
        if learn:  # the others are the joint model's from now on
            self.features.update(zip(arms, known, strict=True))
        records = [features if isinstance(features, dict) else {} for features in known]
        if self.span is None or any(records):
            return records, None
        missing = np.full(self.span[1] - self.span[0], np.nan)
        return np.array([row if np.shape(row) == missing.shape else missing for row in known]), self.span

    def _remember(self, arms: Sequence[Name], given: Any, partial: bool) -> None:
        """Where only some features were read, the rest stay as they were last read."""
        with contextlib.suppress(ValueError):  # a vector does not compare with a record
            if isinstance(given, list) and list(map(self.features.get, arms)) == given:
                return
        for arm, features in zip(arms, given, strict=True):
            before = self.features.pop(arm, None)
            if isinstance(features, dict):
                features = before | features if partial and isinstance(before, dict) else dict(features)
            elif partial and np.shape(before) == features.shape:
                features = np.where(np.isnan(features), before, features)
            else:
                features = features.copy()
            self.features[arm] = features
        while len(self.features) > limits.ARMS:
            self.features.popitem(last=False)

    def _add(self, new: list[Name]) -> None:
        own = new[: self.capacity - len(self.places)]
        self.places.update(zip(own, range(len(self.places), self.capacity), strict=False))
        count = len(own)
        if count < len(new) and len(self.columns) <= self.capacity:
            count += _SHARED_COLUMNS
            warn_once(
                f"This policy has a column for {self.capacity:,} named arms with features. Later names share "
                "columns: they are still told apart, but what is learned of one bears a little on others."
            )
        if count:
            self.columns = np.append(self.columns, self.problem.add_columns(np.full(count, NO_FEATURE)))

    def _shared_places(self, arm: Name) -> tuple[int, ...]:
        if len(self.columns) <= self.capacity:
            return ()
        digest = hashlib.blake2b(ascii(arm).encode(), digest_size=16).digest()  # each byte names a shared column
        return tuple(self.capacity + byte for byte in dict.fromkeys(digest))[:_COLUMNS_A_NAME]
