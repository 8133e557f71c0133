"""Looking into a stored agent."""

import os
from pathlib import Path

from sparsebandits.agent import looking, relearning
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, notices
from sparsebandits.reports.inspection import Inspection, inspection_of, page_of

_TITLE = "The agent"


def inspect(path: str | os.PathLike[str] | Agent, *, out: str | os.PathLike[str] | None = None) -> Inspection:
    """Look into an agent, a saved one, or the database of one that may be running.

    Args:
        path: The saved agent or the database; or an `Agent` itself.
        out: A folder for report.html.
    """
    transactions = path._transactions if isinstance(path, Agent) else Transactions(relearning.loaded(Path(path)))
    with transactions.lock:
        found = inspection_of(looking.as_of_now(transactions))
    name = (transactions.source or Path("in memory") if isinstance(path, Agent) else Path(path)).name
    if out is not None:
        report = Path(out) / "report.html"
        if report.is_file() and f"<title>{_TITLE} ".encode() not in report.read_bytes():
            raise InputError(f"{out} has a report.html that is not an agent's. Choose another folder with --out.")
        page_of(found, f"{_TITLE} {name}").write(Path(out))
        notices.info(f"The report is {report}")
    return found
