"""Names for policies, environments and models, and the one grammar that builds them.

A spec is a registered name, or a mapping of `type` and parameters. Parameters and their ranges are
read from the signature of the class or function that is registered.
"""

import functools
import importlib
import importlib.metadata
import inspect
import sys
import traceback
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import pydantic

from sparsebandits.core import limits
from sparsebandits.core.environment import Environment
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.model import Model
from sparsebandits.core.policy import Policy

Kind = Literal["policy", "environment", "model"]
Factory = TypeVar("Factory", bound=Callable[..., Any])

#: How the name of a module that `load_plugin` made begins.
PLUGIN_MODULE = "sparsebandits_plugin_"

_BASES: dict[Kind, type] = {"policy": Policy, "environment": Environment, "model": Model}
_BUILT_IN: dict[Kind, dict[str, str]] = {
    "policy": {
        "auto": "policies.auto:Auto",
        "spike-slab": "policies.spike_slab:SpikeSlab",
        "subspace-gp": "policies.subspace_gp:SubspaceGP",
        "squarecb-fsslr": "theses.feature_selection.selecting:SquareCBFSSLR",
        "squarecb-bayesian": "theses.feature_selection.selecting:SquareCBBayesian",
        "fs-scb-random": "theses.feature_selection.fs_scb:RandomFSSCB",
        "fs-scb-bayesian": "theses.feature_selection.fs_scb:BayesianFSSCB",
        "linucb": "policies.baselines:linucb",
        "linucb-subset": "theses.feature_selection.selecting:SubsetLinUCB",
        "gp-ucb": "policies.gp_ucb:gp_ucb",
        "bkb": "policies.gp_ucb:bkb",
        "si": "theses.subspace.probing:SubspaceIdentification",
        "si-bo": "theses.subspace.probing:si_bo",
        "si-bkb": "theses.subspace.probing:si_bkb",
        "uniform": "policies.baselines:Uniform",
        "greedy": "policies.baselines:greedy",
        "epsilon-greedy": "policies.baselines:epsilon_greedy",
        "lints": "policies.baselines:lints",
        "thompson": "policies.baselines:thompson",
        "squarecb": "policies.baselines:squarecb",
        "lasso-bandit": "policies.lasso_bandits:LassoBandit",
        "sa-lasso": "policies.lasso_bandits:sa_lasso",
        "estc": "policies.lasso_bandits:ExploreThenCommit",
        "sparse-ucb": "policies.lasso_bandits:sparse_ucb",
    },
    "environment": {
        "sparse-linear": "environments.sparse_linear:SparseLinear",
        "embedded": "environments.embedded:Embedded",
        "table": "environments.table:LabelledTable",
    },
    "model": {
        "ridge": "models.ridge:Ridge",
        "lasso": "models.lasso:Lasso",
        "dantzig": "theses.feature_selection.dantzig:Dantzig",
        "bayesian": "theses.feature_selection.bayesian:BayesianSelection",
        "gp": "models.gp.exact_gp:ExactGP",
        "sketched-gp": "models.gp.sketched_gp:SketchedGP",
    },
}
#: Raise a policy's or model's revision whenever it would play a seeded trial differently. The rest are at 1.
#: A `textbook` one plays as at revision 1.
REVISIONS: dict[str, int] = {"auto": 3, "linucb": 2, "lints": 2, "thompson": 2, "squarecb": 2}
_registered: dict[Kind, dict[str, Callable[..., Any]]] = {kind: {} for kind in _BASES}


@dataclass(frozen=True)
class Part:
    """One thing that a spec can name, as `sparsebandits list` shows it."""

    kind: Kind
    name: str
    summary: str
    parameters: dict[str, Any]


def register(name: str) -> Callable[[Factory], Factory]:
    """Name a Policy, Environment or Model class, or a function annotated to return one.

    Args:
        name: What a spec's `type` will call it. The parameters become the spec's keys, checked against their
            annotations.
    """

    def add(factory: Factory) -> Factory:
        made = factory if isinstance(factory, type) else typing.get_type_hints(factory).get("return")
        kinds = [kind for kind, base in _BASES.items() if isinstance(made, type) and issubclass(made, base)]
        if not kinds:
            raise InputError(
                f"Cannot register {quoted(name)}: it must be a subclass of Policy, Environment or Model, "
                "or a function annotated to return one."
            )
        if name in _BUILT_IN[kinds[0]]:
            raise InputError(f"The {kinds[0]} name {quoted(name)} is built in. Choose another.")
        _registered[kinds[0]][name] = factory
        return factory

    return add


def load_plugin(path: str | Path) -> None:
    """Run a Python file that registers policies, environments or models.

    Args:
        path: The file. Workers are sent its classes, and need no copy.
    """
    import cloudpickle

    path = Path(path)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the plug-in {path}: {error.strerror}.") from None
    module = types.ModuleType(PLUGIN_MODULE + path.stem.replace(".", "_"))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    # Workers then get the classes themselves, and need no copy of the file.
    cloudpickle.register_pickle_by_value(module)


@functools.cache
def _load_entry_points() -> None:
    for entry in importlib.metadata.entry_points(group="sparsebandits"):
        entry.load()


def names(kind: Kind) -> list[str]:
    """Every name of this kind, the built-in ones first."""
    _load_entry_points()
    return [*_BUILT_IN[kind], *_registered[kind]]


def names_of(factory: Callable[..., Any]) -> list[str]:
    """The names that a class or function goes by."""
    _load_entry_points()
    home = f"{getattr(factory, '__module__', '').removeprefix('sparsebandits.')}:{getattr(factory, '__name__', '')}"
    built_in = [name for named in _BUILT_IN.values() for name, place in named.items() if place == home]
    return built_in + [name for named in _registered.values() for name, made in named.items() if made is factory]


