"""The benchmarks in a quick form: shorter runs of the same problems, all scored on one scale."""

import functools
import itertools
import json
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import problems
import worlds
from common import DATA
from releases import ROOT
from scipy import stats
from trials import Case, play_patched

SLOT_WORTHS = (1.0, 0.6, 0.35)


class Contestant(NamedTuple):
    """A policy, the process that plays it, and the names that are patched meanwhile."""

    name: str
    worker: Executor
    policy: Any
    patches: dict[str, Any] | None = None


def _first(rounds, count):
    return list(map(tuple, itertools.islice(rounds, count)))


def _simulated(spec, count, seed):
    from sparsebandits import registry

    environment = registry.build("environment", spec)
    environment.start(np.random.default_rng(seed))
    return [(None, r.arm_features, r.means, r.rewards) for r in (environment.round() for _ in range(count))]


def table(name, seed):
    return Case(_first(problems.table_pass(name, seed), 1500))


def clicks(strength, seed):
    return Case(_first(problems.clicks(strength, seed), 8000), delay=problems.CLICK_DELAY)


def pricing(signal, seed):
    return Case(_first(problems.pricing(signal, seed), 3000))


def branin(rotate, seed):
    return Case(_simulated({"type": "embedded", "contexts": "fresh", "rotate": rotate}, 800, seed))


def thesis(budget, seed, means="feature"):
    rounds = _simulated({"type": "sparse-linear", "means": means}, 1000, seed)
    return Case(rounds, {"features": 100, "budget": budget}, buying="at once") if budget else Case(rounds)


def paying(name, seed):
    terms = {"features": problems.labelled(name).features, "reward_per_cost": 0.003}
    if name == "thyroid":
        terms = {"costs": DATA / "priced" / "thyroid-prices.csv", "reward_per_cost": 0.001}
    return Case(_first(problems.table_pass(name, seed), 1500), terms, buying="stepwise")


def ranking(with_features, seed):
    return Case(_first(problems.pages((0.05, 0.6), with_features, seed), 1500), worths=SLOT_WORTHS)


def real(name, seed):
    return Case(_first(worlds.decisions(name, seed), 3000))


def solvers(name, seed):
    terms = {"costs": worlds.solver_prices(name), "reward_per_cost": 1 / worlds.CUTOFFS[name]}
    return Case(_first(worlds.decisions(name, seed), 3000), terms, buying="stepwise")


def change(kind, seed):
    return Case(_first(worlds.change(kind, seed), 16_000))


def long_run(_, seed):
    return Case(_first(worlds.curved(seed), 40_000))


def stream(name, seed):
    return Case(_first(worlds.stream(name), 20_000))


def trap(name, seed):
    rounds = worlds.relabelled(problems.table_pass("satimage", seed)) if name == "relabelled" else None
    return Case(_first(rounds or getattr(worlds, name)(seed), 9000))


#: Each family's maker of cases, and what it is made with.
FAMILIES = {
    "real": (real, worlds.DECISIONS),
    "solvers": (solvers, tuple(worlds.CUTOFFS)),
    "change": (change, worlds.CHANGES),
    "long": (long_run, ("curve",)),
    "streams": (stream, worlds.STREAMS),
    "traps": (trap, ("keen", "newcomer", "sure_winner", "relabelled")),
    "bake-off": (table, problems.BAKE_OFF),
    "clicks": (clicks, (1.0, 0.1)),
    "pricing": (pricing, problems.SIGNALS),
    "branin": (branin, (False, True)),
    "thesis": (thesis, (None, 20)),
    "factor": (functools.partial(thesis, means="arm"), (10, 20)),
    "paying": (paying, ("spambase", "chess", "mushroom", "segment", "churn", "thyroid")),
    "ranking": (ranking, (False, True)),
}


def measured(study, family, seeds, contestants):
    """Contestants × runs × (score, µs a round).

    All play the same rounds. Each finished run is kept under the `study`'s name, so that it can stop and go on.
    """
    make, variants = FAMILIES[family]
    (folder := ROOT / "results" / study).mkdir(parents=True, exist_ok=True)
    found, jobs = [], {}
    for variant, seed in itertools.product(variants, seeds):
        case = functools.cache(functools.partial(make, variant, seed))
        paths = [folder / f"{one.name} {family} {variant} {seed}.json" for one in contestants]
        started = {
            path: one.worker.submit(play_patched, case(), one.policy, seed, one.patches)
            for path, one in zip(paths, contestants, strict=True)
            if not path.exists()
        }
        _keep(jobs)  # those of the case before, so that no worker is idle meanwhile
        found, jobs = [*found, paths], started
    _keep(jobs)
    return np.swapaxes([[json.loads(path.read_text()) for path in paths] for paths in found], 0, 1)


def _keep(jobs):
    for path, job in jobs.items():
        path.write_text(json.dumps(job.result()))


def difference(scores, standard):
    """The mean of paired differences, and half the width of its 95% interval."""
    gains = scores - standard
    return gains.mean(), stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
