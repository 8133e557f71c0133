"""How one feature's numbers and dates are written. An agent stores this, so that a value means the same in any call."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Name
from sparsebandits.files.dates import Dates, proven_order
from sparsebandits.files.numerals import Decimal, numeral_in

#: With more values than this a feature measures something, and is no list of codes.
FEW = 10
_FRACTION = re.compile(r"\d[.,]\d")


@dataclass(frozen=True)
class Notation(Stateful):
    """The word beside its numbers, such as "kg"; its decimal mark; and the order of its dates. None is unknown."""

    unit: str | None = None
    decimal: Decimal | None = None
    dates: Dates | None = None

    def settled_by(self, cells: Collection[str], is_date: bool) -> "Notation":
        """The same, with a mark or an order that these cells prove, if it had none."""
        if is_date:
            return self if self.dates else replace(self, dates=proven_order(cells))
        if self.decimal:
            return self
        numerals = [numeral for numeral in map(numeral_in, cells) if numeral and None in numeral[:2]]
        commas = sum(numeral.point is None for numeral in numerals)
        return replace(self, decimal="comma" if 2 * commas > len(numerals) else "point") if numerals else self


UNKNOWN = Notation()


def as_lists(notations: Mapping[Name, Notation]) -> list[list[Any]]:
    """For JSON: each feature's name, and then the parts of its notation."""
    return [[name, *astuple(notation)] for name, notation in notations.items()]


def from_lists(lists: Iterable[Sequence[Any]]) -> dict[Name, Notation]:
    """The notations that `as_lists` was given."""
    return {name: Notation(*parts) for name, *parts in lists}


def is_measure(cells: Collection[str]) -> bool:
    """Whether distinct numerals measure something. A few whole ones may be codes or names, as "lot 7" is."""
    return len(cells) > FEW or any(map(_FRACTION.search, cells))


def notation_of(cells: Collection[str]) -> Notation | None:
    """That of a feature's distinct texts, if nearly all of them are measurements in one unit."""
    numerals = {cell: numeral for cell in cells if (numeral := numeral_in(cell))}
    units = Counter("" if numeral.is_plain() else numeral.unit for numeral in numerals.values())
    unit = min(units, key=lambda unit: (-units[unit], unit), default="")
    if not units or units[unit] < 0.9 * len(cells):
        return None
    is_amount = not unit and any(numeral.unit or "%" in cell for cell, numeral in numerals.items())
    found = Notation(unit or None).settled_by(numerals, False)
    if unit and not found.decimal and all("." in cell for cell in numerals):  # as a table's "2.500 kg" is read
        found = replace(found, decimal="point")
    return found if is_amount or is_measure(numerals) else None
