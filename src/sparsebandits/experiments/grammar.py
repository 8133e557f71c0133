"""The entries of an experiment file, and their sweeps."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted


@dataclass(frozen=True)
class Variant:
    """One entry of a file at one point of its sweep. `family` is its label without the swept values."""

    place: str
    family: str
    label: str
    spec: Any


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Put the place in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def variants(key: str, entries: Any) -> list[Variant]:
    """Every point of every entry's sweep."""
    if not isinstance(entries, list | tuple) or not entries:
        raise InputError(f"{quoted(key)} must list at least one entry, each under [[{key}]].")
    found: list[Variant] = []
    for position, entry in enumerate(entries):
        place = f"{key}[{position}]"
        with at(place):
            found += _swept(place, {"type": entry} if not isinstance(entry, Mapping) else dict(entry), len(found))
    return found


def _swept(place: str, entry: dict[str, Any], so_far: int) -> list[Variant]:
    kind, sweep = entry.get("type"), entry.pop("sweep", {})
    if kind == "table" and not entry.keys() & {"target", "rewards"} and "label" in entry:
        entry["target"] = entry["label"]  # as `compare --label` has it
    family = entry.pop("label", kind if isinstance(kind, str) else type(kind).__name__)
    if not isinstance(family, str) or not family.strip():
        raise InputError(f'"label" should be text, not {quoted(family)}.')
    if not isinstance(sweep, Mapping):
        raise InputError('"sweep" should be a table of lists, such as { budget = [10, 20] }.')
    for name, values in sweep.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"The sweep of {quoted(name)} should be a list of at least one value.")
        if name in entry:
            raise InputError(f"{quoted(name)} is both set and swept. Keep one.")
    limits.at_most("points in the sweeps", so_far + math.prod(map(len, sweep.values())), limits.SWEEP)
    found = []
    for values in itertools.product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        label = " ".join([family, *(f"{name}={_shown(value)}" for name, value in point.items())])
        # A file's name can hold bytes that are no text, and results hold only text.
        found.append(Variant(place, family, label.encode(errors="replace").decode(), {**entry, **point}))
    return found


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return "(" + " ".join(str(v) if key == "type" else f"{key}={v}" for key, v in value.items()) + ")"
    return str(value).lower() if isinstance(value, bool) else str(value)
