"""Extremely randomised regression trees with several outputs (Geurts, Ernst and Wehenkel 2006), compiled.

A tree is three arrays over its nodes. A row goes to node `below` if its value in `column` is at most `threshold`,
and else to the node after that. A leaf has the column −1, and `below` is its place among the leaves' values.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

Singles: TypeAlias = NDArray[np.float32]
Nodes: TypeAlias = NDArray[np.int32]
Tree: TypeAlias = tuple[Nodes, Singles, Nodes, Singles]

LEAF = -1
_ROWS_AT_ONCE = 256
# Where the other arms pay more or less than they did in the parent, an arm is expected to follow them this far.
_SHARED_MOVE = 0.5


@helper
def _threshold(values: Singles, sources: Indices, size: int, draws: Vector) -> np.float32:
    """Between two rows' values, so that it follows the column's distribution, however skewed. NaN if all are equal."""
    one, start = values[sources[int(draws[1] * size)]], int(draws[2] * size)
    for place in range(size):
        other = values[sources[start + place - size * (start + place >= size)]]
        if other != one:
            low, high = min(one, other), max(one, other)
            threshold = np.float32(low + draws[3] * (high - low))
            return threshold if threshold < high else np.float32(low)
    return np.float32(np.nan)


@helper
def _part(order: Indices, sides: Singles, spare: Indices, spans: Indices, node: int, child: int) -> None:
    """Put a node's rows that go left first, and give each child its span of them."""
    first, lefts, rights = spans[node, 0], 0, 0
    for place in range(spans[node, 1]):
        order[first + lefts] = spare[rights] = order[first + place]
        lefts += int(sides[place])
        rights += 1 - int(sides[place])
    for place in range(rights):
        order[first + lefts + place] = spare[place]
    spans[child, 0], spans[child, 1], spans[child, 2] = first, lefts, node
    spans[child + 1, 0], spans[child + 1, 1], spans[child + 1, 2] = first + lefts, rights, node


@compiled
def grow(
    points: Singles,
    rows: Indices,
    weighted: Singles,
    level: Vector,
    urn: Indices,
    tries: int,
    least: float,
    shrinkage: float,
    draws: Vector,
    gains: Matrix,
) -> Tree:
    """One tree, and its leaves' values, on these `rows` of `points` (columns × rows).

    `weighted` holds weight × target for each output, then the weights themselves. Each split is the best of
    `tries`, whose columns come from the `urn`; a node lighter than `least` is not split. A node's value is its
    mean, drawn towards its parent's by `shrinkage` imagined rows. `draws` are uniform, and used in a circle.
    For each column, `gains` sums what its tries gained beyond chance, and the weight of their nodes.
    """
    outputs, count = len(weighted) - 1, len(rows)
    order, held = np.empty(count, np.intp), np.empty((outputs + 1, count), np.float32)
    for place in range(count):
        order[place] = place
    sides, best_sides = np.empty(count, np.float32), np.empty(count, np.float32)
    columns, below = np.empty(2 * count, np.int32), np.empty(2 * count, np.int32)
    thresholds, spans = np.empty(2 * count, np.float32), np.empty((2 * count, 3), np.intp)
    values, leaves = np.empty((2 * count, outputs), np.float32), np.empty((count, outputs), np.float32)
    totals, spare, sources = np.empty(outputs + 1), np.empty(count, np.intp), np.empty(count, np.intp)
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, count, 0
    node, nodes, leaf_count, drawn = 0, 1, 0, 0
    while node < nodes:
        first, size, parent = spans[node, 0], spans[node, 1], spans[node, 2]
        for place in range(size):
            sources[place] = rows[order[first + place]]
        for output in range(outputs + 1):
            total = 0.0
            for place in range(size):
                held[output, place] = weighted[output, order[first + place]]
                total += held[output, place]
            totals[output] = total
        weight, variance = totals[outputs], 0.0
        for output in range(outputs):
            before = values[parent, output] if node else level[output]
            values[node, output] = (totals[output] + shrinkage * before) / (weight + shrinkage)
            mean = np.float32(totals[output] / weight)
            for place in range(size):
                variance += (held[output, place] / held[outputs, place] - mean) ** 2 * held[outputs, place]
        variance /= weight

        best_gain, best_column, best_threshold, made = -1.0, LEAF, np.float32(0), 0
        for _ in range(3 * tries if weight >= least and size > 1 and variance > 1e-10 else 0):
            drawn = drawn + 4 if drawn + 8 <= len(draws) else drawn % 7 + 1
            column = urn[int(draws[drawn] * len(urn))]
            threshold = _threshold(points[column], sources, size, draws[drawn:])
            if threshold != threshold:
                continue
            left = np.float32(0)
            for place in range(size):
                sides[place] = points[column, sources[place]] <= threshold
            for place in range(size):
                left += sides[place] * held[outputs, place]
            gain = 0.0
            for output in range(outputs):
                part = np.float32(0)
                for place in range(size):
                    part += sides[place] * held[output, place]
                gain += (part - totals[output] * left / weight) ** 2
            gain *= weight / max(left * (weight - left), 1e-6 * weight * weight)
            gains[0, column] += gain - variance
            gains[1, column] += weight
            if gain > best_gain:
                best_gain, best_column, best_threshold = gain, column, threshold
                sides, best_sides = best_sides, sides
            made += 1
            if made == tries:
                break

        columns[node], thresholds[node] = best_column, best_threshold
        if best_column == LEAF:
            for output in range(outputs):
                leaves[leaf_count, output] = values[node, output]
            below[node] = leaf_count
            leaf_count += 1
        else:
            _part(order, best_sides, spare, spans, node, nodes)
            below[node] = nodes
            nodes += 2
        node += 1
    return columns[:nodes], thresholds[:nodes], below[:nodes], leaves[:leaf_count]


