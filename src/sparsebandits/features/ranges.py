"""Keeping one outlying number from spoiling what is learned of a feature."""

from collections.abc import Sequence

import numpy as np

from sparsebandits.core.errors import quoted, warn_once
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Name, Vector
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.standardising import NARROWED, RANGE_FIELDS, clipped

_NONE: Matrix = np.zeros((0, 0))


class Ranges(Stateful):
    """The range of each of some columns. `names` is the encoder's own list of the features."""

    def __init__(self, names: Sequence[Name]) -> None:
        self.names = names
        self.table: Matrix = np.zeros((0, RANGE_FIELDS))

    def has_narrowed(self) -> bool:
        """Whether a value that was passed on has since been found to be an outlier."""
        return bool(self.table[:, NARROWED].any())

    def clipped(
        self, values: Vector, places: Indices, features: Indices, learn: bool, moments: Matrix = _NONE
    ) -> Vector:
        """The values, or a copy with the outliers clipped. `places` repeats if it is the shorter."""
        table = lengthened(self.table, len(features))
        if learn:
            self.table = table
        found, alarming = clipped(values if values.flags.writeable else values.copy(), places, table, moments, learn)
        if alarming >= 0 and learn:
            if len(values) > len(features):  # an early one is known for an outlier only by the rows after it
                found = clipped(found, places, table, moments, False)[0]
            warn_once(
                f"{quoted(self.names[features[alarming]])} has had a value far outside all its others. "
                "It counts as just past their edge, unless other such values follow."
            )
        return found
