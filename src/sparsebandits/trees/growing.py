"""Growing a tree question by question, and finding its best part of each size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Indices, Matrix, Name, Vector
from sparsebandits.trees import cuts
from sparsebandits.trees.askable import Askable
from sparsebandits.trees.question import Question

# In standard deviations of the arms' differences: an arm within about this of the best counts towards the soft maximum.
_SOFTNESS = 0.05
# So many columns get an exact search, after a rough one on so many rows.
_SEARCHED, _SCREENED_ROWS = 3, 20_000
# Where two questions are both grown on from, the better tree of so many leaves wins.
_FORESIGHT, _JUDGED_LEAVES = 3, 6
#: A feature may be asked about where the logger read it in this share of the rows.
READ_SHARE = 0.9


@dataclass(eq=False)
class Node:
    """The `totals` of each arm over so many rows. If it asks about a `column`, each of them pays its `cost`."""

    count: int
    totals: Vector
    question: Question | None = None
    column: int = 0
    buys: Sequence[int] = ()
    cost: float = 0.0
    sides: Sequence["Node"] = ()


class Subtree(NamedTuple):
    """The nodes that ask, and the net total that this earns on the rows that they were grown on."""

    total: float
    asking: frozenset[Node]


class Prices(NamedTuple):
    """Features by position. `unread` has the rows in which a logger left a feature unread, where it ever did."""

    names: Sequence[Name]
    problem: Problem
    unread: dict[Name, np.ndarray]

    @property
    def rate(self) -> float:
        """The reward that a unit of cost is worth."""
        return self.problem.reward_per_cost or 0.0


class Grower:
    """`scores` are rows × arms. A leaf gets no fewer than so many rows."""

    def __init__(self, askables: list[Askable], scores: Matrix, fewest: float, prices: Prices | None = None) -> None:
        self.askables, self.fewest, self.prices = askables, fewest, prices
        self.scores = np.ascontiguousarray(scores - scores.mean(axis=1, keepdims=True))
        self.softness = _SOFTNESS * float(self.scores.std()) or 1.0
        places = {name: place for place, name in enumerate(prices.names if prices else ())}
        self.features = np.array([places.get(own.question.feature, 0) for own in askables], dtype=np.intp)
        #: Without these every column is searched exactly, which spares a small job the wait for a compiler.
        self.bins = cuts.binned(askables) if prices and askables else None
        self.are_ordered = np.array([own.levels is None or own.is_ordered for own in askables], dtype=np.uint8)

    def grown(self, rows: Indices, depth: int, bought: Sequence[int] = (), foresight: int = _FORESIGHT) -> Node:
        """It goes on where a question does not pay, since the next might.

        For so many levels of `foresight`, it also grows on from the question that tells most, whatever that costs.
        """
        scores = self.scores[rows]
        leaf = Node(len(rows), scores.sum(axis=0))
        if not (depth and self.askables) or len(rows) < 2 * self.fewest:
            return leaf
        if (scores.max(axis=1) - scores[:, leaf.totals.argmax()]).sum() <= 1e-9 * self.softness:
            return leaf
        charges = self._charges(rows, bought)
        found = {
            column: cut
            for column in self._hopeful(rows, charges)
            if (cut := cuts.best_cut(self.askables[column], rows, scores, self.fewest, self.softness))
        }
        if not found:
            return leaf
        nodes = []
        for column in dict.fromkeys(
            max(found, key=lambda own: found[own].gain - share * charges[own])
            for share in (1, 0)[: 1 + (foresight > 0)]
        ):
            buys, cost = purchase(self.prices.problem, self.features.item(column), bought) if self.prices else ([], 0.0)
            nodes.append(node := Node(leaf.count, leaf.totals, found[column].question, column, buys, cost))
            node.sides = [
                self.grown(own, depth - 1, [*bought, *buys], foresight - 1) for own in self.parted(node, rows)
            ]
        return (
            max(nodes, key=lambda node: self.subtrees(node, _JUDGED_LEAVES)[-1].total) if len(nodes) > 1 else nodes[0]
        )

    def parted(self, node: Node, rows: Indices) -> tuple[Indices, Indices]:
        """Those that answer yes, and the others."""
        assert node.question is not None
        answers = self.askables[node.column].answers(node.question, rows)
        return rows[answers], rows[~answers]

    def leaves(self, node: Node, asking: frozenset[Node], rows: Indices) -> Iterator[tuple[Node, Indices, float]]:
        """Each with the rows that come to it, and what their path costs."""
        if node not in asking:
            yield node, rows, 0.0
            return
        for side, own in zip(node.sides, self.parted(node, rows), strict=True):
            yield from ((leaf, there, cost + node.cost) for leaf, there, cost in self.leaves(side, asking, own))

    def subtrees(self, node: Node, most: int) -> list[Subtree]:
        """The best with one leaf, with up to two, and so on."""
        found = [Subtree(float(node.totals.max()), frozenset())]
        if node.sides:
            yes, no = (self.subtrees(side, most - 1) for side in node.sides)
            charge = node.count * node.cost * (self.prices.rate if self.prices else 0.0)
            for size in range(min(len(yes) + len(no), most) - 1):
                pairs = ((yes[left], no[size - left]) for left in range(len(yes)) if 0 <= size - left < len(no))
                first, second = max(pairs, key=lambda pair: pair[0].total + pair[1].total)
                split = Subtree(first.total + second.total - charge, first.asking | second.asking | {node})
                found.append(split if split.total > found[-1].total + 1e-9 * self.softness * node.count else found[-1])
        return found

    def screened(self, rows: Indices, scores: Matrix) -> Vector:
        """About what each column's best question would gain on these rows."""
        if self.bins is None:
            return np.zeros(len(self.askables))
        stride = len(rows) // _SCREENED_ROWS + 1
        some = np.ascontiguousarray(rows[::stride])
        return stride * cuts.screened(self.bins, self.are_ordered, some, scores, self.fewest / stride, self.softness)

    def _charges(self, rows: Indices, bought: Sequence[int]) -> Vector:
        """What asking about each column would take from the rows' total."""
        if self.prices is None:
            return np.zeros(len(self.askables))
        names, problem, unread = self.prices
        costs = problem.prices_after(bought) * self.prices.rate * len(rows)
        costs[list(bought)] = 0
        costs[[name in unread and unread[name][rows].mean() > 1 - READ_SHARE for name in names]] = np.inf
        return costs[self.features]

    def _hopeful(self, rows: Indices, charges: Vector) -> list[int]:
        if self.bins is None:
            return list(range(len(self.askables)))
        gains = self.screened(rows, self.scores)
        useful = np.flatnonzero((gains > 0) & (charges < np.inf))
        by_net, by_gain = (
            useful[np.argsort(share * charges[useful] - gains[useful], kind="stable")] for share in (1, 0)
        )
        return list(dict.fromkeys([*by_net[:_SEARCHED].tolist(), *by_gain[: _SEARCHED - 1].tolist()]))


def purchase(problem: Problem, feature: int, bought: Sequence[int]) -> tuple[list[int], float]:
    """What a path must still buy to read a feature, and what that costs."""
    buys: list[int] = [] if feature in bought else problem.with_required([feature], bought).tolist()
    return buys, problem.cost([*bought, *buys]) - problem.cost(bought)
