"""When to do heavy work."""

from dataclasses import dataclass

from sparsebandits.core.stateful import Stateful


@dataclass
class Geometric(Stateful):
    """Falls due each time the count has grown by `growth`, so the total work stays in proportion."""

    growth: float
    due: float = 1.0
    count: float = 0.0

    def tick(self, rows: int = 1) -> bool:
        """Count rows, and say whether the work is due."""
        self.count += rows
        if self.count < self.due:
            return False
        self.due = self.count * self.growth
        return True

    def decay(self, factor: float) -> None:
        """Forgotten rows stop counting, so the work keeps pace with the rows that are remembered."""
        self.count *= factor
        self.due *= factor
