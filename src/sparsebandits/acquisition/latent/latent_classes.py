"""The expert that infers unread features: each round is one of a few hundred latent classes."""

from collections.abc import Mapping

import numpy as np

from sparsebandits.acquisition.buying_loops import class_posterior
from sparsebandits.acquisition.information import Belief
from sparsebandits.acquisition.latent.class_fit import Fit, fitted
from sparsebandits.acquisition.latent.codes import CLASS_FEATURES, Codes
from sparsebandits.acquisition.latent.linear_part import Linear
from sparsebandits.acquisition.latent.outcomes import Amounts, Outcomes, Winners
from sparsebandits.core.problem import NO_FEATURE
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Indices, Vector
from sparsebandits.models.expert import SPARSE, Expert, no_view
from sparsebandits.models.mixture.sparse_expert import SparseExpert
from sparsebandits.models.non_linear.expert import FIRST_FIT, MOST_INPUTS
from sparsebandits.models.window import MOST_ARMS, Window
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.trees import Singles

# About the most values that a refit takes, which bounds its time.
_CLASS_CELLS = 150_000
# A class's own plays understate what is unknown of an arm, since it was chosen for them.
_CLASS_DEVIATION = 0.7


class LatentClasses(Expert):
    """A class has a probability for each code of each feature, and a reward for each arm.

    So what has been read says which classes are likely, and they say what the rest would show. Since each purchase
    depends only on the values before it, unread features can be left out of the likelihood (Rubin 1976).
    """

    def __init__(self) -> None:
        self.model: tuple[Codes, Fit] | None = None
        #: Unless one arm wins, classes add to the sparse model, whose `effects` (arms × slots) are then kept too.
        self.linear: Linear | None = None
        self.effects: Singles = np.zeros((0, 0), dtype=np.float32)
        #: A reward is `floor` + `unit` × the fit's.
        self.floor, self.unit = 0.0, 1.0
        #: From the mixture: how surely the non-linear experts need each feature, and whether one arm wins each round.
        self.relevance: Vector = np.zeros(0)
        self.is_multiclass = False

    def has_fit(self) -> bool:
        return self.model is not None

    def advise(self, relevance: Vector, is_multiclass: bool) -> None:
        self.relevance, self.is_multiclass = relevance, is_multiclass

    def belief(self, offer: Offer, scale: float) -> Belief | None:
        """What the offer's values say of the rest. Rewards count from the floor, in units of `scale`."""
        if self.model is None or offer.models is None:
            return None
        (codes, fit), (weights, coded), factor = self.model, _weights(*self.model, offer), self.unit / scale
        rewards, effects = fit.rewards, self.effects
        if self.linear is not None:
            rewards = rewards + self.linear.of_offer(offer).astype(np.float32)[:, None]
            effects = effects.take(offer.models, axis=0, mode="clip") * factor
        rewards = rewards.take(offer.models, axis=0, mode="clip") * factor
        if offer.charges is not None:
            rewards -= offer.charges[:, None] / scale
        return Belief(codes, coded < 0, weights, rewards, fit.probabilities, effects)

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        if self.model is None or offer.models is None or offer.rounds > 1:
            return no_view(offer)
        fit, weights = self.model[1], _weights(*self.model, offer)[0]
        means = fit.rewards @ weights + (0 if self.linear is None else self.linear.of_offer(offer))
        means, variances = (part.take(offer.models, mode="clip") for part in (means, fit.variances @ weights))
        units = np.where(offer.models < len(fit.rewards), self.unit, np.nan)
        return self.floor + units * means, units * _CLASS_DEVIATION * np.sqrt(variances)

    def forecasts_made(self, window: Window) -> Vector:
        if (means := self._expected(window, window.newest())) is None:
            return np.full(window.new, np.nan)
        played = window.rows.models[window.newest()] - 1
        own = means[np.arange(window.new), np.minimum(played, means.shape[1] - 1)]
        made: Vector = self.floor + np.where(played < means.shape[1], self.unit, np.nan) * own
        return made

    def refit(self, window: Window, experts: Mapping[str, Expert]) -> None:
        sparse = experts[SPARSE]
        assert isinstance(sparse, SparseExpert)
        # Rows are kept by chance, in proportion to their weights, and to no more than a bound on time allows.
        stored, arms = window.rows, int(window.rows.models.max())
        cells = float(np.minimum(np.diff(stored.starts), CLASS_FEATURES) @ stored.weights) + 1
        kept = np.flatnonzero(window.rng.random(len(window)) < stored.weights * min(_CLASS_CELLS / cells, 1))
        rewards, columns, values = stored.rewards[kept], self._columns(window), window.two_values()
        expected, self.model = self._expected(window, kept), None
        if len(kept) < FIRST_FIT or not (2 <= arms <= MOST_ARMS and len(columns) and rewards.std()):
            return
        self.floor, self.unit = map(float, (values[0], np.ptp(values)) if values else (rewards.mean(), rewards.std()))
        played, scaled = np.eye(arms, dtype=np.float32)[stored.models[kept] - 1], (rewards - self.floor) / self.unit
        self.linear = (
            None if self.is_multiclass and values else Linear.frozen(sparse.learner, arms, self.floor, self.unit)
        )
        if self.linear is None:
            outcomes: Outcomes = Winners(played, (scaled > 0.5).astype(float), expected)
        else:
            outcomes = Amounts(played, scaled - np.vecdot(played, self.linear.of_rows(window, kept)))
        relevance, owners = lengthened(self.relevance, window.problem.features), window.problem.owners[0, columns]
        if self.linear is not None:
            relevance = np.maximum(relevance, sparse.learner.posterior.feature_probabilities())
        codes = Codes.fitted(window.read_values(columns, kept), columns, owners, outcomes.targets, relevance)
        if len(codes.features):
            coded = codes.of(window.read_values(codes.columns, kept))
            self.model = codes, fitted(codes, coded, outcomes, window.rng)
            self.effects = self.effects[:0] if self.linear is None else self.linear.by_slot(window, kept, codes, coded)

    def _expected(self, window: Window, positions: Indices) -> Singles | None:
        """Rows × arms of expected rewards, in the fit's units."""
        if self.model is None:
            return None
        codes, fit = self.model
        marks = codes.marks(codes.of(window.read_values(codes.columns, positions)))
        means = fit.posterior(marks @ fit.log_probabilities) @ fit.rewards.T
        return means if self.linear is None else means + self.linear.of_rows(window, positions).astype(np.float32)

    def _columns(self, window: Window) -> Indices:
        """The columns that vary. Of too many: those in use, those of relevant features, and others by turns."""
        owners, partners = window.problem.owners[:, : len(window.moments.sums)]
        varies = window.moments.standard(slice(None))[1] > 0
        usable = np.flatnonzero(varies & (owners != NO_FEATURE) & (partners == NO_FEATURE))
        claims = (
            lengthened(self.relevance, window.problem.features)[owners[usable]] + window.rng.random(len(usable)) / 4
        )
        if self.model is not None:
            claims += np.isin(usable, self.model[0].columns) / 2
        return np.sort(usable[np.argsort(-claims)[:MOST_INPUTS]])


def _weights(codes: Codes, fit: Fit, offer: Offer) -> tuple[Singles, Indices]:
    """How likely each class is, given what the offer has read; and the features' codes."""
    row = np.full(offer.width, np.nan)
    row[offer.columns] = offer.rows[0]
    coded = codes.of(row[codes.columns])
    return class_posterior((codes.starts + coded)[coded >= 0], fit.log_probabilities, fit.log_priors), coded
