"""The policies that a log can be asked about."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.agent import database
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.history import matched
from sparsebandits.agent.mind import Mind
from sparsebandits.agent.player import Player, refusal
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Choice, Offer, Reading, Situation
from sparsebandits.core.types import Indices, Mask, Name, Vector
from sparsebandits.exploration.distributions import even, with_floor
from sparsebandits.offline.log import Log, TableLog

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
    def chances(self, situation: Situation, read: list[Name] | None, arms: int) -> Vector | None:
        """The chance of each offered arm; None if it cannot act here."""


class UniformTarget(Target):
    """Every offered arm alike."""

    label = "uniform"

    def chances(self, situation: Situation, read: list[Name] | None, arms: int) -> Vector:
        return even(arms)


class FixedArm(Target):
    """Always one arm. Rows in which it was not on offer say nothing of it."""

    def __init__(self, name: str, log: Log) -> None:
        self.arm = matched([name], log.arms)[name]
        if self.arm not in log.arms:
            raise unknown("arm", name, log.arms)
        self.label = f"{_FIXED}{self.arm}"

    def chances(self, situation: Situation, read: list[Name] | None, arms: int) -> Vector | None:
        if situation.arms is None or self.arm not in situation.arms:
            return None
        chances = np.zeros(arms)
        chances[situation.arms.index(self.arm)] = 1.0
        return chances


class PlayerTarget(Target):
    """A player that decides, and is never told a reward of the rows that it is scored on."""

    player: Player

    def offer(self, situation: Situation, read: list[Name] | None) -> Offer:
        """What the policy asks for, so far as the log has it."""
        reading = self.player.request()
        if read is not None:
            logged = self.player.encoder.positions_of(read)
            reading = Reading(logged if reading is None else np.intersect1d(reading.features, logged))
        return self.player.encoder.encode(situation, reading, learn=False)

    def choose(self, offer: Offer) -> Vector:
        """The chances for an encoded offer."""
        choice = self.player.policy.decide(offer)
        assert isinstance(choice, Choice)
        return with_floor(choice.probabilities, self.player.explore) if self.player.explore else choice.probabilities

    def chances(self, situation: Situation, read: list[Name] | None, arms: int) -> Vector:
        return self.choose(self.offer(situation, read))


class Learner(PlayerTarget):
    """A named policy, which learns from some of the log's rows."""

    def __init__(self, spec: Any, label: str, log: Log, seed: int) -> None:
        self.spec, self.label = registry.resolve("policy", spec), label
        try:
            self.player = Player(registry.build("policy", self.spec), Problem(), log.features, seed)
        except InputError as error:
            raise refusal(f"The policy {quoted(label)}", error) from None

    def trained(self, log: Log, rows: Indices) -> "Learner":
        taught = copy.deepcopy(self)
        player = taught.player
        played, rewards = log.played[rows].tolist(), log.rewards[rows].tolist()
        for (situation, read), arm, reward in zip(log.situations(rows), played, rewards, strict=True):
            reading = None if read is None else Reading(player.encoder.positions_of(read))
            player.learn(player.observe(situation, arm, reading), reward, 0)
        return taught


class SavedAgent(PlayerTarget):
    """An agent as it stands. It is not scored on the decisions of its own that it has learned from."""

    def __init__(self, mind: Mind, label: str, log: Log) -> None:
        self.player, self.ledger, self.label = mind.player, mind.ledger, label
        encoder = self.player.encoder
        self.spelling = matched(log.arms, list(encoder.arm_numbers))
        if encoder.arm_numbers and log.arms and not encoder.arm_numbers.keys() & self.spelling.values():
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

    def chances(self, situation: Situation, read: list[Name] | None, arms: int) -> Vector:
        context = situation.context
        if self.names and isinstance(context, dict):
            context = {self.names[name]: cell for name, cell in context.items()}
        named = None if situation.arms is None else [self.spelling[arm] for arm in situation.arms]
        return super().chances(Situation(context, named, situation.arm_features), read, arms)


def target_for(given: Any, log: Log, seed: int) -> Target:
    """A target from a policy's name, spec or object, from "fixed:ARM", or from an agent or its file."""
    if isinstance(given, Agent):
        with given._lock:
            return SavedAgent(copy.deepcopy(given._current(writing=False)), "agent", log)
    if isinstance(given, Mapping):
        spec = {key: value for key, value in given.items() if key != "label"}
        return Learner(spec, str(given.get("label", given.get("type"))), log, seed)
    if given == "uniform":
        return UniformTarget()
    if isinstance(given, str) and given.startswith(_FIXED):
        return FixedArm(given.removeprefix(_FIXED), log)
    is_file = (
        isinstance(given, str) and given not in registry.names("policy") and (Path(given).exists() or "." in given)
    )
    if is_file or isinstance(given, os.PathLike):
        return SavedAgent(database.read_mind(Path(given)), Path(given).name, log)
    return Learner(given, given if isinstance(given, str) else type(given).__name__, log, seed)
