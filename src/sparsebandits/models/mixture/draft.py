"""A review that is made on a copy of the mixture, while the mixture goes on deciding and learning."""

from typing import TYPE_CHECKING

from sparsebandits.core.records import Example
from sparsebandits.core.stateful import Stateful

if TYPE_CHECKING:
    from sparsebandits.models.mixture.mixture import Mixture


class Draft(Stateful):
    """The copy, and what has happened since it was made. Only `advance` and `finish` touch the copy."""

    def __init__(self, mixture: "Mixture") -> None:
        self.mixture = mixture
        self.is_begun = False
        #: Each later example, its reward, and whether its arm was young.
        self.later: list[tuple[Example, float, bool]] = []
        self.faded = 1.0

    def advance(self) -> bool:
        """Make the review or one refit, and say whether there was any left to make."""
        if self.is_begun and not self.mixture.queue:
            return False
        self.is_begun = True
        self.mixture.step()
        return True

    def finish(self) -> None:
        """Make all that are left."""
        while self.advance():
            pass

    def fade(self, factor: float) -> None:
        """Age the later rows, and note how much the copy is to be aged."""
        self.faded *= factor
        for example, _, _ in self.later:
            example.weight *= factor