def is_built_in(spec: Any) -> bool:
    """Whether a resolved spec runs only our own code."""
    if isinstance(spec, list):
        return all(map(is_built_in, spec))
    if not isinstance(spec, dict):
        return isinstance(spec, str | float | int | None)
    return any(spec.get("type") in named for named in _BUILT_IN.values()) and all(map(is_built_in, spec.values()))


def lookup(kind: Kind, name: object) -> Callable[..., Any]:
    """The class or function behind a name."""
    if isinstance(name, str) and name in _BUILT_IN[kind]:
        module, attribute = _BUILT_IN[kind][name].split(":")
        found: Callable[..., Any] = getattr(importlib.import_module(f"sparsebandits.{module}"), attribute)
        return found
    if name not in names(kind):
        raise unknown(kind, name, names(kind))
    return _registered[kind][str(name)]


def parts() -> list[Part]:
    """Every policy, environment and model, with its parameters and their defaults."""
    found = []
    for kind in _BASES:
        for name in names(kind):
            factory = lookup(kind, name)
            defaults = {key: default for key, (_, default) in _parameters(factory).items()}
            summary = " ".join((inspect.getdoc(factory) or "").split("\n\n")[0].split())
            found.append(Part(kind, name, summary, defaults))
    return found


def resolve(kind: Kind, spec: Any, also: tuple[str, ...] = (), depth: int = 0) -> Any:
    """The spec checked, as a mapping with every default filled in. A ready object is returned as it is.

    `also` names keys that the caller has taken out, so that a mistyped one still gets its hint.
    """
    limits.at_most("levels of nested specs", depth, limits.NESTING)
    if isinstance(spec, _BASES[kind]) or (kind == "model" and hasattr(spec, "predict")):
        return spec
    given = {"type": spec} if isinstance(spec, str) else spec
    if not isinstance(given, Mapping) or "type" not in given:
        raise InputError(
            f'Expected the name of a {kind}, a table with its "type", or a {_BASES[kind].__name__} object, '
            f"not {quoted(spec)}."
        )
    parameters = _parameters(lookup(kind, given["type"]))
    for key in given:
        if key != "type" and key not in parameters:
            raise unknown("key", key, [*parameters, *also])
    resolved = {"type": given["type"]}
    for key, (hint, default) in parameters.items():
        value = given.get(key, default)
        if value is ...:
            raise InputError(f"The key {quoted(key)} is required.")
        inner = _kind_of(hint)
        if inner and value is not None:
            resolved[key] = resolve(inner, value, depth=depth + 1)
        else:
            resolved[key] = checked(key, value, hint) if key in given and not inner else value
    return resolved


def build(kind: Kind, spec: Any) -> Any:
    """The object that a spec describes, not yet started."""
    resolved = resolve(kind, spec)
    if isinstance(resolved, _BASES[kind]):
        return resolved
    if not isinstance(resolved, dict):
        from sparsebandits.models.foreign import ForeignRegressor

        return ForeignRegressor(resolved)
    factory = lookup(kind, resolved.pop("type"))
    for key, (hint, _) in _parameters(factory).items():
        if (inner := _kind_of(hint)) and resolved[key] is not None:
            resolved[key] = build(inner, resolved[key])
    return factory(**resolved)


def checked(key: str, value: Any, hint: Any) -> Any:
    """The value, if it is what the annotation allows. Text and booleans are never taken for numbers."""
    value = _plain(value)
    try:
        return _adapter(hint).validate_python(value, strict=True)
    except pydantic.ValidationError as error:
        wanted = dict.fromkeys(
            problem["msg"].removeprefix("Input should be ").replace("0.000000000001", "1e-12")
            for problem in error.errors()
        )
        advice = (
            " To try several, put the list under `sweep`."
            if isinstance(value, list) and "list" not in str(wanted)
            else ""
        )
        shown = quoted(value) if isinstance(value, str) else quoted(value)[1:-1]
        raise InputError(f"{quoted(key)} should be {' or '.join(wanted)}, not {shown}.{advice}") from None


@functools.cache
def _adapter(hint: Any) -> pydantic.TypeAdapter[Any]:
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        return pydantic.TypeAdapter(hint, config=config)
    except pydantic.PydanticUserError:  # a dataclass or model brings its own configuration
        return pydantic.TypeAdapter(hint)


def _plain(value: Any, depth: int = 0) -> Any:
    """NumPy scalars as Python's, and tuples as the lists that a file would give."""
    limits.at_most("levels of nested lists", depth, limits.NESTING)
    if type(value) in (list, tuple):
        return [_plain(item, depth + 1) for item in value]
    return value.item() if getattr(value, "shape", None) == () else value


@functools.cache
def _parameters(factory: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    """Each parameter's annotation and default; a required one has `...`."""
    return {
        key: (Any if p.annotation is p.empty else p.annotation, ... if p.default is p.empty else p.default)
        for key, p in inspect.signature(factory, eval_str=True).parameters.items()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def _kind_of(hint: Any) -> Kind | None:
    """The kind of spec that a parameter takes, where it takes one."""
    options = typing.get_args(hint) or (hint,)
    return next((kind for kind, base in _BASES.items() if base in options), None)


def several(value: Any) -> list[Any]:
    """One value, several or none, as a list."""
    if value is None:
        return []
    return (
        [value]
        if isinstance(value, str | Mapping) or not hasattr(value, "__iter__")
        else limits.as_list("values", value, limits.FEATURES)
    )
