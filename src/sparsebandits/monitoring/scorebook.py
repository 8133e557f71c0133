"""The scores of an agent's decisions: a row for each recent or waiting one, and sums for the rest."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Name, Vector
from sparsebandits.monitoring import contrasts
from sparsebandits.monitoring.assignment import Design
from sparsebandits.monitoring.contrasts import FACTS, IS_TOLD, KEY, NUMBER, REWARD, UNIFORM
from sparsebandits.monitoring.sums import Sums

#: The agent is compared with its baseline, and with the first so many arms of offers that are no longer.
MOST_RIVALS = 20
#: The rows of so many of the latest decisions are kept.
RECENT = 8192
# Notes are turned into rows once there are so many, or they hold so many probabilities.
_NOTES, _CELLS = 256, 20_000
_MOST_POINTS = 64


class Scorebook(Stateful):
    """Noting is cheap, since arithmetic waits for many rows at once. Looking changes nothing."""

    def __init__(self) -> None:
        self.rivals: dict[Name | None, int] = {None: UNIFORM}
        #: For each decision that has no row yet, the arguments of `tabled`; and their probabilities' count.
        self.notes: list[tuple[Any, ...]] = []
        self.cells = 0
        #: Tables that are never changed, by their first numbers; and the decisions until the next fold.
        self.tables: dict[int, Matrix] = {}
        self.room = RECENT + RECENT // 4
        #: The number, reward, openness and toldness of each decision that has had news since. The last word stands.
        self.news: list[float] = []
        self.more_news: list[Matrix] = []
        self.sums = Sums.none()
        #: After some of the folds: the last number, and each rival's lift and limits as they then stood.
        self.points: list[tuple[int, Matrix]] = []

    def columns(self, arms: Sequence[Name] | None, size: int, design: Design) -> tuple[list[int], int]:
        """Each offered arm's place among the rivals, or 0; and that of what a hold-out plays, or −1."""
        rivals, position = self.rivals, design.position(arms)
        control = -1 if position < 0 else rivals.setdefault(design.baseline, len(rivals))
        if arms is None or size > MOST_RIVALS:
            columns = [UNIFORM] * size
            columns[position] = max(control, UNIFORM)
        else:
            columns = [rivals.get(arm) or self._added(arm) for arm in arms]
        return columns, -1 if not design.holdout else UNIFORM if design.baseline is None else control

    def _added(self, arm: Name) -> int:
        return self.rivals.setdefault(arm, len(self.rivals)) if len(self.rivals) <= MOST_RIVALS else UNIFORM

    def note(
        self, facts: tuple[Any, ...], columns: list[int], probabilities: list[float], means: Vector | None
    ) -> None:
        """Note a decision. Its `facts` end with the played position and the slot."""
        self.notes.append((facts, columns, probabilities, None if means is None else means.tolist()))
        self.cells, self.room = self.cells + len(probabilities), self.room - 1
        if len(self.notes) >= _NOTES or self.cells > _CELLS:
            self._take_in()

    def note_many(self, facts: Matrix, played: Indices, columns: list[int], probabilities: Matrix, means: Any) -> None:
        """The same for a batch."""
        self._take_in()
        each, means = (
            np.tile(columns, (len(facts), 1)),
            np.full(probabilities.shape, np.nan) if means is None else means,
        )
        self._keep(contrasts.tabled(facts, played, 0 * played, each, probabilities, means, len(self.rivals)))
        self.room -= len(facts)

    def hear(self, number: int, reward: float | None, is_told: bool, is_open: bool = False) -> None:
        """Note what a decision has earned, and whether that was reported."""
        self.news += number, np.nan if reward is None else reward, is_open, is_told

    def hear_many(self, numbers: Indices, rewards: Vector, are_told: Mask) -> None:
        """The same for many that are closed."""
        self._gather_news()
        self.more_news.append(np.column_stack([numbers, rewards, np.zeros(len(numbers)), are_told]))

    def table(self) -> Matrix:
        """A copy of all its rows, by their numbers."""
        table = self._joined([*self.tables.values(), *self._noted()])
        if (np.diff(table[:, NUMBER]) < 0).any():  # a million rows take 200 MB, so they are copied only at need
            table = table[table[:, NUMBER].argsort(kind="stable")]
        news = np.vstack([*self.more_news, self._fresh_news()])
        numbers, lasts = np.unique(news[::-1, 0], return_index=True)
        _, rows, places = np.intersect1d(table[:, NUMBER], numbers, assume_unique=True, return_indices=True)
        table[rows, REWARD : IS_TOLD + 1] = news[::-1][lasts[places], 1:]
        return table

    def fold(self, kept: Matrix, done: Matrix) -> None:
        """Go on with these rows of `table`, and with the sums of those that are `done`. Any others said nothing."""
        self.notes, self.cells, self.news, self.more_news, self.room = [], 0, [], [], max(len(kept), RECENT) // 4
        self.tables = {}  # to free the old rows before the new are copied
        self.tables |= {
            int(part[0, NUMBER]): part.copy() for part in np.split(kept, range(1024, len(kept), 1024)) if len(part)
        }
        if len(done):
            self.sums, last = self.sums.plus(Sums.of(done)), int(done[-1, NUMBER])
            if not self.points or last - self.points[-1][0] > last / _MOST_POINTS:
                lifts = np.array([self.sums.lift(rival) for rival in self.rivals.values()])
                earlier = {number * _MOST_POINTS // last: (number, own) for number, own in self.points}
                self.points = [*earlier.values(), (last, lifts)]

    def unfold(self, done: Matrix) -> None:
        """Take rows back out of the sums, so that they can have news."""
        if len(done):
            self.sums = self.sums.plus(Sums.of(done), -1)
            self.tables[int(done[0, NUMBER])] = done

    def numbers_of(self, key: int) -> list[int]:
        """Those of the rows with this key."""
        table = self.table()
        return [int(number) for number in table[table[:, KEY] == key, NUMBER]]

    def drop(self, key: int) -> None:
        """Let the rows with this key go."""
        self.fold((table := self.table())[table[:, KEY] != key], table[:0])

    def _take_in(self) -> None:
        if self.notes:
            self._keep(self._joined(self._noted()))
            self.notes, self.cells = [], 0
            self._gather_news()

    def _keep(self, table: Matrix) -> None:
        last = next(reversed(self.tables), 0)
        if 0 < len(self.tables.get(last, ())) < _NOTES:
            self.tables[last] = self._joined([self.tables[last], table])
        else:
            self.tables[int(table[0, NUMBER])] = table

    def _noted(self) -> list[Matrix]:
        by_size, tables = defaultdict(list), []
        for note in self.notes:
            by_size[len(note[1])].append(note)
        for size, notes in by_size.items():
            facts, columns, probabilities = (np.array([note[part] for note in notes]) for part in range(3))
            means = np.array([note[3] or [np.nan] * size for note in notes])
            played, slots = facts[:, FACTS:].T.astype(np.intp)
            tables.append(
                contrasts.tabled(facts[:, :FACTS], played, slots, columns, probabilities, means, len(self.rivals))
            )
        return tables

    def _joined(self, tables: list[Matrix]) -> Matrix:
        return contrasts.joined(tables, contrasts.width_for(len(self.rivals)))

    def _fresh_news(self) -> Matrix:
        return np.array(self.news, dtype=np.float64).reshape(-1, 4)

    def _gather_news(self) -> None:
        if self.news:
            self.more_news, self.news = [*self.more_news, self._fresh_news()], []
