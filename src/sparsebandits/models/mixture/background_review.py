"""A long review, made on a copy of the ensemble while the ensemble itself goes on deciding and learning."""

import copy

from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful
from sparsebandits.models.expert import SPARSE
from sparsebandits.models.mixture.ensemble import Ensemble
from sparsebandits.models.window import Window
from sparsebandits.numerics import background


class BackgroundReview(Stateful):
    """The copy shares nothing with the live ensemble, so any thread may work on it, and the result is the same."""

    def __init__(self, live: Ensemble) -> None:
        """The copy takes the window, and the live ensemble keeps its new rows here until `adopted`."""
        window, learner = live.window, live.sparse.learner
        frozen = copy.copy(learner)  # a review looks at its fit, and never at its rows
        copies: dict[int, object] = {id(window): window, id(learner): frozen}
        live.window = Window(window.problem, window.rng)
        live.window.seen = window.seen
        frozen.working, frozen.posterior, window.problem, window.rng = copy.deepcopy(
            (learner.working, learner.posterior, window.problem, window.rng), copies
        )
        copies[id(live.window)] = window
        self.ensemble, live.sparse.made = copy.deepcopy(live, copies), []
        self.is_begun = False
        #: Each later example, its reward, and whether its arm was young.
        self.later: list[tuple[Example, float, bool]] = []
        self.decayed = 1.0

    def advance(self) -> bool:
        """Make the review or one refit, and say whether there was any left to make."""
        if self.is_begun and not self.ensemble.queue:
            return False
        self.is_begun = True
        self.ensemble.step()
        return True

    def finish(self) -> None:
        """Make all that are left."""
        while self.advance():
            pass

    def decay(self, factor: float) -> None:
        """Age the later rows, and note how much the copy is to be aged."""
        self.decayed *= factor
        for example, _, _ in self.later:
            example.weight *= factor

    def adopted(self, live: Ensemble) -> Ensemble:
        """The reviewed ensemble, brought up to date with what the live one has learned meanwhile."""
        background.finish()
        self.finish()
        reviewed = self.ensemble
        reviewed.decay(self.decayed)
        live.sparse.learner.resting = reviewed.sparse.learner.resting
        reviewed.experts[SPARSE], reviewed.count, reviewed.multiclass = live.sparse, live.count, live.multiclass
        reviewed.window.problem = reviewed.glm.terms.problem = live.window.problem
        for example, reward, is_young in self.later:
            reviewed.window.add(example, reward)
            reviewed.update_glm(example, reward, is_young)
        return reviewed
