"""All that an agent knows. Its steps take checked input, and give the same state when replayed."""

import contextlib
import dataclasses
import functools
from collections import OrderedDict
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsebandits import registry
from sparsebandits.acquisition.order import Order
from sparsebandits.agent import masking
from sparsebandits.agent.answers import Decision, Prediction, decision_in
from sparsebandits.agent.inputs import clean_id
from sparsebandits.agent.ledger import Ledger
from sparsebandits.agent.receipts import Receipts
from sparsebandits.agent.settings import PRICES, Settings
from sparsebandits.agent.timeline import Timeline
from sparsebandits.agent.usual_values import UsualValues
from sparsebandits.core.errors import InputError, quoted, refusal
from sparsebandits.core.records import Reading, Situation, records_in
from sparsebandits.core.seeds import stream
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Name
from sparsebandits.loop.feedback import Feedbacks
from sparsebandits.loop.loop import Loop
from sparsebandits.loop.silence import Silence
from sparsebandits.monitoring.assignment import KEYS, Units
from sparsebandits.monitoring.maturity import Outcomes
from sparsebandits.monitoring.scorebook import Scorebook
from sparsebandits.numerics import background
from sparsebandits.spending.purse import Purse, Spending
from sparsebandits.storage.archive import Snapshot
from sparsebandits.storage.events import Settled, Tab

T = TypeVar("T")


class Call(NamedTuple):
    """A page of `top` decisions to be made: its input, the request that it closes, and the order behind it."""

    situation: Situation
    request: str | None = None
    order: Order | None = None
    top: int = 1
    own_id: str | None = None
    unit: str | None = None
    tab: Tab | None = None


@dataclasses.dataclass
class Pruned(Stateful):
    """What a loop's `learner` would be from the rows `before` this time alone, which the log no longer has."""

    before: float
    learner: Any
    #: The keys of the units whose rows it has learned.
    units: Indices


