"""Choosing a tree's size by cross-validation, and valuing it on rows that it was not fitted on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Name, Random, Vector
from sparsebandits.trees.askable import Askable
from sparsebandits.trees.growing import Grower, Node, Prices, purchase
from sparsebandits.trees.question import Question
from sparsebandits.trees.tree import Leaf, Split

_FOLDS = 10
# A leaf has at least so many rows, and this share of them all.
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.001
# A tree has more than one leaf if its first question tells more than in all of so many draws of noise.
_DRAWS = 79
# In standard errors: how far it must beat one leaf otherwise, and how far a smaller tree may fall short of the best.
_SURE, _AS_GOOD = 4.5, 0.5
# An arm's absence follows a rule if a tree of this depth foresees all but this share of it.
_RULE_DEPTH, _EXCEPTIONS = 2, 0.1


class Guard(NamedTuple):
    """The question whether an arm is allowed, and each row's answer."""

    question: Question
    is_allowed: Mask


class Evidence(NamedTuple):
    """Rows × arms of `scores`, which are unbiased where an arm `is_open`. A unit's rows stay together."""

    askables: list[Askable]
    arms: Sequence[Name]
    scores: Matrix
    is_open: Mask
    units: Indices
    prices: Prices
    guards: Mapping[int, Guard]
    #: How many rows go to one sight of each arm's reward.
    thinness: float = 1.0


class Fit(NamedTuple):
    """For each row, the arm and the net score of a tree that has not seen it; and the score of a single arm."""

    root: Leaf | Split
    cost: float
    arms: Indices
    nets: Vector
    singles: Vector


def follows_rule(askables: list[Askable], prices: Prices, is_open: Mask) -> bool:
    """Whether the features say where an arm is absent, so that it is more likely forbidden there than unlucky."""
    if is_open.all() or not is_open.any():
        return not is_open.any()
    free = prices._replace(problem=type(prices.problem)(len(prices.names)))
    grower = Grower(askables, np.column_stack([is_open, ~is_open]).astype(np.float64), _FEWEST_ROWS, free)
    subtrees = grower.subtrees(grower.grown(np.arange(len(is_open)), _RULE_DEPTH), 2**_RULE_DEPTH)
    errors = len(is_open) / 2 - subtrees[-1].total
    return bool(errors <= _EXCEPTIONS * min(is_open.sum(), (~is_open).sum()))


def fit(evidence: Evidence, depth: int, most: int, rng: Random) -> Fit:
    """With up to so many leaves. Each fold is valued at the size that the other folds would choose."""
    askables, _, scores, is_open, units, prices, guards, thinness = evidence
    rows, folds = np.arange(len(scores)), rng.permutation(units.max() + 1)[units] % _FOLDS
    is_allowed = is_open.copy()
    for arm, guard in guards.items():
        is_allowed[:, arm] &= guard.is_allowed
    # Where an arm cannot be given, the first that can stands in, in the order of their means.
    means = np.ma.array(scores, mask=~is_allowed).mean(axis=0).filled(-np.inf)
    ranking = np.argsort(-means, kind="stable")
    given = np.where(is_allowed, np.arange(scores.shape[1]), ranking[is_allowed[:, ranking].argmax(axis=1), None])
    earned = np.take_along_axis(scores, given, axis=1)
    # No question guards an arm that the log withheld by some rule, so the tree itself has to keep away from it.
    shunned = np.array([follows_rule(askables, prices, own) for own in is_open.T]) * ~is_open
    fewest = max(_FEWEST_ROWS * thinness, _LEAST_SHARE * len(rows))
    grower = Grower(askables, earned - (scores.std() or 1.0) * shunned, fewest, prices)

    arms, costs = np.zeros((most, len(rows)), dtype=np.intp), np.zeros((most, len(rows)))
    for fold in np.unique(folds):
        subtrees = grower.subtrees(root := grower.grown(rows[folds != fold], depth), most)
        for size in range(most):
            for leaf, own, cost in grower.leaves(
                root, subtrees[min(size, len(subtrees) - 1)].asking, rows[folds == fold]
            ):
                arms[size, own], costs[size, own] = leaf.totals.argmax(), cost
    nets, merits = (own[rows, arms] - prices.rate * costs for own in (earned, grower.scores))
    sizes = np.array([_size(merits[:, folds != fold], units[folds != fold]) for fold in range(_FOLDS)])[folds]

    subtrees = grower.subtrees(root := grower.grown(rows, depth), most)
    margin = 0.0 if _varies(grower, units, rng) else _SURE
    asking = subtrees[min(_size(merits, units, margin), len(subtrees) - 1)].asking
    sizes *= bool(asking)
    builder = _Builder(evidence, grower, asking, ranking.tolist())
    built = builder.built(root, rows, [])
    chosen = sizes, rows
    return Fit(
        built,
        builder.spent / len(rows),
        given[rows, arms[chosen]],
        nets[chosen],
        nets[0] if is_allowed.all() else np.full(len(rows), np.nan),
    )


