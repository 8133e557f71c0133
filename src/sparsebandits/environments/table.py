"""A table whose outcomes are known, played as a bandit."""

from typing import Any

import numpy as np
import polars as pl

from sparsebandits.core.cells import level_of
from sparsebandits.core.environment import Environment, Round
from sparsebandits.core.errors import InputError, listed, notices, quoted
from sparsebandits.core.types import Random
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.dates import Dates
from sparsebandits.files.known_outcomes import Truth
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import read_table


class LabelledTable(Environment):
    """One shuffled pass over a table, with reward 1 for naming the row's `target`; or with the rewards that it gives.

    Other parameters are as in `compare`.

    Args:
        path: A file or, from Python, a frame or an array.
        target: The column of the true label.
    """

    def __init__(
        self,
        path: Any,
        target: str | int | None = None,
        drop: list[str | int] | None = None,
        bins: list[float] | None = None,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
        kinds: dict[str | int, str] | None = None,
        encoding: str | None = None,
        rewards: str | list[str | int] | dict[str | int, str | int] | None = None,
        loss: Any = None,
    ) -> None:
        if (truth := Truth(target, rewards, loss, bins).checked()) is None:
            raise InputError('The key "target" is required, or else "rewards".')
        table = read_table(path, [*truth.names(), *(drop or ())], encoding)
        if target is not None and table.find(target) in map(table.find, drop or ()):
            raise InputError(f"{quoted(table.find(target))} is the label, so it cannot be dropped.")
        self.kinds, self.dropped = table.kinds(kinds), {level_of(str(name)) for name in drop or ()}
        table = table.without(drop or ())
        parser = ColumnParser(table, decimal, dates, self.kinds)
        self.names, outcomes, columns, labels, _ = truth.read(parser)
        what = quoted(columns[0]) if target is not None else "reward for some arm"
        if not (is_whole := np.isnan(outcomes).sum(axis=1) == 0).all():
            notices.info(f"Left out {(~is_whole).sum():,} of {len(is_whole):,} rows, which have no {what}.")
            parser = ColumnParser(table.keep(pl.Series(is_whole)), decimal, dates, self.kinds)
        #: Each row's label, where the arms are just those; and what each arm pays there.
        self.labels, self.rewards = None if labels is None or loss is not None else labels[is_whole], outcomes[is_whole]
        if self.labels is not None and len(np.unique(self.labels)) < 2:
            raise InputError(f"{table.source}: {what} gives fewer than two arms, so there is no choice.")
        if not len(self.rewards):
            raise InputError(f"{table.source} has no row in which every arm's reward is known.")
        self.frame = parser.features([name for name in table.frame.columns if name not in columns], keep_case=False)
        if self.frame.is_empty():
            raise InputError(f"{table.source} has no feature beside {listed(columns)}.")
        self.features, self.arms, self.length = self.frame.columns, len(self.names), len(self.frame)
        self.best_fixed = float(self.rewards.mean(axis=0).max())
        if self.labels is not None and not (counts := self.rewards.sum(axis=0)).all():
            notices.warning(f"No row falls in the bin {quoted(self.names[counts.argmin()])}.")
        notices.info(f"{self.length:,} rows, {self.frame.width:,} features, and the arms {listed(self.names)}.")

    def start(self, rng: Random) -> None:
        super().start(rng)
        order = rng.permutation(len(self.rewards))
        self.remaining = zip(self.frame[order].iter_rows(named=True), order.tolist(), strict=True)

    def round(self) -> Round:
        record: Any
        record, row = next(self.remaining)
        return Round(record, self.names, means=self.rewards[row], rewards=self.rewards[row])
