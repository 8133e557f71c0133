"""A round's input, and a policy's note on it, as cells of an agent's database."""

import base64
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json

from sparsebandits.acquisition.order import Order
from sparsebandits.core.contexts import Coded, Column, Contexts
from sparsebandits.core.errors import InputError
from sparsebandits.core.records import Situation
from sparsebandits.storage import objects
from sparsebandits.storage.codec import Reader, Writer


def as_json(part: Any) -> str | None:
    """A context or the arms' features. A record with text for all its names is a plain JSON object."""
    return None if part is None else json.dumps(_plain(part), separators=(",", ":"))


def each_as_json(contexts: Contexts) -> Iterator[str | None]:
    """What `as_json` would give for each context, made a column at a time."""
    for part in map(contexts.take, contexts.parts()):
        if contexts.are_vectors or not contexts.columns:
            yield from (as_json(part[row]) for row in range(len(part)))
            continue
        keys = [json.dumps(name).replace("%", "%%") for name in contexts.columns]
        if int in map(type, contexts.columns):
            template = '["pairs",[' + ",".join(f"[{key},%s]" for key in keys) + "]]"
        else:
            template = "{" + ",".join(f"{key}:%s" for key in keys) + "}"
        yield from map(template.__mod__, zip(*map(_cells_as_json, part.columns.values()), strict=True))


def _cells_as_json(column: Column) -> list[str]:
    if not isinstance(column, Coded):
        return to_json(column.tolist(), inf_nan_mode="null").decode()[1:-1].split(",")
    cells, codes = column.counted()[0]
    return list(map([json.dumps(cell, separators=(",", ":")) for cell in cells].__getitem__, codes.tolist()))


def situation_from(context: str | None, arms: str | None, arm_features: str | None) -> Situation:
    """The situation whose parts `as_json` wrote; `arms` is a JSON list."""
    return Situation(
        None if context is None else _restored(json.loads(context)),
        None if arms is None else json.loads(arms),
        None if arm_features is None else _restored(json.loads(arm_features)),
    )


def order_cells(order: Order | None) -> tuple[str | None, ...]:
    """How far an order has got, then its context, its arms and their features."""
    if order is None:
        return (None,) * 4
    progress = json.dumps({key: getattr(order, key) for key in ("held", "ticket", "bought", "asked", "earlier")})
    return progress, as_json(order.context), json.dumps(order.arms), as_json(order.arm_features)


def order_from(progress: str | None, context: str, arms: str, arm_features: str | None) -> Order | None:
    """The order that `order_cells` was given."""
    return (
        None if progress is None else Order(**vars(situation_from(context, arms, arm_features)), **json.loads(progress))
    )


def pack_note(note: Any) -> bytes | None:
    """A note of arrays and plain data. One that holds objects may share them with the policy, so it is not logged."""
    if note is None:
        return None
    writer = Writer(lambda _: None)
    try:
        writer.add(note)
    except InputError:
        return None
    return writer.text.getvalue() + writer.arrays.getvalue()


def note_from(data: bytes | None) -> Any:
    """The note that `pack_note` was given."""
    if data is None:
        return None
    text, _, arrays = data.partition(b"\n")
    return Reader(memoryview(arrays), objects.make).read(text)


def _plain(part: Any) -> Any:
    if isinstance(part, dict):
        return part if int not in set(map(type, part)) else ["pairs", list(part.items())]
    if isinstance(part, list):
        return ["records", [_plain(record) for record in part]]
    if isinstance(part, np.ndarray):
        return ["array", part.shape, base64.b64encode(part.astype("<f8").tobytes()).decode()]
    return ["sparse", part.shape, part.data.tolist(), part.indices.tolist(), part.indptr.tolist()]


def _restored(node: Any) -> Any:
    if isinstance(node, dict):
        return node
    kind, *rest = node
    if kind == "pairs":
        return dict(rest[0])
    if kind == "records":
        return [_restored(record) for record in rest[0]]
    if kind == "array":
        return np.frombuffer(base64.b64decode(rest[1]), "<f8").astype(np.float64).reshape(rest[0])
    import scipy.sparse

    return scipy.sparse.csr_array((np.array(rest[1], dtype=np.float64), rest[2], rest[3]), shape=tuple(rest[0]))
