"""A caller's arguments as JSON, in the forms that give the service's agent what a local one would get."""

import datetime as dt
import json
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from sparsebandits.agent.inputs import as_lists, by_index, clean_names, names_in, rows_of
from sparsebandits.core import limits
from sparsebandits.core.cells import clean_cell, clean_record
from sparsebandits.core.errors import InputError
from sparsebandits.core.types import Name


def situation(context: Any, arms: Any) -> dict[str, Any]:
    """A context and an offer. A sparse one is sent in full."""
    if hasattr(context, "columns") or getattr(context, "ndim", 1) == 2:
        if len(rows := _rows(context)) != 1:
            raise InputError("A context is one row. For one row an arm, use `arms=`.")
        context = rows[0]
    return {"context": _features(context), "arms": _offer(arms)}


def batch(contexts: Any, arms: Any, id: Name | None, unit: Name | None) -> dict[str, Any]:
    """The rows of a batch, and its offer or offers."""
    rows = list(map(_features, _rows(contexts, limits.HORIZON)))
    is_each_rows = isinstance(arms := as_lists(arms), list | tuple) and bool(names_in(arms))
    offer = [list(names) for names in arms] if is_each_rows else _offer(arms)
    labels = {key: str(name) for key, name in (("id", id), ("unit", unit)) if name is not None}
    return {"rows": [{} if row is None else row for row in rows], "arms": offer} | labels


def settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `configure`."""
    plain = {key: moment(value) if isinstance(value, dt.timedelta) else value for key, value in given.items()}
    if given.get("arms") is not None:
        plain["arms"] = clean_names(given["arms"], "arm", limits.ARMS)
    for key in (key for key in ("caps", "arm_costs") if hasattr(given.get(key), "items")):
        plain[key] = {str(arm): value for arm, value in given[key].items()}
    if given.get("costs") is not None:
        from sparsebandits.agent.settings import prices_in  # spares the policies' imports until they are needed

        plain["costs"] = (prices := prices_in(given["costs"])) and prices.as_mapping()
    return plain


def moment(when: Any) -> Any:
    """A length of time, or a time with this machine's zone where it has none."""
    if isinstance(when, dt.timedelta):
        return {"seconds": when.total_seconds()}
    return dt.datetime.fromisoformat(when.isoformat()).astimezone().isoformat() if isinstance(when, dt.date) else when


def dumped(body: Mapping[str, Any], most_bytes: int) -> bytes:
    """The body as bytes, unless the service would refuse them."""
    data = json.dumps(body, separators=(",", ":"), default=_plain).encode()
    limits.at_most("bytes in a call", len(data), most_bytes)
    return data


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise InputError(f"This {type(value).__name__} cannot be sent to the service.")
    return value.item()


def _offer(arms: Any) -> Any:
    if isinstance(arms := by_index(arms), Mapping):
        named = zip(clean_names(arms, "arm", limits.ARMS), arms.values(), strict=True)
        return [{"arm": arm, "features": _features(features)} for arm, features in named]
    if isinstance(arms, str | bytes) or not (isinstance(arms, Iterable) or hasattr(arms, "tocsr")):
        return arms
    items = arms if isinstance(arms, Set) else _rows(arms)
    if isinstance(items, list) and items and hasattr(items[0], "__len__") and not isinstance(items[0], str | bytes):
        return [{"features": _features(row)} for row in items]
    return clean_names(items, "arm", limits.ARMS)


def _rows(table: Any, most: int = limits.ARMS) -> list[Any]:
    if hasattr(table, "tocsr"):
        limits.at_most("values in a call", table.shape[0] * table.shape[1], limits.SERVED_BYTES)
        table = table.toarray()
    return rows_of(np.asarray(table) if isinstance(table, np.matrix) else table, "rows", most)


def _features(row: Any) -> Any:
    """What is neither a record nor a vector is left for the service to refuse."""
    row = row._asdict() if hasattr(row, "_asdict") else row.toarray() if hasattr(row, "toarray") else row
    if hasattr(row, "items"):
        return clean_record(row)
    if isinstance(row, str | bytes | Set) or not isinstance(row, Iterable):
        return row
    return [clean_cell(value, position) for position, value in enumerate(row)]
