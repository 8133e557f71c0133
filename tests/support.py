"""What several test files share."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from sparsebandits import registry
from sparsebandits.core.problem import Problem
from sparsebandits.experiments.post import Reporting
from sparsebandits.experiments.trial import Arena, play

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "sparsebandits"]
PROBING = {"si", "si-bo", "si-bkb"}
POLICIES = list(registry._BUILT_IN["policy"])
LIVE_POLICIES = [name for name in POLICIES if name not in PROBING]


def real_data(name):
    path = Path(os.environ.get("SPARSEBANDITS_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is not distributed with the project; set SPARSEBANDITS_DATA to its folder")
    return path


def program(name):
    """A program that a test needs. CI installs them all, so there its absence is a failure."""
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on the PATH")
    return name


def in_browser(url, folder):
    """A page's document, once Chromium has loaded it."""
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    opened = [program("chromium"), *flags.split(), f"--user-data-dir={folder / 'browser'}", url]
    return subprocess.run(opened, capture_output=True, text=True, timeout=60).stdout


def stored(release, name, folder):
    """A copy of a scenario's saved agent or killed database, and what it should hold."""
    source = ROOT / "tests" / "fixtures" / release / "scenarios"
    expected = json.loads((source / "expected.json").read_text())[name]
    if (source / f"{name}.sb").exists():
        return Path(shutil.copy(source / f"{name}.sb", folder)), expected
    shutil.unpack_archive(source / f"{name}.zip", folder)
    return folder / "agent.db", expected


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


PRELUDE = f"""import sys, json
sys.path.insert(0, {str(ROOT / "tests")!r})
import sparsebandits as sb
from support import *
"""


def python(code, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def small(**changes):
    environment = {"type": "sparse-linear", "features": 10, "arms": 4, "relevant": 2}
    return {
        "horizon": 40,
        "trials": 3,
        "environments": [environment],
        "policies": ["linucb", "uniform"],
        **changes,
    }


def outcome(policy, horizon=300, trial=0, budget=None, delay=0, **environment):
    built = registry.build("environment", {"type": "sparse-linear", **environment})
    return play(
        Arena(built, horizon, Problem(budget=budget), reporting=Reporting(delay)),
        registry.build("policy", policy),
        7,
        trial,
    )


def patient(step):
    """A context, and the right one of the arms "a" and "b"."""
    rng = np.random.default_rng(step)
    context = {"x": rng.normal(), "noise": rng.normal(), "colour": str(rng.choice(["red", "green", "blue"]))}
    return context, "a" if context["x"] > 0 else "b"


def drive(agent, first, last):
    """Decide and reward, and return what was decided."""
    made = []
    for step in range(first, last):
        context, right = patient(step)
        decision = agent.decide(context)
        agent.reward(decision.id, decision.arm == right)
        made.append((decision.arm, decision.probabilities))
    return made


COUPONS, SEGMENTS = ["coupon", "email", "nothing"], ["student", "worker", "retired"]
#: Segments × arms. The best policy earns 0.533, and the arms for everybody 0.4, 0.367 and 0.367.
COUPON_MEANS = np.array([[0.6, 0.1, 0.1], [0.3, 0.5, 0.5], [0.3, 0.5, 0.5]])


def shop(agent, rounds, rng, batch=100, changed=None, paid=1.0, arms=COUPONS):
    """Visitors in batches, each with a unit of its own. Rewards are `paid` times as large, or with None never come."""
    made = []
    for _ in range(rounds // batch):
        segments, names = rng.integers(3, size=batch), rng.integers(2**60, size=batch)
        rows = [
            {"who": f"u{n}", "segment": SEGMENTS[s], "age": rng.normal(40, 10)}
            for n, s in zip(names, segments, strict=True)
        ]
        made += (sends := agent.decide_many(list(map(changed or dict, rows)), unit="who"))
        if paid is not None:
            means = COUPON_MEANS[segments, [*map(arms.index, sends.arms)]]
            agent.reward_many(sends.ids, paid * (rng.random(batch) < means))
    return made
