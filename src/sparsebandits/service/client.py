"""An agent that runs in a service, behind the methods of one that runs here."""

import datetime as dt
import http.client
import json
import math
import os
import random
import secrets
import threading
import time
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

from sparsebandits.agent.answers import Decision, Decisions, Prediction, Request, Status, receipt_of
from sparsebandits.agent.inputs import clean_id, clean_reward, clean_rewards, listed_items
from sparsebandits.core import limits
from sparsebandits.core.cells import clean_cell
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.types import Name
from sparsebandits.monitoring.findings import Finding
from sparsebandits.monitoring.lift import Lift
from sparsebandits.monitoring.segments import Segment, as_frame
from sparsebandits.service import wire
from sparsebandits.spending.purse import Spending

if TYPE_CHECKING:
    import polars as pl

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_PASSING = (408, 429, 502, 503, 504)


def connect(url: str, key: str | None = None, *, timeout: float = 20.0) -> "RemoteAgent":
    """The agent that `sparsebandits serve` runs at this address. Nothing is sent until its first call.

    A call that gets no answer, or finds the service busy, is sent again and takes effect at most once. Past the timeout
    it raises OSError. A mistake raises InputError, as it would here.

    Args:
        url: Such as http://127.0.0.1:8080.
        key: The service's SPARSEBANDITS_KEY. If it has none, the calls that delete, unlearn, copy or reconfigure
            need the key in the .key file beside its database.
        timeout: For how many seconds a call is sent again.
    """
    return RemoteAgent(url, key, timeout)


