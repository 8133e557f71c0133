"""A labelled table, played as a bandit."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from sparsebandits.core.cells import level_of
from sparsebandits.core.environment import Environment, Round
from sparsebandits.core.errors import InputError, listed, notices, quoted
from sparsebandits.core.types import Indices, Name, Random
from sparsebandits.files.arms import NO_ARM, read_arms
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.dates import Dates
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import read_table

_MOST_NUMERIC_LABELS = 100
_MOST_LABELS = 1000


class LabelledTable(Environment):
    """One shuffled pass over a table, with reward 1 for naming the row's `target` and 0 otherwise.

    Other parameters are as in `compare`.

    Args:
        path: A file or, from Python, a frame or an array.
        target: The column whose values are the arms.
    """

    def __init__(
        self,
        path: Any,
        target: str | int,
        drop: list[str | int] | None = None,
        bins: list[float] | None = None,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
        kinds: dict[str | int, str] | None = None,
        encoding: str | None = None,
    ) -> None:
        table = read_table(path, [target, *(drop or ())], encoding)
        target = table.find(target)
        if target in map(table.find, drop or ()):
            raise InputError(f"{quoted(target)} is the label, so it cannot be dropped.")
        self.kinds, self.dropped = table.kinds(kinds), {level_of(str(name)) for name in drop or ()}
        table = table.without(drop or ())
        parser = ColumnParser(table, decimal, dates, self.kinds)
        names, labels = _binned(parser, target, bins) if bins else read_arms(parser, target)
        labelled = labels != NO_ARM
        if not labelled.all():
            notices.info(f"Left out {(~labelled).sum():,} of {len(labelled):,} rows, which have no {quoted(target)}.")
            parser = ColumnParser(table.keep(pl.Series(labelled)), decimal, dates, self.kinds)
        self.names, self.labels = names, labels[labelled]
        if not bins:
            _check_classes(f"{table.source}: {quoted(target)}", names, np.bincount(self.labels))
        if len(np.unique(self.labels)) < 2:
            raise InputError(f"{table.source}: {quoted(target)} gives fewer than two arms, so there is no choice.")
        self.frame = parser.features([name for name in table.frame.columns if name != target], keep_case=False)
        if self.frame.is_empty():
            raise InputError(f"{table.source} has no feature beside {quoted(target)}.")
        self.features, self.arms, self.length = self.frame.columns, len(self.names), len(self.frame)
        self.best_fixed = float(np.bincount(self.labels).max() / self.length)
        counts = np.bincount(self.labels, minlength=self.arms)
        if not counts.all():
            notices.warning(f"No row falls in the bin {quoted(self.names[counts.argmin()])}.")
        notices.info(f"{self.length:,} rows, {self.frame.width:,} features, and the arms {listed(self.names)}.")

    def start(self, rng: Random) -> None:
        super().start(rng)
        order = rng.permutation(len(self.labels))
        self.payoffs = np.eye(self.arms)
        self.remaining = zip(self.frame[order].iter_rows(named=True), self.labels[order].tolist(), strict=True)

    def round(self) -> Round:
        record: Any
        record, label = next(self.remaining)
        return Round(record, self.names, means=self.payoffs[label], rewards=self.payoffs[label])


def _binned(parser: ColumnParser, target: str, bins: list[float]) -> tuple[list[Name], Indices]:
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
