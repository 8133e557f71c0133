"""The one chain that brings a stored agent of any earlier format to today's. It deals in stored names alone."""

import ast
import re
import zlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsebandits.features import digests
from sparsebandits.models.drift.coverage import Coverage
from sparsebandits.models.drift.tracker import Tracker
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.numerics.cholesky import roots_of
from sparsebandits.numerics.standardising import RANGE_FIELDS
from sparsebandits.storage.codec import Fields, Reader, Writer


@dataclass(eq=False)
class Stored:
    """An object as its file has it."""

    type: Any
    fields: Fields = field(default_factory=dict)


def migrated(version: int, text: bytes, arrays: memoryview) -> tuple[bytes, memoryview]:
    """The text and arrays of an agent in this format, as today's format has them."""
    objects: list[Stored] = []

    def make(stored_type: Any) -> tuple[Stored, Callable[[Fields], None]]:
        objects.append(Stored(stored_type))
        return objects[-1], objects[-1].fields.update

    agent = Reader(arrays, make).read(text)
    for step in _STEPS[version - 1 :]:
        step(agent, objects)
    writer = Writer(lambda value: (value.type, value.fields) if isinstance(value, Stored) else None)
    writer.add(agent)
    return writer.text.getvalue(), writer.arrays.getbuffer()


#: Format 1 stored a class by its name. The rest are that name with hyphens, as "SparseLearner" is "sparse-learner".
_TYPES_OF_1 = {
    "Mind": "agent",
    "Player": "loop",
    "Auto": "spike-slab",
    "Catalogue": "column-moments",
    "Whitener": "inverse-cholesky",
    "SubsetLinUCB": "linucb-subset",
    "SquareCBFSSLR": "squarecb-fsslr",
    "SquareCBBayesian": "squarecb-bayesian",
    "RandomFSSCB": "fs-scb-random",
    "BayesianFSSCB": "fs-scb-bayesian",
    "ExploreThenCommit": "estc",
    "SubspaceIdentification": "si",
}


def _to_2(agent: Stored, objects: list[Stored]) -> None:
    for part in objects:
        if "tag" in part.fields:  # which was written in the place of the class's name
            part.type = {"class": None}
        elif part.type.startswith("plugin:"):
            part.type = {"class": part.type.removeprefix("plugin:")}
        else:
            part.type = _TYPES_OF_1.get(part.type) or re.sub("(?<=[a-z])(?=[A-Z])", "-", part.type).lower()
        if part.type == "pending":
            part.fields |= {"offset": 0.0, "reward": None}
        if part.type == "recent-rows":
            part.fields |= {"batches": [], "batched": 0}
        if part.type == "sparse-learner":
            part.fields["resting"] = False
        if part.type == "problem":
            part.fields |= dict.fromkeys(("reward_per_cost", "groups", "discounted", "for_sale"))
            part.fields["slot_columns"] = np.zeros(0, dtype=np.int64)

    agent.fields |= {"loop": agent.fields.pop("player"), "orders": {}, "created": agent.fields["settings"]}
    first = agent.fields["ledger"].fields["issued"] + 1
    agent.fields["timeline"] = Stored("timeline", {"first": first, "span": 1, "periods": []})
    agent.fields["usual"] = Stored("usual-values", {"seen": 0, "rows": {}})
    settings, loop = agent.fields["settings"].fields, agent.fields["loop"].fields
    spec, policy, encoder = settings["policy"], loop["policy"], loop["encoder"].fields
    if isinstance(spec, dict) and isinstance(policy.type, dict):
        policy.type["registered"] = [spec["type"]]
    # It goes on as spike-slab, and still answers to what it was made as.
    settings["policy_given"] = {"type": "auto"} if spec == {"type": "auto", "width": 0.6} else spec
    settings |= {"policy": _auto_as_spike_slab(spec), "kinds": None, "reward_per_cost": None, "discounts": None}
    settings["combine"] = "first"
    loop |= {"policy_rng": policy.fields.get("rng"), "offsets": None, "outliers": None, "waiting": np.zeros(1)}

    moved = {key: encoder.pop(key) for key in ("plain_columns", "missing_columns", "last_seen", "known_columns")}
    encoder |= {"matrices": Stored("matrix-encoder", {"problem": encoder["problem"], "ranges": None, **moved})}
    encoder |= {"arm_names": None, "kinds": {}, "words": 0, "guarded": False, "standing": None}
    encoder["products"].fields["capacity"] = 2048
    for records in filter(None, (encoder["contexts"], encoder["arm_records"])):
        records.fields |= {"kinds": encoder["kinds"], "room": 0, "ranges": None, "words": {}, "guessed": {}}


