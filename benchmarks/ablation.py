"""What each part of `auto` earns: the quick benchmarks with one expert, exploration term or patch turned off at a time.

A cell is the change in score without that part, on a scale from 0 for uniform play to 1 for the best, with its 95%
interval. A part earns its place with a loss beyond that interval, or with a great saving of time.
"""

from common import TUNING_SEED, show

# isort: split
import argparse
import math
from typing import Any, NamedTuple

import numpy as np
import quick
import releases
import trials

#: A family is played on more seeds than are asked for, until it has this many runs.
LEAST_RUNS = 10


class Ablation(NamedTuple):
    """The `families` in which a part is most at work, and the parameters or the patched names that turn it off."""

    families: str = ""
    parameters: dict[str, Any] | None = None
    patches: dict[str, Any] | None = None


def without(expert, families):
    return Ablation(families, parameters={"without": [expert]})


def patched(module, families, **values):
    return Ablation(families, patches={f"sparsebandits.{module}.{name}": value for name, value in values.items()})


def nothing_outstanding(offer):
    return np.zeros(0), np.zeros(0, dtype=np.intp) if offer.models is None else offer.models


def no_bonus(*_):
    return 0.0


def always(*_):
    return True


def never(*_):
    return False


def all_alike(_, offer):
    return np.ones((offer.rounds, offer.arms))


ABLATIONS = {
    # Experts
    "sparse": without("sparse", "real thesis"),
    "hierarchical-glm": without("hierarchical-glm", "real clicks pricing"),
    "forest": without("forest", "real pricing branin"),
    "kernel": without("kernel", "long"),
    "subspace": without("subspace", "branin"),
    "multiclass-forest": without("multiclass-forest", "bake-off"),
    "multiclass-kernel": without("multiclass-kernel", "bake-off"),
    "latent-classes": without("latent-classes", "paying"),
    # Exploration and change
    "optimism": Ablation("real streams thesis ranking", parameters={"width": 0}),
    "bonus": patched("policies.auto", "real bake-off traps", _BONUS=0.0, _MOST_BONUS=0.0),
    "bonus-for-items": patched("policies.auto.Auto", "ranking", bonuses=no_bonus),
    "coverage": patched("models.drift.coverage.Coverage", "real traps", likeness=all_alike),
    "stakes": patched("models.mixture.mixture", "pricing", _STAKE_POWER=0),
    "draws-while-waiting": patched("Offer", "clicks", outstanding=nothing_outstanding),
    "tracker": patched("models.mixture.mixture.Mixture", "change traps", is_changing=never),
    # Patches
    "young-arms": patched("models.mixture.mixture", "real bake-off", _YOUNG_ARM=0),
    "linear-head-start": patched("models.mixture.ensemble", "real pricing thesis", _LINEAR_START=0.0),
    "multiclass-head-start": patched("models.mixture.ensemble", "bake-off", _MULTICLASS_START=0.0),
    "multiclass-optimism": patched("policies.auto", "bake-off", _MULTICLASS_OPTIMISM=1.0),
    "sharpening": patched("models.non_linear.multiclass", "bake-off", _SHARPENINGS=(1.0,)),
    "recent-errors": patched("models.mixture.ensemble", "real branin", _MEMORY_POWER=0.0),
    "rarer-refits": patched("models.mixture.ensemble", "real thesis", _BENCH_FROM=math.inf, _SOLVED=0.0),
    "dense-rival": patched("models.sparse.dense.DenseRival", "thesis ranking", is_refuted=always),
    "common-factor": patched("models.sparse.learner", "factor", _ARMS_FOR_A_FACTOR=math.inf),
    "pairs": patched("acquisition.buyer", "paying", _PAIRS=0),
    "promise": patched("acquisition.buyer", "paying", _PROMISE=0.0),
    "bold-trials": patched("acquisition.buyer", "paying", _BOLD_SHARE=0.0),
    "classes-overrule": patched("acquisition.buyer", "paying", _LARGE_GAIN=math.inf),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(ABLATIONS)}")
    parser.add_argument("--family", action="append", choices=list(quick.FAMILIES), help="in place of each part's own")
    parser.add_argument("--seeds", type=int, default=2, metavar="N")
    given = parser.parse_args()
    chosen = {name: ABLATIONS[name] for name in given.parts or ABLATIONS}
    study = f"ablation/{releases.digest_of(__file__, quick.__file__, trials.__file__)}"
    cells, times = {name: [] for name in chosen}, {name: [] for name in chosen}
    with releases.worker(releases.source_of(), processes=2) as workers:
        for family in given.family or quick.FAMILIES:
            at_work = {name: part for name, part in chosen.items() if given.family or family in part.families.split()}
            if not at_work:
                continue
            contestants = [
                quick.Contestant(name, workers, {"type": "auto", **(part.parameters or {})}, part.patches)
                for name, part in {"whole": Ablation(), **at_work}.items()
            ]
            count = max(given.seeds, math.ceil(LEAST_RUNS / len(quick.FAMILIES[family][1])))
            # Its results guide the design, so they are tuning.
            whole, *others = quick.measured(study, family, range(TUNING_SEED, TUNING_SEED + count), contestants)
            for name, runs in zip(at_work, others, strict=True):
                gain, margin = quick.difference(runs[:, 0], whole[:, 0])
                cells[name].append(f"{family} {gain:+.3f} ± {margin:.3f}")
                times[name] += (runs[:, 1] / whole[:, 1]).tolist()
    show("without", "change in score", "time")
    for name in chosen:
        show(name, "; ".join(cells[name]), f"{np.median(times[name]):.2f}")


if __name__ == "__main__":
    main()
