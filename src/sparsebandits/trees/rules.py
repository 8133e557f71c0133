"""A small tree's leaves, each as the conditions that lead to it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix
from sparsebandits.trees.askable import Askable
from sparsebandits.trees.growing import Grower, Node
from sparsebandits.trees.question import Question

_DEPTH = 3
# A leaf has at least this share of the rows, and this many.
_LEAST_SHARE, _FEWEST_ROWS = 0.05, 10
# A leaf stays if it gains this share of the rows, and this many times their root, which luck might.
_LEAST_GAIN, _LUCK = 0.02, 1.2


class Rule(NamedTuple):
    """Conditions in `words`, and whether each row meets them all."""

    words: list[str]
    is_met: Mask


def rules_for(askables: list[Askable], scores: Matrix, rows: Indices) -> list[Rule]:
    """Grown on these rows, whose `scores` are on the scale of 0 to 1."""
    grower = Grower(askables, scores, max(_LEAST_SHARE * len(rows), _FEWEST_ROWS))
    root, least = grower.grown(rows, _DEPTH), max(_LEAST_GAIN * len(rows), _LUCK * math.sqrt(len(rows)))
    asking = max(grower.subtrees(root, 2**_DEPTH), key=lambda own: own.total - least * len(own.asking)).asking
    rules = []
    for path in _paths(root, asking):
        found = [_about(askables[column], answers) for column, answers in path.items()]
        is_met = np.all([np.ones(len(scores), dtype=bool), *(own.is_met for own in found)], axis=0)
        rules.append(Rule([words for own in found for words in own.words], is_met))
    return rules


def _paths(node: Node, asking: frozenset[Node]) -> Iterator[dict[int, list[tuple[Question, bool]]]]:
    """For each leaf, the answers on the way, by column."""
    if node.question is None or node not in asking:
        yield {}
        return
    for side, answer in zip(node.sides, (True, False), strict=True):
        for path in _paths(side, asking):
            yield {node.column: [(node.question, answer), *path.pop(node.column, [])], **path}


def _about(askable: Askable, answers: list[tuple[Question, bool]]) -> Rule:
    """Several answers about one column, said as briefly as its values allow."""
    is_met = np.all([askable.answers(question, slice(None)) == answer for question, answer in answers], axis=0)
    values, subject = askable.values, askable.question.subject()
    if askable.levels is not None:
        inside, outside = (np.unique(values[side]).astype(np.intp) for side in (is_met, ~is_met))
        others = len(askable.levels)
        is_negated = others in inside or (len(inside) > len(outside) and others not in outside)
        return Rule([f"{subject} {askable.one_of(outside if is_negated else inside).predicate(is_negated)}"], is_met)
    # Of two bounds on one side, the later is the tighter.
    sides = {
        (own.relation == "above") == answer: own.predicate(not answer)
        for own, answer in answers
        if own.relation != "known"
    }
    said = [sides[side] for side in (True, False) if side in sides] or [answers[0][0].predicate(not answers[0][1])]
    lack = " or missing" * bool(sides and np.isnan(values[is_met]).any())
    return Rule([f"{subject} {' and '.join([said[0], *(own.removeprefix('is ') for own in said[1:])])}{lack}"], is_met)