def _auto_as_spike_slab(spec: Any) -> Any:
    if not isinstance(spec, dict) or "type" not in spec:
        return spec
    nested = {key: _auto_as_spike_slab(value) for key, value in spec.items()}
    return nested | {"type": "spike-slab"} if spec["type"] == "auto" else nested


_NEW_SETTINGS = {"requires": None, "baseline": None, "holdout": 0.0, "sticky": False}
_NEW_SETTINGS |= dict.fromkeys(("caps", "arm_costs", "spend", "spend_period"))


def _to_3(agent: Stored, objects: list[Stored]) -> None:
    """Levels and words become digests, and experts get names. Other text is masked whenever an agent is stored."""
    for mixture in [part for part in objects if part.type == "mixture"]:
        _name_experts(mixture)
    ledger = agent.fields["ledger"].fields
    ledger |= {"waiting": len(ledger["pending"]), "blocks": [], "conflicts": 0, "marks": bytearray()}
    ledger["before_call"], ledger["conflicted_at"] = ledger["issued"], 0
    _give_scorebook(agent.fields)
    _hear_silence(agent.fields)
    agent.fields["settings"].fields |= _NEW_SETTINGS
    for problem in [part for part in objects if part.type == "problem"]:
        problem.fields |= {"requires": None, "half_life": agent.fields["settings"].fields["half_life"]}
    purse: Fields = {
        "limits": {},
        "arm_costs": {},
        "lump": 1.0,
        "buys_features": False,
        "rows": 1,
        "left": 1,
    }
    purse |= {"rate": agent.fields["settings"].fields["reward_per_cost"], "planned": []}
    agent.fields |= {"purse": Stored("purse", purse), "tabs": {}}
    agent.fields["receipts"] = Stored("receipts", {"runs": OrderedDict()})
    for loop in [part for part in objects if part.type == "loop"]:
        _give_guards(loop.fields)
        loop.fields["learned_time"], loop.fields["lateness"] = loop.fields["time"], 0.0
        loop.fields["spread"] = Stored("spread", {"count": 0, "mean": 0.0, "squares": 0.0})
    for part in objects:
        if part.type == "example":
            part.fields["offset"] = 0.0
    for part in objects:
        fields = part.fields
        if part.type == "pending":
            fields["example"].fields["offset"] = fields.pop("offset")
        if part.type == "outliers":
            for example, reward, taught in fields["held"]:
                example.fields["offset"] = reward - taught
            fields["held"] = [(example, reward) for example, reward, _ in fields["held"]]
        if part.type in ("levels", "words"):
            part.type = "levels"
            fields.pop("spellings", None)
            fields.pop("capacity", None)
            fields |= {"all_numerals": False, "firsts": {}, "variants": {}}
            for counts in ("places", "sightings"):
                fields[counts] = {key if key is None else digests.digest(key): n for key, n in fields[counts].items()}
        if part.type == "record-encoder":
            fields["spellings"] = [
                {} for _ in fields["spellings"]
            ]  # each is met anew, and told from its level's others
        if part.type == "standing-offer":
            fields["records"] = dict(enumerate(fields["records"]))
        if part.type == "ranges":  # the second lowest and highest values are taken to be the lowest and highest
            fields["table"] = np.hstack([table := fields["table"], table[:, 3:5], np.zeros((len(table), 1))])
        if part.type == "fair-policy":
            fields |= {"sums": None, "is_fading": False}
        if part.type == "kernel-machine":
            fields["roots"] = None if (explained := fields.pop("explained")) is None else roots_of(explained)
        if part.type in ("history", "row-sample", "telling-rows"):
            part.type, part.fields = "row-store", _as_row_store(fields)
        if part.type == "settings":
            fields |= _NEW_SETTINGS
        if part.type == "one-winner" and fields["regressor"].type == "forest":
            fields["regressor"].type = "multiclass-forest"
        if part.type == "curved" and fields["regressor"].type == "forest":
            for leaves in (trees := fields["regressor"].fields["trees"])[3:]:  # each gains a variance
                trees[3] = np.hstack([leaves, np.zeros_like(leaves)])
        if part.type == "draft":
            fields["ensemble"] = fields.pop("mixture").fields["ensemble"]


