"""What each part of `auto` earns: the quick benchmarks with one expert, exploration term or patch turned off at a time.

A cell is the change in score without that part, on a scale from 0 for uniform play to 1 for the best. A star marks a
change that is beyond its 95% interval. A part earns its place with a starred loss, or with a great saving of time.
"""

from common import TUNING_SEED, show

# isort: split
import argparse
import contextlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import quick
import releases
import trials

SHARED_CONTEXT = ("bake-off", "pricing", "paying", "ranking")
ARM_FEATURES = ("clicks", "branin", "thesis", "ranking")


class Ablation(NamedTuple):
    """The `families` in which a part is at work, and the parameters or the patched names that turn it off."""

    families: tuple[str, ...] = tuple(quick.FAMILIES)
    parameters: dict[str, Any] | None = None
    patches: dict[str, Any] | None = None


def without(*experts, families=tuple(quick.FAMILIES)):
    return Ablation(families, parameters={"without": list(experts)})


def with_constants(module, families=tuple(quick.FAMILIES), **values):
    return Ablation(families, patches={f"sparsebandits.{module}.{name}": value for name, value in values.items()})


def nothing_outstanding(offer):
    return np.zeros(0), np.zeros(0, dtype=np.intp) if offer.models is None else offer.models


def always(*_):
    return True


ABLATIONS = {
    # Experts
    "sparse": without("sparse"),
    "hierarchical-glm": without("hierarchical-glm"),
    "forest": without("forest"),
    "kernel": without("kernel"),
    "subspace": without("subspace", families=ARM_FEATURES),
    "multiclass-forest": without("multiclass-forest", families=SHARED_CONTEXT),
    "multiclass-kernel": without("multiclass-kernel", families=SHARED_CONTEXT),
    "latent-classes": without("latent-classes", families=("paying",)),
    # Exploration terms
    "optimism": Ablation(parameters={"width": 0}),
    "bonus": with_constants("policies.auto", SHARED_CONTEXT, _BONUS=0.0, _MOST_BONUS=0.0),
    "curiosity": with_constants("policies.auto", SHARED_CONTEXT, _CURIOSITY=0.0),
    "inverse-gap": with_constants("policies.auto", SHARED_CONTEXT, _GREED=1e12, _MULTICLASS_GREED=1e12),
    "draws-while-waiting": Ablation(("clicks",), patches={"sparsebandits.Offer.outstanding": nothing_outstanding}),
    # Patches
    "young-arms": with_constants("models.mixture.mixture", SHARED_CONTEXT, _YOUNG_ARM=0),
    "linear-head-start": with_constants("models.mixture.ensemble", _LINEAR_START=0.0),
    "multiclass-head-start": with_constants("models.mixture.ensemble", SHARED_CONTEXT, _MULTICLASS_START=0.0),
    "multiclass-optimism": with_constants("policies.auto", SHARED_CONTEXT, _MULTICLASS_OPTIMISM=1.0),
    "sharpening": with_constants("models.non_linear.multiclass", SHARED_CONTEXT, _SHARPENINGS=(1.0,)),
    "recent-errors": with_constants("models.mixture.ensemble", _MEMORY_POWER=0.0),
    "rarer-refits": with_constants("models.mixture.ensemble", _BENCH_FROM=math.inf, _SOLVED=0.0),
    "dense-rival": Ablation(ARM_FEATURES, patches={"sparsebandits.models.sparse.dense.DenseRival.is_refuted": always}),
    "common-factor": Ablation(
        ("thesis",), patches={"sparsebandits.models.sparse.learner._ARMS_FOR_A_FACTOR": math.inf}
    ),
    "pairs": with_constants("acquisition.buyer", ("paying",), _PAIRS=0),
    "promise": with_constants("acquisition.buyer", ("paying",), _PROMISE=0.0),
    "bold-trials": with_constants("acquisition.buyer", ("paying",), _BOLD_SHARE=0.0),
    "classes-overrule": with_constants("acquisition.buyer", ("paying",), _LARGE_GAIN=math.inf),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(ABLATIONS)}")
    parser.add_argument("--family", action="append", choices=list(quick.FAMILIES))
    parser.add_argument("--seeds", type=int, default=3, metavar="N")
    given = parser.parse_args()
    chosen, families = (
        {name: ABLATIONS[name] for name in given.parts or ABLATIONS},
        given.family or list(quick.FAMILIES),
    )
    study = f"ablation/{releases.digest_of(__file__, quick.__file__, trials.__file__)}"
    seeds = range(TUNING_SEED, TUNING_SEED + given.seeds)  # its results guide the design, so they are tuning
    cells, times = {}, {name: [] for name in chosen}
    with contextlib.ExitStack() as held:
        workers = itertools.cycle([held.enter_context(releases.worker(releases.source_of())) for _ in range(2)])
        for family in families:
            at_work = {name: part for name, part in chosen.items() if family in part.families}
            contestants = [
                quick.Contestant(name, next(workers), {"type": "auto", **(part.parameters or {})}, part.patches)
                for name, part in {"whole": Ablation(), **at_work}.items()
            ]
            whole, *others = quick.measured(study, family, seeds, contestants)
            for name, runs in zip(at_work, others, strict=True):
                gain, margin = quick.difference(runs[:, 0], whole[:, 0])
                cells[name, family] = f"{gain:+.3f}" + "*" * int(abs(gain) > margin)
                times[name] += (runs[:, 1] / whole[:, 1]).tolist()
    show("without", *families, "time")
    for name in filter(times.get, chosen):
        show(name, *(cells.get((name, family), "") for family in families), f"{np.median(times[name]):.2f}")


if __name__ == "__main__":
    main()
