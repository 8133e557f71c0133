"""What a run gives back, and redrawing a folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from sparsebandits.core.errors import printable
from sparsebandits.experiments.folder import Folder
from sparsebandits.experiments.scores import Scores
from sparsebandits.files.atomic import make_folder, write_atomically
from sparsebandits.reports import spending
from sparsebandits.reports.experiment_report import alerts, answers, ranking_table
from sparsebandits.reports.page import Page
from sparsebandits.reports.text_table import as_csv
from sparsebandits.reports.theses import full_page

if TYPE_CHECKING:
    import tempfile

Place = str | os.PathLike[str]


class Results:
    """The results of an experiment. Printing gives the rankings; a notebook shows the whole report.

    Attributes:
        folder: Where it all is: a temporary place, gone with this object, unless `out` was given.
        summary: A Polars frame with a row for each environment and policy. Its columns are `environment`, `policy`,
            `trials`, `horizon`, `budget` and `reward_per_cost`; cumulative noise-free `regret` against each round's
            best arm, with `regret_sd` and the 95% interval `regret_low`, `regret_high`; `regret_fixed_arm`, against the
            best single arm; `reward`, `features_read`, `cost` and `net_reward`, as means a round; the policy's CPU
            `seconds` a trial; `rank`, by regret plus any costs that are charged; and the paired difference from the
            best, `behind`, with `behind_low` and `behind_high`.
        failures: Describes each trial that failed.
    """

    folder: Path
    summary: pl.DataFrame
    failures: list[dict[str, Any]]

    def __init__(self, folder: Folder, scratch: "tempfile.TemporaryDirectory[str] | None" = None) -> None:
        self._scores = Scores.read(folder)
        self._scratch = scratch  # held so that the temporary folder lasts as long as these results
        self._page: Page | None = None
        self._epilogue = ""
        self.folder = folder.path
        self.summary = self._scores.summary()
        self.failures = self._scores.failures

    def rounds(self) -> pl.DataFrame:
        """Every round of every trial."""
        files = sorted((self.folder / "rounds").glob("*.parquet"))
        trials = [pl.read_parquet(file, glob=False) for file in files]
        return pl.concat(trials, how="diagonal") if files else pl.DataFrame()  # those of format 1 have no cost

    def _write(self) -> None:
        make_folder(self.folder)
        write_atomically(self.folder / "summary.csv", as_csv(self.summary))
        self._drawn().write(self.folder)

    def _drawn(self) -> Page:
        self._page = self._page or full_page(self._scores)
        return self._page

    def _repr_html_(self) -> str:
        return self._drawn().html("body.html")

    def __repr__(self) -> str:
        blocks = [str(ranking_table(label, group)) for label, group in self._scores.by_environment().items()]
        for sweep in spending.sweeps_in(self._scores):
            blocks += [
                str(table) for table in (spending.purchases_table(sweep), spending.options_table(sweep)) if table.rows
            ]
        opening = "\n".join(map(printable, answers(self._scores)))
        return "\n\n".join(filter(None, [opening, *blocks, *map(printable, alerts(self._scores)), self._epilogue]))


def report(folder: Place) -> Results:
    """Open a results folder, and write its summary, figures and page again from the stored rounds.

    Args:
        folder: One that `run` or `compare` wrote, in this release or an earlier one.
    """
    results = Results(Folder.open(Path(folder)))
    results._write()
    return results
