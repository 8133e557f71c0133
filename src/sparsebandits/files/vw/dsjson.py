"""The JSON formats: DSJSON, and plain --json, which has its context at the top."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.core.types import Name
from sparsebandits.files.vw.events import Event, Features, Skips, add, label


class _Broken(ValueError):
    """A line that Vowpal Wabbit would report and go on from."""


def events_in(lines: Iterator[tuple[int, str]], skips: Skips) -> Iterator[Event]:
    """The labelled events."""
    for number, text in lines:
        if not text.lstrip().startswith("{"):
            if text.strip():
                skips.note("lines are not JSON objects, and were skipped", number)
            continue
        try:
            found = _event(from_json(text), number, skips)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        except ValueError as error:
            found = f"lines {error if isinstance(error, _Broken) else 'are broken JSON'}"
        if isinstance(found, str):
            skips.note(f"{found}, and were skipped", number)
        else:
            yield found


def features_in(node: dict[str, Any], features: Features, space: str = "") -> Features:
    """Enter an object's features. A namespace is named by its innermost key alone."""
    for key, value in node.items():
        kind = type(value)
        if key[:1] == "_":
            for word in value.split() if key == "_text" and kind is str else ():
                add(features, space + word, 1.0)
        elif kind is dict:
            features_in(value, features, f"{key}.")
        elif kind is list:
            _enter_array(value, features, f"{key}.")
        elif kind is str:
            add(features, space + key, value)
        elif value:
            add(features, space + key, _number(value))
    return features


def _enter_array(items: list[Any], features: Features, space: str) -> None:
    place = 0
    for item in items:
        if type(item) is dict:
            features_in(item, features, space)
        elif isinstance(item, str | list):
            raise _Broken("have an array of strings or of arrays")
        elif item is not None:  # which takes no position
            if item:
                add(features, f"{space}{place}", _number(item))
            place += 1


def _event(line: dict[str, Any], number: int, skips: Skips) -> Event | str:
    """The event, or why there is none."""
    context, is_plain = line.get("c", line), "c" not in line
    if not isinstance(context, dict):
        raise _Broken("have a context that is no object")
    labels = _reserved(line)
    if "_slots" in context:
        kind = "CCB" if "_outcomes" in line and "_label_cost" not in labels else "slates"
        raise InputError(f"This is a multi-slot log ({kind}, with _slots), which cannot be read.")
    cost, probability = labels.get("_label_cost"), labels.get("_label_probability")
    actions, played = context.get("_multi"), labels.get("_labelindex")
    if line.get("_skipLearn") is True:
        return "events are marked _skipLearn"
    if "RewardValue" in line and actions is None:
        return "lines are rewards that were never joined to their event"
    if cost is None or probability is None or played is None:
        return "events have no label"
    if not (is_plain or line.get("a")):
        return 'events have no list of actions "a"'
    if not (isinstance(actions, list) and set(map(type, actions)) == {dict}):
        raise _Broken("have no actions in _multi")
    limits.at_most("actions", len(actions), limits.ARMS)
    if type(played) is not int or not 0 <= played < len(actions):
        raise InputError(f"_labelIndex must be a position among the {len(actions)} actions, from 0.")
    if not 0 <= (dropped := _number(line.get("pdrop") or 0)) < 1:
        raise InputError("pdrop must be at least 0, and under 1.")
    tags: list[Any] = [_reserved(action).get("_tag") for action in actions]
    names: list[Name] | None = tags if set(map(type, tags)) == {str} and len(set(tags)) == len(tags) else None
    rows, outcome = (
        [features_in(action, {}) for action in actions],
        label(_number(cost), _number(probability), number, skips),
    )
    return Event(features_in(context, {}), rows, names, played, *outcome, 1 / (1 - dropped))


def _reserved(node: dict[str, Any]) -> dict[str, Any]:
    """The keys that are no features, in lower case: Vowpal Wabbit ignores the case of labels and tags."""
    return {key.lower(): value for key, value in node.items() if key[:1] == "_"}


def _number(value: Any) -> float:
    if isinstance(value, int | float) and abs(value) <= limits.MAGNITUDE:
        return float(value)
    raise InputError(f"{str(value)[:40]!r} is not a finite number.")