@compiled
def grow_by_arm(
    points: Singles,
    rows: Indices,
    arms: Indices,
    rewards: Vector,
    weights: Vector,
    levels: Vector,
    urn: Indices,
    tries: int,
    least: float,
    shrinkage: float,
    draws: Vector,
    gains: Matrix,
) -> Tree:
    """As `grow`, where each row has a reward for one of the `arms` only. A split gains what it explains within arms.

    In each node an arm is drawn towards its value in the parent, moved by a share of what the other arms moved there.
    A leaf has every arm's value, and then the variance of each: an arm with no rows is unsure where others moved much.
    """
    count, total = len(levels), len(rows)
    order, spare, sources, own = np.arange(total), rows.copy(), rows.copy(), arms.copy()
    sides, best_sides = np.empty(total, np.float32), np.empty(total, np.float32)
    columns, below = np.empty(2 * total, np.int32), np.empty(2 * total, np.int32)
    thresholds, spans = np.empty(2 * total, np.float32), np.empty((2 * total, 3), np.intp)
    values, leaves = np.empty((2 * total, 2 * count), np.float32), np.empty((total, 2 * count), np.float32)
    held, totals, lefts = np.empty((2, total)), np.empty((count, 2)), np.empty((count, 2))
    present = np.empty(count, np.intp)
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, total, 0
    for arm in range(count):
        values[0, arm], values[0, count + arm] = levels[arm], 1.0
    node, nodes, leaf_count, drawn = 0, 1, 0, 0
    while node < nodes:
        first, size, parent = spans[node, 0], spans[node, 1], spans[node, 2]
        moved = weight = variance = 0.0
        for arm in range(count):
            totals[arm, 0] = totals[arm, 1] = 0.0
        for place in range(size):
            row = order[first + place]
            sources[place], own[place] = rows[row], arms[row]
            held[0, place], held[1, place] = rewards[row] - values[parent, arms[row]], weights[row]
            totals[arms[row], 0] += weights[row] * held[0, place]
            totals[arms[row], 1] += weights[row]
            moved, weight = moved + weights[row] * held[0, place], weight + weights[row]
        here = 0
        for arm in range(count):
            others = (moved - totals[arm, 0]) / (weight - totals[arm, 1] + shrinkage) if node else 0.0
            kept = shrinkage / (totals[arm, 1] + shrinkage)
            values[node, arm] = values[parent, arm] + kept * (totals[arm, 0] / shrinkage + _SHARED_MOVE * others)
            doubt = kept**2 * (values[parent, count + arm] + others**2)
            values[node, count + arm] = doubt if node else 1 / (1 + totals[arm, 1])
            if totals[arm, 1] > 0:
                present[here], here = arm, here + 1
        for place in range(size):
            error = held[0, place] - totals[own[place], 0] / totals[own[place], 1]
            held[0, place] = error * held[1, place]
            variance += error * held[0, place] / weight

        best_gain, best_column, best_threshold, made = -1.0, LEAF, np.float32(0), 0
        for _ in range(3 * tries if weight >= least and size > 1 and variance > 1e-10 else 0):
            drawn = drawn + 4 if drawn + 8 <= len(draws) else drawn % 7 + 1
            column = urn[int(draws[drawn] * len(urn))]
            threshold = _threshold(points[column], sources, size, draws[drawn:])
            if threshold != threshold:
                continue
            for place in range(here):
                lefts[present[place], 0] = lefts[present[place], 1] = 0.0
            for place in range(size):
                sides[place] = points[column, sources[place]] <= threshold
                lefts[own[place], 0] += sides[place] * held[0, place]
                lefts[own[place], 1] += sides[place] * held[1, place]
            gain = 0.0
            for place in range(here):
                arm = present[place]
                balance = lefts[arm, 1] * (1 - lefts[arm, 1] / totals[arm, 1])
                gain += lefts[arm, 0] ** 2 / (balance + 0.5)
                gains[0, column] -= variance * balance / (balance + 0.5)
            gains[0, column] += gain
            gains[1, column] += weight
            if gain > best_gain:
                best_gain, best_column, best_threshold = gain, column, threshold
                sides, best_sides = best_sides, sides
            made += 1
            if made == tries:
                break

        columns[node], thresholds[node] = best_column, best_threshold
        if best_column == LEAF:
            for output in range(2 * count):
                leaves[leaf_count, output] = values[node, output]
            below[node] = leaf_count
            leaf_count += 1
        else:
            _part(order, best_sides, spare, spans, node, nodes)
            below[node] = nodes
            nodes += 2
        node += 1
    return columns[:nodes], thresholds[:nodes], below[:nodes], leaves[:leaf_count].copy()


