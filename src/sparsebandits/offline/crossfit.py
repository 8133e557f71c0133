"""Scoring targets on each half of a log with what was learned from the other half."""

from collections.abc import Sequence

import numpy as np

from sparsebandits.core.seeds import stream
from sparsebandits.core.types import Indices, Matrix
from sparsebandits.numerics.threads import one_thread
from sparsebandits.offline.log import Log
from sparsebandits.offline.targets import Learner, Target

#: The most rows that a policy or the reward model learns from. Every row is scored.
MOST_TRAINING_ROWS = 100_000
_ROWS_WORTH_A_PROCESS = 50_000


def cross_fit(log: Log, targets: Sequence[Target], seed: int, jobs: int) -> Matrix:
    """Rows × (1 + 2 × targets), with NaN where a target cannot act.

    First comes the reward model's value of the logged arm. Then, for each target, its chance of the
    logged arm and the model's value of its choice. The reward model is `auto`. Rows are learned in a
    random order, so a log that was sorted by reward teaches the same.
    """
    order = stream(seed, "folds").permutation(len(log))
    halves = order[: len(log) // 2], order[len(log) // 2 :]
    if log.pages is not None:  # the slots of a page share a visitor, so they stay together
        is_first = (stream(seed, "pages").permutation(log.pages[-1] + 1) % 2 == 0)[log.pages[order]]
        halves = order[is_first], order[~is_first]
    folds = [(halves[1 - i][:MOST_TRAINING_ROWS], np.sort(halves[i])) for i in range(2)]
    if jobs > 1 and len(log) >= _ROWS_WORTH_A_PROCESS:
        from joblib import Parallel, delayed

        parts = Parallel(2, max_nbytes=None)(delayed(_score)(log, targets, seed, *fold) for fold in folds)
    else:
        parts = [_score(log, targets, seed, *fold) for fold in folds]
    scored = np.empty((len(log), 1 + 2 * len(targets)))
    for (_, rows), part in zip(folds, parts, strict=True):
        scored[rows] = part
    return scored


def _score(log: Log, targets: Sequence[Target], seed: int, training: Indices, rows: Indices) -> Matrix:
    with one_thread:
        model = Learner("auto", "auto", log, seed).trained(log, training)
        ready = [
            model if isinstance(t, Learner) and t.spec == model.spec else t.trained(log, training) for t in targets
        ]
        scored = np.empty((len(rows), 1 + 2 * len(targets)))
        for line, (row, played) in enumerate(zip(log.situations(rows), log.played[rows].tolist(), strict=True)):
            offer = model.offer(row)
            predicted = model.loop.policy.predict(offer)
            assert predicted is not None
            values = predicted[0]
            found = [values[played]]
            for target in ready:
                chances = model.choose(offer) if target is model else target.chances(row, len(values))
                found += (np.nan, np.nan) if chances is None else (chances[played], chances.dot(values))
            scored[line] = found
    return scored
