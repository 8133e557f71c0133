"""The policies that a log can be asked about."""

import copy
import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.restore import read_state
from sparsebandits.agent.state import AgentState
from sparsebandits.core.cells import level_of, matched
from sparsebandits.core.errors import InputError, notices, quoted, refusal, unknown
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Indices, Mask, Name, Vector
from sparsebandits.exploration.distributions import even
from sparsebandits.loop.loop import Loop
from sparsebandits.offline.log import Log, Logged, TableLog

_FIXED = "fixed:"


class Target(ABC):
    """Gives each arm of a logged situation a chance."""

    label: str

    def trained(self, log: Log, rows: Indices) -> "Target":
        """This target, ready to be scored on all rows but these."""
        return self

    def unseen(self, log: Log) -> Mask:
        """The rows that it had not learned from beforehand."""
        return np.ones(len(log), dtype=bool)

    @abstractmethod
    def chances(self, row: Logged, arms: int) -> Vector | None:
        """The chance of each offered arm; None if it cannot act here."""


class UniformTarget(Target):
    """Every offered arm alike."""

    label = "uniform"

    def chances(self, row: Logged, arms: int) -> Vector:
        return even(arms)


class FixedArm(Target):
    """Always one arm. Rows in which it was not on offer say nothing of it."""

    def __init__(self, name: str, log: Log) -> None:
        found: list[Name] = [arm for arm in log.arms if arm == name] or [arm for arm in log.arms if str(arm) == name]
        if not found and len(found := [arm for arm in log.arms if level_of(str(arm)) == level_of(name)]) == 1:
            notices.warning(f"Took {quoted(name)} for the log's arm {quoted(found[0])}.")
        if len(found) != 1:
            raise unknown("arm", name, log.arms)
        self.arm = found[0]
        self.label = f"{_FIXED}{self.arm}"

    def chances(self, row: Logged, arms: int) -> Vector | None:
        if self.arm not in (offered := row.situation.arms or ()):
            return None
        chances = np.zeros(arms)
        chances[offered.index(self.arm)] = 1.0
        return chances


class LoopTarget(Target):
    """A loop that decides, and is never told a reward of the rows that it is scored on."""

    loop: Loop

    def offer(self, row: Logged) -> Offer:
        """What the policy asks for, so far as the log has it."""
        return self.loop.preview(row.situation, self.loop.request_among(row.situation, row.read), row.slot)

    def choose(self, offer: Offer) -> Vector:
        """The chances for an encoded offer."""
        return np.array(self.loop.chances(offer))

    def chances(self, row: Logged, arms: int) -> Vector:
        return self.choose(self.offer(row))


class Learner(LoopTarget):
    """A named policy, which learns from some of the log's rows."""

    def __init__(self, spec: Any, label: str, log: Log, seed: int) -> None:
        self.spec, self.label = registry.resolve("policy", spec), label
        try:
            self.loop = Loop(registry.build("policy", self.spec), Problem(), log.features, seed, kinds=log.kinds)
        except InputError as error:
            raise refusal(f"The policy {quoted(label)}", error) from None

    def trained(self, log: Log, rows: Indices) -> "Learner":
        taught = copy.deepcopy(self)
        played, rewards = log.played[rows].tolist(), log.rewards[rows].tolist()
        for (situation, read, slot), arm, reward in zip(log.situations(rows), played, rewards, strict=True):
            taught.loop.teach(situation, arm, reward, read, slot)
        return taught


class SavedAgent(LoopTarget):
    """An agent as it stands. It is not scored on the decisions of its own that it has learned from."""

    def __init__(self, state: AgentState, label: str, log: Log) -> None:
        self.loop, self.ledger, self.label = state.loop, state.ledger, label
        encoder = self.loop.encoder
        if encoder.arm_numbers and log.arms and set(encoder.known_arms()).isdisjoint(log.arms):
            raise InputError(f"The agent {quoted(label)} knows none of the log's arms.")
        columns: list[Name] = list(log.frame.columns) if isinstance(log, TableLog) else []
        self.names = matched(columns, encoder.names)
        if columns and encoder.names and not encoder.features.keys() & self.names.values():
            raise InputError(f"The agent {quoted(label)} knows none of the log's columns.")

    def trained(self, log: Log, rows: Indices) -> "SavedAgent":
        return copy.deepcopy(self)

    def unseen(self, log: Log) -> Mask:
        numbers = [self.ledger.find(id) for id in log.ids] or [None] * len(log)
        return np.array([number is None or number in self.ledger.pending for number in numbers])

    def chances(self, row: Logged, arms: int) -> Vector:
        context = row.situation.context
        if self.names and isinstance(context, dict):
            context = {self.names[name]: cell for name, cell in context.items()}
        return super().chances(row._replace(situation=dataclasses.replace(row.situation, context=context)), arms)


def state_of(given: Any) -> AgentState | None:
    """A copy of an agent's state, where this is an agent or its file."""
    if isinstance(given, Agent):
        return given._transactions.copied()
    is_name = not isinstance(given, str) or given.startswith(_FIXED) or given in registry.names("policy")
    if isinstance(given, os.PathLike) or (not is_name and (Path(given).exists() or "." in given)):
        return read_state(Path(given))
    return None


def target_for(given: Any, state: AgentState | None, log: Log, seed: int) -> Target:
    """A target from a policy's name, spec or object, from "fixed:ARM", or from an agent's `state_of`."""
    if state is not None:
        return SavedAgent(state, "agent" if isinstance(given, Agent) else Path(given).name, log)
    if isinstance(given, Mapping):
        spec = {key: value for key, value in given.items() if key != "label"}
        return Learner(spec, str(given.get("label", given.get("type"))), log, seed)
    if given == "uniform":
        return UniformTarget()
    if isinstance(given, str) and given.startswith(_FIXED):
        return FixedArm(given.removeprefix(_FIXED), log)
    return Learner(given, given if isinstance(given, str) else type(given).__name__, log, seed)
