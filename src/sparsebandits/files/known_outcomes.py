"""A table that says what every arm would have earned: in a column for each, or by the true label and a loss."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.cells import clean_name
from sparsebandits.core.errors import InputError, listed, notices, quoted, unknown
from sparsebandits.core.types import Indices, Matrix, Name
from sparsebandits.files.arms import NO_ARM, read_arms
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import Table, read_table

_MOST_NUMERIC_LABELS = 100
_MOST_LABELS = 1000

#: For each arm, its loss where each label is the truth.
Loss = dict[Name, dict[Name, float]]


class Outcomes(NamedTuple):
    """Rows × arms of rewards, with NaN where one is unknown; the columns that gave them; and each row's label.

    A label is given by its place among the `truths`.
    """

    arms: list[Name]
    rewards: Matrix
    columns: list[str]
    labels: Indices | None = None
    truths: Sequence[Name] = ()


class Truth(NamedTuple):
    """A caller's arguments, of which either `label` or `rewards` says where the outcomes are."""

    label: Name | None = None
    rewards: Any = None
    loss: Any = None
    bins: Sequence[float] | None = None

    def checked(self) -> "Truth | None":
        """None if it says nothing. Arguments that do not go together are refused."""
        if self.label is not None and self.rewards is not None:
            raise InputError("Give `label` or `rewards`, not both.")
        if self.label is not None:
            clean_name(self.label, "the `label` column")
        if getattr(self.rewards, "ndim", 1) > 1:
            raise InputError("`rewards` names columns of the table. Put the rewards there, and give their names.")
        if self.label is None and (self.loss is not None or self.bins):
            raise InputError(f"`{'bins' if self.bins else 'loss'}` needs `label`: the column that holds the truth.")
        return None if self.label is None and self.rewards is None else self

    def names(self) -> list[Any]:
        """The columns that it names, which help to find a file's header."""
        given = self.rewards.values() if isinstance(self.rewards, Mapping) else _several(self.rewards)
        return [*given] if self.label is None else [self.label]

    def read(self, parser: ColumnParser, declared: Sequence[Name] = ()) -> Outcomes:
        """A name that spells one of the `declared` arms is that arm. With no loss, the right label earns 1."""
        table = parser.table
        if self.label is None:
            columns = _columns_by_arm(table, self.rewards, declared)
            rewards = [
                parser.numbers(own, "A reward must be a number, or blank.").to_numpy() for own in columns.values()
            ]
            return Outcomes([*columns], np.column_stack(rewards), [*dict.fromkeys(columns.values())])
        column, loss = table.find(self.label), None if self.loss is None else read_loss(self.loss, parser.given_mark)
        known = declared if loss is None else [*next(iter(loss.values()))]
        names, labels = _binned(parser, column, self.bins) if self.bins else read_arms(parser, column, known)
        if not self.bins and loss is None:
            counts = np.bincount(labels[labels != NO_ARM], minlength=len(names))
            _check_classes(f"{table.source}: {quoted(column)}", names, counts)
        if loss is None:
            arms = [*names, *(arm for arm in declared if arm not in names)]
            payoffs = np.eye(len(names), len(arms))
        else:
            for name in (name for name in names if name not in known):
                advice = " Its rows must be the arms, and its columns the labels." * (str(name) in map(str, loss))
                raise InputError(
                    f"The loss has no column for the label {quoted(name)}. It has {listed(known)}.{advice}"
                )
            arms = [_as_declared(arm, declared) for arm in loss]
            payoffs = 0.0 - np.array([[row[name] for row in loss.values()] for name in names]).reshape(-1, len(loss))
        limits.check_table(len(labels), len(arms))
        return Outcomes(arms, np.vstack([payoffs, np.full(len(arms), np.nan)])[labels], [column], labels, names)


