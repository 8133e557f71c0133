"""A first run."""

from typing import Any

import numpy as np

from sparsebandits.workflows.results import Place, Results
from sparsebandits.workflows.running import run
from sparsebandits.workflows.tree_fitting import fit_tree

_PRICES = {f"lab {number}": 20 for number in range(1, 14)} | {"pulse": 1, "pain": 0}


def _patients(count: int = 1000) -> dict[str, Any]:
    """Three of fifteen columns matter: a pulse that is too high or too low, and a test that counts only with a sign."""
    rng = np.random.default_rng(0)
    table = {f"lab {number}": rng.normal(size=count).round(2) for number in range(1, 14)}
    pulse, pain = rng.normal(75, 15, count).round(), rng.choice(["chest", "back", "head"], count)
    causes = [(pain == "chest") & (table["lab 3"] > 0), np.abs(pulse - 75) > 12]
    return table | {"pulse": pulse, "pain": pain, "action": np.select(causes, ["admit", "observe"], "send home")}


def demo(*, out: Place | None = None, seed: int = 0, jobs: int | None = None, scheduler: str | None = None) -> Results:
    """A first run that needs no files: made-up patients, scikit-learn's handwritten digits, and a sparse problem.

    Its printout ends with a policy tree for the patients.

    Parameters are as in `run`.
    """
    from sklearn.datasets import load_digits

    bundled = load_digits()
    table = dict(zip(bundled.feature_names, bundled.data.T, strict=True)) | {"digit": bundled.target}
    theses = [{"type": name, "environments": ["sparse-linear"]} for name in ("squarecb-bayesian", "fs-scb-bayesian")]
    experiment = {
        "name": "demo",
        "trials": 4,
        "environments": [
            {"type": "table", "label": "made-up patients", "path": _patients(), "target": "action"},
            {"type": "table", "label": "digits", "path": table, "target": "digit"},
            {"type": "sparse-linear", "features": 50, "arms": 20, "relevant": 3, "horizon": 400},
        ],
        "policies": ["auto", "spike-slab", "linucb", *theses, "uniform"],
    }
    results = run(experiment, out=out, seed=seed, jobs=jobs, scheduler=scheduler)
    folder = None if out is None else results.folder / "protocol"
    tree = fit_tree(_patients(), label="action", costs=_PRICES, reward_per_cost=0.001, out=folder, seed=seed)
    results._epilogue = f"A protocol for the made-up patients, where a lab test costs 20:\n\n{tree}"
    return results
