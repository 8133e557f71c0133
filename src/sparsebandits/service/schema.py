"""The bodies and replies of the routes. FastAPI checks their shapes and types, and the agent their values."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from sparsebandits.agent.answers import Status
from sparsebandits.core.types import Count, Name, NonNegative, Share

Features = Annotated[dict[str, Any] | list[Any] | None, Field(description="Give values by name, or a vector of them.")]


class Body(BaseModel):
    """No other key is taken."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Arm(Body):
    """An arm with its features. With no `arm` it is anonymous, and known by its position."""

    arm: Name | None = None
    features: Features = None


Arms = Annotated[
    list[Name] | list[Arm] | list[list[Any]] | dict[str, Features] | None,
    Field(description='Give names, or for each arm with features {"arm": 7, "features": {"price": 9.5}}.'),
]
Id = Annotated[Name, Field(description="Give text or an integer.")]
_LENGTH = 'A length of time has days, hours, minutes or seconds, like {"hours": 2}.'


class Situation(Body):
    """A context, and the arms on offer if they are not the default ones."""

    context: Features = Field(None, examples=[{"age": 64, "smoker": "no"}])
    arms: Arms = Field(None, examples=[["a", "b"]])


class Round(Situation):
    """Under prices, `request` is the id of the request whose features the context holds."""

    request: str | None = None
    unit: Name | None = None


class Decide(Round):
    """An `id` of your own is what `reward` then takes. The same one again gets the same decision."""

    id: Name | None = None


class DecideMany(Body):
    """A context in each of the `rows`. `id` and `unit` name keys of the rows, which are then not features."""

    rows: list[dict[str, Any] | list[Any]] = Field(
        examples=[[{"age": 64}, {"age": 31}]], description="Give a list of contexts."
    )
    arms: Arms = None
    requests: list[str | None] | None = None
    id: str | None = None
    unit: str | None = None


class Rank(Round):
    """A page has `top` slots, or as many as there are arms."""

    top: Count | None = Field(None, examples=[2])


class Ask(Situation):
    """If `stepwise`, give the values that a reply names, with its id as `after`, until a reply names none."""

    stepwise: bool = False
    after: str | None = None


class Reward(Body):
    """The reward of the decision with this `id`."""

    id: Id
    reward: float | bool = Field(description="Give a finite number or a boolean.")


class RewardMany(Body):
    """A reward for each of the `ids`, or one for all."""

    ids: list[Name]
    rewards: list[float | bool] | float | bool = Field(description="Give a finite number for each id, or one for all.")


class Duration(Body):
    """A length of time."""

    days: float = 0
    hours: float = 0
    minutes: float = 0
    seconds: float = 0


class Configure(Body):
    """A setting that is left out stays as it is, and null lifts it."""

    model_config = ConfigDict(extra="allow")  # so that the agent says why another cannot be changed

    arms: list[Name] | None = None
    explore: Share = Field(0.02, examples=[0.1])
    expire_after: Count | Duration | None = Field(None, description=f"Give a count of decisions or a time. {_LENGTH}")
    default_reward: float | bool | Literal["auto"] | None = "auto"
    max_pending: Count = 100_000
    half_life: Annotated[float, Field(ge=1)] | None = None
    budget: NonNegative | None = None
    costs: dict[str, NonNegative | dict[str, Any]] | None = Field(None, description="It must map names to prices.")
    reward_per_cost: NonNegative | None = None
    caps: dict[str, Share] | None = Field(None, description="It must map arms to shares.")
    arm_costs: dict[str, NonNegative] | None = Field(None, description="It must map arms to costs.")
    spend: NonNegative | None = None
    spend_period: Literal["day", "week", "month"] | Duration | None = Field(
        None, description=f'Give "day", "week", "month" or a time. {_LENGTH}'
    )
    baseline: Name | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    sticky: bool | Duration | None = Field(None, description=f"Give a boolean or a time. {_LENGTH}")