def _size(merits: Matrix, units: Indices, margin: float = 0.0) -> int:
    """From sizes × rows: the smallest that is about as good as the best, if that beats one leaf by the `margin`."""
    if not merits.size:
        return 0
    units = np.unique(units, return_inverse=True)[1]
    totals = np.array([np.bincount(units, own) for own in merits])
    leads = totals[totals.sum(axis=1).argmax()] - totals
    gaps, errors = leads.sum(axis=1), leads.std(axis=1) * np.sqrt(leads.shape[1])
    return int(np.argmax(gaps <= _AS_GOOD * errors)) if gaps[0] > margin * errors[0] else 0


def _varies(grower: Grower, units: Indices, rng: Random) -> bool:
    """Whether some question tells more than luck would: a wild bootstrap, which turns each unit's scores at random.

    Cross-validation alone is too easily fooled, since all its folds share the same lucky pattern.
    """
    rows, scores = np.arange(len(units)), grower.scores
    means, told = scores.mean(axis=0), grower.screened(rows, scores).max(initial=0)
    signs = (rng.choice([-1.0, 1.0], units.max() + 1)[units, None] for _ in range(_DRAWS))
    return all(grower.screened(rows, means + own * (scores - means)).max(initial=0) < told for own in signs)


class _Builder:
    """Turns grown nodes into the tree that is handed over, with a guard before each arm that needs one."""

    def __init__(self, evidence: Evidence, grower: Grower, asking: frozenset[Node], ranking: list[int]) -> None:
        self.evidence, self.grower, self.asking, self.ranking, self.spent = evidence, grower, asking, ranking, 0.0

    def built(self, node: Node, rows: Indices, bought: list[int]) -> Leaf | Split:
        if node.question is None or node not in self.asking:
            return self._guarded(list(dict.fromkeys([int(node.totals.argmax()), *self.ranking])), rows, bought)
        yes, no = (
            self.built(side, own, [*bought, *node.buys])
            for side, own in zip(node.sides, self.grower.parted(node, rows), strict=True)
        )
        return self._split(node.question, node.buys, node.cost, len(rows), yes, no)

    def _guarded(self, order: list[int], rows: Indices, bought: list[int]) -> Leaf | Split:
        evidence, (arm, *rest) = self.evidence, order
        arms = (evidence.arms[arm], *(evidence.arms[other] for other in rest if other not in evidence.guards))
        if arm not in evidence.guards:
            return Leaf(arms, len(rows) / len(evidence.scores))
        (question, is_allowed), prices = evidence.guards[arm], evidence.prices
        buys, cost = purchase(prices.problem, list(prices.names).index(question.feature), bought)
        allowed = Leaf(arms, int(is_allowed[rows].sum()) / len(evidence.scores))
        # Another arm that the same answer forbids needs no question of its own.
        rest = [other for other in rest if other not in evidence.guards or evidence.guards[other].question != question]
        other = self._guarded(rest, rows[~is_allowed[rows]], [*bought, *buys])
        return self._split(question, buys, cost, len(rows), allowed, other)

    def _split(
        self, question: Question, buys: Sequence[int], cost: float, count: int, yes: Leaf | Split, no: Leaf | Split
    ) -> Split:
        self.spent += cost * count
        return Split(question, tuple(self.evidence.prices.names[own] for own in buys), round(cost, 9), yes, no)
