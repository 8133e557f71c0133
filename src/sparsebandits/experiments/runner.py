"""Running the trials that a folder still lacks."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Le
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sparsebandits.core.errors import InputError, notices, printable, quoted
from sparsebandits.experiments.cluster import connected, play_on_cluster
from sparsebandits.experiments.experiment import Experiment
from sparsebandits.experiments.folder import Folder
from sparsebandits.experiments.revisions import Revision, agree, described
from sparsebandits.experiments.workers import Failure, Finished, Job, play_here, play_in_processes
from sparsebandits.files.atomic import write_atomically
from sparsebandits.registry import checked

FAILURES = "failures.json"
Jobs = Annotated[int, Ge(1), Le(1024)]


@contextlib.contextmanager
def completed(experiment: Experiment, path: Path, jobs: int | None, scheduler: str | None) -> Iterator[Folder]:
    """Play every missing trial, then hand over the folder, still held against other runs."""
    from joblib import cpu_count

    jobs = checked("jobs", jobs, Jobs | None) or cpu_count()
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(connected(scheduler)) if scheduler is not None else None
        folder = stack.enter_context(Folder.claim(path, experiment))
        everything = folder.tasks()
        tasks = [task for task in everything if folder.read(task) is None]
        if len(tasks) < len(everything):
            notices.info(f"Resuming: {len(everything) - len(tasks):,} of {len(everything):,} trials are done already.")
        job = Job(experiment.arenas, experiment.policies, experiment.document["policies"], experiment.document["seed"])
        if client is not None:
            finished = play_on_cluster(client, job, tasks)
        elif min(jobs, len(tasks)) > 1:
            finished = play_in_processes(job, tasks, min(jobs, len(tasks)))
        else:
            finished = play_here(job, tasks)
        with contextlib.closing(finished):
            _store(folder, finished, len(tasks), experiment.revisions())
        yield folder


def _store(folder: Folder, finished: Finished, count: int, revisions: list[Revision]) -> None:
    failures: list[dict[str, object]] = []
    console = Console(stderr=True)
    columns = (
        TextColumn("Trials"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    live = console.is_terminal or console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not live, speed_estimate_period=600) as progress:
        bar = progress.add_task("", total=count)
        for done, (task, result) in enumerate(finished, 1):
            if isinstance(result, Failure):
                environment = folder.document["environments"][task.environment]["label"]
                policy = folder.document["policies"][task.policy]["label"]
                if not any((f["environment"], f["policy"]) == (environment, policy) for f in failures):
                    place = f"{quoted(policy)} on {quoted(environment)}, trial {task.trial}"
                    notices.warning(f"{place} failed: {printable(result.cause)[:300]}")
                failures.append({"environment": environment, "policy": policy, "trial": task.trial, **vars(result)})
            elif agree(played := result.details["revision"], ours := revisions[task.policy]):
                result.details["revision"] = ours
                folder.write(task, result)
            else:
                raise InputError(
                    f"A worker played {described(played)}, but here it is {described(ours)}. It was not kept. "
                    "Install the same code on every worker, and run the same command again to resume."
                )
            progress.advance(bar)
            left = progress.tasks[0].time_remaining
            if not live and left and left > 30 and done in (count // 10, count // 2):
                notices.info(f"{done:,} of {count:,} trials, about {left:,.0f} s left.")
    if failures:
        write_atomically(folder.path / FAILURES, json.dumps(failures, indent=2).encode())
    else:
        (folder.path / FAILURES).unlink(missing_ok=True)
