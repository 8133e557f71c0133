"""Telling which kind of log a user has given."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sparsebandits.agent.logs.agent_log import AgentLog
from sparsebandits.agent.logs.frame import is_log
from sparsebandits.agent.logs.log import Log
from sparsebandits.agent.logs.table_log import KnownLog, Layout, TableLog
from sparsebandits.agent.logs.wabbit_log import WabbitLog
from sparsebandits.agent.state import AgentState
from sparsebandits.core.errors import InputError, unknown
from sparsebandits.files.tables import read_table
from sparsebandits.files.vw.log import Arms, VwLog, hinted
from sparsebandits.registry import checked
from sparsebandits.storage.archive import MAGIC
from sparsebandits.storage.database import is_database


def read_log(
    source: Any,
    layout: Layout,
    agents: Sequence[AgentState],
    encoding: str | None,
    format: str | None,
    arms: int | None,
    slot: int | None = None,
) -> Log:
    """A table, an agent's database or `log()`, or Vowpal Wabbit's log in this `format`, among so many `arms`."""
    is_judged, path = layout.probability is not None, Path(source) if isinstance(source, str | os.PathLike) else None
    has_roles = layout.arm != "arm" or layout.probability not in (None, "probability") or bool(layout.offered)
    roles = "--arm or --probability" if is_judged else "`arm` or `arm_features`"
    is_numbered = not hasattr(source, "columns") and hasattr(source, "shape")
    if layout.truth is not None:
        if layout[:2] != ("arm", "reward") or format is not None or (path and is_database(path)):
            raise InputError("`label` and `rewards` are for a table of every arm's outcome, and not for a log.")
        return KnownLog(read_table(source, layout.truth.names(), encoding), is_numbered, layout, agents)
    if format is not None:
        _check_no_unit(layout)
        if has_roles or layout.reward != "reward" or slot is not None:
            others = "--reward or --slot" if is_judged else "`reward`"
            raise InputError(f"Vowpal Wabbit's logs take no {roles}, nor {others}.")
        events = VwLog(source, format, checked("arms", arms, Arms | None), layout.drop, encoding)
        for name in layout.kinds.keys() - events.names if is_judged else ():  # an agent keeps them for later features
            raise unknown("feature", name, events.names)
        return WabbitLog(events, layout.kinds)
    if arms is not None:
        raise InputError("--arms is the number of actions in a log of --format vw. Give that too, or neither.")
    if path and is_database(path):
        _check_no_unit(layout)
        if has_roles or layout.reward != "reward":
            raise InputError(f"{source} is an agent's database, which has its own arms and rewards. Name no columns.")
        return AgentLog.of_database(path, layout, slot)
    if path and _is_saved_agent(path):
        advice = f"Judge it on one with --policy {source}." if is_judged else "`Agent.load` opens it."
        raise InputError(f"{source} is a saved agent, which keeps no log. {advice}")
    with hinted(source):
        if is_log(table := read_table(source, [name for name in layout[:3] if name is not None], encoding)):
            _check_no_unit(layout)
            if has_roles:
                raise InputError(f"This is an agent's log, which has its own arms, so it takes no {roles}.")
            return AgentLog.of_table(table, layout, slot)
        if slot is not None:
            raise InputError("Only an agent's database or log has slots. Leave out --slot.")
        return TableLog(table, is_numbered, layout, agents)


def _check_no_unit(layout: Layout) -> None:
    if layout.unit not in (None, "unit"):
        raise InputError(
            "--unit names a column of a plain table. An agent's log has the units that `decide` was given."
        )


def _is_saved_agent(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
    return False
