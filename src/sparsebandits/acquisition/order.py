"""The features of one live decision, by name, as they are ordered and their values come in."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsebandits.core.records import Situation
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Cell, Name


@dataclass(eq=False)
class Order(Stateful):
    """What was in hand (`held`), what has been `bought` since, and what is `asked` for now. It is never changed.

    `arms` and `arm_features` are None until they are given. With a `ticket` there may be further steps, and
    `earlier` has the ids of the requests that have been answered.
    """

    context: dict[Name, Cell]
    arms: list[Name] | None
    arm_features: Any
    held: list[Name]
    ticket: int | None = None
    bought: list[Name] = field(default_factory=list)
    asked: list[Name] = field(default_factory=list)
    earlier: list[str] = field(default_factory=list)

    def situation(self, default: list[Name] | None) -> Situation:
        """The values so far, with the default arms unless others were given."""
        is_given = self.arms is not None or self.arm_features is not None
        return Situation(self.context or None, self.arms if is_given else default, self.arm_features)

    def answered(self, values: Mapping[Name, Cell], arms: Any = None, arm_features: Any = None) -> "Order":
        """With what was asked for now bought. Arms that are given again keep the features that they had."""
        if arms is None and arm_features is None:
            arms, arm_features = self.arms, self.arm_features
        else:
            arm_features = self._merged(arms, arm_features)
        context, bought = self.context | dict(values), self.bought + self.asked
        return dataclasses.replace(self, context=context, arms=arms, arm_features=arm_features, bought=bought, asked=[])

    def _merged(self, arms: list[Name] | None, new: Any) -> Any:
        old = self.arm_features
        if isinstance(old, np.ndarray) and arms is not None and self.arms is not None:
            rows = dict(zip(self.arms, old, strict=True))
            old = np.array([rows.get(arm, np.full(old.shape[1], np.nan)) for arm in arms])
        elif isinstance(old, list) and arms is not None and self.arms is not None:
            records = dict(zip(self.arms, old, strict=True))
            old = [records.get(arm, {}) for arm in arms]
        elif arms != self.arms:
            return new
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return [{**first, **second} for first, second in zip(old, new, strict=True)]
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.shape == new.shape:
            return np.where(np.isnan(new), old, new)
        return old if new is None else new
