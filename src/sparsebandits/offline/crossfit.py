"""Scoring targets on each half of a log with what was learned from the other half."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsebandits.core.seeds import stream
from sparsebandits.core.types import Indices, Mask, Matrix, Name, Vector
from sparsebandits.numerics.threads import one_thread
from sparsebandits.offline.log import Log
from sparsebandits.offline.targets import Learner, Target

#: The most rows of a half that a policy learns from. Every row is scored.
MOST_TRAINING_ROWS = 100_000
#: Unless it is being judged, the reward model learns from so many, and is asked about so many. It only lessens
#: the noise, which a longer log has little of; in the other rows the mean reward stands for it.
MOST_MODELLED_ROWS = 15_000
_ROWS_WORTH_A_PROCESS = 50_000


class Scored(NamedTuple):
    """As in a `Comparison`. NaN is in `probabilities` where it cannot act, and in `costs` for the log's."""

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
    order, pages = stream(seed, "folds").permutation(len(log)), log.sampling.pages
    halves = order[: len(log) // 2], order[len(log) // 2 :]
    if pages is not None:  # the slots of a page share a visitor, so they stay together
        is_first = (stream(seed, "pages").permutation(pages[-1] + 1) % 2 == 0)[pages[order]]
        halves = order[is_first], order[~is_first]
    folds = [(halves[1 - i][:MOST_TRAINING_ROWS], halves[i]) for i in range(2)]
    if jobs > 1 and len(log) >= _ROWS_WORTH_A_PROCESS:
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


def _score(
    log: Log, targets: Sequence[Target], seed: int, training: Indices, rows: Indices
) -> tuple[Matrix, list[Counter[Name]]]:
    with one_thread:
        model = Learner("auto", "auto", log, seed)
        are_model = [isinstance(target, Learner) and target.spec == model.spec for target in targets]
        most = len(log) if any(are_model) else MOST_MODELLED_ROWS
        model, usual = model.trained(log, training[:most]), log.rewards[training].mean() if len(training) else 0.0
        ready = [None if is_model else t.trained(log, training) for t, is_model in zip(targets, are_model, strict=True)]
        scored, lacked = np.empty((len(rows), 3 + 5 * len(targets))), [Counter[Name]() for _ in targets]
        for line, (row, played) in enumerate(zip(log.situations(rows), log.played[rows].tolist(), strict=True)):
            values = model.values(row) if line < most else np.full(row.situation.size(), usual)
            found = [len(values), values[played], line < most]
            for target, counts in zip(ready, lacked, strict=True):
                choice = model.exploiting(values) if target is None else target.choice(row)
                if choice is None:
                    found += (np.nan, 0, 0, 0, 0)
                    continue
                expected, others = choice.probabilities.dot(values), choice.probabilities.tolist()
                found += (others.pop(played), max(others, default=0.0), expected, bool(choice.lacking), choice.cost)
                if choice.lacking:
                    counts.update(choice.lacking)
            scored[line] = found
    return scored, lacked
