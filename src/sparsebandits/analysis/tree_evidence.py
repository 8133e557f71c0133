"""From a table of outcomes or a log, to the columns, scores and prices that a tree is fitted on."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
import polars as pl

from sparsebandits.acquisition.prices import PriceList, priced
from sparsebandits.agent.frames import column_in
from sparsebandits.agent.logs.log import Log, as_record
from sparsebandits.agent.logs.table_log import KnownLog, TableLog
from sparsebandits.analysis.crossfit import cross_fitted_values
from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, level_of, matched, moment_in
from sparsebandits.core.contexts import Coded, Column, Contexts
from sparsebandits.core.errors import InputError, listed, notices, quoted, unknown
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Indices, Mask, Matrix, Name
from sparsebandits.files.dates import Dates
from sparsebandits.files.notation import UNKNOWN, Notation
from sparsebandits.trees.askable import Askable, askables
from sparsebandits.trees.fitting import Evidence, Guard, follows_rule
from sparsebandits.trees.growing import READ_SHARE, Prices
from sparsebandits.trees.question import FIGURES, ORDERS, Question, text_of

_FEWEST_ROWS = 10
_NO = ("0", "0.0", "f", "false", "n", "no")


def evidence_in(log: Log, costs: PriceList | None, rate: float | None, forbidden: Any, seed: int) -> Evidence:
    """`forbidden` maps arms to the columns that say where they must not be given. Scores are net of arms' costs."""
    if len(log.arms) < 2:
        raise InputError(f"A tree needs two named arms or more to choose from, and has {listed(log.arms) or 'none'}.")
    if (count := len(log.outcomes if isinstance(log, KnownLog) else log.rewards)) < _FEWEST_ROWS:
        raise InputError(f"A tree needs {_FEWEST_ROWS} rows or more, and there are {count}.")
    columns, kinds, unread = _columns_of(log)
    limits.check_table(count, len(log.arms))
    asked = [own for name in columns for own in askables(name, columns[name], kinds.get(name), _notation(log, name))]
    names = [*columns, *_priced_but_absent(log, costs, [*columns])]
    prices = Prices(names, _problem(names, costs, rate), unread)
    if isinstance(log, KnownLog):
        (scores, is_open), thinness = _with_blanks_filled(log.outcomes, asked, prices), 1.0
    else:
        (scores, is_open), thinness = _doubly_robust(log, seed), float(len(log.arms))
    units = np.arange(len(scores)) if log.pages is None else np.unique(log.pages, return_inverse=True)[1]
    guards = dict(_guards(forbidden, log.arms, columns))
    if seldom := [name for name, is_unread in unread.items() if is_unread.mean() > 1 - READ_SHARE]:
        notices.info(
            f"The logger often left these unread, so the tree can ask only where it did not: {listed(seldom)}."
        )
    scores -= prices.rate * np.array([log.arm_costs.get(arm, 0.0) for arm in log.arms])
    return Evidence(asked, log.arms, scores, is_open, units, prices, guards, thinness)


def played_arms(log: Log) -> tuple[Indices, Mask]:
    """Each row's played arm by its place among the log's, and rows × arms of whether it was on offer."""
    if log.columns and log.columns.offers_all:
        return log.columns.played, np.ones((len(log), len(log.arms)), dtype=bool)
    places = {arm: place for place, arm in enumerate(log.arms)}
    is_open = np.zeros((len(log), len(log.arms)), dtype=bool)
    played = np.zeros(len(log), dtype=np.intp)
    for row, (situation, *_) in enumerate(log.situations(np.arange(len(log)))):
        if situation.arms is None:
            raise InputError("A tree gives arms by name, and some of this log's have none.")
        is_open[row, [places[arm] for arm in situation.arms]] = True
        played[row] = places[situation.arms[log.played[row]]]
    return played, is_open


def _doubly_robust(log: Log, seed: int) -> tuple[Matrix, Mask]:
    """The model's value of each arm, corrected by its weighted error on the played one (Athey and Wager 2021)."""
    played, is_open = played_arms(log)
    scores, own = cross_fitted_values(log, seed), (np.arange(len(log)), played)
    scores[own] += (log.rewards - scores[own]) / log.probabilities
    return scores, is_open


def _with_blanks_filled(outcomes: Matrix, asked: list[Askable], prices: Prices) -> tuple[Matrix, Mask]:
    """Blanks that the features foretell close their arm. Others are taken to fall by chance, and weighted for."""
    is_known = outcomes == outcomes
    is_ruled = np.array([follows_rule(asked, prices, own) for own in is_known.T])
    shares, sums = np.maximum(is_known.mean(axis=0), 1e-12), np.nansum(outcomes, axis=0)
    means = sums / (shares * len(outcomes))
    return means + np.nan_to_num(outcomes - means) / np.where(is_ruled, 1, shares), is_known | ~is_ruled


