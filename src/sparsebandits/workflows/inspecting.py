"""Looking into a stored agent."""

import os
from pathlib import Path

from sparsebandits.agent import relearning
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.transactions import Transactions
from sparsebandits.core.errors import InputError, notices
from sparsebandits.reports.inspection import Inspection, inspection_of
from sparsebandits.storage.database import is_database

_TITLE = "The agent"


def inspect(path: str | os.PathLike[str] | Agent, *, out: str | os.PathLike[str] | None = None) -> Inspection:
    """Look into an agent, a saved one, or the database of one that may be running.

    Args:
        path: The saved agent or the database; or an `Agent` itself.
        out: A folder for report.html.
    """
    if isinstance(path, Agent):
        transactions = path._transactions
    else:
        transactions = Transactions(
            relearning.loaded(Path(path)), source=Path(path) if is_database(Path(path)) else None
        )
    found = inspection_of(transactions)
    name = (transactions.source or Path("in memory") if isinstance(path, Agent) else Path(path)).name
    if out is not None:
        from sparsebandits.reports.agent_report import page_of  # spares Matplotlib's import until it is needed

        report = Path(out) / "report.html"
        if report.is_file() and f"<title>{_TITLE} ".encode() not in report.read_bytes():
            raise InputError(f"{out} has a report.html that is not an agent's. Choose another folder with --out.")
        page_of(found, f"{_TITLE} {name}").write(Path(out))
        notices.info(f"The report is {report}")
    return found
