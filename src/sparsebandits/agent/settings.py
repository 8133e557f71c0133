"""An agent's settings, checked."""

import datetime as dt
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt

from sparsebandits import registry
from sparsebandits.acquisition.budget import feature_names
from sparsebandits.acquisition.prices import PriceList, priced
from sparsebandits.agent.inputs import clean_default, clean_names
from sparsebandits.core import limits
from sparsebandits.core.cells import clean_kinds, clean_name, matched
from sparsebandits.core.errors import InputError, listed, quoted, unknown
from sparsebandits.core.problem import Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Count, DefaultReward, Name, NonNegative, Positive, Seed, Share
from sparsebandits.monitoring.assignment import Design
from sparsebandits.registry import checked
from sparsebandits.spending.periods import Period
from sparsebandits.spending.purse import Terms
from sparsebandits.storage.archive import pack

_Money = Annotated[NonNegative, Le(1e12)]
Combine = Literal["first", "sum", "last"]
PRICES = ("budget", "costs", "reward_per_cost", "spend", "arm_costs")
_DESIGN = ("baseline", "holdout", "sticky")
CHANGEABLE: tuple[str, ...] = (
    "arms",
    "explore",
    "expire_after",
    "default_reward",
    "max_pending",
    "half_life",
    *PRICES,
    *_DESIGN,
)
CHANGEABLE += ("caps", "spend_period")