class AgentState(Stateful):
    """A loop, with the ledger of its decisions and its open requests."""

    def __init__(self, settings: Settings) -> None:
        self.settings = self.created = settings
        names, problem = settings.features or [], settings.terms()
        policy, kinds = registry.build("policy", settings.policy), settings.kinds
        try:
            self.loop = Loop(policy, problem, names, settings.seed, 0, settings.explore, settings.half_life, kinds)
            _check_can_pace(self.loop, settings)
        except InputError as error:
            raise refusal(f"The policy {quoted(self.policy_name())}", error) from None
        self.ledger, self.receipts = Ledger(), Receipts()
        #: What the decisions that wait say, and the rewards that wait to be learned with them.
        self.silence, self.held = Silence(), Feedbacks()
        #: The numbers of the decisions before and at the end of each retraction.
        self.retracted: list[tuple[int, int]] = []
        #: Whether the policy has learned rewards that have since been corrected or retracted.
        self.must_relearn = False
        #: The decisions that wait to be combined, and whose silence a retraction has taken back.
        self.excused: Indices = np.zeros(0, dtype=np.intp)
        self.pruned: Pruned | None = None
        self.requests: OrderedDict[str, Reading | None] = OrderedDict()
        #: For those open requests that had values in hand, or go by steps.
        self.orders: dict[str, Order] = {}
        self.requested = self.warmed = self.erased = 0
        #: The widths of context vectors and of matrices, once seen.
        self.widths: list[int | None] = [None, None]
        self.matrix_offset: int | None = None
        #: For each arm (None for anonymous ones): decisions, rewards, and their sum.
        self.tallies: dict[Name | None, list[float]] = {}
        #: How often each feature has been bought.
        self.purchases: dict[Name, int] = {}
        self.timeline, self.usual = Timeline(), UsualValues()
        self.scorebook, self.units = Scorebook(), Units(int(stream(settings.seed, "units").integers(KEYS)))
        #: The `Tab` of each open request that has paid ahead.
        self.purse, self.tabs = Purse(), dict[str, tuple[float, float, float]]()
        self.purse.set_terms(settings.limits(self.loop.problem))

    def policy_name(self) -> str:
        """The policy's registered name, or its class's."""
        policy = self.settings.policy
        return str(policy["type"]) if isinstance(policy, dict) else type(policy).__name__

    def snapshot(self, has_log: bool = True) -> Snapshot:
        """Begin to store this state. What grows with the traffic is left to the snapshot's later steps."""
        background.finish()
        plain: list[dict[Any, Any]] = [self.ledger.pending, self.receipts.runs, self.requests, self.tabs]
        plain += [self.scorebook.tables, self.units.kept]
        plain += [self.orders] if has_log else []
        return Snapshot(self, [*((mapping, None) for mapping in plain), *self.masks(has_log)])

    def masks(self, has_log: bool) -> masking.Masks:
        """Each mapping that holds text which is not to be stored as it is, with what masks its values."""
        encoder = self.loop.encoder
        masks = masking.masks_of(encoder, self.usual.rows)
        return masks if has_log else [*masks, (self.orders, functools.partial(masking.masked_order, encoder))]

    def reconfigure(self, changes: dict[str, Any]) -> None:
        """Make these changes."""
        self.settings = self.configure(self.loop, changes)
        self.purse.set_terms(self.settings.limits(self.loop.problem))

    def configure(self, loop: Loop, changes: dict[str, Any]) -> Settings:
        """Make these changes in a loop, which may be a copy of its own, and give the settings that it then has."""
        settings = dataclasses.replace(self.settings, **changes)
        terms = settings.terms() if changes.keys() & PRICES else None
        try:
            if terms is not None:
                loop.set_prices(terms, settings.features or [])
                _check_can_pace(loop, settings)
            if "half_life" in changes:
                loop.set_half_life(settings.half_life)
        except InputError as error:
            raise refusal(f"The policy {quoted(self.policy_name())}", error) from None
        loop.explore = settings.explore
        return settings

    def names_given(self, situation: Situation) -> list[Name]:
        """The features that a situation names, or that its arrays hold a value of. Known arms bring their own."""
        records, arm_names = records_in(situation), self.loop.encoder.arm_names
        if situation.arm_features is None:
            offered = situation.arms or self.settings.arms or ()
            records = records + [known for arm in offered if isinstance(known := arm_names.features.get(arm), dict)]
        arrays = [part for part in (situation.context, situation.arm_features) if hasattr(part, "shape")]
        given, declared = np.concatenate([[], *map(_given_columns, arrays)]).nonzero()[0], self.settings.features
        numbered = [declared[position] if declared else position for position in given.tolist()]
        return list(dict.fromkeys([*(name for record in records for name in record), *numbered]))

    def known_arms(self) -> list[Name]:
        """The default arms, and the other named ones that have been offered."""
        return list(dict.fromkeys((*(self.settings.arms or ()), *self.loop.encoder.known_arms())))

    def id_of(self, number: int) -> str:
        """The id that a decision was answered with."""
        found = self.receipts.find(number)
        return found[0].ids[found[1]] if found else self.ledger.id_of(number)

    def find(self, id: Any) -> int | None:
        """The number behind an id, the caller's or our own."""
        if type(id) is not str:
            with contextlib.suppress(InputError):
                id = clean_id(id, "id")
        return (self.receipts.numbers().get(id) if type(id) is str else None) or self.ledger.find(id)

    def number_of(self, id: Any) -> int:
        """The same, but an id never issued is an error."""
        if (number := self.find(id)) is None:
            raise InputError(f"This agent issued no decision with the id {quoted(id)}. Pass a decision's `id`.")
        return number

    def answered(self, own_id: str | None) -> Decision | None:
        """The decision that was made under an id of the caller's, if any was."""
        found = None if own_id is None else self.receipts.find(self.receipts.numbers().get(own_id, 0))
        return found and decision_in(*found)

    def on_expiry(self, number: int) -> Settled:
        """What becomes of a pending decision when its time is up."""
        combined = self.ledger.so_far(number)
        reward = self.silence.earns(self.settings.default_reward) if combined is None else combined
        return Settled(number, reward, combined is None)

    def outcomes(self) -> Outcomes:
        """What it knows of how its rewards come."""
        settings, set_aside = self.settings, [reward for _, reward in self.loop.outliers.held]
        return Outcomes(
            self.silence, settings.default_reward, settings.combine != "first", [*self.retracted], set_aside
        )

    def spending(self, now: float) -> Spending:
        """What its purse says."""
        return self.purse.spending(self.timeline.spent(), now, self.loop.spread)

    def holds_rewards(self) -> bool:
        """Whether rewards wait for the next review. Those that are combined come with their zeros anyway."""
        return self.settings.combine == "first" and self.silence.holds(self.settings.default_reward)

    def predict(self, situation: Situation) -> dict[Name, Prediction]:
        """Each arm's prediction. Under prices, a feature that is not given counts as unread."""
        reading = self.loop.reading_of(self.names_given(situation) if self.loop.problem.is_priced else None)
        found = self.predicted(self.loop.predict(situation, reading))
        arms = range(len(found[0])) if situation.arms is None else situation.arms
        return {
            arm: Prediction(float(mean), float(deviation)) for arm, mean, deviation in zip(arms, *found, strict=True)
        }

    def predicted(self, found: T | None) -> T:
        """What the policy predicted, if it can."""
        if found is None:
            raise InputError(f"The policy {quoted(self.policy_name())} has no model of rewards, so it cannot predict.")
        return found

    def relevance(self) -> dict[Name, float]:
        """Each feature's relevance, the highest first; all 0 where the policy has no view."""
        names, scores = self.loop.encoder.names, self.loop.policy.relevance()
        scores = np.zeros(len(names)) if scores is None else np.asarray(scores)
        return {names[position]: float(scores[position]) for position in np.argsort(-scores, kind="stable").tolist()}


def _check_can_pace(loop: Loop, settings: Settings) -> None:
    if settings.spend is not None and loop.problem.is_priced and not loop.policy.buys_stepwise:
        raise InputError("takes no notice of what features are worth, so it cannot keep to `spend`. Use auto.")


def _given_columns(array: Any) -> Mask:
    """The columns of a vector or matrix that hold a value."""
    if not isinstance(array, np.ndarray):
        return np.ones(array.shape[-1], dtype=bool)
    given: Mask = ~np.isnan(np.atleast_2d(array)).all(axis=0)
    return given
