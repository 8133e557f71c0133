"""Bounds on how far callers can make an agent grow. Whatever has a name is kept for good."""

from collections.abc import Sequence
from typing import NamedTuple

from sparsebandits.core import limits
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.records import Situation, records_in, spans_of
from sparsebandits.features.encoder import Encoder

NAME_LENGTH = 256


class Ceilings(NamedTuple):
    """The most `features` beyond the declared ones, and the most `arms` that come by name alone."""

    features: int
    arms: int

    def check(self, encoder: Encoder, situations: Sequence[Situation], batch: Contexts | None = None) -> None:
        """Refuse situations, and a batch's contexts, that would pass either. What brings nothing new always passes."""
        records = [record for situation in situations for record in records_in(situation)]
        for name, column in batch.columns.items() if batch else ():
            records += [{name: cell} for cell in getattr(column, "cells", ()) if isinstance(cell, list)]
        parts = [part.met for part in (encoder.contexts, encoder.arm_records) if part]
        names = set().union(*records).difference(encoder.features)
        for span in {span for situation in situations for span in spans_of(situation)}:
            if span is not None and span not in encoder.positions and span[1] > encoder.declared:
                names.update(position for position in range(*span) if position not in encoder.features)
        # Each position in a list of numbers is a column of its own.
        items = {
            (name, place)
            for record in records
            if list in map(type, record.values())
            for name, cell in record.items()
            if isinstance(cell, list) and str not in map(type, cell)
            for place in range(len(cell))
        }
        if new := len(names) + len(items.difference(*parts) if items else ()):
            held = max(len(encoder.names), *map(len, parts), 0) - encoder.declared
            advice = "Names are kept for good, so send what varies as a value. Or raise --max-features."
            limits.at_most("new feature names", held + new, self.features, advice)
        offered = {arm: situation.arm_features is None for situation in situations for arm in situation.arms or ()}
        arms = [arm for arm in offered.keys() - encoder.arm_numbers.keys() if not encoder.model_of(arm)]
        if alone := sum(map(offered.__getitem__, arms)):
            advice = "Give arms that come and go some features. Or raise --max-arms."
            limits.at_most("arms known by name alone", len(encoder.arm_numbers) + alone, self.arms, advice)
        for name in (*names, *arms):
            limits.at_most("characters in a name", len(str(name)), NAME_LENGTH)
