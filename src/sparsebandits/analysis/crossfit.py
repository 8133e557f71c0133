"""Scoring targets on each half of a log with what was learned from the other half."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsebandits.agent.logs.log import Log
from sparsebandits.analysis.targets import Acting, Learner, Target
from sparsebandits.core.policy import learns_batches
from sparsebandits.core.seeds import stream
from sparsebandits.core.types import Indices, Mask, Matrix, Name, Vector
from sparsebandits.loop import many
from sparsebandits.numerics.threads import one_thread

#: The most rows of a half that a policy learns from. Every row is scored.
MOST_TRAINING_ROWS = 100_000
#: Unless it is being judged, the reward model learns from so many, and is asked about so many. It only lessens
#: the noise, which a longer log has little of; in the other rows the mean reward stands for it.
MOST_MODELLED_ROWS = 15_000
_ROWS_WORTH_A_PROCESS = 50_000


class Scored(NamedTuple):
    """As in a `Comparison`. NaN is in `probabilities` where it cannot act."""

    arms: Vector
    fitted: Vector
    is_modelled: Mask
    probabilities: Vector
    others: Vector
    expected: Vector
    lacking: Mask
    costs: Vector
    #: The features that it lacked, the most often first.
    lacked: list[Name]


def cross_fit(log: Log, targets: Sequence[Target], seed: int, jobs: int) -> list[Scored]:
    """The reward model is `auto`. Rows are learned in a random order, so a log sorted by reward teaches the same."""
    halves = _halves(log, seed)
    folds = [(halves[1 - i][:MOST_TRAINING_ROWS], halves[i]) for i in range(2)]
    learners = [target.loop.policy for target in targets if isinstance(target, Learner)]
    is_quick = log.contexts is not None and all(learns_batches(policy) for policy in learners)
    if jobs > 1 and len(log) >= _ROWS_WORTH_A_PROCESS and not is_quick:
        from joblib import Parallel, delayed

        parts = Parallel(2, max_nbytes=None)(delayed(_score)(log, targets, seed, *fold) for fold in folds)
    else:
        parts = [_score(log, targets, seed, *fold) for fold in folds]
    table = np.empty((len(log), 3 + 5 * len(targets)))
    table[np.concatenate(halves)] = np.vstack([part for part, _ in parts])
    (arms, fitted, is_modelled), found = table.T[:3], []
    for number, (probabilities, others, expected, lacking, costs) in enumerate(
        table.T[3:].reshape(len(targets), 5, -1)
    ):
        lacked = [name for name, _ in (parts[0][1][number] + parts[1][1][number]).most_common()]
        found.append(Scored(arms, fitted, is_modelled > 0, probabilities, others, expected, lacking > 0, costs, lacked))
    return found


def cross_fitted_values(log: Log, seed: int) -> Matrix:
    """Rows × the log's arms: what `auto` expects of each arm that was on offer, from the other half of the log."""
    halves, places = _halves(log, seed), {arm: place for place, arm in enumerate(log.arms)}
    values = np.full((len(log), len(log.arms)), log.rewards.mean())
    for training, rows in (halves, halves[::-1]):
        model = Learner("auto", "auto", log, seed).trained(log, training[:MOST_MODELLED_ROWS])
        if log.contexts is not None and len(rows):
            values[rows] = many.predict_many(model.loop, log.contexts.take(rows), log.arms)
        else:
            for row, logged in zip(rows, log.situations(rows), strict=True):
                values[row, [places[arm] for arm in logged.situation.arms or ()]] = model.values(logged)
    return values


