"""A table of what each feature costs."""

import os
from typing import Any

import polars as pl

from sparsebandits.core.cells import level_of
from sparsebandits.core.errors import InputError, notices, quoted
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.tables import read_table


def is_table(costs: Any) -> bool:
    """Whether prices were given as a file or a frame, and not as a mapping."""
    return isinstance(costs, str | os.PathLike) or hasattr(costs, "columns")


def read_costs(
    source: Any,
    discounts: bool = True,
    decimal: Decimal | None = None,
    encoding: str | None = None,
    requires: bool = True,
) -> dict[str, dict[str, Any]]:
    """Each feature's row of a table with `feature`, `cost`, and perhaps `group`, `discounted_cost` and `requires`.

    A table of just two columns may call them anything.
    """
    table = read_table(source, ["feature", "cost", "group", "requires"], encoding)
    columns, parser = table.frame.columns, ColumnParser(table, decimal)
    if len(columns) != 2 or "cost" in map(str.casefold, columns):
        cost = table.find("cost")
        columns = [table.find("feature") if len(columns) != 2 else next(c for c in columns if c != cost), cost]
    name, cost = columns
    if cost.replace(".", "").replace(",", "").isdigit():
        raise InputError(f'{table.source} needs a header. Add the line "feature,cost" at the top.')
    names, costs = table.frame[name], parser.numbers(cost, "A cost must be a number.")
    faults = [
        (name, names.is_null(), "Each cost needs a feature."),
        (name, ~names.is_first_distinct(), "It has a cost already."),
        (cost, (costs < 0).fill_null(True), "A cost must be 0 or more."),
    ]
    prices = pl.DataFrame({"cost": costs})
    others = {level_of(c).replace(" ", "_"): c for c in table.frame.columns if c not in columns and discounts}
    groups, required = (
        (table.frame[others[key]] if key in others else pl.repeat(None, len(costs), eager=True))
        .cast(pl.String)
        .str.strip_chars()
        .replace("", None)
        for key in ("group", "requires")
    )
    if requires and "requires" in others:
        prices = prices.with_columns(group=groups, requires=required)
    elif requires and (near := [column for key, column in others.items() if "require" in key]):
        raise InputError(f'{table.source} has a column {quoted(near[0])}. Name it "requires", or leave it out.')
    if discounted := others.get("discounted_cost"):
        lower = parser.numbers(discounted, "A discounted cost must be a number, or blank.")
        faults += [
            (discounted, (lower < 0) | (lower > costs), "A discounted cost must lie between 0 and the cost."),
            (discounted, (lower < costs) & groups.is_null(), "A discount needs a group, whose other features earn it."),
        ]
        prices = prices.with_columns(group=groups, discounted_cost=lower)
    elif near := [column for key, column in others.items() if "disc" in key]:
        notices.warning(f'{table.source}: {quoted(near[0])} is ignored. Discounts go under "discounted_cost".')
    for column, bad, cause in faults:
        if bad.any():
            raise table.fault(column, bad.fill_null(False), cause)
    return dict(zip(map(str, names), prices.iter_rows(named=True), strict=True))
