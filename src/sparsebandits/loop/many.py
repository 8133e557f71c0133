"""The loop's steps for many rounds at once, where all was read and the same arms share each context."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.examples import Examples, joined
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Indices, Matrix, Name, Vector
from sparsebandits.features.outliers import Feedback
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.turns import Overrule, Played, Turns
from sparsebandits.numerics.linear import lengthened


def decide_many(
    loop: Loop,
    contexts: Contexts,
    arms: Sequence[Name],
    played: Indices | None = None,
    overrule: Overrule | None = None,
    charges: Vector | None = None,
) -> list[Turns]:
    """Play a round for each context, with no reward in between. A replay says what was `played`."""
    found, waiting = [], loop.waiting
    for own in contexts.parts():
        offer = loop.encoder.encode_many(contexts.take(own), arms, learn=True)
        offer.waiting, offer.lag, offer.charges = waiting, loop.lag(ahead=len(contexts) // 2), charges
        choice = loop.floored(loop.policy.decide_many(offer), (offer.rounds, offer.arms), offer)
        running = choice.probabilities.cumsum(axis=1)
        drawn = np.count_nonzero(running <= loop.rng.random((offer.rounds, 1)) * running[:, -1:], axis=1)
        if overrule is not None:
            choice.probabilities, drawn = overrule(choice.probabilities, drawn if played is None else played[own], None)
        examples = _examples(offer, drawn if played is None else played[own], choice.note)
        counts = np.bincount(examples.models + 1, minlength=len(waiting))
        waiting = lengthened(waiting, len(counts)) + counts
        times = loop.time + own.start + 1 + np.arange(offer.rounds)
        found.append(Turns(examples, times, choice.probabilities, choice.exact, choice.means))
    loop.waiting = waiting
    loop.tick(len(contexts))
    return found


def learn_many(loop: Loop, examples: Examples, times: Indices, rewards: Vector) -> None:
    """Credit rewards to the decisions that were made at these times. NaN says that there will be none."""
    given = np.flatnonzero(rewards == rewards)
    _credit_many(loop, examples if len(given) == len(times) else examples.take(given), times[given], rewards[given])
    loop.waiting = np.maximum(
        loop.waiting - np.bincount(examples.models + 1, minlength=len(loop.waiting))[: len(loop.waiting)], 0
    )


def teach_many(
    loop: Loop, contexts: Contexts, arms: Sequence[Name], played: Indices, rewards: Vector, are_new: bool = True
) -> None:
    """Learn from decisions among these arms that someone else made, having read everything."""
    encoded = ((loop.encoder.encode_many(contexts.take(own), arms, are_new), own) for own in contexts.parts())
    parts, done = list[Examples](), 0
    for offer, own in encoded:
        parts.append(_examples(offer, played[own], None))
        if own.stop >= len(contexts) or sum(part.rows.size for part in parts) > limits.ROUND_CELLS:
            examples, parts = joined(parts), []
            times = loop.tick(len(examples)) - np.arange(len(examples))[::-1]
            _credit_many(loop, examples, times, rewards[done : own.stop])
            done = own.stop


def predict_many(loop: Loop, contexts: Contexts, arms: Sequence[Name]) -> Matrix | None:
    """Rounds × arms of expected rewards. Changes nothing."""
    offers = (loop.encoder.encode_many(contexts.take(own), arms, learn=False) for own in contexts.parts())
    found = [loop.policy.predict_many(dataclasses.replace(offer, lag=loop.lag())) for offer in offers]
    return None if found[0] is None else np.vstack([part for part in found if part is not None])


def _credit_many(loop: Loop, examples: Examples, times: Indices, rewards: Vector) -> None:
    """The first rewards, and any that may be an outlier, are judged one at a time."""
    is_plain = np.ones(len(rewards), dtype=bool)
    for row in range(len(rewards)):
        if loop.opening is None:
            break
        loop.credit(Played(examples[row], times.item(row)), rewards.item(row))
        is_plain[row] = False
    if len(rest := times[is_plain]):
        loop.note_learned(rest.item(-1), float(loop.time - rest.mean()), len(rest))
    if loop.decay_every:
        examples = dataclasses.replace(examples, weights=loop.weight_at(times))
    outliers, released, counted = loop.outliers, list[Feedback](), int(np.count_nonzero(~is_plain))
    for row in np.flatnonzero(is_plain & ((rewards < outliers.low) | (rewards > outliers.high))).tolist():
        if not outliers.low <= (reward := rewards.item(row)) <= outliers.high:
            outliers.count, counted = outliers.count + row - counted, row + 1
            feedbacks = loop.screened(examples[row], reward)
            is_plain[row], released = bool(feedbacks), released + feedbacks[:-1]
    outliers.count += len(rewards) - counted
    if is_plain.any():
        loop.policy.learn_many(examples if is_plain.all() else examples.take(is_plain.nonzero()[0]), rewards[is_plain])
        loop.spread.add(float(rewards[is_plain].mean()), int(is_plain.sum()), float(rewards[is_plain].var()))
    for feedback in released:
        loop.policy.learn(*feedback)
    loop.offsets.rewarded.update(np.unique(examples.models).tolist())


def _examples(offer: Offer, arms: Indices, notes: Any) -> Examples:
    assert offer.models is not None
    return Examples(offer.rows, offer.columns, offer.width, offer.models[arms], arms, notes, np.ones(len(arms)))
