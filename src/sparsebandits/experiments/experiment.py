"""An experiment, checked and built: every mistake is found here, before any trial starts."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from annotated_types import Ge, Le

from sparsebandits import registry
from sparsebandits.acquisition.budget import feature_names
from sparsebandits.acquisition.prices import PriceList, priced
from sparsebandits.core import limits
from sparsebandits.core.cells import level_of
from sparsebandits.core.environment import Environment
from sparsebandits.core.errors import InputError, notices, quoted, refusal, unknown
from sparsebandits.core.policy import Policy
from sparsebandits.core.types import NonNegative, Seed
from sparsebandits.environments.table import LabelledTable
from sparsebandits.experiments import identity
from sparsebandits.experiments.grammar import Variant, at, variants
from sparsebandits.experiments.post import Reporting
from sparsebandits.experiments.revisions import (
    HAVE_TEXTBOOKS,
    Revision,
    agree,
    as_first_played,
    first_revision,
    revision_of,
)
from sparsebandits.experiments.trial import Arena
from sparsebandits.files.costs import is_table, read_costs
from sparsebandits.files.documents import read_document
from sparsebandits.files.known_outcomes import read_loss
from sparsebandits.files.tables import read_table
from sparsebandits.registry import checked

FORMAT = 2
Source = str | os.PathLike[str] | Mapping[str, Any]

_KEYS = (
    "name",
    "horizon",
    "trials",
    "seed",
    *Reporting._fields,
    "environments",
    "policies",
    "format",
    "fingerprint",
    "warnings",
)
_PRICES = ("budget", "costs", "reward_per_cost")
_TERMS = ("horizon", *_PRICES, *Reporting._fields)
#: Parameters that format 1 did not have, and their defaults. While at those they are no part of a fingerprint.
_LATER_PARAMETERS: dict[str, dict[str, Any]] = {
    "auto": {"without": None, "regressors": None},
    "table": {"kinds": None, "encoding": None, "rewards": None, "loss": None},
}
_DEFAULT_HORIZON, _DEFAULT_TRIALS = 1000, 10
_Horizon = Annotated[int, Ge(1), Le(limits.HORIZON)]
_Delay = Annotated[int, Ge(0), Le(limits.HORIZON)]
_MeanDelay = Annotated[float, Ge(0), Le(limits.HORIZON)]


@dataclass(eq=False)
class Experiment:
    """Arenas and policies, the pairs of them that play, and `document`, which says it all as plain data."""

    document: dict[str, Any]
    arenas: list[Arena] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)
    #: The entry of the file that each policy came from; the points of a sweep share one.
    entries: list[str] = field(default_factory=list)
    #: Tables that came from memory, by the file name that the document gives them.
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    def revisions(self) -> list[Revision]:
        """The revision of each policy."""
        return list(map(revision_of, self.document["policies"], self.policies))

    def mark(self) -> str:
        """What tells this experiment's own folder from any other's, and from one of other revisions."""
        pairs = zip(self.revisions(), self.document["policies"], strict=True)
        later = [json.dumps(revision) for revision, spec in pairs if not agree(revision, first_revision(spec))]
        fingerprint: str = self.document["fingerprint"]
        return identity.digest(fingerprint, *later) if later else fingerprint

    def reading_everything(self) -> "Experiment":
        """The experiment in which `auto` plays the first environment at the same prices, but with nothing to save."""
        terms = {"budget": None, "reward_per_cost": 0.0}
        arena = dataclasses.replace(self.arenas[0], terms=dataclasses.replace(self.arenas[0].terms, **terms))  # type: ignore[arg-type]
        spec = registry.resolve("policy", "auto")
        document = self.document | {
            "environments": [self.document["environments"][0] | terms | {"label": "reading everything"}],
            "policies": [{"label": "auto", **spec}],
            "fingerprint": identity.digest(self.document["fingerprint"], "reading everything"),
        }
        return Experiment(document, [arena], [registry.build("policy", spec)], tables=self.tables)


def pairs_of(document: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The positions of each environment and policy that meet in a resolved document."""
    return [
        (e, p)
        for e, environment in enumerate(document["environments"])
        for p, policy in enumerate(document["policies"])
        if "environments" not in policy or environment["label"] in policy["environments"]
    ]


def check_format(document: Mapping[str, Any]) -> None:
    """Refuse what a later version wrote."""
    if checked("format", document.get("format", FORMAT), int) > FORMAT:
        raise InputError(f"This is format {document['format']}, from a newer sparsebandits. Upgrade to open it.")


def load(source: Source, seed: int | None = None, placed: bool = True) -> Experiment:
    """The experiment in a file or a mapping. Paths in a file count from its folder.

    Errors name the entry at fault if `placed`, which is of no use where the user wrote no entries.
    """
    if isinstance(source, Mapping):
        return _Builder(source, Path(), "experiment", seed, placed).experiment
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"An experiment is a file or a mapping, not {quoted(source)}.")
    path = Path(source)
    with at(str(path)):
        return _Builder(read_document(path), path.parent, path.stem, seed, placed).experiment


