"""The few terms along which change and neglect are looked for."""

from dataclasses import dataclass

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Vector
from sparsebandits.models.sparse.term_loops import VARIANCE
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.models.window import Window

# Each filter has a covariance of this many terms for every arm.
_MOST_TERMS = 12


@dataclass(eq=False)
class LeadingTerms(Stateful):
    """Terms, each one's share of an arm's slopes, and whether the arms have features."""

    terms: Terms
    shares: Vector
    is_joint: bool

    @classmethod
    def none(cls) -> "LeadingTerms":
        """No terms."""
        return cls(Terms.none(), np.zeros(0), False)

    @classmethod
    def of(cls, window: Window) -> "LeadingTerms":
        """Those that explain most of the rewards: within each arm, and among all, where they may stand for an arm."""
        terms = window.terms(compressed=True)
        scores = window.explained([np.arange(len(window)), *window.rows_by_arm().values()])[terms.columns]
        kept = np.sort(np.argsort(-scores, kind="stable")[:_MOST_TERMS])
        terms, scores = terms.take(kept), scores[kept] + 1e-300
        return cls(terms, scores / scores.sum() / np.sqrt(terms.shapes[VARIANCE]), not window.rows.models.any())
