"""Teaching an agent from a table of past decisions."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from sparsebandits.agent.mind import Mind
from sparsebandits.core.errors import listed, notices
from sparsebandits.core.records import Reading, Situation
from sparsebandits.core.types import Name
from sparsebandits.tables.cells import level_of
from sparsebandits.tables.kinds import Typist
from sparsebandits.tables.reading import read_table


def matched(names: Sequence[Name], known: Sequence[Name]) -> dict[Name, Name]:
    """Each name as the agent spells it. A file cannot tell 1 from "1", and people mix up letter case."""
    by_level = {level_of(str(name)): name for name in known}
    return {name: name if name in known else by_level.get(level_of(str(name)), name) for name in names}


class PastRows:
    """A table of contexts, arms and rewards, checked in full before any of it is learned."""

    def __init__(self, source: Any, arm: Name, reward: Name, drop: Sequence[Name], mind: Mind) -> None:
        table = read_table(source, [arm, reward]).without(drop)
        arm, reward = table.find(arm), table.find(reward)
        typist = Typist(table)
        arms, rewards = typist.names(arm), typist.numbers(reward, "A reward must be a number.")
        for column, values in ((arm, arms), (reward, rewards)):
            if values.null_count():
                raise table.fault(column, values.is_null(), "Every row needs one; leave out those that have none.")
        known = [*(mind.settings.arms or ()), *mind.player.encoder.arm_numbers]
        spelling = matched(arms.unique(maintain_order=True).to_list(), known)
        if known and (new := [name for name in spelling.values() if name not in known]):
            notices.warning(f"The table has arms that the agent does not offer by default: {listed(new)}.")
        self.arms, self.rewards = [spelling[name] for name in arms], rewards.to_list()

        features = mind.player.encoder.features
        frame = typist.features([name for name in table.frame.columns if name not in (arm, reward)])
        numbered = not hasattr(source, "columns") and hasattr(source, "shape")
        names = matched([int(name) if numbered else name for name in frame.columns], list(features))
        self.names = list(names.values())
        self.reading = None
        if mind.settings.budget is not None:  # the features are fixed, and those that the table lacks are unread
            kept = [position for position, name in enumerate(self.names) if name in features]
            frame, self.names = frame[:, kept], [self.names[position] for position in kept]
            if len(kept) < len(features):
                self.reading = Reading(mind.player.encoder.positions_of(self.names))
        self.frame: pl.DataFrame = frame

    def teach(self, mind: Mind) -> None:
        """Learn every row, oldest first."""
        player = mind.player
        rows = self.frame.iter_rows() if self.names else [()] * len(self.arms)
        for cells, arm, reward in zip(rows, self.arms, self.rewards, strict=True):
            example = player.observe(Situation(dict(zip(self.names, cells, strict=True)), [arm]), 0, self.reading)
            player.learn(example, reward, player.tick())
        mind.warmed += len(self.arms)