@contextlib.contextmanager
def _heard(warnings: list[str]) -> Iterator[None]:
    """Keep the warnings that are given meanwhile, so that the report can repeat them."""

    def keep(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in warnings  # each point of a sweep would give the same
        if is_new and record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return is_new

    notices.addFilter(keep)
    try:
        yield
    finally:
        notices.removeFilter(keep)


class _Builder:
    def __init__(self, given: Mapping[str, Any], folder: Path, name: str, seed: int | None, placed: bool) -> None:
        check_format(given)
        for key in given:
            if key in _PRICES:
                raise InputError(f"{quoted(key)} belongs under an environment.")
            if key not in _KEYS:
                raise unknown("key", key, _KEYS)
        self.folder, self.placed = folder, placed
        self.shared = {
            "horizon": given.get("horizon"),
            **{key: given.get(key, usual) for key, usual in Reporting._field_defaults.items()},
        }
        self.document = {
            "format": FORMAT,
            "name": checked("name", given.get("name", name), str),
            "horizon": checked("horizon", given.get("horizon"), _Horizon | None),
            "trials": checked("trials", given.get("trials", _DEFAULT_TRIALS), Annotated[int, Ge(1)]),
            "seed": checked("seed", given.get("seed", 0) if seed is None else seed, Seed),
            "environments": [],
            "policies": [],
        }
        self.experiment = Experiment(self.document)
        self.built: dict[str, Environment] = {}
        self.contents: list[str] = []
        self.settings = variants("environments", given.get("environments"))
        policies = given.get("policies", ["auto"])
        if given.get("format") == 1 and isinstance(policies, list):  # a record of what was played, so it stays true
            policies = list(map(as_first_played, policies))
        entries = variants("policies", policies)
        limits.at_most("trials in all", self._most_pairs(entries) * self.document["trials"], limits.TRIALS)
        warnings: list[str] = []
        for setting in self.settings:
            with at(setting.place if placed else ""), _heard(warnings):
                self._add_environment(setting)
        for entry in entries:
            with at(entry.place if placed else ""):
                self._add_policy(entry)
        self._check_pairs(entries)
        self._sign()
        self.document["warnings"] = warnings

    def _most_pairs(self, entries: list[Variant]) -> int:
        return sum(1 if "environments" in entry.spec else len(self.settings) for entry in entries)

    def _resolved(self, kind: registry.Kind, spec: dict[str, Any], also: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
        """The spec to build from, and the same for the document."""
        if spec.get("type") == identity.PYTHON_OBJECT:
            raise InputError(f"{quoted(spec.get('name'))} was an object in a program. Run that program again.")
        is_object = not isinstance(spec.get("type", ""), str)
        if is_object and len(spec) > 1:
            raise unknown("key", next(key for key in spec if key != "type"), also)
        resolved = registry.resolve(kind, spec["type"] if is_object else spec, ("label", "sweep", *also))
        if is_object:
            return resolved, identity.as_plain_data(resolved)
        self.contents.append(identity.code_digest(registry.lookup(kind, resolved["type"])))
        if resolved["type"] == "table":
            return resolved, self._located(resolved)
        return resolved, identity.as_plain_data(resolved)

    def _located(self, table: dict[str, Any]) -> dict[str, Any]:
        if (loss := table["loss"]) is not None:  # written out, so that the document stands alone
            table["loss"] = read_loss(
                self.folder / loss if isinstance(loss, str | os.PathLike) else loss, table["decimal"]
            )
        if isinstance(table["path"], str | os.PathLike):
            table["path"] = path = self.folder / table["path"]
            return {**table, "path": os.path.abspath(path)}  # noqa: PTH100
        table["path"] = read_table(table["path"]).frame
        name = f"table-{identity.frame_digest(table['path'])}.parquet"
        self.experiment.tables[name] = table["path"]
        return {**table, "path": name}

    def _add_environment(self, setting: Variant) -> None:
        if any(other["label"] == setting.label for other in self.document["environments"]):
            raise InputError(f"Two environments are labelled {quoted(setting.label)}. Give each its own label.")
        terms = {**self.shared, **{key: setting.spec.pop(key) for key in _TERMS if key in setting.spec}}
        spec, plain = self._resolved("environment", setting.spec, _TERMS)
        key = json.dumps(plain)
        if key not in self.built:  # a sweep of budgets reads its table once
            self.built[key] = registry.build("environment", spec)
        environment = self.built[key]
        if not (hasattr(environment, "features") and hasattr(environment, "arms")):
            raise InputError(f"{type(environment).__name__} must set `features` and `arms`.")
        if isinstance(environment, LabelledTable):
            outcomes = pl.Series(environment.rewards if environment.labels is None else environment.labels)
            self.contents.append(identity.frame_digest(environment.frame.with_columns(**{"": outcomes})))

        horizon = checked("horizon", terms["horizon"], _Horizon | None) or environment.length or _DEFAULT_HORIZON
        if environment.length is not None and horizon > environment.length:
            notices.info(f"A trial is one pass, so the horizon is {environment.length:,}, not {horizon:,}.")
            horizon = environment.length
        budget, rate = (checked(key, terms.get(key), NonNegative | None) for key in ("budget", "reward_per_cost"))
        costs = terms.get("costs")
        costs = self.folder / costs if isinstance(costs, str | os.PathLike) else costs
        if is_table(costs):  # saved, most likely, by whoever saved the table
            options = plain if plain["type"] == "table" else {}
            costs = read_costs(costs, decimal=options.get("decimal"), encoding=options.get("encoding"))
        if isinstance(environment, LabelledTable) and isinstance(costs, Mapping):
            costs = {name: price for name, price in costs.items() if level_of(str(name)) not in environment.dropped}
        prices = None if costs is None else PriceList.of(costs)
        hints = {"delay": _Delay, "mean_delay": _MeanDelay | list[_MeanDelay], "drop_zeros": bool}
        reporting = Reporting(**{key: checked(key, terms[key], hint) for key, hint in hints.items()})
        if isinstance(reporting.mean_delay, list) and len(reporting.mean_delay) != environment.arms:
            raise InputError(f'"mean_delay" must be one number, or one for each of the {environment.arms} arms.')
        problem = priced(prices, feature_names(environment.features), budget, rate)
        kinds = environment.kinds if isinstance(environment, LabelledTable) else None
        self.experiment.arenas.append(Arena(environment, horizon, problem, reporting, kinds))
        costs = identity.as_plain_data(prices and prices.as_mapping())
        terms = {"horizon": horizon, "budget": budget, "costs": costs, "delay": reporting.delay}
        terms |= {key: value for key, value in reporting._asdict().items() if value}
        terms |= {} if rate is None else {"reward_per_cost": rate}  # so that the fingerprints of format 1 stand
        self.document["environments"].append({"label": setting.label, **plain, **terms})

    def _add_policy(self, entry: Variant) -> None:
        for key in entry.spec.keys() & _PRICES:
            raise InputError(f"{quoted(key)} belongs under an environment, not a policy.")
        only = checked("environments", entry.spec.pop("environments", None), list[str] | None)
        spec, plain = self._resolved("policy", entry.spec, ("environments",))
        self.experiment.policies.append(registry.build("policy", spec))
        self.experiment.entries.append(entry.place)
        self.document["policies"].append({"label": entry.label, **plain})
        if only is not None:
            known = [name for setting in self.settings for name in (setting.family, setting.label)]
            for name in only:
                if name not in known:
                    raise unknown("environment label", name, known)
            chosen = [s.label for s in self.settings if s.label in only or s.family in only]
            self.document["policies"][-1]["environments"] = chosen

    def _check_pairs(self, entries: list[Variant]) -> None:
        pairs, seen = pairs_of(self.document), set()
        limits.at_most("trials in all", len(pairs) * self.document["trials"], limits.TRIALS)
        for e, p in pairs:
            entry = entries[p]
            if (e, entry.label) in seen:
                raise InputError(
                    f'{entry.place}: two policies are labelled {quoted(entry.label)}. Give each its own "label".'
                )
            seen.add((e, entry.label))
            where = f" on {quoted(self.settings[e].label)}" if len(self.settings) > 1 else ""
            try:
                self.experiment.arenas[e].seat(self.experiment.policies[p], self.document["seed"], 0)[1].request()
            except InputError as error:
                who = f"{entry.place} ({quoted(entry.label)})" if self.placed else f"The policy {quoted(entry.label)}"
                raise refusal(who + where, error) from None
            except Exception:
                continue  # a fault in a user's code fails its own trials, and is reported with them

    def _sign(self) -> None:
        placeless = [{**e, "path": None} if e["type"] == "table" else e for e in self.document["environments"]]
        entries = {"environments": placeless, "policies": self.document["policies"]}
        signed = {key: list(map(_as_in_format_1, specs)) for key, specs in entries.items()}
        text = json.dumps({**self.document, "format": 1, "horizon": None, **signed}, sort_keys=True)
        self.document["fingerprint"] = identity.digest(text, *self.contents)


def _as_in_format_1(spec: Any) -> Any:
    """A spec as 1.0 would have written it, where it could, so that an experiment keeps its fingerprint."""
    if not (isinstance(spec, dict) and isinstance(spec.get("type"), str)):
        return spec
    unused = _LATER_PARAMETERS.get(spec["type"], {}).items()
    kept = {key: _as_in_format_1(value) for key, value in spec.items() if (key, value) not in unused}
    if spec["type"] in HAVE_TEXTBOOKS:  # the revision tells the two apart
        kept.pop("textbook", None)
    return kept | {"type": "auto"} if spec["type"] == "spike-slab" else kept
