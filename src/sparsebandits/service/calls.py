"""From a route's JSON to a call of the agent, and from its answer back to JSON."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from sparsebandits.agent.agent import Agent
from sparsebandits.agent.answers import Decision, Decisions
from sparsebandits.agent.inputs import clean_names
from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.registry import checked
from sparsebandits.service import schema
from sparsebandits.service.backups import Backups

Json = dict[str, Any]
_HOURS = '{"hours": 2} in JSON, or { hours = 2 } in TOML'
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Route(NamedTuple):
    """A method of the agent. One that `is_long` takes the agent's lock in turns, and so runs beside the writer.

    One that deletes, unlearns, copies or reconfigures `is_privileged`, and always needs a key.
    """

    body: type[BaseModel]
    reply: type[BaseModel]
    as_json: Callable[[Any], Json]
    is_long: bool = False
    is_privileged: bool = False
    most_bytes: int = limits.SERVED_BYTES


def _decision(decision: Decision) -> Json:
    reply = {field: getattr(decision, field) for field in Decision.__slots__}
    reply["probabilities"] = [
        {"arm": arm, "probability": probability} for arm, probability in decision.probabilities.items()
    ]
    return reply


def _page(decisions: Iterable[Decision]) -> Json:
    return {"decisions": list(map(_decision, decisions))}


def _batch(decisions: Decisions) -> Json:
    """The same, without making each `Decision`."""
    replies = []
    for run in decisions._runs:
        arms, shared = run.arms, {"exact": run.exact, "read": run.read, "slot": 0}
        columns = run.positions.tolist(), run.probabilities.tolist(), run.held_out.tolist(), run.costs.tolist()
        for id, position, row, is_held_out, cost in zip(run.ids, *columns, strict=True):
            each = [{"arm": arm, "probability": row[place]} for place, arm in enumerate(arms)]
            own = {"cost": cost, "held_out": is_held_out}
            replies.append({"id": id, **each[position], "probabilities": each, **shared, **own})
    return {"decisions": [replies[place] for place in decisions._order]}


def _predictions(found: Mapping[Any, Any]) -> Json:
    return {"predictions": [{"arm": arm, **prediction._asdict()} for arm, prediction in found.items()]}


def _explanations(found: Mapping[Any, Any]) -> Json:
    effects = [[{"feature": name, "effect": effect} for name, effect in own.items()] for own in found.values()]
    return {"explanations": [{"arm": arm, "effects": own} for arm, own in zip(found, effects, strict=True)]}


ROUTES = {
    "decide": Route(schema.Decide, schema.Decision, _decision),
    "reward": Route(schema.Reward, schema.Rewarded, lambda status: {"status": status}),
    "rank": Route(schema.Rank, schema.Page, _page),
    "decide_many": Route(schema.DecideMany, schema.Page, _batch, most_bytes=limits.SERVED_BATCH_BYTES),
    "reward_many": Route(
        schema.RewardMany, schema.RewardedMany, lambda found: {"statuses": found}, most_bytes=limits.SERVED_BATCH_BYTES
    ),
    "settle": Route(schema.Settle, schema.Closed, lambda n: {"settled": n}, most_bytes=limits.SERVED_BATCH_BYTES),
    "correct": Route(schema.Reward, schema.Done, lambda _: {"status": "corrected"}, is_privileged=True),
    "retract": Route(schema.Retract, schema.Retracted, lambda count: {"retracted": count}, is_privileged=True),
    "erase": Route(schema.Erase, schema.Erased, lambda count: {"erased": count}, is_long=True, is_privileged=True),
    "request": Route(schema.Ask, schema.Request, lambda request: {"id": request.id, "features": request.features}),
    "predict": Route(schema.Situation, schema.Predictions, _predictions),
    "explain": Route(schema.Situation, schema.Explanations, _explanations, is_long=True),
    "configure": Route(schema.Configure, schema.Done, lambda _: {"status": "configured"}, is_privileged=True),
    "prune": Route(schema.Prune, schema.Pruned, lambda count: {"dropped": count}, is_long=True, is_privileged=True),
    "backup": Route(schema.Backup, schema.BackedUp, lambda name: {"name": name}, is_long=True, is_privileged=True),
}


def answer(agent: Agent, backups: Backups, method: str, body: Json, most_arms: int) -> Json:
    """Call a method with the arguments of a body that has its route's shape."""
    arguments, known = with_durations(body), agent._transactions.state.loop.encoder.features
    if "context" in body:
        arguments["context"] = _numbered(body["context"], known)
    if "rows" in body:
        rows, is_numbered = arguments.pop("rows"), int in map(type, known)
        arguments["contexts"] = [_numbered(row, known) for row in rows] if is_numbered else rows
    if isinstance(arms := body.get("arms"), list | dict):
        is_each_rows = "rows" in body and set(map(type, arms)) == {list} and len(arms) == len(body["rows"])
        limits.at_most("arms", max(map(len, arms)) if is_each_rows else len(arms), most_arms, "Raise --max-arms.")
        arguments["arms"] = arms if method == "configure" else _offer(arms, known)
    return ROUTES[method].as_json(backups.make() if method == "backup" else getattr(agent, method)(**arguments))


def with_durations(given: Mapping[str, Any]) -> Json:
    """Arguments with a timedelta for each length of time, which JSON and TOML spell as {hours = 2}."""
    arguments = dict(given)
    for key in ("expire_after", "sticky", "spend_period", "before", "since", "until"):
        if isinstance(parts := given.get(key), dict) or (key == "expire_after" and isinstance(parts, str)):
            if not parts or isinstance(parts, str) or parts.keys() - schema.Duration.model_fields.keys():
                raise InputError(
                    f"A length of time for `{key}` is a table of days, hours, minutes or seconds: {_HOURS}."
                )
            try:
                arguments[key] = dt.timedelta(**{unit: checked(unit, size, float) for unit, size in parts.items()})
            except OverflowError:
                raise InputError(f"`{key}` is too long a time.") from None
    return arguments


def _offer(arms: Any, known: Mapping[Any, int]) -> Any:
    if isinstance(arms, dict):
        return {arm: _numbered(features, known) for arm, features in arms.items()}
    if dict not in map(type, arms):
        return arms
    names, rows = [arm.get("arm") for arm in arms], [_numbered(arm.get("features") or {}, known) for arm in arms]
    if names.count(None) == len(names):
        return rows
    if not any("features" in arm for arm in arms):
        return names
    return dict(zip(clean_names(names, "arm", limits.ARMS), rows, strict=True))


def _numbered(features: Any, known: Mapping[Any, int]) -> Any:
    """JSON's keys are text, so "3" stands for the agent's feature 3."""
    if type(features) is not dict or features.keys() <= known.keys():
        return features
    return {
        int(name) if name not in known and _INTEGER.fullmatch(name) and int(name) in known else name: value
        for name, value in features.items()
    }
