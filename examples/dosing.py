"""Dosing made-up patients with lab tests that cost money, late outcomes, a restart, and an evaluation."""

import tempfile
from collections import deque
from pathlib import Path

import numpy as np

import sparsebandits as sb

DOSES = ["low", "medium", "high"]
COSTS = {"age": 0, "genotype": 2, **{f"lab {n}": 1 for n in range(12)}}
rng = np.random.default_rng(0)


def new_patient() -> tuple[dict[str, object], str]:
    """All that could be measured, and the dose that would work."""
    patient = {f"lab {n}": rng.normal(50, 10) for n in range(12)}
    patient |= {"age": rng.integers(20, 90), "genotype": rng.choice(["AA", "AG", "GG"])}
    need = (patient["lab 3"] - 50) / 10 + {"AA": -1.2, "AG": 0, "GG": 1.2}[patient["genotype"]]
    return patient, DOSES[int(need > -0.6) + int(need > 0.6)]


def treat(agent: sb.Agent, patients: int, outcomes: deque[tuple[str, bool]]) -> None:
    """Order the tests that the agent asks for. An outcome is known twenty patients later."""
    for _ in range(patients):
        patient, right = new_patient()
        decision = agent.decide(read=patient.get)
        outcomes.append((decision.id, decision.arm == right))
        if len(outcomes) > 20:
            agent.reward(*outcomes.popleft())


with tempfile.TemporaryDirectory() as folder:
    path, outcomes = Path(folder) / "dosing.db", deque()
    with sb.Agent.open(path, arms=DOSES, costs=COSTS, budget=4, reward_per_cost=0.01, explore=0.3, seed=0) as agent:
        treat(agent, 750, outcomes)

    with sb.Agent.open(path) as agent:  # the outcomes that were on their way still count
        treat(agent, 750, outcomes)

    print(sb.inspect(path), end="\n\n")
    print(sb.evaluate(path, policies=["auto", "fixed:medium"]))