def _give_scorebook(agent: Fields) -> None:
    """Lift is counted from here on. The salt must be the same each time that the file is read."""
    sums = Stored("sums", {"buckets": np.zeros((4, 256, 0)), "totals": np.zeros((7, 0))})
    book: Fields = {"rivals": {None: 0}, "cells": 0, "tables": {}, "room": 10_240, "sums": sums}
    agent["scorebook"] = Stored("scorebook", book | {name: [] for name in ("notes", "news", "more_news", "points")})
    salt = zlib.crc32("".join(agent["ledger"].fields["tokens"][:1]).encode())
    agent |= {"units": Stored("units", {"salt": salt, "kept": OrderedDict()}), "erased": 0, "purchases": {}}


def _hear_silence(agent: Fields) -> None:
    """The decisions that wait become evidence. An agent that had no rule for them gets the new default."""
    settings, ledger = agent["settings"], agent["ledger"].fields
    if (settings.fields["expire_after"], settings.fields["default_reward"]) == (None, None):
        agent["settings"] = Stored("settings", settings.fields | {"default_reward": "auto"})
    arms = {arm: place for place, arm in enumerate(dict.fromkeys([None, *agent["tallies"]])) if place < 256}
    waiting = [(number, held.fields) for number, held in ledger["pending"].items()]
    calls = {held["made_at"]: number for number, held in waiting}
    earlier = np.zeros(len(arms))
    for arm, (_, rewards, _) in agent["tallies"].items():
        earlier[arms.get(arm, 0)] += rewards
    jotted = {
        "calls": [cell for time, number in sorted(calls.items(), key=lambda call: call[1]) for cell in (number, time)],
        "made": [cell for number, held in waiting for cell in (number, arms.get(held["arm"], 0))],
        "closed": [],
    }
    silence: Fields = {name: Stored("jottings", {"cells": cells, "blocks": []}) for name, cells in jotted.items()}
    none, no_numbers = np.zeros(0), np.zeros(0, dtype=np.int64)
    stops = dict.fromkeys(("lost", "doubtful", "silent"), none) | dict.fromkeys(("lacked", "expected", "came"), 0.0)
    silence |= {
        "cohorts": Stored("cohorts", {"marks": np.zeros((1, 3)), "counts": np.zeros((1, 1))}),
        "waits": Stored("waits", {"ages": none, "rewards": np.zeros((0, 1)), "zeros": none}),
        "stops": Stored("stops", stops | {"spans": [], "is_stopped": False}),
    }
    silence |= {"arms": arms, "queue": no_numbers, "queue_arms": no_numbers, "rows": none, "earlier": earlier}
    silence |= {"decisions": ledger["issued"], "before_run": ledger["issued"], "at_run": ledger["issued"]}
    silence |= dict.fromkeys(("reports", "reviewed_reports", "arrivals", "run"), 0)
    silence |= {"failures": 0.0, "low": np.inf, "high": -np.inf, "reviewed": (0, 0.0), "heard": (ledger["issued"], 0.0)}
    silence |= {"is_zero": None, "presumes": False, "has_presumed": False, "is_behind": False}
    agent |= {"silence": Stored("silence", silence), "held": Stored("feedbacks", {"singles": [], "blocks": []})}
    agent |= {"retracted": [], "must_relearn": False, "excused": no_numbers, "pruned": None}


def _as_row_store(old: Fields) -> Fields:
    """One table of rewards, weights, keys and rows, where three kinds of model each had a store of their own."""
    if "table" in old:
        table = np.insert(old["table"][: old["size"]], 2, 0.0, axis=1)
    else:
        width = max(map(len, old["rows"]), default=np.shape(old["rows"][:0])[-1])
        table = np.zeros((len(old["rewards"]), 3 + width))
        table[:, 0], table[:, 1], table[:, 2] = old["rewards"], old["weights"], old.get("keys", 0.0)
        for line, row in zip(table, old["rows"], strict=True):
            line[3 : 3 + len(row)] = row
    seen = float(old.get("seen", len(table)))
    return {"size": len(table), "table": table, "seen": seen, "complete": old.get("complete", seen <= len(table))}