@dataclass(frozen=True)
class Settings(Stateful):
    """The constructor's arguments as plain data. A length of time is (seconds,).

    `policy` has every default filled in as it was then, and `policy_given` only what the user wrote.
    `discounts` and `requires` are those of the costs. Each is None, and held to nothing, in an agent from before it.
    """

    arms: list[Name] | None
    policy: Any
    policy_given: Any
    seed: int | None
    features: list[Name] | None
    budget: float | None
    costs: dict[Name, float] | None
    explore: float
    expire_after: int | tuple[float] | None
    default_reward: DefaultReward
    max_pending: int
    half_life: float | None
    kinds: dict[Name, str] | None
    reward_per_cost: float | None
    discounts: dict[Name, tuple[Name, float]] | None
    requires: dict[Name, Name] | None
    combine: Combine
    baseline: Name | None
    holdout: float
    sticky: bool | tuple[float]
    caps: dict[Name, float] | None
    arm_costs: dict[Name, float] | None
    spend: float | None
    spend_period: Period | None

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Settings from the user's arguments."""
        prices = prices_in(given.pop("costs"))
        plain = {key: _plain(key, value) for key, value in given.items()}
        plain["costs"], plain["discounts"], plain["requires"] = prices or (None, {}, {})
        plain |= _by_arm(plain, plain["arms"])
        if plain["features"] is None and plain["costs"] is not None:
            _check_are_no_arms(plain)
            plain["features"] = list(plain["costs"])
        written = given["policy"] if isinstance(given["policy"], Mapping) else ["type"]
        spec = plain["policy"]
        settings = cls(**plain, policy_given={key: spec[key] for key in written} if isinstance(spec, dict) else spec)
        settings._check()
        return settings

    @classmethod
    def names(cls) -> list[str]:
        """The arguments that a user can give."""
        return [field.name for field in fields(cls) if field.name not in ("policy_given", "discounts", "requires")]

    def changes(self, given: Mapping[str, Any], met: list[Name]) -> dict[str, Any]:
        """The fields that these arguments change. With its first prices, all the features `met` come up for sale."""
        for key in given.keys() - CHANGEABLE:
            if key not in self.names():
                raise unknown("setting", key, CHANGEABLE)
            raise InputError(f"`{key}` cannot be changed. Make a new agent, and give it `warm_start(old.log())`.")
        plain = {key: _plain(key, value) for key, value in given.items() if key != "costs"}
        if "costs" in given:
            plain["costs"], plain["discounts"], plain["requires"] = prices_in(given["costs"]) or (None, {}, {})
        plain |= _by_arm(plain, plain.get("arms", self.arms))
        changed = replace(self, **plain)
        if "costs" in given and {*met}.isdisjoint(changed.costs or ()):
            _check_are_no_arms(vars(changed))
        if changed.is_priced() and not self.is_priced() and given.keys() & PRICES != {"arm_costs"}:
            named = matched([] if self.features else list(changed.costs or ()), met).values()
            plain["features"] = list(dict.fromkeys([*met, *named])) or None
        replace(self, **plain)._check()
        return plain

    def is_priced(self) -> bool:
        """Whether reading is capped or charged for. Money may be for the arms alone."""
        is_for_arms = self.arm_costs and self.features is None and self.costs is None
        return self.budget is not None or not (is_for_arms or (self.reward_per_cost, self.spend) == (None, None))

    def limits(self, problem: Problem) -> Terms:
        """What its purse is to keep to, where features have the problem's prices."""
        dearest = (1.0 if problem.costs is None else float(problem.costs.max())) * problem.is_priced
        return Terms(
            self.caps or {}, self.arm_costs or {}, self.spend, self.spend_period, self.reward_per_cost, dearest
        )

    def design(self) -> Design:
        """Who is held out, and who keeps an arm."""
        seconds = self.sticky[0] if isinstance(self.sticky, tuple) else math.inf if self.sticky else 0.0
        return Design(self.holdout, self.baseline, seconds, self.explore)

    def terms(self) -> Problem:
        """A problem with these prices."""
        rate = self.reward_per_cost if self.spend is None else 1.0  # until the purse sets it
        return priced(self.prices(), self.features or [], self.budget, rate if self.is_priced() else None)

    def prices(self) -> PriceList | None:
        """The costs with their discounts."""
        return None if self.costs is None else PriceList(self.costs, self.discounts or {}, self.requires or {})

    def check_agrees(self, given: Mapping[str, Any], created: "Settings | None" = None) -> None:
        """Refuse any argument that differs both from these stored settings and from those that were `created`."""
        for key, value in given.items():
            if key not in self.names():
                raise unknown("setting", key, self.names())
            if (conflict := self._conflict(key, value)) and (created is None or created._conflict(key, value)):
                other = "change it with `configure`" if key in CHANGEABLE else "open a new file"
                has = "was made with" if getattr(created or self, key) == getattr(self, key) else "now has"
                raise InputError(f"This agent {has} {conflict}. Leave `{key}` out to use the stored value, or {other}.")

    def _conflict(self, key: str, value: Any) -> str | None:
        if key == "costs":
            pair = prices_in(value, self.discounts is not None, self.requires is not None), self.prices()
            new, old = (prices and prices.as_mapping() for prices in pair)
        else:
            new, old = _plain(key, value), getattr(self, key)
            new = _by_arm({key: new}, self.arms).get(key, new)
        if key == "features" and new is None and self.costs is not None:
            return None
        if key == "arms" and set(new or ()) == set(old or ()):
            return None
        if self._is_its_policy(new) if key == "policy" else new == old:
            return None
        return f"{key}={quoted(old)[1:-1]}, not {quoted(new)[1:-1]}"

    def _check(self) -> None:
        if self.features is None and self.is_priced():
            what = "A budget" if self.budget is not None else "`reward_per_cost`" if self.spend is None else "`spend`"
            other = " Or give `arm_costs`." * (self.budget is None)
            raise InputError(f"{what} needs `features`: the names of all that could be read, or their number.{other}")
        self._check_limits()
        if self.arms and self.baseline not in (None, *self.arms):
            raise unknown("arm for the baseline:", self.baseline, self.arms)
        if self.combine != "first" and self.expire_after is None:
            raise InputError("Rewards are combined until their decision expires, so `combine` needs `expire_after`.")

    def _check_limits(self) -> None:
        if self.spend is None and self.spend_period is not None:
            raise InputError("`spend_period` needs `spend`: the total for each period.")
        caps, costs = self.caps or {}, self.arm_costs or {}
        for arm in (arm for arm in (*caps, *costs) if self.arms and arm not in self.arms):
            raise unknown(f"arm in `{'caps' if arm in caps else 'arm_costs'}`:", arm, self.arms or ())
        uncapped = [costs.get(arm, 0.0) for arm in self.arms or () if caps.get(arm, 1) == 1]
        if self.arms and not uncapped:
            raise InputError("Every arm has a cap, so the first decision could have none. Leave one arm uncapped.")
        if self.spend is not None and self.spend < min(uncapped, default=0):
            raise InputError(f"`spend` is {self.spend:g}, but the cheapest uncapped arm costs {min(uncapped):g}.")

    def _is_its_policy(self, spec: Any) -> bool:
        """Whether a spec says what was said at the start, or spells out what that came to.

        Both are resolved anew, so that neither a new parameter nor a new default tells them apart.
        """
        if not (isinstance(spec, dict) and isinstance(self.policy, dict)):
            return _same(spec, self.policy)
        factory = registry.lookup("policy", spec["type"])
        return any(
            held["type"] in registry.names_of(factory)
            and _same(spec, registry.resolve("policy", held | {"type": spec["type"]}))
            for held in (self.policy_given, self.policy)
        )


