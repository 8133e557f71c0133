"""Measures the Gaussian-process policies, on one thread.

    python benchmarks/subspace.py [--trials 20] [--seed 2025] [PART ...]

Defaults and the baseline were tuned on seed 0; the `tuning` part repeats the baseline's search.
"""

import argparse
import itertools
import logging
import time
import tomllib
from importlib import resources
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loaded first, so that the limit on threads reaches its BLAS too)
from threadpoolctl import threadpool_limits

from sparsebandits import registry
from sparsebandits.environments.embedded import Embedded
from sparsebandits.experiments.trial import Arena, play

HORIZON = 2000
LONG_HORIZON = 100_000
PROBLEMS = {
    "linear": Embedded("linear"),
    "branin": Embedded("branin"),
    "linear fresh": Embedded("linear", contexts="fresh"),
    "branin fresh": Embedded("branin", contexts="fresh"),
    "branin fresh rotated": Embedded("branin", contexts="fresh", rotate=True),
}


def measure(problem: str, label: str, spec: Any, seed: int, trials: int) -> None:
    """Print one row: regret a round by both measures, final alignment and CPU seconds, over the trials."""
    arena, policy = Arena(PROBLEMS[problem], HORIZON), registry.build("policy", spec)
    outcomes = [play(arena, policy, seed, trial) for trial in range(trials)]
    regrets = [outcome.rounds["regret"].mean() for outcome in outcomes]
    fixed = np.mean([outcome.rounds["regret_fixed_arm"].mean() for outcome in outcomes])
    late = np.mean([outcome.rounds["regret"][HORIZON // 2 :].mean() for outcome in outcomes])
    alignment = np.mean([outcome.details["trace"][-1].get("alignment", np.nan) for outcome in outcomes])
    seconds = np.mean([outcome.details["seconds"] for outcome in outcomes])
    print(
        f"{problem:21}{label:20} trials {trials:2}",
        f"regret/T {np.mean(regrets):6.2f} (sd {np.std(regrets):5.2f})",
        f"fixed arm {fixed:7.2f}  second half {late:6.2f}  alignment {alignment:.3f}  seconds {seconds:5.2f}",
        sep="  ",
        flush=True,
    )


def learned(seed: int, trials: int) -> None:
    """subspace-gp, but for Branin with fresh contexts, which real_work.py measures."""
    for problem in ("linear", "linear fresh", "branin"):
        measure(problem, "subspace-gp", "subspace-gp", seed, trials)


def tuning(seed: int, trials: int) -> None:
    """The search behind real_work.TUNED_GP_UCB, always on seed 0. Length, noise and signal tune themselves."""
    for kernel, width in itertools.product(["rbf", "matern"], [0.0, 0.25, 0.75, 1.5]):
        spec = {"type": "gp-ucb", "kernel": kernel, "width": width}
        measure("branin fresh rotated", f"gp-ucb {kernel} {width}", spec, 0, trials)


def thesis(seed: int, trials: int) -> None:
    """The probing policies of the packaged study, at 25 features."""
    study = tomllib.loads((resources.files("sparsebandits") / "theses/studies/subspace.toml").read_text("utf-8"))
    for spec in study["policies"]:
        if spec["type"] in ("si-bo", "si-bkb"):
            label = spec.pop("label")
            for problem in spec.pop("environments", ["linear", "branin"]):
                measure(problem, label, spec, seed, trials)


def sketch(seed: int, trials: int) -> None:
    """The CPU time of SI-BKB over SI-BO's, at the thesis's parameters and 25 features, as the horizon grows."""
    policies = tomllib.loads((resources.files("sparsebandits") / "theses/studies/subspace.toml").read_text("utf-8"))[
        "policies"
    ]
    for pair in zip(policies[:6], policies[6:12], strict=True):
        (problem,), ratios = pair[0]["environments"], []
        specs = [{key: value for key, value in spec.items() if key not in ("label", "environments")} for spec in pair]
        for horizon in (1000, 2000, 5000):
            arena, built = Arena(PROBLEMS[problem], horizon), [registry.build("policy", spec) for spec in specs]
            seconds = np.mean(
                [[play(arena, p, seed, n).details["seconds"] for p in built] for n in range(trials)], axis=0
            )
            ratios.append(f"{horizon}: {seconds[1]:.2f} / {seconds[0]:.2f} = {seconds[1] / seconds[0]:.2f}")
        print(problem, pair[0]["kernel"], *ratios, sep="  ", flush=True)


def long(seed: int, trials: int) -> None:
    """CPU seconds in each tenth of one long run."""
    for name in ("bkb", "subspace-gp"):
        arena = Arena(PROBLEMS["branin fresh"], LONG_HORIZON)
        environment, loop = arena.seat(registry.build("policy", name), seed, 0)
        seconds, regret = np.zeros(10), 0.0
        for step in range(LONG_HORIZON):
            offered = environment.round()
            began = time.thread_time()
            turn = loop.decide(offered, loop.request())
            loop.learn(turn, offered.rewards.item(turn.arm))
            seconds[10 * step // LONG_HORIZON] += time.thread_time() - began
            regret += offered.means.max() - offered.means.item(turn.arm)
        print(
            f"branin fresh, {name}: tenths {seconds.round(1).tolist()}, last / second "
            f"{seconds[-1] / seconds[1]:.2f}, regret/T {regret / LONG_HORIZON:.3f}",
            flush=True,
        )


def main() -> None:
    parts = {part.__name__: part for part in (learned, thesis, sketch, long, tuning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all but tuning")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2025)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    # The thesis's settings are warned of in every trial.
    logging.getLogger("sparsebandits").setLevel(logging.ERROR)
    with threadpool_limits(1):
        for name in given.parts or list(parts)[:-1]:
            parts[name](given.seed, given.trials)


if __name__ == "__main__":
    main()