@compiled
def vote(
    points: Singles, starts: Indices, columns: Nodes, thresholds: Singles, below: Nodes, leaves: Singles
) -> tuple[Matrix, Matrix]:
    """The mean and the standard deviation of the trees' values: points × (forests × outputs).

    The trees stand end to end, and `starts` (forests × trees × 2) has each one's first node and first leaf.
    """
    forests, trees, outputs, width = starts.shape[0], starts.shape[1], leaves.shape[1], np.uint32(points.shape[1])
    means, deviations = np.zeros((len(points), forests * outputs)), np.zeros((len(points), forests * outputs))
    cells, walks = points.reshape(-1), np.empty((2, _ROWS_AT_ONCE), np.uint32)
    nodes, going = walks[0], walks[1]
    for top in range(0, len(points), _ROWS_AT_ONCE):
        rows, block = min(_ROWS_AT_ONCE, len(points) - top), cells[top * width :]
        for forest in range(forests):
            for tree in range(trees):
                root = starts[forest, tree, 0]
                splits, cuts, children = columns[root:], thresholds[root:], below[root:]
                for row in range(rows):
                    nodes[row], going[row] = 0, row
                # The rows step down in turns, so that none waits for a branch or a load.
                count = np.uint64(rows * (splits[0] != LEAF))
                while count:
                    left = np.uint64(0)
                    for place in range(count):
                        own = going[place]
                        node = nodes[own]
                        is_above = block[own * width + np.uint32(splits[node])] > cuts[node]
                        nodes[own] = node = np.uint32(children[node] + is_above)
                        going[left] = own
                        left += np.uint64(splits[node] != LEAF)
                    count = left
                for output in range(outputs):
                    values, at = leaves[starts[forest, tree, 1] :, output], np.uint64(forest * outputs + output)
                    for row in range(rows):
                        value = np.float64(values[np.uint32(children[nodes[row]])])
                        means[np.uint64(top + row), at] += value
                        deviations[np.uint64(top + row), at] += value * value
    for row in range(len(points)):
        for output in range(forests * outputs):
            means[row, output] /= trees
            deviations[row, output] = max(deviations[row, output] / trees - means[row, output] ** 2, 0.0) ** 0.5
    return means, deviations