def read_loss(source: Any, decimal: Decimal | None) -> Loss:
    """From a mapping of mappings; or a table whose first column, or whose index, names the arms."""
    if isinstance(source, Mapping) and source and all(isinstance(row, Mapping) for row in source.values()):
        labels = [clean_name(label, "a label") for label in dict.fromkeys(n for row in source.values() for n in row)]
        arms = [clean_name(arm, "an arm") for arm in source]
        table = read_table({str(label): [row.get(label) for row in source.values()] for label in labels})
    else:
        has_index = hasattr(source, "reset_index") and source.select_dtypes("number").shape == source.shape
        table = read_table(source.reset_index() if has_index else source)
        first, labels = table.frame.columns[0], [*table.frame.columns[1:]]
        names, places = read_arms(ColumnParser(table), first, required=True)
        if (is_repeated := ~pl.Series(places).is_first_distinct()).any():
            raise table.fault(first, is_repeated, "The loss has one row for each arm.")
        arms, table = [names[place] for place in places], table.without([first])
    if len(arms) < 2 or not labels:
        raise InputError("The loss needs a row for each of two arms or more, and a column for each label.")
    table = replace(table, source="The loss") if table.source == "the table" else table
    parser = ColumnParser(table, decimal)
    columns = [parser.numbers(name, "A loss must be a number.") for name in table.frame.columns]
    for column in (column for column in columns if column.has_nulls()):
        raise table.fault(column.name, column.is_null(), "The loss needs a number for each arm and label.")
    return {arm: {label: own[row] for label, own in zip(labels, columns, strict=True)} for row, arm in enumerate(arms)}


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)


def _columns_by_arm(table: Table, given: Any, declared: Sequence[Name]) -> dict[Name, str]:
    """In a pattern such as "reward:*", what stands for the star names the arm."""
    columns: list[tuple[Name, str]] = []
    if isinstance(given, Mapping):
        columns = [(clean_name(arm, "an arm"), table.find(column)) for arm, column in given.items()]
    for name in () if isinstance(given, Mapping) else _several(given):
        if not isinstance(name, str) or "*" not in name or name in table.frame.columns:
            columns.append((name if isinstance(name, int) else table.find(name), table.find(name)))
            continue
        pattern = re.compile("(.*)".join(map(re.escape, name.split("*"))), re.DOTALL | re.IGNORECASE)
        if not (matches := [*filter(None, map(pattern.fullmatch, table.frame.columns))]):
            raise InputError(f"{table.source}: {unknown('pattern of columns', name, table.frame.columns)}")
        columns += [(own[0] if own[0] in declared else "".join(own.groups()) or own[0], own[0]) for own in matches]
    found = {_as_declared(arm, declared): column for arm, column in columns}
    if len(found) < len(columns):
        raise InputError(f"`rewards` names an arm twice, among {listed(arm for arm, _ in columns)}.")
    if len(found) < 2 - bool(declared):
        raise InputError("`rewards` must name a column for each of two arms or more.")
    return found


def _as_declared(arm: Name, declared: Sequence[Name]) -> Name:
    """A file cannot tell the arm 7 from "7"."""
    return next((own for own in declared if str(own) == str(arm)), arm) if arm not in declared else arm


def _binned(parser: ColumnParser, target: str, bins: Sequence[float]) -> tuple[list[Name], Indices]:
    if any(low >= high for low, high in pairwise(bins)):
        raise InputError(f"The bins must rise, and {bins} do not.")
    numbers = parser.numbers(target, "With --bins, every label must be a number.")
    names = [f"under {bins[0]:.12g}", *(f"{low:.12g} to under {high:.12g}" for low, high in pairwise(bins))]
    labels = np.where(numbers.is_null().to_numpy(), NO_ARM, np.searchsorted(bins, numbers.to_numpy(), side="right"))
    return [*names, f"{bins[-1]:.12g} or more"], labels


def _check_classes(column: str, names: list[Name], counts: Indices) -> None:
    """Refuse labels that are too many to be arms, and point out those that look like slips."""
    count, rows = len(names), int(counts.sum())
    numbers = np.repeat(pl.Series(list(map(str, names)), dtype=pl.String).cast(pl.Float64, strict=False), counts)
    if np.count_nonzero(numbers == numbers) >= 0.9 * rows and count > min(_MOST_NUMERIC_LABELS, max(rows / 2, 10)):
        low, high = np.nanquantile(numbers, [1 / 3, 2 / 3])
        raise InputError(
            f"{column} has {count:,} different numbers, too many to be arms. "
            f"Cut it into ranges with --bins, such as --bins {low:.6g},{high:.6g}."
        )
    if count > min(_MOST_LABELS, max(rows / 2, 10)):
        raise InputError(f"{column} has {count:,} different values, too many to be arms.")
    if rows >= 5 * count and (lone := [name for name, held in zip(names, counts, strict=True) if held == 1]):
        notices.warning(f"Each of these labels is in one row only. If they are slips, mend them: {listed(lone)}.")
