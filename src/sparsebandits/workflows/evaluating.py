"""Judging policies from a log."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from annotated_types import Ge

from sparsebandits.agent.log_frame import is_log
from sparsebandits.core.cells import clean_kinds
from sparsebandits.core.errors import InputError, notices, quoted
from sparsebandits.core.types import Name, Seed
from sparsebandits.experiments.folder import DOCUMENT
from sparsebandits.experiments.identity import frame_digest
from sparsebandits.experiments.runner import Jobs
from sparsebandits.files.atomic import make_folder, write_atomically
from sparsebandits.files.columns import Dates, Decimal
from sparsebandits.files.tables import read_table
from sparsebandits.numerics.intervals import Interval
from sparsebandits.offline.estimators import average
from sparsebandits.offline.judging import Judgement, judge
from sparsebandits.offline.log import AgentLog, Log, TableLog
from sparsebandits.offline.targets import state_of, target_for
from sparsebandits.registry import checked
from sparsebandits.reports.evaluation_report import evaluation_page, evaluation_tables
from sparsebandits.reports.page import Page
from sparsebandits.reports.text_table import as_csv
from sparsebandits.storage.archive import MAGIC
from sparsebandits.storage.database import is_database
from sparsebandits.workflows.results import Place
from sparsebandits.workflows.running import place_for, several


class Evaluation:
    """`estimates` has a row for each policy and estimator; `warnings` says what the log cannot show.

    Printing gives the tables, and a notebook shows the report.
    """

    estimates: pl.DataFrame
    warnings: list[str]

    def __init__(
        self, name: str, logged: Interval, rows: int, judgements: list[Judgement], warnings: list[str]
    ) -> None:
        self._name, self._parts = name, (logged, rows, judgements)
        self.warnings = warnings
        lines: list[tuple[Any, ...]] = [("logged", "mean", *logged, rows, None)]
        for judged in judgements:
            for estimator, estimate in judged.estimates.items():
                effective = judged.rows if estimator == "dm" else judged.effective_rows
                lines.append((judged.label, estimator, *estimate, effective, judged.verdict()))
        schema: dict[str, Any] = dict.fromkeys(("policy", "estimator"), pl.String)
        schema |= dict.fromkeys(("value", "low", "high", "effective_rows"), pl.Float64) | {"verdict": pl.String}
        self.estimates = pl.DataFrame(lines, schema, orient="row").fill_nan(None)

    def _page(self) -> Page:
        return evaluation_page(self._name, *self._parts, self.warnings)

    def _repr_html_(self) -> str:
        return self._page().html("body.html")

    def __repr__(self) -> str:
        return "\n\n".join(map(str, evaluation_tables(*self._parts)))


def _is_saved_agent(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
    return False


def _check_free(folder: Path) -> None:
    """An earlier evaluation may be replaced, and nothing else."""
    estimates = folder / "estimates.csv"
    ours = estimates.is_file() and estimates.read_bytes().startswith(b"policy,estimator,")
    for name in (DOCUMENT,) if ours else (DOCUMENT, "estimates.csv", "report.html", "figures"):
        if (folder / name).exists():
            raise InputError(f"{folder} has a {name} that is not from an evaluation. Choose another folder with --out.")


def evaluate(
    log: Any,
    *,
    arm: Name = "arm",
    reward: Name = "reward",
    probability: Name = "probability",
    drop: Sequence[Name] = (),
    policies: Sequence[Any] | None = None,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    kinds: Mapping[Any, str] | None = None,
    slot: int | None = None,
    out: Place | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Estimate what other policies would have earned on a log: an agent's database, its `log()`, or a table.

    A table's other columns, less `drop`, are the context. Each of `policies` is a policy's name, spec or
    object, "fixed:ARM", an Agent, or a saved agent's file; by default they are auto and uniform. A column whose
    kind in `kinds` is "number", "category", "text" or "date" is read as that. Of ranked pages, `slot` picks one place.
    """
    from joblib import cpu_count

    seed, jobs = checked("seed", seed, Seed), checked("jobs", jobs, Jobs | None) or cpu_count()
    if out is not None:
        _check_free(Path(out))
    is_file = isinstance(log, str | os.PathLike)
    judged = [(given, state_of(given)) for given in several(policies) or ("auto", "uniform")]
    kinds, slot = clean_kinds(kinds), checked("slot", slot, Annotated[int, Ge(0)] | None)
    rows: Log
    if is_file and is_database(Path(log)):
        if (arm, reward, probability) != ("arm", "reward", "probability"):
            raise InputError(f"{log} is an agent's database, so it needs no --arm, --reward or --probability.")
        rows = AgentLog.of_database(Path(log), several(drop), kinds, slot)
    elif is_file and _is_saved_agent(Path(log)):
        raise InputError(f"{log} is a saved agent, which keeps no log. Judge it on one with --policy {log}.")
    elif is_log(table := read_table(log, [arm, reward, probability])):
        if (arm, probability) != ("arm", "probability"):
            raise InputError("This is an agent's log, so it needs no --arm or --probability.")
        rows = AgentLog.of_table(table, reward, several(drop), kinds, slot)
    elif slot is not None:
        raise InputError("Only an agent's database or log has slots. Leave out --slot.")
    else:
        agents = [state for _, state in judged if state is not None]
        rows = TableLog(table, arm, reward, probability, several(drop), decimal, dates, kinds, agents)
    targets = [target_for(given, state, rows, seed) for given, state in judged]
    labels = ["logged", *(target.label for target in targets)]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(f'Two policies are labelled {quoted(repeated)}. Give each spec its own "label".')

    name = Path(log).name if is_file else "a log"
    evaluation = Evaluation(name, average(rows.rewards, rows.pages), len(rows), *judge(rows, targets, seed, jobs))
    for warning in evaluation.warnings:
        notices.warning(warning)
    if out is not None:
        folder = place_for(out, f"evaluate-{name}", frame_digest(evaluation.estimates))
        make_folder(folder)
        write_atomically(folder / "estimates.csv", as_csv(evaluation.estimates))
        evaluation._page().write(folder)
        notices.info(f"The report is {folder / 'report.html'}")
    return evaluation