class RemoteAgent:
    """What `connect` gives. Its methods are `Agent`'s, and threads and forked processes may share it."""

    def __init__(self, url: str, key: str | None, timeout: float) -> None:
        try:
            self._parts = parts = urllib.parse.urlsplit(url)
            is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in url
        except (ValueError, AttributeError):
            is_address = False
        if not is_address:
            raise InputError("The address must be like http://127.0.0.1:8080, with any key given apart, as `key`.")
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise InputError(f"`timeout` must be a number of seconds above 0, not {quoted(timeout)}.")
        if key is not None and not (isinstance(key, str) and key.strip().isprintable()):
            raise InputError("`key` must be one line of text.")
        self._url, self._timeout, self._own = url, timeout, threading.local()
        self._headers = {"Authorization": b"Bearer " + key.strip().encode()} if key else {}

    def request(
        self, context: Any = None, arms: Any = None, *, stepwise: bool = False, after: Request | str | None = None
    ) -> Request:
        """The features worth reading for one decision."""
        body = wire.situation(context, arms) | {"stepwise": bool(stepwise), "after": getattr(after, "id", after)}
        reply = self._call("request", body)
        return Request(reply["id"], tuple(reply["features"]))

    def decide(
        self,
        context: Any = None,
        arms: Any = None,
        *,
        request: Request | str | None = None,
        read: Callable[[Any], Any] | None = None,
        id: str | int | None = None,
        unit: str | int | None = None,
    ) -> Decision:
        """Choose an arm. `read` is called here, between steps that the service takes."""
        labels = _labels(id=id, unit=unit)
        return _decision(self._call("decide", self._bought(context, arms, request, read) | labels))

    def decide_many(
        self,
        contexts: Any,
        arms: Any = None,
        *,
        requests: Sequence[Request | str | None] | None = None,
        id: Name | None = None,
        unit: Name | None = None,
    ) -> Decisions:
        """One decision for each row, in one call."""
        opened = requests and [getattr(request, "id", request) for request in requests]
        reply = self._call("decide_many", wire.batch(contexts, arms, id, unit) | {"requests": opened})
        return Decisions([receipt_of(_decision(each)) for each in reply["decisions"]])

    def rank(
        self,
        context: Any = None,
        arms: Any = None,
        top: int | None = None,
        *,
        request: Request | str | None = None,
        read: Callable[[Any], Any] | None = None,
        unit: str | int | None = None,
    ) -> list[Decision]:
        """A page of distinct arms, the best first."""
        reply = self._call("rank", self._bought(context, arms, request, read) | {"top": top} | _labels(unit=unit))
        return list(map(_decision, reply["decisions"]))

    def reward(self, id: str | int, reward: float) -> Status:
        """Credit a decision."""
        return cast(Status, self._call("reward", {"id": str(id), "reward": clean_reward(reward)})["status"])

    def reward_many(self, ids: Any, rewards: Any) -> list[Status]:
        """Credit many decisions, in one call."""
        listed = listed_items(ids.ids if isinstance(ids, Decisions) else ids, "`ids` must be a list of decisions' ids")
        body = {"ids": list(map(str, listed)), "rewards": clean_rewards(rewards, len(listed)).tolist()}
        return list(self._call("reward_many", body)["statuses"])

    def settle(self, ids: Any = None, *, before: dt.date | dt.timedelta | float | None = None) -> int:
        """Close decisions for which no more will come, and say how many were waiting."""
        ids = ids.ids if isinstance(ids, Decisions) else [ids] if isinstance(ids, str | int) else ids
        listed = None if ids is None else list(map(str, listed_items(ids, "`ids` must be a list of decisions' ids")))
        return int(self._call("settle", {"ids": listed, "before": wire.moment(before)})["settled"])

    def correct(self, id: str | int, reward: float) -> None:
        """Replace a reward, as if the first had never been sent."""
        self._call("correct", {"id": str(id), "reward": clean_reward(reward)})

    def retract(
        self, since: dt.date | dt.timedelta | float, until: dt.date | dt.timedelta | float | None = None
    ) -> int:
        """Unlearn the rewards that came in a span of time, and say how many."""
        return int(self._call("retract", {"since": wire.moment(since), "until": wire.moment(until)})["retracted"])

    def predict(self, context: Any = None, arms: Any = None) -> dict[Name, Prediction]:
        """Each arm's expected reward and its uncertainty."""
        rows = self._call("predict", wire.situation(context, arms), changes=False)["predictions"]
        return {row["arm"]: Prediction(_number(row["mean"]), _number(row["uncertainty"])) for row in rows}

    def explain(self, context: Any = None, arms: Any = None) -> dict[Name, dict[Name, float]]:
        """For each arm, how far each feature moves its predicted reward."""
        rows = self._call("explain", wire.situation(context, arms), changes=False)["explanations"]
        return {row["arm"]: {own["feature"]: _number(own["effect"]) for own in row["effects"]} for row in rows}

    def configure(self, **settings: Any) -> None:
        """Change settings from now on. A file of `costs` is read here."""
        self._call("configure", wire.settings(settings))

    def prune(self, before: dt.date | dt.timedelta | float) -> int:
        """Drop from the log the decisions made before this time, or this long ago, and say how many."""
        return int(self._call("prune", {"before": wire.moment(before)})["dropped"])

    def erase(self, unit: str | int) -> int:
        """Remove a unit's decisions from the log and from the models, and say how many there were."""
        return int(self._call("erase", _labels(unit=unit))["erased"])

    def lift(self, against: Name | None = None) -> Lift:
        """The agent's mean reward less a rival's, for the same people."""
        query = "" if against is None else "?" + urllib.parse.urlencode({"against": against})
        return Lift(**_figures(self._call(f"lift{query}", None, changes=False), "value", "reward"))

    def segments(self) -> "pl.DataFrame":
        """Who gets what, in the latest decisions."""
        rows = self._call("segments", None, changes=False)["segments"]
        return as_frame([Segment(**_figures(row, "lift")) for row in rows])

    def health(self) -> list[Finding]:
        """What is wrong with its rewards, its features, its calls or its disk."""
        return [Finding(**row) for row in self._call("health", None, changes=False)["findings"]]

    def spending(self) -> Spending:
        """What it has spent, what it was allowed to, and the reward that more money would bring."""
        reply = self._call("spending", None, changes=False)
        shares, allowed = {row["arm"]: row["share"] for row in reply["shares"]}, reply["allowed"]
        return Spending(reply["spent"], math.inf if allowed is None else allowed, reply["reward_per_cost"], shares)

    def backup(self) -> str:
        """Have the service copy its database into its folder for backups, and give the copy's name."""
        return str(self._call("backup", {})["name"])

    def relevance(self) -> dict[Name, float]:
        """How much each feature matters, from 0 to 1, the highest first."""
        status = self.status()
        return {name: status["relevance"][str(name)] for name in status["features"]}

    def status(self) -> dict[str, Any]:
        """Counts, arms, relevance and history, as `inspect --json` gives them."""
        return self._call("status", None, changes=False)

    def close(self) -> None:
        """Let this thread's connection go. The service goes on."""
        if connection := vars(self._own).pop(str(os.getpid()), None):
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<RemoteAgent at {self._url}>"

    def _bought(self, context: Any, arms: Any, request: Any, read: Any) -> dict[str, Any]:
        if read is None:
            return wire.situation(context, arms) | {"request": getattr(request, "id", request)}
        if request is not None:
            raise InputError("Give `read` or `request`, not both.")
        if not callable(read):
            raise InputError("`read` must be a function that takes the name of a feature and gives its value.")
        step = self.request(context, arms, stepwise=True)
        while step:
            values = {name: read(name) for name in step}
            step = self.request({name: clean_cell(value, name) for name, value in values.items()}, after=step)
        return {"request": step.id}

    def _call(self, method: str, body: Mapping[str, Any] | None, changes: bool = True) -> dict[str, Any]:
        data = (
            None
            if body is None
            else wire.dumped(
                body, limits.SERVED_BATCH_BYTES if method.endswith(("many", "settle")) else limits.SERVED_BYTES
            )
        )
        headers = self._headers | {"Content-Type": b"application/json"}
        if changes:
            headers["Idempotency-Key"] = secrets.token_hex(16).encode()
        deadline, pause = time.monotonic() + self._timeout, 0.0
        while True:
            try:
                # A connection that has gone silent must leave time to try another.
                status, text = self._send(method, data, headers, min(deadline - time.monotonic(), self._timeout / 2))
                if status not in _PASSING:
                    return _reply(status, text)
                cause = _message(status, text)
            except (OSError, http.client.HTTPException) as error:
                cause = str(error) or type(error).__name__
            if time.monotonic() + pause + _FIRST_PAUSE >= deadline:
                raise ConnectionError(f"{self._url} did not take the call within {self._timeout:g} s: {cause}")
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
            pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)

    def _send(self, method: str, data: bytes | None, headers: Any, seconds: float) -> tuple[int, bytes]:
        parts, own, process = self._parts, vars(self._own), str(os.getpid())
        if process not in own:
            kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
            own[process] = kind(parts.netloc)
        connection = own[process]
        connection.timeout = max(seconds, _FIRST_PAUSE)
        if connection.sock is not None:
            connection.sock.settimeout(connection.timeout)
        try:
            connection.request(
                "GET" if data is None else "POST", f"{parts.path.rstrip('/')}/v1/{method}", data, headers
            )
            response = connection.getresponse()
            return response.status, response.read()
        except BaseException:  # after Ctrl-C, the next call must not be given this one's reply
            self.close()
            raise


