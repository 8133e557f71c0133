"""How far each feature moves a prediction: what the prediction loses when that feature takes its usual values."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from sparsebandits.agent.state import AgentState
from sparsebandits.core.records import Situation, spans_of
from sparsebandits.core.types import Cell, Name, Vector

MOST_FEATURES = 256
# Each costs a prediction. With this many, a curve's mean is close, and a line's is exact.
_STAND_INS = 8
_UNREAD = object()


class Explainer:
    """It asks only for predictions, of raw values, so it serves any policy and any shape of effect."""

    def __init__(self, state: AgentState, situation: Situation) -> None:
        self.arms = list(state.predict(situation))
        self.is_priced, self.kinds = state.loop.problem.is_priced, state.loop.encoder.kinds
        self.positions = {name: position for position, name in enumerate(state.settings.features or ())}
        names = state.loop.encoder.arm_names
        if situation.arms is not None and situation.arm_features is None:
            remembered = names.completed(situation.arms, None, None, self.is_priced, learn=False)[0]
            situation = dataclasses.replace(situation, arm_features=remembered)
        self.situation, self.sample = situation, state.usual.situations()
        given = dict.fromkeys(state.names_given(situation))
        wanted = (name for name in state.relevance() if name in given or not self.is_priced)
        # A feature that it has never met moves nothing.
        self.features = [*itertools.islice(wanted, MOST_FEATURES)]
        self.features += [name for name in given if name not in state.loop.encoder.features]
        self.features, self.given = self.features[:MOST_FEATURES], given

    def effects(self, state: AgentState, name: Name) -> Vector | None:
        """The feature's effect on each arm; None if it is neither given nor usually there."""
        found = None
        for side in ("context", "arm_features"):
            usual = [cell for row in self.sample for cell in self._cells(row, side, name) if cell is not _UNREAD]
            own = [cell for cell in self._cells(self.situation, side, name) if cell is not _UNREAD]
            if not own or all(cell is None for cell in usual + own):
                continue
            if side == "arm_features" and len(usual) < len(own):
                usual += own
            found = _means(state, self.situation) + (0 if found is None else found)
            for cell, share in _stand_ins(usual or [None], self.kinds.get(name) == "category"):
                found -= share * _means(state, self._with(side, name, cell))
        return np.zeros(len(self.arms)) if found is None and name in self.given else found

    def _column(self, situation: Situation, side: str, name: Name) -> int | None:
        """Where the feature is in a vector or a matrix."""
        span = spans_of(situation)[side != "context"]
        position = self.positions.get(name) if self.positions else name
        return position - span[0] if span and isinstance(position, int) and span[0] <= position < span[1] else None

    def _cells(self, situation: Situation, side: str, name: Name) -> list[Any]:
        """The feature's values in the context, or in each arm. What is absent is unread under prices, else missing."""
        part, absent = getattr(situation, side), _UNREAD if self.is_priced else None
        if not hasattr(part, "shape"):
            records = [part or {}] if side == "context" else part or []
            return [record.get(name, absent) for record in records]
        if (column := self._column(situation, side, name)) is None:
            return []
        cells = np.atleast_2d(part)[:, column] if isinstance(part, np.ndarray) else part[:, [column]].toarray().ravel()
        return [cell if cell == cell else absent for cell in cells.tolist()]

    def _with(self, side: str, name: Name, cell: Cell) -> Situation:
        part: Any = getattr(self.situation, side)
        if isinstance(part, list):
            part = [record | {name: cell} for record in part]
        elif not hasattr(part, "shape"):
            part = (part or {}) | {name: cell}
        else:
            column = self._column(self.situation, side, name)
            part = part.copy() if isinstance(part, np.ndarray) else part.tolil()
            part[(..., column) if isinstance(part, np.ndarray) else (slice(None), column)] = (
                cell if isinstance(cell, int | float) else np.nan
            )
            part = part if isinstance(part, np.ndarray) else scipy.sparse.csr_array(part)
        return dataclasses.replace(self.situation, **{side: part})


def _means(state: AgentState, situation: Situation) -> Vector:
    return np.array([prediction.mean for prediction in state.predict(situation).values()])


def _stand_ins(cells: list[Any], is_category: bool) -> Iterator[tuple[Cell, float]]:
    """A few values with their shares: the common ones, the means of runs of the other numbers, and some of the rest."""
    spelled = {repr(cell): cell for cell in cells}
    counts = Counter(map(repr, cells))
    common = {key for key, count in counts.most_common(2 * _STAND_INS) if count > 1 or len(counts) <= 2 * _STAND_INS}
    yield from ((spelled[key], counts[key] / len(cells)) for key in counts if key in common)
    rest = [cell for cell in cells if repr(cell) not in common]
    numbers = sorted(cell for cell in rest if isinstance(cell, int | float) and not is_category)
    others = [cell for cell in rest if is_category or not isinstance(cell, int | float)]
    for group, is_numeric in ((numbers, True), (others, False)):
        for run in np.array_split(np.arange(len(group)), _STAND_INS):
            if len(run):
                own = group[run[0] : run[-1] + 1]
                yield sum(own) / len(own) if is_numeric else own[0], len(own) / len(cells)
