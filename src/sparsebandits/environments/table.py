"""A labelled table, played as a bandit."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from sparsebandits.core.environment import Environment, Round
from sparsebandits.core.errors import InputError, listed, notices, quoted
from sparsebandits.core.types import Indices, Name, Random
from sparsebandits.tables.kinds import Dates, Decimal, Typist
from sparsebandits.tables.reading import read_table

_MOST_NUMERIC_LABELS = 100
_MOST_LABELS = 1000


class LabelledTable(Environment):
    """One shuffled pass over a table, with reward 1 for naming the row's `target` and 0 otherwise.

    `path` is a file or, from Python, a frame or an array. `bins` cuts a numeric target into arms; a bin
    includes its lower edge.
    """

    def __init__(
        self,
        path: Any,
        target: str | int,
        drop: list[str | int] | None = None,
        bins: list[float] | None = None,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
    ) -> None:
        table = read_table(path, [target, *(drop or ())])
        target = table.find(target)
        if target in map(table.find, drop or ()):
            raise InputError(f"{quoted(target)} is the label, so it cannot be dropped.")
        table = table.without(drop or ())
        labelled = Typist(table, decimal, dates).text(target).is_not_null()
        if not labelled.all():
            notices.info(f"Left out {(~labelled).sum():,} of {len(labelled):,} rows, which have no {quoted(target)}.")
        typist = Typist(table.keep(labelled), decimal, dates)
        self.names, self.labels = _binned(typist, target, bins) if bins else _classes(typist, target)
        if len(np.unique(self.labels)) < 2:
            raise InputError(f"{table.source}: {quoted(target)} gives fewer than two arms, so there is no choice.")
        self.frame = typist.features([name for name in table.frame.columns if name != target])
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


def _binned(typist: Typist, target: str, bins: list[float]) -> tuple[list[Name], Indices]:
    if any(low >= high for low, high in pairwise(bins)):
        raise InputError(f"The bins must rise, and {bins} do not.")
    numbers = typist.numbers(target, "With --bins, every label must be a number.")
    names = [f"under {bins[0]:.12g}", *(f"{low:.12g} to under {high:.12g}" for low, high in pairwise(bins))]
    return [*names, f"{bins[-1]:.12g} or more"], np.searchsorted(bins, numbers.to_numpy(), side="right")


def _classes(typist: Typist, target: str) -> tuple[list[Name], Indices]:
    labels = typist.names(target)
    count, source = labels.n_unique(), typist.table.source
    numeric = labels.cast(pl.Float64, strict=False).count() >= 0.9 * len(labels)
    if numeric and (count > _MOST_NUMERIC_LABELS or count > max(len(labels) / 2, 10)):
        low, high = np.nanquantile(labels.cast(pl.Float64, strict=False).to_numpy(), [1 / 3, 2 / 3])
        raise InputError(
            f"{source}: {quoted(target)} has {count:,} different numbers, too many to be arms. "
            f"Cut it into ranges with --bins, such as --bins {low:.6g},{high:.6g}."
        )
    if count > min(_MOST_LABELS, max(len(labels) / 2, 10)):
        raise InputError(f"{source}: {quoted(target)} has {count:,} different values, too many to be arms.")
    if len(labels) >= 5 * count and (lone := labels.filter(labels.is_unique())).len():
        notices.warning(f"Each of these labels is in one row only. If they are slips, mend them: {listed(lone)}.")
    names = sorted(labels.unique(), key=lambda name: name.casefold() if isinstance(name, str) else name)
    return names, labels.replace_strict(names, range(count), return_dtype=pl.Int64).to_numpy().astype(np.intp)
