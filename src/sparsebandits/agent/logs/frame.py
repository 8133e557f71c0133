"""A durable agent's log as a frame, and such a frame as a log again.

A context's features are the frame's columns and stand nowhere else, so that dropping one, or a row, removes its values.
"""

import contextlib
import datetime as dt
import json
import re
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sparsebandits.agent.hearing import logged_by
from sparsebandits.agent.input_parser import InputParser
from sparsebandits.agent.restore import replayed
from sparsebandits.agent.state import AgentState
from sparsebandits.core import limits
from sparsebandits.core.cells import clean_record
from sparsebandits.core.errors import InputError, notices
from sparsebandits.core.types import Name
from sparsebandits.files import notation
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.notation import Notation
from sparsebandits.files.tables import Table
from sparsebandits.storage import database
from sparsebandits.storage.history import Entry
from sparsebandits.storage.situations import as_json, situation_from

VERSION = 2
_OWN: dict[str, Any] = {
    "id": pl.String,
    "made_at": pl.Float64,
    "arm": pl.String,
    "probability": pl.Float64,
    "reward": pl.Float64,
    "reward_so_far": pl.Float64,
    "expired": pl.Boolean,
    "slot": pl.Int64,
    "cost": pl.Float64,
    "exact": pl.Boolean,
    "bought": pl.String,
    "features_read": pl.String,
    "offer": pl.String,
    "settled_at": pl.Float64,
    "unit": pl.String,
    "held_out": pl.Boolean,
    "retracted": pl.Boolean,
    "conflicts": pl.Int64,
}
#: A log has these columns only if its offers list them. In any other, such a column is a feature.
_OPTIONAL = ("settled_at", "unit", "held_out", "retracted", "conflicts")
_LISTED = r'"columns":\[[a-z_",]*\]'
_PREFIX = "context."
_TEXT = r'"text":\[("([^"\\]|\\.)*",?)+\]'
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def log_of(path: Path, live: AgentState | None, lock: AbstractContextManager[object]) -> pl.DataFrame:
    """All that a database has logged, oldest first. `live` is the state of its writer, which has this lock.

    Decisions whose time is up are shown as settled, though the database may not have them so yet.
    """
    with database.reading(path) as connection:
        state = live or replayed(connection, path)
        with lock:
            settings, ledger, notations = state.settings, state.ledger, dict(state.loop.encoder.notations)
            so_far, due = (
                ledger.combined(),
                {n: state.on_expiry(n) for n in ledger.overdue(settings.expire_after, time.time())},
            )
        entries = list(logged_by(state, connection))
    for row, entry in enumerate(entries):
        if entry.expired is None and (settled := due.get(entry.number)):
            entries[row] = entry._replace(reward=settled.reward, expired=settled.expired)
    declared = settings.features or []
    names = declared if declared != list(range(len(declared))) else []
    records, offers, arms = (
        zip(*(_taken_apart(entry, names) for entry in entries), strict=True) if entries else ((),) * 3
    )
    for offer in offers if settings.reward_per_cost is not None else ():
        offer["reward_per_cost"] = settings.reward_per_cost
    for offer in offers if settings.arm_costs else ():
        offer["arm_costs"] = [*(settings.arm_costs or {}).items()]
    for offer in offers if notations else ():  # a warm start's rows hold numbers, where decisions' hold their text
        offer["notations"] = notation.as_lists(notations)
    optional = [
        name for name in _OPTIONAL if name not in ("unit", "held_out") or any(getattr(e, name) for e in entries)
    ]
    types = {name: kind for name, kind in _OWN.items() if name in optional or name not in _OPTIONAL}
    for offer in offers:
        offer |= {"columns": optional} | (
            {} if settings.default_reward == "auto" else {"default_reward": settings.default_reward}
        )
    features = dict.fromkeys(name for record in records for name in record)
    limits.at_most("cells in the log", len(entries) * len(features), limits.TABLE_CELLS, "Prune it first.")
    columns = [_column(_heading(name, types), [record.get(name) for record in records], offers) for name in features]
    own = {field: [getattr(entry, field) for entry in entries] for field in _OWN if field in Entry._fields}
    own["reward_so_far"] = [so_far.get(entry.number) if entry.expired is None else None for entry in entries]
    own["offer"] = [_offer(entry, offer) for entry, offer in zip(entries, offers, strict=True)]
    is_numbered = bool(arms) and str not in map(type, arms)
    own["arm"] = list(arms if is_numbered else map(str, arms))
    types |= {"arm": pl.Int64} if is_numbered else {}
    frame = pl.DataFrame([pl.Series(name, own[name], kind, strict=False) for name, kind in types.items()] + columns)
    times = pl.col(*types.keys() & {"made_at", "settled_at"})
    frame = frame.with_columns((times * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    return frame.drop("reward_so_far") if settings.combine == "first" else frame


def is_log(table: Table) -> bool:
    """Whether a table came from `log_of`."""
    if {"made_at", "features_read", "slot", "exact"} <= set(table.frame.columns) and "offer" not in table.frame.columns:
        raise InputError(
            f'{table.source} is an agent\'s log without its "offer" column, which says what the arms were.'
        )
    return "offer" in table.frame.columns and str(table.frame["offer"][0]).startswith('{"version":')


def notations_in(table: Table) -> dict[Name, Notation]:
    """How the agent that made such a table knew its features to be written."""
    return notation.from_lists(last_offer(table).get("notations", ()))


def last_offer(table: Table) -> dict[str, Any]:
    """What the agent that made such a table noted of itself."""
    with contextlib.suppress(ValueError, TypeError):  # `entries_in` says what is wrong with it
        return dict(json.loads(table.frame["offer"][-1]))
    return {}


def headings_in(table: Table, reward: Name) -> list[str]:
    """The columns of such a table that hold features."""
    listed = "".join(table.frame["offer"].str.extract(_LISTED, 0).drop_nulls().unique())
    own = [name for name in _OWN if name not in _OPTIONAL or f'"{name}"' in listed]
    return [name for name in table.frame.columns if name not in {*own, table.find(reward)}]


def entries_in(table: Table, reward: Name) -> tuple[list[Entry], list[Name]]:
    """The rows of such a table; and the names of the positions in its arrays, if they have any."""
    frame, parser, reward = table.frame, ColumnParser(table, "point"), table.find(reward)
    headings = headings_in(table, reward)
    is_text, absent = table.separator is not None, [None] * len(frame)
    marked = "".join(frame["offer"].str.extract(_TEXT, 0).drop_nulls().unique()) if is_text else ""
    numeric = {name: _numbers_in(frame[name]) for name in headings if is_text and json.dumps(name) not in marked}
    cells = [(frame[name] if (found := numeric.get(name)) is None else found).to_list() for name in headings]
    numbers = [
        parser.numbers(name).to_list() if name in frame.columns and name not in headings else absent
        for name in ("probability", "exact", reward, "slot", "cost", "expired", "retracted")
    ]
    times = [
        _seconds_in(frame[n]) if n in frame.columns and n not in headings else absent for n in ("made_at", "settled_at")
    ]
    labels = [
        [cell if cell and isinstance(cell, str) else None for cell in frame[name]] if name in frame.columns else absent
        for name in ("id", "bought", "features_read")
    ]
    units = frame["unit"].cast(pl.String).to_list() if "unit" in frame.columns and "unit" not in headings else absent
    features = list(map(feature_of, headings))
    entries, names, played = [], list[Name](), frame[table.find("arm")].cast(pl.String)
    rows = zip(frame["offer"], played, zip(*numbers, *times, *labels, strict=True), *cells, strict=True)
    for row, (text, arm, own, *values) in enumerate(rows):
        probability, exact, paid, slot, cost, expired, retracted, made_at, settled_at, id, bought, read = own
        try:
            offer = json.loads(text)
            if offer["version"] > VERSION:
                raise InputError("It is from a newer sparsebandits. Upgrade to read it.")
            record = {
                name: cell for name, cell in zip(features, values, strict=True) if cell is not None and cell == cell
            }
            for name in record.keys() & map(feature_of, offer.get("spelled", ())):
                record[name] = json.loads(record[name]) if isinstance(record[name], str) else record[name]
            parts = [
                None if offer.get(key) is None else json.dumps(offer[key]) for key in ("context", "arms", "features")
            ]
            parts[0] = parts[0] or as_json(clean_record(record))
            bought, read = (text and json.dumps([*json.loads(text)]) for text in (bought, read))
            facts = id, made_at, probability, exact != 0, paid, bool(expired), int(slot or 0), cost, bought, read
            above = tuple(offer["above"])
            entries.append(
                Entry(
                    *facts,
                    parts[0],
                    parts[1],
                    parts[2],
                    offer["position"],
                    above,
                    units[row],
                    settled_at,
                    bool(retracted),
                )
            )
            names = offer.get("names", names)
            _check(entries[-1], arm)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = (
                error if isinstance(error, InputError) else 'Its "offer" or "features_read" is not as `log()` wrote it.'
            )
            raise InputError(f"{table.source}, row {table.rows[row]}: {cause}") from None
    return _once_each(entries), names


def _seconds_in(column: pl.Series) -> list[float | None]:
    """Times in Unix seconds; or none at all, if a program has changed how they are written."""
    with contextlib.suppress(ValueError):
        return [cell and dt.datetime.fromisoformat(str(cell)).timestamp() for cell in column.to_list()]
    return [None] * len(column)


def _once_each(entries: list[Entry]) -> list[Entry]:
    """Joined logs may overlap. Of a decision's rows, one with a reward is kept."""
    kept: dict[object, Entry] = {}
    for row, entry in enumerate(entries):
        if entry.id not in kept or entry.reward is not None:
            kept[entry.id or row] = entry
    if repeats := len(entries) - len(kept):
        notices.warning(f"Left out {repeats:,} rows that repeat the id of another.")
    return list(kept.values())


def feature_of(heading: str) -> Name:
    """The feature that a column stands for."""
    return int(heading) if _INTEGER.fullmatch(heading) else heading.removeprefix(_PREFIX)


def _heading(name: Name, own: Collection[str]) -> str:
    """A feature's name, unless that would be taken for a number, a column of our own, or a pattern of Polars'."""
    if isinstance(name, int):
        return str(name)
    is_taken = name in own or name in ("", "*") or name.startswith((_PREFIX, "^")) or _INTEGER.fullmatch(name)
    return _storable(_PREFIX + name if is_taken else name)


def _storable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _taken_apart(entry: Entry, names: list[Name]) -> tuple[dict[Name, Any], dict[str, Any], Name]:
    """The context by name; what the offer must hold beside its arms; and the arm that was played."""
    context: Any = situation_from(entry.context, None, None).context
    offer: dict[str, Any] = {"version": VERSION, "position": entry.position, "above": entry.above}
    has_matrix = (entry.arm_features or "").startswith(('["array"', '["sparse"'))
    if isinstance(context, np.ndarray) and not has_matrix:
        context = {
            n: cell for n, cell in zip(names or range(len(context)), context.tolist(), strict=False) if cell == cell
        }
    elif hasattr(context, "shape"):  # by name it would be encoded differently
        context, offer["context"], has_matrix = None, json.loads(entry.context or ""), True
    if has_matrix and names:
        offer["names"] = names
    return context or {}, offer, entry.position if entry.arms is None else json.loads(entry.arms)[entry.position]


def _offer(entry: Entry, offer: dict[str, Any]) -> str:
    text = json.dumps(offer, separators=(",", ":"))
    return f'{text[:-1]},"arms":{entry.arms or "null"},"features":{entry.arm_features or "null"}}}'


def _column(heading: str, cells: list[Any], offers: Sequence[dict[str, Any]]) -> pl.Series:
    """A column of its cells' own type. Where they are mixed it is text, and a row's offer lists what was not."""
    kinds = set(map(type, cells)) - {type(None)}
    items = {type(item) for cell in cells if type(cell) is list for item in cell} - {type(None)}
    largest = max((abs(cell) for cell in cells if type(cell) is int), default=0)
    if kinds in ({bool}, {int}) and largest < 2**63:
        return pl.Series(heading, cells)
    if kinds <= {bool, int, float} and largest < 2**53:
        return pl.Series(heading, [None if cell is None else float(cell) for cell in cells], pl.Float64)
    if kinds == {list} and items == {str}:
        return pl.Series(heading, [c and [item and _storable(item) for item in c] for c in cells], pl.List(pl.String))
    if kinds == {list} and str not in items:
        return pl.Series(heading, cells, pl.List(pl.Float64), strict=False)
    for row, cell in enumerate(cells):
        if not isinstance(cell, str | None):
            cells[row] = json.dumps(cell)
            offers[row].setdefault("spelled", []).append(heading)
    column = pl.Series(heading, [cell and _storable(cell) for cell in cells], pl.String)
    for offer in offers if _numbers_in(column) is not None else ():
        offer.setdefault("text", []).append(heading)
    return column


def _numbers_in(column: pl.Series) -> pl.Series | None:
    """A text file's column as numbers or booleans, if it is all of one. Offers list the text that only looks so."""
    found = column.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    for kind in (pl.Int64, pl.Float64):
        found = found if found.count() == column.count() else column.cast(kind, strict=False)
    return found if found.count() == column.count() else None


def _check(entry: Entry, arm: str | None) -> None:
    """Hold a row to all that a live call is held to, since it may have been edited."""
    situation, place = entry.offered()
    features: Any = situation.arm_features
    if situation.arms is not None and features is not None:
        features = dict(zip(situation.arms, features, strict=True))
    InputParser(None, None).situation(situation.context, situation.arms if features is None else features, None)
    if entry.probability is not None and not 0 < entry.probability <= 1:
        raise InputError("A probability must be above 0 and at most 1.")
    if not (0 <= place < situation.size() and 0 <= entry.slot < limits.SLOTS):
        raise ValueError
    if str(entry.position if situation.arms is None else situation.arms[place]).strip() != (arm or "").strip():
        raise InputError('Its "arm" is not the one that its "offer" says was played.')