class Prune(Body):
    """An ISO time, Unix seconds, or so long ago."""

    before: str | float | Duration = Field(description=f"Give a time or an age. {_LENGTH}", examples=[{"days": 90}])


When = Annotated[str | float | Duration, Field(description=f"Give a time or an age. {_LENGTH}")]


class Settle(Body):
    """Either `ids`, or all decisions from `before` an ISO time, Unix seconds, or so long ago."""

    ids: list[Name] | None = None
    before: When | None = Field(None, examples=[{"days": 14}])


class Retract(Body):
    """The rewards that came `since` an ISO time, Unix seconds, or so long ago; `until` another, or now."""

    since: When = Field(examples=[{"hours": 24}])
    until: When | None = None


class Erase(Body):
    """The unit whose decisions are to go."""

    unit: Id


class Backup(Body):
    """Nothing: the folder was chosen when the service was started."""


class Probability(BaseModel):
    """The probability that an arm had."""

    arm: Name
    probability: float


class Decision(BaseModel):
    """The arm to play, and the id by which to send its reward."""

    id: str
    arm: Name
    probability: float
    probabilities: list[Probability]
    exact: bool
    read: list[Name]
    cost: float
    slot: int
    held_out: bool


class Page(BaseModel):
    """A decision for each slot of a page, or for each row of a batch."""

    decisions: list[Decision]


class Request(BaseModel):
    """The features worth reading."""

    id: str
    features: list[Name]


class Rewarded(BaseModel):
    """What became of a reward."""

    status: Status


class RewardedMany(BaseModel):
    """What became of each."""

    statuses: list[Status]


class Prediction(BaseModel):
    """An arm's expected reward, and the standard deviation of that estimate where there is one."""

    arm: Name
    mean: float | None
    uncertainty: float | None


class Predictions(BaseModel):
    """One for each arm."""

    predictions: list[Prediction]


class Effect(BaseModel):
    """How far a feature moves the predicted reward, against its usual values."""

    feature: Name
    effect: float | None


class Explanation(BaseModel):
    """The largest effects come first."""

    arm: Name
    effects: list[Effect]


class Explanations(BaseModel):
    """One for each arm."""

    explanations: list[Explanation]


class Done(BaseModel):
    """All is well."""

    status: str


class Ready(BaseModel):
    """It takes calls. `findings` has the codes of what is wrong, if anything is."""

    status: str
    findings: list[str] = []


class Finding(BaseModel):
    """Something that is wrong."""

    code: str
    message: str


class Findings(BaseModel):
    """The gravest first."""

    findings: list[Finding]


class Lift(BaseModel):
    """The agent's mean reward less a rival's, with a 95% interval. A figure is null while it is too early."""

    value: float | None
    low: float | None
    high: float | None
    against: Name | None
    reward: float | None
    decisions: int
    message: str


class Segment(BaseModel):
    """A group, the arm that it mostly got, and the lift there."""

    rule: str
    share: float
    arm: Name | None
    given: float
    lift: float | None
    low: float | None
    high: float | None


class Segments(BaseModel):
    """The largest first."""

    segments: list[Segment]


class ArmShare(BaseModel):
    """A capped arm's share of the decisions."""

    arm: Name
    share: float


class Spending(BaseModel):
    """`allowed` is null with no `spend`."""

    spent: float
    allowed: float | None
    reward_per_cost: float
    shares: list[ArmShare]


class Erased(BaseModel):
    """How many decisions were erased."""

    erased: int


class Pruned(BaseModel):
    """How many decisions were dropped."""

    dropped: int


class Closed(BaseModel):
    """How many of the decisions were waiting."""

    settled: int


class Retracted(BaseModel):
    """How many rewards were unlearned."""

    retracted: int


class BackedUp(BaseModel):
    """The copy's name, in the service's folder for backups."""

    name: str


class Error(BaseModel):
    """The call has had no effect, unless the status is 504."""

    error: str
