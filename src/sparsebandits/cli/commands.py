"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import json
import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import sparsebandits as sb
from sparsebandits.cli.options import (
    OWN_FOLDER,
    Arm,
    Arms,
    Bins,
    Costs,
    Dates,
    Decimal,
    DefaultReward,
    Drop,
    Encoding,
    Format,
    Jobs,
    Kinds,
    Label,
    Loss,
    Out,
    Plugins,
    Probability,
    Reward,
    Rewards,
    Scheduler,
    Seed,
    Unit,
)
from sparsebandits.core.errors import printable, quoted
from sparsebandits.core.limits import SERVED_ARMS, SERVED_FEATURES
from sparsebandits.service.signals import stopping_quietly

app = Typer(
    help="Contextual bandits for problems with many features, few of which matter.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
ExperimentFile = Annotated[Path, Argument(metavar="FILE", help="An experiment, in TOML or JSON.")]


def _version(asked: bool) -> None:
    if asked:
        print(sb.__version__)
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


def _load(plugins: list[Path] | None) -> None:
    for path in plugins or ():
        sb.load_plugin(path)


def _pairs(given: list[str] | None, usage: str) -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair:
            raise sb.InputError(f"{usage}, not {quoted(pair)}.")
    return dict(pair.rsplit("=", 1) for pair in given or ())


def _by_column(kinds: list[str] | None) -> dict[str, str]:
    return _pairs(kinds, "--kind takes COLUMN=KIND, such as zip=category")


def _edges(bins: str | None) -> list[float] | None:
    try:
        return None if bins is None else [float(edge) for edge in bins.split(",")]
    except ValueError:
        raise sb.InputError(f"--bins takes numbers with commas between, such as 21,49.5, not {quoted(bins)}.") from None


def _show(results: "sb.Results") -> None:
    print(results)
    if results.failures:
        raise Exit(1)


@app.command()
def demo(out: Out = OWN_FOLDER, seed: Seed = 0, jobs: Jobs = None, scheduler: Scheduler = None) -> None:
    """A first run, with no files and no network."""
    _show(sb.demo(out=out, seed=seed or 0, jobs=jobs, scheduler=scheduler))


@app.command()
def compare(
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, JSON Lines, Parquet or xlsx file.")],
    label: Label = None,
    rewards: Rewards = None,
    loss: Loss = None,
    drop: Drop = None,
    bins: Bins = None,
    policy: Annotated[list[str] | None, Option(metavar="NAME", help="A policy to play. Repeat for more.")] = None,
    budget: Annotated[
        list[float] | None, Option(metavar="N", help="The most to spend a round. Repeat for a plot.")
    ] = None,
    costs: Costs = None,
    reward_per_cost: Annotated[
        list[float] | None, Option(metavar="X", help="The reward that a unit of cost is worth. Repeat for a plot.")
    ] = None,
    horizon: Annotated[int | None, Option(metavar="N", help="Rows in a trial. By default all.")] = None,
    trials: Annotated[int, Option(metavar="N", help="Shuffled passes.")] = 5,
    decimal: Decimal = None,
    dates: Dates = None,
    kinds: Kinds = None,
    encoding: Encoding = None,
    out: Out = OWN_FOLDER,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Play a table of labels or rewards as a bandit, and rank the policies."""
    if label is None and not rewards:
        raise sb.InputError("Say where the outcomes are, with --label COLUMN or --rewards COLUMN.")
    edges = _edges(bins)
    _load(plugins)
    results = sb.compare(
        table,
        label,
        rewards=rewards or None,
        loss=loss,
        drop=drop or (),
        bins=edges,
        policies=list(dict.fromkeys(policy or ())),
        budgets=budget or (),
        costs=costs,
        reward_per_cost=reward_per_cost or (),
        horizon=horizon,
        trials=trials,
        decimal=decimal,
        dates=dates,
        kinds=_by_column(kinds),
        encoding=encoding,
        out=out,
        seed=seed or 0,
        jobs=jobs,
        scheduler=scheduler,
    )
    _show(results)


@app.command()
def run(
    file: ExperimentFile,
    out: Out = OWN_FOLDER,
    seed: Seed = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Run an experiment file, or resume it."""
    _load(plugins)
    _show(sb.run(file, out=out, seed=seed, jobs=jobs, scheduler=scheduler))


@app.command()
def tune(
    file: ExperimentFile,
    out: Out = OWN_FOLDER,
    seed: Seed = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Search the policies' sweeps, and report the winners on fresh seeds."""
    _load(plugins)
    _show(sb.tune(file, out=out, seed=seed, jobs=jobs, scheduler=scheduler))


@app.command()
def reproduce(
    study: Annotated[str, Argument(metavar="STUDY", help="feature-selection or subspace.")],
    quick: Annotated[bool, Option("--quick", help="Every figure, from fewer and shorter trials.")] = False,
    out: Out = OWN_FOLDER,
    seed: Seed = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the whole study of one thesis."""
    _show(sb.reproduce(study, quick=quick, out=out, seed=seed, jobs=jobs, scheduler=scheduler))


@app.command()
def evaluate(
    log: Annotated[Path, Argument(metavar="LOG", help="An agent's database, or a table of past decisions.")],
    arm: Arm = "arm",
    reward: Reward = "reward",
    probability: Probability = "probability",
    unit: Unit = None,
    drop: Drop = None,
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A policy's name, fixed:ARM, or the file of an agent or a tree. By default auto, uniform and arms.",
        ),
    ] = None,
    slot: Annotated[int | None, Option(metavar="N", help="Of ranked pages, judge only this slot, from 0.")] = None,
    format: Format = None,
    arms: Arms = None,
    reward_per_cost: Annotated[
        float | None, Option(metavar="X", help="The reward that a unit of cost is worth. By default the logger's.")
    ] = None,
    default_reward: DefaultReward = "auto",
    decimal: Decimal = None,
    dates: Dates = None,
    kinds: Kinds = None,
    encoding: Encoding = None,
    out: Out = OWN_FOLDER,
    seed: Seed = 0,
    jobs: Jobs = None,
    plugins: Plugins = None,
) -> None:
    """Estimate from a log what other policies would have earned."""
    _load(plugins)
    evaluation = sb.evaluate(
        log,
        arm=arm,
        reward=reward,
        probability=probability,
        unit=unit,
        drop=drop or (),
        policies=list(dict.fromkeys(policy or ())),
        slot=slot,
        format=format,
        arms=arms,
        reward_per_cost=reward_per_cost,
        default_reward=_default_reward(default_reward),
        decimal=decimal,
        dates=dates,
        kinds=_by_column(kinds),
        encoding=encoding,
        out=out,
        seed=seed or 0,
        jobs=jobs,
    )
    print(evaluation)


@app.command()
def tree(
    table: Annotated[Path, Argument(metavar="TABLE|LOG", help="A table of labels or rewards, or a log.")],
    label: Label = None,
    rewards: Rewards = None,
    loss: Loss = None,
    bins: Bins = None,
    forbidden: Annotated[
        list[str] | None, Option(metavar="ARM=COLUMN", help="Never give the arm where the column says yes. Repeatable.")
    ] = None,
    costs: Costs = None,
    reward_per_cost: Annotated[
        float | None, Option(metavar="X", help="The reward that a unit of cost is worth.")
    ] = None,
    depth: Annotated[int | None, Option(metavar="N", help="The most questions on a path. By default 5.")] = None,
    leaves: Annotated[int | None, Option(metavar="N", help="The most paths. By default 12.")] = None,
    arm: Arm = "arm",
    reward: Reward = "reward",
    probability: Probability = "probability",
    unit: Unit = None,
    drop: Drop = None,
    format: Format = None,
    arms: Arms = None,
    default_reward: DefaultReward = "auto",
    decimal: Decimal = None,
    dates: Dates = None,
    kinds: Kinds = None,
    encoding: Encoding = None,
    out: Out = OWN_FOLDER,
    seed: Seed = 0,
    jobs: Annotated[int | None, Option(metavar="N", help="Cores to use. One is enough.")] = None,
) -> None:
    """Fit a small tree that a person can follow, and write it with its flowchart."""
    found = sb.fit_tree(
        table,
        label=label,
        rewards=rewards or None,
        loss=loss,
        bins=_edges(bins),
        forbidden=_pairs(forbidden, "--forbidden takes ARM=COLUMN, such as aspirin=allergic"),
        costs=costs,
        reward_per_cost=reward_per_cost,
        depth=depth,
        leaves=leaves,
        arm=arm,
        reward=reward,
        probability=probability,
        unit=unit,
        drop=drop or (),
        default_reward=_default_reward(default_reward),
        decimal=decimal,
        dates=dates,
        kinds=_by_column(kinds),
        encoding=encoding,
        format=format,
        arms=arms,
        out=out,
        seed=seed or 0,
    )
    print(found)


@app.command()
def report(folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.")]) -> None:
    """Draw a results folder's report again."""
    print(sb.report(folder))


@app.command()
def inspect(
    agent: Annotated[Path, Argument(metavar="AGENT", help="A saved agent, or an agent's database.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON in the place of text.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a page too, as report.html in this folder.")] = None,
    plugins: Plugins = None,
) -> None:
    """Show what an agent has done and learned."""
    _load(plugins)
    found = sb.inspect(agent, out=out)
    print(json.dumps(found.as_json(), indent=1) if as_json else found)


@app.command()
def serve(
    agent: Annotated[Path, Argument(metavar="AGENT", help="An agent's database, which is made if it is not there.")],
    settings: Annotated[Path | None, Option(metavar="FILE", help="Agent's arguments, in TOML or JSON.")] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs SPARSEBANDITS_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="The port; 0 takes a free one.")] = 8080,
    backups: Annotated[
        Path | None, Option(metavar="DIR", help="Where POST /v1/backup puts its copies.", show_default="AGENT.backups")
    ] = None,
    max_features: Annotated[
        int, Option(metavar="N", help="The most feature names that callers may add.")
    ] = SERVED_FEATURES,
    max_arms: Annotated[int, Option(metavar="N", help="The most arms in a call, or by name alone.")] = SERVED_ARMS,
    plugins: Plugins = None,
) -> None:
    """Serve a durable agent over HTTP."""
    with stopping_quietly():  # from before the imports, which take a second or two
        _load(plugins)
        sb.serve(agent, settings, host=host, port=port, backups=backups, max_features=max_features, max_arms=max_arms)


@app.command("list")
def list_parts(plugins: Plugins = None) -> None:
    """List the policies, environments and models, with their parameters."""
    _load(plugins)
    kind = None
    for part in sb.parts():
        if part.kind != kind:
            kind = part.kind
            print({"policy": "Policies", "environment": "Environments", "model": "Models"}[kind], end="\n\n")
        spelled = {None: "unset", ...: "required", True: "true", False: "false"}
        defaults = ", ".join(
            f"{key}={spelled[value] if value is None or value is ... or isinstance(value, bool) else value}"
            for key, value in part.parameters.items()
        )
        print(f"  {printable(part.name)}")
        for text in filter(None, (part.summary, defaults)):
            print(textwrap.fill(printable(text), 100, initial_indent=" " * 6, subsequent_indent=" " * 6))
        print()


def _default_reward(text: str) -> Any:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:  # the library says what it may be
        return text
