"""Judging policies from a log."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from annotated_types import Ge

from sparsebandits.agent.inputs import clean_default
from sparsebandits.agent.logs.reading import read_log
from sparsebandits.agent.logs.table_log import Layout
from sparsebandits.analysis.judging import Baseline, Judgement, answer, judge
from sparsebandits.analysis.targets import is_rule, is_tree, single_arms, state_of, target_for
from sparsebandits.core.errors import InputError, notices, printable, quoted
from sparsebandits.core.types import DefaultReward, Name, NonNegative, Seed
from sparsebandits.experiments.folder import DOCUMENT
from sparsebandits.experiments.identity import frame_digest
from sparsebandits.experiments.runner import Jobs
from sparsebandits.files.atomic import make_folder, write_atomically
from sparsebandits.files.dates import Dates
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.vw.log import Format
from sparsebandits.registry import checked, several
from sparsebandits.reports.evaluation_report import evaluation_page, evaluation_tables
from sparsebandits.reports.page import Page
from sparsebandits.reports.text_table import as_csv
from sparsebandits.workflows.results import Place
from sparsebandits.workflows.running import place_for


class Evaluation:
    """What other policies would have earned. Printing gives the tables, and a notebook shows the report.

    Attributes:
        estimates: A Polars frame with a row for each `policy` and `estimator`: `value`, `low`, `high`,
            `effective_rows`, `verdict`, `cost` and `net_reward`; and on the `dr` row the `gain` over the log, with
            `gain_low` and `gain_high`. The row `logged` is the log's own mean.
        warnings: What the log cannot show.
        advice: For each policy that could not be told from the logger, what it would take.
    """

    estimates: pl.DataFrame
    warnings: list[str]
    advice: dict[str, str]

    def __init__(self, name: str, logged: Baseline, judgements: list[Judgement], warnings: list[str]) -> None:
        self._name, self._parts = name, (logged, judgements)
        self.warnings, self.advice = warnings, {judged.label: judged.advice for judged in judgements if judged.advice}
        none, net = (None,) * 3, logged.net
        lines: list[tuple[Any, ...]] = [
            ("logged", "mean", *logged.reward, logged.rows, None, *none, logged.cost, net(logged.reward, logged.cost))
        ]
        for judged in judgements:
            for estimator, estimate in judged.estimates.items():
                effective, gain = judged.rows if estimator == "dm" else judged.effective_rows, judged.gain
                costs = judged.cost, net(estimate, judged.cost)
                lines.append(
                    (
                        judged.label,
                        estimator,
                        *estimate,
                        effective,
                        judged.verdict(),
                        *(gain if estimator == "dr" else none),
                        *costs,
                    )
                )
        schema: dict[str, Any] = dict.fromkeys(("policy", "estimator"), pl.String)
        schema |= dict.fromkeys(("value", "low", "high", "effective_rows"), pl.Float64) | {"verdict": pl.String}
        schema |= dict.fromkeys(("gain", "gain_low", "gain_high", "cost", "net_reward"), pl.Float64)
        self.estimates = pl.DataFrame(lines, schema, orient="row").fill_nan(None)

    def _page(self) -> Page:
        return evaluation_page(self._name, *self._parts, self.warnings)

    def _repr_html_(self) -> str:
        return self._page().html("body.html")

    def __repr__(self) -> str:
        advice = [printable(f"{label}: {text}") for label, text in self.advice.items()]
        return "\n\n".join(
            [answer(*self._parts), *map(str, evaluation_tables(*self._parts)), *filter(None, ["\n".join(advice)])]
        )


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
    unit: Name | None = None,
    drop: Sequence[Name] = (),
    policies: Sequence[Any] | None = None,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    kinds: Mapping[Any, str] | None = None,
    encoding: str | None = None,
    slot: int | None = None,
    format: Format | None = None,
    arms: int | None = None,
    reward_per_cost: float | None = None,
    default_reward: DefaultReward = "auto",
    out: Place | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Estimate what other policies would have earned on a log.

    Other parameters are as in `compare`.

    Args:
        log: An agent's database, its `log()`, a table whose other columns are the context, or Vowpal Wabbit's log.
        arm: The column of the arm that was played.
        reward: The column of its reward.
        probability: The column of the probability that it had. One that is missing, 0 or less, or above 1 is refused.
        unit: The column that says whom a row is for. Intervals then count units, and it is no feature. An agent's log
            has its own; and in a table, a column whose rows plainly keep their arm is taken for it.
        policies: Each is a policy's name, spec or object, "fixed:ARM", an Agent or a PolicyTree or its file, or a
            function `rule(context, arms)` that returns an arm, or a position among anonymous ones.
            `{"type": thing, "label": "mine"}` labels any of them.
            By default auto, uniform, and each of the ten most played arms for everybody.
        slot: Of ranked pages, the one place to judge, from 0. By default all are averaged.
        format: "vw" for Vowpal Wabbit's text, or "dsjson" for its JSON.
        arms: The number of arms of a --cb log; by default the highest that was played.
        reward_per_cost: The reward that a unit of cost is worth; by default the logger's.
        default_reward: What a decision with no reward earned: a number, or None if that is unknown. With "auto" it is
            as the logging agent had it, or else 0 where only successes are reported.
        out: The folder for a report, a plot and estimates.csv.
        seed: The seed of all randomness.
    """
    from joblib import cpu_count

    seed, jobs = checked("seed", seed, Seed), checked("jobs", jobs, Jobs | None) or cpu_count()
    if out is not None:
        _check_free(Path(out))
    is_file = isinstance(log, str | os.PathLike)
    judged = [(given, state_of(given)) for given in several(policies) or ("auto", "uniform")]
    layout = Layout.checked(arm, reward, checked("probability", probability, Name), drop, kinds, decimal, dates)
    layout = layout._replace(
        default_reward=clean_default(default_reward),
        unit=checked("unit", unit, Name | None),
        keeps_typed=any(
            is_rule(own) or is_tree(own) for own in (g.get("type") if isinstance(g, Mapping) else g for g, _ in judged)
        ),
    )
    slot = checked("slot", slot, Annotated[int, Ge(0)] | None)
    rows = read_log(log, layout, [state for _, state in judged if state], encoding, format, arms, slot)
    if reward_per_cost is not None:
        if rows.costs is None:
            raise InputError("This log has no costs, so --reward-per-cost has nothing to charge for.")
        rows.reward_per_cost = checked("reward_per_cost", reward_per_cost, NonNegative)
    targets = [target_for(given, state, rows, seed) for given, state in judged]
    if not several(policies):
        targets += single_arms(rows)
    labels = ["logged", *(target.label for target in targets)]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(f'Two policies are labelled {quoted(repeated)}. Give each its own "label", or function name.')

    name = Path(log).name if is_file else "a log"
    evaluation = Evaluation(name, Baseline.of(rows), *judge(rows, targets, seed, jobs))
    for warning in evaluation.warnings:
        notices.warning(warning)
    if out is not None:
        folder = place_for(out, f"evaluate-{name}", frame_digest(evaluation.estimates))
        make_folder(folder)
        write_atomically(folder / "estimates.csv", as_csv(evaluation.estimates))
        evaluation._page().write(folder)
        notices.info(f"The report is {folder / 'report.html'}")
    return evaluation
