"""Carrying over what arms' own models have learned, once those arms come with features."""

import numpy as np

from sparsebandits.core.policy import Policy
from sparsebandits.core.records import JOINT_MODEL, Offer, Situation, spans_of
from sparsebandits.core.stateful import Stateful
from sparsebandits.features.encoder import Encoder


class Offsets(Stateful):
    """An arm's own prediction becomes its offset in the joint model, which learns what that leaves.

    An arm that has had no reward of its own gets the others' average. If the joint model came first it knows
    the rewards' level, so the offsets are centred; if not, they `carry_level`.
    """

    def __init__(self) -> None:
        #: The numbers of the own models that have had a reward.
        self.rewarded: set[int] = set()
        self.carry_level: bool | None = None
        #: What an untaught model predicted when offsets began. It is fixed, since the joint model adds it back.
        self.blank: float | None = None

    def added(self, offer: Offer, situation: Situation, encoder: Encoder, policy: Policy, learn: bool) -> Offer:
        """An offer to the joint model, with offsets if its arms have names and any own model knows something."""
        applies = bool(self.rewarded) and situation.arms is not None
        if learn and self.carry_level is None:
            self.carry_level = applies
        if not applies:
            return offer
        numbers = sorted(self.rewarded)
        models = np.array([*numbers, len(encoder.arm_numbers)])  # the last has learned nothing
        own = policy.predict(
            encoder.shared_offer(situation.context, spans_of(situation)[0], models, offer.reading, False)
        )
        if own is None:
            return offer
        *means, blank = own[0].tolist()
        blank = blank if self.blank is None else self.blank
        if learn:
            self.blank = blank
        by_number, average = dict(zip(numbers, means, strict=True)), sum(means) / len(means)
        offsets = [by_number.get(encoder.arm_numbers.get(arm, JOINT_MODEL), average) for arm in situation.arms or ()]
        offer.offsets = np.array(offsets) - (average if self.carry_level is False else blank)
        return offer
