"""Rewards with their decisions, gathered so that they can be learned in the order of those decisions."""

import math
from collections import Counter

import numpy as np

from sparsebandits.core.examples import Examples, joined
from sparsebandits.core.policy import learns_batches
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Vector
from sparsebandits.loop import many
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.turns import Played

#: Fewer rewards than this are learned sooner one at a time.
FEWEST_TOGETHER = 16


class Feedbacks(Stateful):
    """A list of rewards is often sorted by its outcome, which would mislead whatever learns as it goes."""

    def __init__(self) -> None:
        self.singles: list[tuple[Played, float | None]] = []
        #: Examples, their times on the loop's clock, and their rewards, with NaN for None.
        self.blocks: list[tuple[Examples, Indices, Vector]] = []

    def __len__(self) -> int:
        return len(self.singles) + sum(len(times) for _, times, _ in self.blocks)

    def by_model(self) -> Counter[int]:
        """How many rewards each model would learn."""
        found = Counter(played.example.model for played, reward in self.singles if reward is not None)
        for examples, _, rewards in self.blocks:
            found.update(examples.models[rewards == rewards].tolist())
        return found

    def teach(self, loop: Loop, until: float = math.inf, is_correction: bool = False) -> None:
        """Have the loop learn those that were decided by this time, and keep the rest.

        A correction makes up for earlier zeros. It counts as old news, or it would pass for a change.
        """
        is_many, contexts = len(self) >= FEWEST_TOGETHER and learns_batches(loop.policy), loop.encoder.contexts
        due, blocks = [single for single in self.singles if single[0].time <= until], self.blocks
        self.singles, self.blocks, singles = [single for single in self.singles if single[0].time > until], [], []
        for played, reward in due:
            if contexts and (is_many or blocks) and (one := Examples.of(played.example, contexts.columns)) is not None:
                blocks.append((one, np.array([played.time]), np.array([reward], dtype=np.float64)))
            else:
                singles.append((played, reward))
        for played, reward in sorted(singles, key=lambda single: single[0].time):
            loop.learn(played, reward)
        if blocks:
            parts, times, rewards = zip(*blocks, strict=True)
            self._teach_block(loop, joined(parts), np.concatenate(times), np.concatenate(rewards), until)
        if is_correction:
            loop.lateness = float(loop.time)

    def _teach_block(self, loop: Loop, examples: Examples, times: Indices, rewards: Vector, until: float) -> None:
        order = times.argsort(kind="stable")
        now, later = np.split(order, [int(np.count_nonzero(times <= until))])
        if len(later):
            self.blocks.append((examples.take(later), times[later], rewards[later]))
        if len(now):
            is_as_it_is = not len(later) and (np.diff(times) >= 0).all()
            many.learn_many(loop, examples if is_as_it_is else examples.take(now), times[now], rewards[now])