def _give_guards(loop: Fields) -> None:
    """Plug-ins, and agents from format 1, went without some of what the loop and the encoder do for every policy."""
    loop["opening"] = None
    loop["offsets"] = loop["offsets"] or Stored("offsets", {"rewarded": set(), "carry_level": None, "blank": None})
    loop["outliers"] = loop["outliers"] or Stored("outliers", {"low": np.inf, "high": -np.inf, "count": 0, "held": []})
    if not isinstance(loop["policy_rng"], np.random.Generator):
        loop["policy_rng"] = loop["rng"]
    encoder = loop["encoder"].fields
    del encoder["guarded"]
    encoder["notations"] = {}
    encoder["words"] = encoder["words"] or 256
    for part in filter(None, (encoder["matrices"], encoder["contexts"], encoder["arm_records"])):
        unguarded = Stored("ranges", {"names": encoder["names"], "table": np.zeros((0, RANGE_FIELDS))})
        part.fields["ranges"] = part.fields["ranges"] or unguarded
        if "room" in part.fields:
            part.fields |= {"room": encoder["words"], "notations": encoder["notations"]}
    if encoder["arm_names"] is None:
        named = _without_names(encoder["arm_records"].fields) if encoder["arm_records"] else {}
        # The names' products with the context are among the features'.
        shared = {"problem": encoder["problem"], "products": encoder["products"], "capacity": 1024, "span": None}
        places, columns = {name: place for place, name in enumerate(named)}, np.array([*named.values()], dtype=np.int64)
        own = {"places": places, "columns": columns, "features": OrderedDict()}
        encoder["arm_names"] = Stored("arm-names", shared | own)
    encoder["arm_names"].fields.pop("in_any_shape", None)


def _without_names(records: Fields) -> dict[Any, int]:
    """In format 1 an arm's name was a category among its features. Take that out, and give each name's column."""
    key = 2**63
    if key not in records["levels"]:
        return {}
    del records["spellings"][list(records["levels"]).index(key)], records["met"][key]
    places = records["levels"].pop(key).fields["places"]
    named = {ast.literal_eval(bytes.fromhex(level).decode()): place for level, place in places.items() if level}
    columns, is_kept = records["columns"], ~np.isin(np.arange(len(records["columns"])), [*named.values()])
    moved = is_kept.cumsum() - 1
    records |= {"columns": columns[is_kept]} | {key: moved[records[key]] for key in ("number_places", "missing_places")}
    others = (*records["levels"].values(), *records["words"].values())
    for table in (*records["spellings"], *(levels.fields["places"] for levels in others)):
        table |= {level: int(moved[place]) for level, place in table.items()}
    return {name: int(columns[place]) for name, place in named.items()}


def _name_experts(mixture: Stored) -> None:
    """Format 2 knew experts by position, and kept in the mixture all that its ensemble now has."""
    old = mixture.fields
    special = ["subspace"] if len(old["curved"]) == 3 else ["multiclass-forest", "multiclass-kernel"]
    names = ["sparse", "hierarchical-glm", "forest", "kernel", *special, "latent-classes"][: len(old["experts"])]
    for part in (*old["experts"], old["shuffling"]):
        for shared in ("rng", "sparse", "problem"):
            part.fields.pop(shared, None)
        if part.fields.get("guide"):
            part.fields["guide"] = "multiclass-kernel"
    tracker = vars(blank := Tracker()) | {"leading": Stored("leading-terms", dict(vars(blank.leading)))}
    tracker["leading"].fields["terms"] = Stored("terms", vars(Terms.none()))
    ensemble = {key: old[key] for key in ("window", "stacking", "count", "reviewed", "unscored")} | {
        "experts": dict(zip(names, old["experts"], strict=True)),
        "weights": dict(zip(names, old["weights"], strict=True)),
        "fitted": dict(zip(names, old["fitted"].tolist(), strict=True)),
        "queue": [names[position] for position in old["queue"]],
        "unweighted": [],
        "importance": old["shuffling"],
        "multiclass": Stored("multiclass-test", {"against": old["upsets"]}),
        "relevance": old["chances"],
        "leading": tracker["leading"],
        "coverage": Stored("coverage", vars(Coverage.none()) | {"terms": tracker["leading"].fields["terms"]}),
    }
    mixture.fields = {"ensemble": Stored("ensemble", ensemble), "rewards": old["rewards"], "review": old["draft"]}
    mixture.fields |= {"tracker": Stored("tracker", tracker), "latest": None}


#: Step n takes format n + 1 to the next. Each changes, in place, the agent and the list of all its objects.
_STEPS: list[Callable[[Stored, list[Stored]], None]] = [_to_2, _to_3]
FORMAT = len(_STEPS) + 1