def _columns_of(log: Log) -> tuple[dict[Name, Column], dict[Name, str], dict[Name, Mask]]:
    """The features as a user will give them, the kinds that are settled, and where the logger did not read each."""
    if isinstance(log, TableLog):
        pairs = {name: _as_given(log.raw[column], log.frame[column]) for column, name in log.named.items()}
        kinds = {name: kind for name, (_, kind) in pairs.items() if kind} | log.kinds
        return {name: column_in(series, name) for name, (series, _) in pairs.items()}, kinds, {}
    rows = list(log.situations(np.arange(len(log))))
    records = [as_record(row.situation.context, log.features) for row in rows]
    limits.check_table(len(records), len(set().union(*records)))
    columns, unread = Contexts.of(records).columns, {}
    if any(row.read is not None for row in rows):
        readings = [None if row.read is None else set(row.read) for row in rows]
        unread = {name: np.array([own is not None and name not in own for own in readings]) for name in columns}
    return columns, log.kinds, unread


def _as_given(raw: pl.Series, parsed: pl.Series) -> tuple[pl.Series, str | None]:
    """Text stays as it was typed, unless it is a date, a list or plain digits."""
    if raw.dtype == pl.Boolean:
        return raw, None
    if raw.dtype != pl.String or parsed.dtype.is_nested():
        return parsed, None
    if parsed.dtype == pl.String:
        is_date = parsed.drop_nulls().str.contains(r"^\d{4}-\d\d-\d\d").all()
        return (parsed, None) if is_date else (raw, "string")
    if raw.cast(pl.Float64, strict=False).fill_nan(None).eq_missing(parsed).all():
        return parsed, None
    is_number = raw.str.contains(r"\d").any() and not parsed.drop_nulls().is_in([0.0, 1.0]).all()
    return raw, "number" if is_number else "string"


def _notation(log: Log, name: Name) -> Notation:
    """The order of a table's dates, as far as its questions can read them back."""
    notation = log.notations.get(name, UNKNOWN)
    if not isinstance(log, TableLog) or log.raw[column := str(name)].dtype != pl.String:
        return notation
    pairs = [(raw, iso) for raw, iso in zip(log.raw[column].head(1000), log.frame[column], strict=False) if iso]
    if not (pairs and all(isinstance(iso, str) and moment_in(iso) for _, iso in pairs)):
        return notation
    for order, template in (("", r"\g<0>"), *ORDERS.items()):
        if all(FIGURES.sub(template, raw.strip())[:10] == iso[:10] for raw, iso in pairs):
            return Notation(dates=cast(Dates, order) or None)
    notices.warning(
        f"A tree cannot read {quoted(name)} as the table spells it. Give it dates, or text like 2024-01-31."
    )
    return UNKNOWN


def _priced_but_absent(log: Log, costs: PriceList | None, present: list[Name]) -> list[Name]:
    """Features that a log never read, or that a table leaves empty. Their prices are no slip, and may be required."""
    names = matched([*costs.costs], present).values() if costs else ()
    return [
        name for name in names if name not in present and (not isinstance(log, TableLog) or name in log.raw.columns)
    ]


def _problem(names: list[Name], costs: PriceList | None, rate: float | None) -> Problem:
    if costs is not None and rate is None:
        raise InputError("`costs` needs `reward_per_cost`: the reward that one unit of cost is worth.")
    problem = priced(costs, names, None, rate)
    problem.features, problem.costs = len(names), np.zeros(len(names)) if rate is None else problem.costs
    return problem


def _guards(forbidden: Any, arms: list[Name], columns: dict[Name, Column]) -> Iterator[tuple[int, Guard]]:
    """Only a plain no allows the arm. A blank does too, in a column that never says no."""
    if not isinstance(forbidden, Mapping | None):
        raise InputError("`forbidden` must map arms to the columns that say where each must not be given.")
    places = {str(arm): place for place, arm in enumerate(arms)}
    if forbidden and places.keys() <= set(map(str, forbidden)):
        raise InputError(f"Each of {listed(arms)} is forbidden somewhere. Leave one arm that is always allowed.")
    for arm, given in (forbidden or {}).items():
        if str(arm) not in places:
            raise unknown("arm in `forbidden`:", arm, arms)
        if (name := matched([given], [*columns])[given]) not in columns:
            raise InputError(f"{unknown('column in `forbidden`:', given, columns)} One that is all blank is left out.")
        cells, codes = column if isinstance(column := columns[name], Coded) else np.unique(column, return_inverse=True)
        texts = {level_of(text_of(cell)) for cell in cells}
        if len(texts - MISSING - {*_NO}) > 3:
            raise InputError(f"{quoted(name)} must say yes or no in each row, to forbid {quoted(arm)}.")
        spellings, words = (_NO, ("no",)) if texts & {*_NO} else ((*_NO, *sorted(MISSING)), ("no", "missing"))
        question = Question(name, "text", "one of", spellings=spellings, words=words)
        if not (is_allowed := np.array([*map(question.answer, cells)])[codes]).any():
            raise InputError(f"{quoted(name)} never says no, false or 0, so it would forbid {quoted(arm)} everywhere.")
        yield places[str(arm)], Guard(question, is_allowed)
