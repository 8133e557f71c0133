"""A policy made of a model and an exploration rule."""

import copy
from collections.abc import Mapping

import numpy as np

from sparsebandits.core.errors import InputError
from sparsebandits.core.model import Model
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Choice, Example, Offer
from sparsebandits.core.types import Random, Vector
from sparsebandits.exploration.rules import Belief, Greedy, Rule
from sparsebandits.numerics.linear import lengthened, relative_sizes


class ModelPolicy(Policy):
    """Plays `rule` on copies of `model`: a joint one for arms with features, else one for each arm."""

    def __init__(self, model: Model, rule: Rule) -> None:
        for method in rule.needs():
            if not model.offers(method):
                raise InputError(
                    f"The rule {type(rule).__name__} needs a model with `{method}`, "
                    f"which {type(model).__name__} lacks. Try ridge."
                )
        self.template = model
        self.rule = rule
        self.most_columns = model.most_columns

    @property
    def is_judged_greedy(self) -> bool:  # type: ignore[override]
        """Not where a fixed share of uniform play is all that the policy is."""
        return not (isinstance(self.rule, Greedy) and self.rule.epsilon)

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.models: dict[int, Model] = {}
        self.untaught = self.new_model()

    def new_model(self) -> Model:
        """A started model that has seen nothing."""
        model = copy.deepcopy(self.template)
        model.start(self.problem, self.rng)
        return model

    def decide(self, offer: Offer) -> Choice:
        return self.rule.choose(self.belief(offer), self.rng)

    def learn(self, example: Example, reward: float) -> None:
        model = self.taught(example.model)
        row, reward = example.dense(model.width), reward - example.offset
        self.rule.observe(model, row, reward)
        model.update(self.stored_row(row, example), reward, example.weight)

    def check_room(self, width: int, rewards: Mapping[int, int]) -> None:
        for number, count in rewards.items() or [(JOINT_MODEL, 0)]:
            self.models.get(number, self.untaught).check_room(width, count)

    def taught(self, number: int) -> Model:
        """The model that learns from this arm, made if it is new."""
        if number not in self.models:
            self.models[number] = self.new_model()
        return self._widened(self.models[number])

    def stored_row(self, row: Vector, example: Example) -> Vector:
        """The row as the model should learn it."""
        return row

    def belief(self, offer: Offer) -> Belief:
        """What the models say of these arms."""
        numbers = [JOINT_MODEL] if offer.models is None else offer.models.tolist()
        models = [self._widened(self.models.get(number, self.untaught)) for number in numbers]
        return Belief(models, offer.dense(), offer.offsets)

    def predict(self, offer: Offer) -> tuple[Vector, Vector]:
        belief = self.belief(offer)
        if self.untaught.offers("forecast"):
            return belief.forecast()
        return belief.means(), np.full(offer.arms, np.nan)

    def fade(self, factor: float) -> None:
        self.rule.decay(factor)
        for model in (self.untaught, *self.models.values()):
            model.fade(factor)

    def relevance(self) -> Vector | None:
        views = [model.importance() for model in self.models.values() or [self.untaught]]
        known = [lengthened(view, self.problem.width) for view in views if view is not None]
        if not known:
            return None
        scores = self.problem.per_feature(np.max(known, axis=0))
        return scores if self.untaught.importance_is_chance else relative_sizes(scores)

    def gauges(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for model in self.models.values():
            for name, value in model.gauges().items():
                totals[name] = totals.get(name, 0.0) + value
        return totals

    def _widened(self, model: Model) -> Model:
        if model.width < self.problem.width:
            model.widen(self.problem.width)
        return model
