"""What classes learn from the rewards: which arm won, if one always does; or else how much each pays."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from sparsebandits.core.types import Indices, Vector
from sparsebandits.numerics.trees import Singles

# The sets, and the most classes in each. Twice as many of either earned no more.
CLASS_SETS, MOST_CLASSES = 6, 48
# As _UNKNOWN_WINNER, but less, since a class does not learn its own guesses by heart.
_UNSEEN_WINNER = 0.3
# The imagined rows that hold a class's reward to the sparse model's. The evidence chooses among these.
_CLASS_RIDGES = (1.0, 4.0, 16.0, 64.0, 1e6)
# The nats by which the sparse model starts ahead in that choice, since the trees have seen the same rewards.
_SPARSE_START = 3.0
# In a step of expectation-maximisation, a reward counts as this many features.
_REWARD_SAY = 2.0


class Outcomes(ABC):
    """All are rows × something: 1 for the arm `played`, the `targets` that codes should tell, and shares of `kinds`."""

    played: Singles
    targets: Singles
    kinds: Singles

    @abstractmethod
    def to_tell_apart(self, kinds: Indices) -> tuple[Indices, Vector | None]:
        """The groups for trees to split, given each row's kind; and any rewards to split within them."""

    def log_likelihoods(self, kinds: Singles) -> Singles | float:
        """Rows × classes, for the rewards that came, given kinds × classes of shares."""
        return 0.0

    @abstractmethod
    def rewards_of(self, kinds: Singles, members: Callable[[], Singles]) -> tuple[Singles, Singles]:
        """Arms × classes of mean rewards, and the variance about them. `members` go by the features alone."""


class Winners(Outcomes):
    """A row's kind is its winner. A failure shares the win among the other arms, by what was `expected` of them."""

    def __init__(self, played: Singles, rewards: Vector, expected: Singles | None) -> None:
        shares = np.full_like(played, _UNSEEN_WINNER / played.shape[1])
        if expected is not None:
            shares[:, : expected.shape[1]] += np.maximum(expected[:, : shares.shape[1]], 0)
        shares *= 1 - played
        self.played, self.failed = played, (rewards == 0)[:, None]
        self.targets = self.kinds = np.where(self.failed, shares / shares.sum(axis=1, keepdims=True), played)

    def to_tell_apart(self, kinds: Indices) -> tuple[Indices, None]:
        return kinds, None

    def log_likelihoods(self, kinds: Singles) -> Singles:
        found: Singles = _REWARD_SAY * np.log(np.abs(self.failed - self.played @ kinds) + 1e-4)
        return found

    def rewards_of(self, kinds: Singles, members: Callable[[], Singles]) -> tuple[Singles, Singles]:
        return kinds, np.abs(kinds * (1 - kinds))


class Amounts(Outcomes):
    """All rows are of one kind. A class's rewards are what a linear model has `left`, if the evidence bears it out.

    They are a least-squares fit on the rows' probabilities of membership. A mean over members would be blurred by all
    the rows that read too little to tell where they belong.
    """

    def __init__(self, played: Singles, left: Vector) -> None:
        self.played, self.left, self.kinds = played, left, np.ones((len(played), 1), dtype=np.float32)
        self.scaled = left / (2 * left.std() + 1e-3)
        self.targets = played * self.scaled.astype(np.float32)[:, None]

    def to_tell_apart(self, kinds: Indices) -> tuple[Indices, Vector]:
        return self.played.argmax(axis=1), self.scaled

    def rewards_of(self, kinds: Singles, members: Callable[[], Singles]) -> tuple[Singles, Singles]:
        sets = members().astype(np.float64).reshape(len(self.left), CLASS_SETS, -1).swapaxes(0, 1)
        by_arm, noise = [(sets[:, own], self.left[own]) for own in self.played.T > 0], self.left.var() + 1e-6
        spectra, bases = np.linalg.eigh([own.mT @ own for own, _ in by_arm])
        moments = np.vecdot(bases.mT, np.array([left @ own for own, left in by_arm])[:, :, None])
        ridges = np.array(_CLASS_RIDGES)[:, None, None, None]
        evidence = (moments**2 / (noise * (spectra + ridges)) - np.log1p(spectra / ridges)).sum(axis=(1, 3)).mean(
            axis=1
        ) / 2
        evidence[-1] += _SPARSE_START
        means = np.vecdot(bases, (moments / (spectra + ridges[evidence.argmax()]))[:, :, None])
        return means.reshape(len(means), -1).astype(np.float32), np.full((1, 1), noise, np.float32)