def _labels(**given: Any) -> dict[str, str]:
    return {key: clean_id(label, key) for key, label in given.items() if label is not None}


def _reply(status: int, text: bytes) -> dict[str, Any]:
    if status == 200 and text.startswith(b"{"):
        return dict(json.loads(text))
    raise (RuntimeError if status >= 500 else InputError)(_message(status, text))


def _message(status: int, text: bytes) -> str:
    try:
        return str(json.loads(text)["error"])
    except (ValueError, LookupError, TypeError):
        return f"The reply, with status {status}, is not from a sparsebandits service."


def _decision(reply: dict[str, Any]) -> Decision:
    probabilities = {row["arm"]: row["probability"] for row in reply["probabilities"]}
    fields: dict[str, Any] = reply | {"probabilities": probabilities, "read": tuple(reply["read"])}
    return Decision(*map(fields.__getitem__, Decision.__slots__))


def _figures(reply: dict[str, Any], *estimates: str) -> dict[str, Any]:
    """A reply with the figures that its nulls stand for."""
    blanks = {"low": -math.inf, "high": math.inf} | dict.fromkeys(estimates, math.nan)
    return reply | {key: blank for key, blank in blanks.items() if reply[key] is None}


def _number(value: float | None) -> float:
    return math.nan if value is None else value
