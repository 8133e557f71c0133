"""What every source of a warm start has in common."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping

from sparsebandits import registry
from sparsebandits.agent.checks import check_widths
from sparsebandits.agent.state import AgentState
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.records import JOINT_MODEL
from sparsebandits.core.types import Name
from sparsebandits.files.notation import Notation
from sparsebandits.storage.events import HistoryColumns, HistoryRow

# Past this many rows a warm start takes long enough to be interrupted.
_QUICK_ROWS = 1000


class History(ABC):
    """Past decisions, checked in full before any of them is learned. `kinds` are those that were given."""

    kinds: dict[Name, str]
    notations: Mapping[Name, Notation] = {}
    #: The same rows as arrays, where the loop can take them so.
    columns: HistoryColumns | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[HistoryRow]: ...

    def is_sure_to_finish(self, state: AgentState) -> bool:
        """Whether nothing can stop it half-way: no Ctrl-C, no plug-in's refusal, no limit that was not checked."""
        settings = state.settings
        return len(self) <= _QUICK_ROWS and settings.half_life is None and registry.is_built_in(settings.policy)

    def check(self, state: AgentState, plays: Mapping[Name | None, int]) -> None:
        """Refuse what the agent could not take. `plays` counts the rows of each arm; None, of those with features."""
        loop = state.loop
        for name, kind in self.kinds.items():
            if loop.encoder.has_guessed(name) or loop.encoder.kinds.get(name, kind) != kind:
                raise InputError(f"{quoted(name)} has been met, so its kind is settled. Give `kinds` to a new agent.")
        tried = list(itertools.islice(self, 1 if self.columns else _QUICK_ROWS))
        check_widths(state, [past.situation for past in tried])
        rewards: Counter[int] = Counter()
        if state.settings.half_life is None:  # else old rows make room as they fade
            for place, (arm, count) in enumerate(plays.items()):
                model = JOINT_MODEL if arm is None else loop.encoder.model_of(arm)
                rewards[len(loop.encoder.arm_numbers) + place if model is None else model] += count
        rounds = [(past.situation, loop.reading_of(past.features_read)) for past in tried]
        loop.check_room(rounds, rewards, self.columns.contexts if self.columns else None)
