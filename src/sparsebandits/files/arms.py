"""A column of a table, as arms that keep their identity."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsebandits.core.cells import MISSING, keeping_apart, level_of, merged_notice
from sparsebandits.core.errors import listed, notices, quoted
from sparsebandits.core.types import Indices, Name
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.numerals import numeral_in

NO_ARM = -1

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0+)?")


def read_arms(
    parser: ColumnParser, column: str, declared: Sequence[Name] = (), required: bool = False
) -> tuple[list[Name], Indices]:
    """The arms of a column in order of name, and the position among them of each row's, or NO_ARM.

    A cell that spells a `declared` arm is that arm. Other text from a program, or of the kind category, is
    an arm exactly as it is. What is left, as in a text file, may be taken for another spelling, with a notice.
    """
    table = parser.table
    cells = table.cells(column)
    distinct = [cell for cell in dict.fromkeys(cells) if cell not in (None, "") and cell == cell]
    # Readers of tables make floats of whole numbers where a column has gaps.
    whole = all(cell.is_integer() and abs(cell) < 2**53 for cell in distinct if isinstance(cell, float))
    labels = {cell: _label(int(cell) if whole and isinstance(cell, float) else cell) for cell in distinct}
    exact, missing = set(declared), MISSING - {"-", "--", "–"} if "+" in labels else MISSING
    spelled = {str(arm): arm for arm in exact.difference(labels.values())}
    arms: dict[Any, Name] = {}
    loose: dict[Any, Name] = {}
    for cell, label in labels.items():
        if label in exact or str(label) in spelled:
            arms[cell] = label if label in exact else spelled[str(label)]
        elif column in parser.categories or (table.separator is None and isinstance(cell, str)):
            arms[cell] = label
        elif level_of(str(label)) not in missing:
            loose[cell] = label
    arms |= _respelled(parser, column, loose, declared)

    names = _in_order(set(arms.values()))
    places = {arm: place for place, arm in enumerate(names)}
    played = np.array([places[arms[cell]] if cell in arms else NO_ARM for cell in cells], dtype=np.intp)
    if required and (played == NO_ARM).any():
        advice = f" If that is an arm's name, {keeping_apart(column)}." if cells[played.argmin()] in labels else ""
        advice = advice or " If this is a row of totals, units or notes, delete it."
        raise table.fault(column, played == NO_ARM, f"Every row needs the arm that was played.{advice}")
    if unused := [cell for cell in labels if cell not in arms]:
        notices.warning(f"In {quoted(column)}, took {listed(unused)} for missing. If not, {keeping_apart(column)}.")
    return names, played


def _label(cell: Any) -> Name:
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell if isinstance(cell, int) and abs(cell) < 2**63 else str(cell)


def _respelled(parser: ColumnParser, column: str, labels: dict[Any, Name], declared: Sequence[Name]) -> dict[Any, Name]:
    """Each label as the declared arm that it resembles, or else as the first label that it does."""
    if not labels:
        return {}
    keys = {name: _key(parser, name) for name in (*labels.values(), *declared)}
    alike: dict[Any, list[Name]] = {}
    for arm in declared:
        alike.setdefault(keys[arm], []).append(arm)
    firsts = {keys[label]: label for label in reversed(labels.values()) if keys[label] not in alike}
    whole = {key: _INTEGER.fullmatch(str(label)) for key, label in firsts.items()}
    if all(match and abs(int(match[1])) < 2**63 for match in whole.values()):
        firsts = {key: int(match[1]) for key, match in whole.items() if match}
    alike |= {key: [first] for key, first in firsts.items()}

    for cell, label in labels.items():
        if len(options := alike[keys[label]]) > 1:
            rows = np.array([other == cell for other in parser.table.cells(column)])
            cause = (
                f"That could be any of the arms {listed(options)}. Spell it as one of them, or {keeping_apart(column)}."
            )
            raise parser.table.fault(column, rows, cause)
    arms = {cell: alike[keys[label]][0] for cell, label in labels.items()}
    if taken := [(labels[cell], arm) for cell, arm in arms.items() if str(arm) != str(labels[cell])]:
        notices.warning(merged_notice({column: taken}))
    return arms


def _key(parser: ColumnParser, name: Name) -> Any:
    """What names that differ only by case, spacing or the form of a number have in common."""
    numeral = numeral_in(str(name))
    if numeral and numeral.is_plain() and not (numeral.is_open() and parser.decimal is None):
        value = numeral.value(None if numeral.point == numeral.comma else parser.decimal)
        if value is not None and abs(value) < 2**53:
            return value
    return level_of(str(name))


def _in_order(arms: set[Name]) -> list[Name]:
    if all(_INTEGER.fullmatch(str(arm)) for arm in arms):
        return sorted(arms, key=lambda arm: (int(str(arm).partition(".")[0]), repr(arm)))
    return sorted(arms, key=lambda arm: (str(arm).casefold(), repr(arm)))
