"""Fitting a policy tree."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from sparsebandits.acquisition.prices import PriceList
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.inputs import clean_default
from sparsebandits.agent.logs.log import Log
from sparsebandits.agent.logs.reading import read_log
from sparsebandits.agent.logs.table_log import KnownLog, Layout, TableLog
from sparsebandits.agent.settings import prices_in
from sparsebandits.analysis.estimators import Sampling, average
from sparsebandits.analysis.tree_evidence import evidence_in, played_arms
from sparsebandits.core.cells import level_of
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.seeds import stream
from sparsebandits.core.types import DefaultReward, Name, NonNegative, Seed
from sparsebandits.experiments.identity import digest
from sparsebandits.files.atomic import make_folder, write_atomically
from sparsebandits.files.dates import Dates
from sparsebandits.files.known_outcomes import Truth
from sparsebandits.files.numerals import Decimal
from sparsebandits.files.vw.log import Format
from sparsebandits.numerics.intervals import Interval
from sparsebandits.numerics.threads import one_thread
from sparsebandits.registry import checked, several
from sparsebandits.reports.tree_report import tree_page
from sparsebandits.trees.fitting import Fit, fit
from sparsebandits.trees.tree import PolicyTree
from sparsebandits.workflows.results import Place
from sparsebandits.workflows.running import place_for

_DEPTH, _LEAVES = 5, 12
_DEEPEST, _MOST_LEAVES = 8, 64
# The folds' trees share most of their rows, and so their luck (Bates and others 2024). On noise the error is this
# many times what independent rows would give.
_SHARED_LUCK = 1.45
_MOST_TALLIED = 5
# A log that has tried less than this share of a tree's choices gets a warning.
_TRIED = 0.9


def fit_tree(
    table: Any,
    *,
    label: Name | None = None,
    rewards: Any = None,
    loss: Any = None,
    bins: Sequence[float] | None = None,
    forbidden: Mapping[Any, Name] | None = None,
    costs: Any = None,
    reward_per_cost: float | None = None,
    depth: int | None = None,
    leaves: int | None = None,
    arm: Name = "arm",
    reward: Name = "reward",
    probability: Name = "probability",
    unit: Name | None = None,
    drop: Sequence[Name] = (),
    default_reward: DefaultReward = "auto",
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    kinds: Mapping[Any, str] | None = None,
    encoding: str | None = None,
    format: Format | None = None,
    arms: int | None = None,
    out: Place | None = None,
    seed: int = 0,
) -> PolicyTree:
    """Find a small tree that earns the most, net of the features on its paths. It picks its own size.

    Other parameters are as in `compare` and `evaluate`.

    Args:
        table: A table with a `label` or with `rewards`. Without either it is a log, as in `evaluate`, or a durable
            Agent.
        forbidden: Maps an arm to a column that says yes where the arm must not be given. The tree then asks before it
            gives that arm. A blank forbids it too, unless the column never says no.
        costs: What each feature costs: a mapping, a file or a frame. An unlisted one costs 1. An agent's database has
            its own.
        reward_per_cost: The reward that a unit of cost is worth. `costs` needs it. With neither, features are free.
        depth: The most questions on a path, from 0 to 8; by default 5. Those of `forbidden` come on top.
        leaves: The most paths, up to 64; by default 12, or as many as a `depth` that is given allows.
        out: A folder for tree.json, tree.sql, a page and the flowchart.
        seed: The seed of all randomness.
    """
    seed, rate = checked("seed", seed, Seed), checked("reward_per_cost", reward_per_cost, NonNegative | None)
    depth = checked("depth", depth, Annotated[int, Ge(0), Le(_DEEPEST)] | None)
    leaves = checked("leaves", leaves, Annotated[int, Ge(1), Le(_MOST_LEAVES)] | None)
    leaves = leaves or (_LEAVES if depth is None else min(2**depth, _MOST_LEAVES))
    if out is not None:
        _check_free(Path(out))
    if isinstance(table, Agent) and (table := table._transactions.source) is None:
        raise InputError("Only an agent from `Agent.open` keeps a log to fit a tree on.")
    truth = Truth(label, rewards, loss, checked("bins", several(bins), list[float]) or None).checked()
    layout = Layout.checked(arm, reward, checked("probability", probability, Name), drop, kinds, decimal, dates)
    layout = layout._replace(default_reward=clean_default(default_reward), unit=unit, truth=truth)
    log = _read(table, layout, encoding, format, arms)
    for remark in log.remarks:
        notices.warning(remark)
    if costs is None and not isinstance(log, TableLog):
        rate = log.reward_per_cost or log.shadow_price or None if rate is None else rate
    if log.shadow_price is not None:
        notices.warning("A tree does not keep to this agent's caps or `spend`. Set its costs by `reward_per_cost`.")
    with one_thread:
        prices = log.prices if costs is None and rate is not None else _without(prices_in(costs), layout.drop)
        evidence = evidence_in(log, prices, rate, forbidden, seed)
        found = fit(evidence, _DEPTH if depth is None else depth, leaves, stream(seed, "tree"))
    sampling = Sampling(log.pages, log.counts)
    value = average(found.nets, sampling)
    value = Interval(*(value.value + _SHARED_LUCK * (figure - value.value) for figure in value))
    value = value if isinstance(log, KnownLog) else _allowing_for_gaps(value, found, log)
    earned = log.outcomes if isinstance(log, KnownLog) else np.array(log.reward_range())
    cost = found.cost + sampling.mean(np.array([log.arm_costs.get(own, 0.0) for own in log.arms])[found.arms])
    value = value.within(-np.inf if cost else float(np.nanmin(earned)), float(np.nanmax(earned)))
    tree = PolicyTree(found.root, *value, cost, sampling.mean(found.singles), len(found.nets), _tally(log, found))
    if out is not None:
        name = Path(table).name if isinstance(table, str | os.PathLike) else "a table"
        make_folder(folder := place_for(out, f"tree-{name}", digest(str(tree))))
        tree.save(folder / "tree.json")
        write_atomically(folder / "tree.sql", f"{tree.sql()}\n".encode(errors="replace"))
        tree_page(tree, name).write(folder)
        notices.info(f"The tree is {folder / 'tree.json'}, and its page is {folder / 'report.html'}")
    return tree


def _tally(log: Log, found: Fit) -> tuple[tuple[Name, Name, int], ...]:
    """How often each truth got each arm from a tree that had not seen the row, where there are few enough to read."""
    if not isinstance(log, KnownLog) or log.truths is None or len(set(log.truths)) > _MOST_TALLIED:
        return ()
    counts = Counter(zip(log.truths, (log.arms[arm] for arm in found.arms.tolist()), strict=True))
    return tuple((truth, arm, count) for (truth, arm), count in counts.most_common())


def _read(table: Any, layout: Layout, encoding: str | None, format: Format | None, arms: int | None) -> Log:
    try:
        return read_log(table, layout, [], encoding, format, arms)
    except InputError as error:
        is_lost = layout.truth is None and "Name the log's columns" in str(error)
        raise InputError(f"{error}" + " If it is no log, give --label or --rewards." * is_lost) from None


def _without(prices: PriceList | None, drop: Sequence[Name]) -> PriceList | None:
    dropped = {level_of(str(name)) for name in drop}
    return prices and PriceList.of(
        {n: own for n, own in prices.as_mapping().items() if level_of(str(n)) not in dropped}
    )


def _allowing_for_gaps(value: Interval, found: Fit, log: Log) -> Interval:
    """Where a log never tried the tree's arms, their scores are the model's word alone, and might be anything."""
    weights = (found.arms == played_arms(log)[0]) / log.probabilities
    untried, (low, high) = 1 - average(weights, Sampling(log.pages, log.counts)).high, log.reward_range()
    untried = untried if untried > 0 else 0.0
    below, above = untried * max(value.value - low, 0), untried * max(high - value.value, 0)
    if untried > 1 - _TRIED or value.high - value.low > (high - low) / 2 > 0:
        notices.warning("The log has hardly tried the tree's choices, so its value is unsure. Log with more `explore`.")
    return Interval(value.value, value.low - below, value.high + above)


def _check_free(folder: Path) -> None:
    """An earlier tree may be replaced, and nothing else."""
    for name in () if (folder / "tree.json").is_file() else ("report.html", "figures", "tree.sql"):
        if (folder / name).exists():
            raise InputError(f"{folder} has a {name} that is not a tree's. Choose another folder with --out.")
    if (folder / "tree.json").is_file():
        PolicyTree.load(folder / "tree.json")
