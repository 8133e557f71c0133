"""Grid search by final regret, chosen on some seeds and reported on others."""

import json
import tempfile
from typing import Any

from sparsebandits.core.errors import InputError, notices
from sparsebandits.experiments.experiment import Experiment, Source, load
from sparsebandits.experiments.folder import DOCUMENT
from sparsebandits.experiments.identity import digest
from sparsebandits.experiments.runner import completed
from sparsebandits.experiments.scores import Scores
from sparsebandits.files.atomic import write_atomically
from sparsebandits.workflows.results import Place, Results
from sparsebandits.workflows.running import place_for, play

_SEARCH = "search"


def tune(
    experiment: Source,
    *,
    out: Place | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Pick the point of least final regret in each policy's sweep, for each environment.

    The search uses the experiment's seed and is kept under `search`. The winners are then run on the next
    seed, so their figures owe nothing to the choosing, and are written to `winner.json`, which `run` accepts.

    Parameters are as in `run`.
    """
    grid = load(experiment, seed)
    if len(set(grid.entries)) == len(grid.entries):
        raise InputError(
            "No policy has a sweep, so there is nothing to tune. Add one: sweep = { ridge = [0.1, 1, 10] }"
        )
    with tempfile.TemporaryDirectory(prefix="sparsebandits-") as scratch:
        path = place_for(out or scratch, f"tune-{grid.document['name']}", grid.mark())
        if (path / DOCUMENT).exists() and not (path / _SEARCH).exists():
            raise InputError(f"{path} holds the results of another experiment. Choose another folder with --out.")
        with completed(grid, path / _SEARCH, jobs, scheduler) as folder:
            search = Results(folder)
            if out is not None:
                search._write()
    winners = _winners(grid, search._scores)
    notices.info(f"Chosen on seed {grid.document['seed']}, and reported on seed {winners.document['seed']}.")
    results = play(winners, out and path, jobs, scheduler)
    runnable = {key: value for key, value in winners.document.items() if key != "fingerprint"}
    write_atomically(results.folder / "winner.json", json.dumps(runnable, indent=2).encode())
    if out is not None:
        notices.info(f"The winners are in {path / 'winner.json'}")
    return results


def _winners(grid: Experiment, scores: Scores) -> Experiment:
    positions = {id(policy): position for position, policy in enumerate(grid.document["policies"])}
    won: dict[int, list[str]] = {}
    for label, group in scores.by_environment().items():
        best: dict[str, int] = {}
        for score in group:  # ranked, and a point that failed any trial cannot win
            if len(score.trials) == grid.document["trials"]:
                best.setdefault(grid.entries[positions[id(score.policy)]], positions[id(score.policy)])
        for position in best.values():
            won.setdefault(position, []).append(label)
    if not won:
        raise InputError("No point of the grid finished all its trials, so none can be chosen.")
    policies: list[dict[str, Any]] = [{**grid.document["policies"][p], "environments": won[p]} for p in sorted(won)]
    document = {**grid.document, "seed": (grid.document["seed"] + 1) % 2**64, "policies": policies}
    document["fingerprint"] = digest(grid.document["fingerprint"], json.dumps(policies))
    return Experiment(document, grid.arenas, [grid.policies[p] for p in sorted(won)], [], grid.tables)