def _halves(log: Log, seed: int) -> tuple[Indices, Indices]:
    order, pages = stream(seed, "folds").permutation(len(log)), log.pages
    if pages is None:
        return order[: len(log) // 2], order[len(log) // 2 :]
    # A unit's rows stay together, as do the slots of a page.
    is_first = (stream(seed, "pages").permutation(pages.max() + 1) % 2 == 0)[pages[order]]
    return order[is_first], order[~is_first]


def _score(
    log: Log, targets: Sequence[Target], seed: int, training: Indices, rows: Indices
) -> tuple[Matrix, list[Counter[Name]]]:
    with one_thread:
        model = Learner("auto", "auto", log, seed)
        are_model = [isinstance(target, Learner) and target.spec == model.spec for target in targets]
        most = len(log) if any(are_model) else MOST_MODELLED_ROWS
        model, usual = model.trained(log, training[:most]), log.rewards[training].mean() if len(training) else 0.0
        ready = [None if is_model else t.trained(log, training) for t, is_model in zip(targets, are_model, strict=True)]
        contexts = None if log.contexts is None or not len(rows) else log.contexts.take(rows)
        played, is_modelled = log.played[rows], np.arange(len(rows)) < most
        values: Any
        if contexts is None:
            values = [model.values(row) for row in log.situations(rows[:most])]
            values += [np.full(row.situation.size(), usual) for row in log.situations(rows[most:])]
        else:
            values = np.full((len(rows), len(log.arms)), usual)
            values[:most] = many.predict_many(model.loop, contexts.take(slice(most)), log.arms)
        fitted = [own[arm] for own, arm in zip(values, played.tolist(), strict=True)]
        columns: list[Any] = [[len(own) for own in values], fitted, is_modelled]
        lacked, (prices, paid) = [Counter[Name]() for _ in targets], _costs(log, rows, values)
        for target, counts in zip(ready, lacked, strict=True):
            if contexts and (acting := target.choices(contexts, log.arms) if target else model.exploiting(values)):
                columns += _figures(acting, values, prices, played)
            else:
                choices = map(target.choice, log.situations(rows)) if target else map(model.exploiting, values)
                columns += _by_rows(choices, values, prices, played, counts)
            features, arms = columns.pop(-2), columns.pop()
            columns.append(np.where(np.isnan(features), paid, features) + arms)
    return np.column_stack(columns), lacked


def _costs(log: Log, rows: Indices, values: Any) -> tuple[Any, Vector]:
    """In the shape of the `values`, each offered arm's cost; and what the logger paid for each row's features."""
    paid = np.zeros(len(rows)) if log.costs is None else log.costs[rows]
    if not log.arm_costs:
        return 0 * values if isinstance(values, np.ndarray) else [np.zeros(len(own)) for own in values], paid
    offers = (row.situation.arms or [""] * row.situation.size() for row in log.situations(rows))
    prices = [np.array([log.arm_costs.get(arm, 0.0) for arm in arms]) for arms in offers]
    return prices, np.maximum(paid - [own[arm] for own, arm in zip(prices, log.played[rows], strict=True)], 0)


def _figures(acting: Acting, values: Matrix, prices: Any, played: Indices) -> list[Vector]:
    """For each row: the played arm's probability, the highest other, the expected reward, any lack, and the costs of
    the features and of the arm.
    """
    others, own = acting.probabilities.copy(), (np.arange(len(played)), played)
    others[own] = 0
    expected, ones = np.vecdot(acting.probabilities, values), np.ones(len(played))
    costs = acting.cost * ones, np.vecdot(acting.probabilities, prices)
    return [acting.probabilities[own], others.max(axis=1), expected, 0 * ones, *costs]


def _by_rows(
    choices: Iterable[Acting | None], values: Any, prices: Any, played: Indices, lacked: Counter[Name]
) -> list[Vector]:
    """The same, where the rows differ in their offers."""
    found = list[tuple[float, ...]]()
    for choice, own, price, arm in zip(choices, values, prices, played.tolist(), strict=True):
        if choice is None:
            found.append((np.nan, 0, 0, 0, 0, 0))
            continue
        expected, others = choice.probabilities.dot(own), choice.probabilities.tolist()
        costs = choice.cost, choice.probabilities.dot(price)
        found.append((others.pop(arm), max(others, default=0.0), expected, bool(choice.lacking), *costs))
        lacked.update(choice.lacking)
    return [*np.array(found, dtype=np.float64).reshape(-1, 6).T]