def _by_arm(plain: Mapping[str, Any], arms: list[Name] | None) -> dict[str, Any]:
    """The caps and the arms' costs among these settings. JSON and TOML spell the arm 7 as "7"."""
    known = {str(arm): arm for arm in arms or ()} | {arm: arm for arm in arms or ()}
    given = {key: plain[key] for key in ("caps", "arm_costs") if plain.get(key)}
    return {key: {known.get(arm, arm): value for arm, value in each.items()} for key, each in given.items()}


def _check_are_no_arms(plain: Mapping[str, Any]) -> None:
    """Under a budget, numbers may well be a vector's positions."""
    names = set(plain["costs"] or ())
    is_vector = str not in map(type, names) and (plain["budget"], plain["reward_per_cost"]) != (None, None)
    if names and names <= set(plain["arms"] or ()) and not is_vector:
        raise InputError(
            f"`costs` are the prices of features, but {listed(plain['costs'])} are arms. Give those as `arm_costs`. "
            "If they are features too, name them in `features`."
        )


def _same(new: Any, old: Any) -> bool:
    """Equality for the parts of a spec. An object is what its attributes are."""
    if isinstance(new, dict) and isinstance(old, dict):
        return new.keys() == old.keys() and all(_same(part, old[key]) for key, part in new.items())
    if isinstance(new, Stateful) and type(new).__qualname__ == type(old).__qualname__:
        return all(hasattr(old, name) and _same(part, getattr(old, name)) for name, part in vars(new).items())
    return pack(new) == pack(old)


def prices_in(given: Any, discounts: bool = True, requires: bool = True) -> PriceList | None:
    """The prices in a mapping, a file or a frame."""
    if given is None or type(given) is dict:
        return None if given is None else PriceList.of(given)
    from sparsebandits.files.costs import is_table, read_costs  # spares Polars' import until it is needed

    return PriceList.of(read_costs(given, discounts, requires=requires) if is_table(given) else given)


def _plain(key: str, value: Any) -> Any:
    if key == "policy":
        return registry.resolve("policy", value)
    if key == "holdout":
        return checked(key, 0.0 if value is None else value, Annotated[float, Ge(0), Lt(1)])
    if key == "sticky" and not isinstance(value, dt.timedelta):
        if not isinstance(value, bool | None):
            raise InputError(f"`sticky` must be True, False or a timedelta, not {quoted(value)}.")
        return bool(value)
    if value is None and key not in ("explore", "max_pending", "combine"):
        return None
    if key == "arms":
        if isinstance(value, list) and dict in map(type, value):
            raise InputError("The default `arms` are names alone. Give arms' features with each call.")
        return clean_names(value, "arm", limits.ARMS)
    if key in ("caps", "arm_costs"):
        if not hasattr(value, "items"):
            raise InputError(
                f"`{key}` must map arms to {'shares' if key == 'caps' else 'costs'}, as {{'voucher': 0.1}} does."
            )
        hint = Share if key == "caps" else _Money
        if key == "caps" and any(isinstance(share, int | float) and 1 < share <= 100 for _, share in value.items()):
            raise InputError("`caps` are shares, less than or equal to 1. Write 15% as 0.15.")
        return {clean_name(a, "an arm"): checked(f"{key}[{quoted(a)}]", v, hint) for a, v in value.items()} or None
    if key == "spend_period" and not isinstance(value, dt.timedelta):
        if not isinstance(value, str) or value not in ("day", "week", "month"):
            raise InputError(f'`spend_period` must be "day", "week", "month" or a timedelta, not {quoted(value)}.')
        return value
    if key == "baseline":
        return clean_name(value, "the baseline")
    if key == "features":
        if not hasattr(value, "__len__"):
            return feature_names(checked(key, value, Annotated[int, Ge(1)]))
        return clean_names(value, "feature", limits.FEATURES)
    if key == "kinds":
        return clean_kinds(value) or None
    if key == "default_reward":
        return clean_default(value)
    if key in ("expire_after", "sticky", "spend_period") and isinstance(value, dt.timedelta):
        return (checked(key, value.total_seconds(), Annotated[float, Gt(0)]),)
    hints = {"seed": Seed, "explore": Share, "half_life": Annotated[Positive, Ge(1)]}
    hints |= {"budget": NonNegative, "reward_per_cost": NonNegative, "spend": _Money, "combine": Combine}
    return checked(key, value, hints.get(key, Count))
