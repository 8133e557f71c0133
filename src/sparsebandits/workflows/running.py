"""Running an experiment, and the ready-made ones."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from sparsebandits.core.cells import clean_kinds
from sparsebandits.core.errors import InputError, notices, unknown
from sparsebandits.core.types import Name, NonNegative
from sparsebandits.experiments.experiment import Experiment, Source, load
from sparsebandits.experiments.folder import EVERYTHING, safe_name
from sparsebandits.experiments.runner import completed
from sparsebandits.files.dates import Dates
from sparsebandits.files.documents import read_document
from sparsebandits.files.known_outcomes import Truth
from sparsebandits.files.numerals import Decimal
from sparsebandits.registry import checked, several
from sparsebandits.workflows.results import Place, Results

STUDIES = ("feature-selection", "subspace")
_COMPARED = ("auto", "linucb", "lints", "squarecb", "greedy", "uniform")
_COMPARED_UNDER_PRICES = ("auto", "linucb-subset", "uniform")
_QUICK = {"feature-selection": {"trials": 2, "horizon": 150}, "subspace": {"trials": 2, "horizon": 300}}


def place_for(out: Place, name: str, mark: str) -> Path:
    """The folder, with a last part of `*` replaced by a name that only this experiment has."""
    path = Path(out)
    return path.with_name(f"{safe_name(name)}-{mark[:6]}") if path.name == "*" else path


def play(
    experiment: Experiment,
    out: Place | None,
    jobs: int | None,
    scheduler: str | None,
    everything: Experiment | None = None,
) -> Results:
    """Finish the experiment's trials, and those of reading `everything`. A lasting folder also gets its report."""
    scratch = tempfile.TemporaryDirectory(prefix="sparsebandits-") if out is None else None
    path = Path(scratch.name) if scratch else place_for(out or ".", experiment.document["name"], experiment.mark())
    with completed(experiment, path, jobs, scheduler) as folder:
        if everything is not None:
            with completed(everything, path / EVERYTHING, jobs, scheduler):
                pass
        results = Results(folder, scratch)
        if scratch is None:
            results._write()
            notices.info(f"The report is {path / 'report.html'}")
    return results


def run(
    experiment: Source,
    *,
    out: Place | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Play every policy of an experiment on every environment.

    Args:
        experiment: A TOML or JSON file, or a mapping of the same keys.
        out: The folder for results and report, from which a broken run resumes. A last part of `*` gives each
            experiment a folder of its own.
        seed: The seed of all randomness. It replaces an experiment's own.
        jobs: The number of cores to use; by default all.
        scheduler: The address of a Dask cluster to run the trials on.
    """
    return play(load(experiment, seed), out, jobs, scheduler)


def compare(
    table: Any,
    label: Name | None = None,
    *,
    rewards: Any = None,
    loss: Any = None,
    drop: Sequence[Name] = (),
    bins: Sequence[float] | None = None,
    policies: Sequence[Any] | Mapping[str, Any] | None = None,
    budgets: Sequence[float] | float = (),
    costs: Any = None,
    reward_per_cost: Sequence[float] | float = (),
    horizon: int | None = None,
    trials: int = 5,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    kinds: Mapping[Any, str] | None = None,
    encoding: str | None = None,
    out: Place | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Play a table whose outcomes are known as a bandit. Give `label` or `rewards`.

    Other parameters are as in `run`.

    Args:
        table: A file, a pandas or Polars frame, a mapping of columns, or a 2-D array, whose columns are numbered from
            0.
        label: The column of the truth. Without a `loss` its values are the arms, and the right one earns 1.
        rewards: The columns of every arm's reward, where a blank is unknown. Give a mapping from arms to columns, a
            list that names the arms by their columns, or a pattern such as "reward:*", whose star is the arm.
        loss: A file, a frame or a mapping of mappings, with a row for each arm and a column for each label. The first
            column names the arms. The reward is minus the loss.
        drop: Columns to leave out, such as those known only afterwards.
        bins: Rising edges that cut a numeric label into arms. Each bin includes its lower edge.
        policies: Names, specs or objects, or a mapping from labels to those. By default auto, linucb, lints,
            squarecb, greedy and uniform; under prices auto, linucb-subset and uniform.
        budgets: Ceilings on the cost of a round, each played apart.
        costs: What each feature costs: a mapping, a file or a frame. An unlisted one costs 1.
        reward_per_cost: Values of the reward that a unit of cost is worth, each played apart.
        horizon: The most rows in a trial; by default all.
        trials: The number of shuffled passes.
        decimal: "point" or "comma", where the table leaves 1,234 open.
        dates: "day-first", "month-first" or "year-first", where the table leaves 01/02/24 open.
        kinds: Maps a column to "number", "text", "date", or "category", which keeps its values exactly as typed.
        encoding: Python's name for the file's encoding, where that is not Unicode or Windows-1252.
    """
    name = (Path(table).stem.strip() if isinstance(table, str | os.PathLike) else "") or "table"
    if Truth(label, rewards, loss, several(bins)).checked() is None:
        raise InputError("Say where the outcomes are: give `label`, the column of the truth, or `rewards`.")
    environment: dict[str, Any] = {"type": "table", "label": name, "path": table, "loss": loss}
    environment |= {"target": label}
    environment |= {"rewards": dict(rewards) if isinstance(rewards, Mapping) else several(rewards) or None}
    if isinstance(policies, Mapping) and "type" not in policies:
        policies = [{**(own if isinstance(own, Mapping) else {"type": own}), "label": n} for n, own in policies.items()]
    environment |= {"drop": several(drop), "bins": several(bins) or None, "decimal": decimal, "dates": dates}
    environment |= {"costs": costs, "kinds": clean_kinds(kinds) or None, "encoding": encoding}
    for key, values in (("budgets", budgets), ("reward_per_cost", reward_per_cost)):
        for value in several(values):
            checked(key, value, NonNegative)
    amounts = [int(b) if isinstance(b, float) and b.is_integer() else b for b in dict.fromkeys(several(budgets))]
    swept = {"budget": amounts, "reward_per_cost": list(dict.fromkeys(several(reward_per_cost)))}
    if sweep := {key: values for key, values in swept.items() if values}:
        environment["sweep"] = sweep
    chosen = several(policies) or list(_COMPARED_UNDER_PRICES if sweep else _COMPARED)
    experiment = {
        "name": name,
        "horizon": horizon,
        "trials": trials,
        "environments": [environment],
        "policies": chosen,
    }
    loaded = load(experiment, seed, placed=False)
    is_about_money = len(loaded.arenas) > 1 and (costs is not None or "reward_per_cost" in sweep)
    return play(loaded, out, jobs, scheduler, loaded.reading_everything() if is_about_money else None)


def reproduce(
    study: str,
    *,
    quick: bool = False,
    out: Place | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run the study of a thesis, and test its claims.

    Other parameters are as in `run`.

    Args:
        study: "feature-selection" or "subspace".
        quick: Whether to draw every figure from two short trials.
    """
    if study not in STUDIES:
        raise unknown("study", study, STUDIES)
    with resources.as_file(resources.files("sparsebandits") / "theses/studies" / f"{study}.toml") as path:
        document = read_document(path)
    return run(document | (_QUICK[study] if quick else {}), out=out, seed=seed, jobs=jobs, scheduler=scheduler)
