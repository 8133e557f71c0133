"""Contextual bandits for problems with many features, few of which matter.

The names in `__all__`, and `sparsebandits.testing.check_policy`, are the public surface. Each is imported
when first used, so importing the package is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sparsebandits.core.version import __version__ as __version__

if TYPE_CHECKING:
    from sparsebandits.agent.agent import Agent
    from sparsebandits.agent.answers import Decision, Decisions, Prediction, Request
    from sparsebandits.core.environment import Environment, Round
    from sparsebandits.core.errors import InputError
    from sparsebandits.core.model import Model
    from sparsebandits.core.policy import Policy
    from sparsebandits.core.problem import Problem
    from sparsebandits.core.records import Choice, Example, Offer, Probe, Reading
    from sparsebandits.exploration.distributions import best_of
    from sparsebandits.monitoring.findings import Finding
    from sparsebandits.monitoring.lift import Lift
    from sparsebandits.registry import load_plugin, parts, register
    from sparsebandits.reports.inspection import Inspection
    from sparsebandits.service.client import RemoteAgent, connect
    from sparsebandits.service.serving import serve
    from sparsebandits.spending.purse import Spending
    from sparsebandits.theses.feature_selection.coverage import capture_probability, models_needed
    from sparsebandits.trees.tree import PolicyTree
    from sparsebandits.workflows.demonstrating import demo
    from sparsebandits.workflows.evaluating import Evaluation, evaluate
    from sparsebandits.workflows.inspecting import inspect
    from sparsebandits.workflows.results import Results, report
    from sparsebandits.workflows.running import compare, reproduce, run
    from sparsebandits.workflows.tree_fitting import fit_tree
    from sparsebandits.workflows.tuning import tune

_HOMES = {
    "agent.agent": ["Agent"],
    "agent.answers": ["Decision", "Decisions", "Prediction", "Request"],
    "core.environment": ["Environment", "Round"],
    "core.errors": ["InputError"],
    "core.model": ["Model"],
    "core.policy": ["Policy"],
    "core.problem": ["Problem"],
    "core.records": ["Choice", "Example", "Offer", "Probe", "Reading"],
    "exploration.distributions": ["best_of"],
    "monitoring.findings": ["Finding"],
    "monitoring.lift": ["Lift"],
    "registry": ["load_plugin", "parts", "register"],
    "reports.inspection": ["Inspection"],
    "service.client": ["RemoteAgent", "connect"],
    "service.serving": ["serve"],
    "spending.purse": ["Spending"],
    "theses.feature_selection.coverage": ["capture_probability", "models_needed"],
    "trees.tree": ["PolicyTree"],
    "workflows.demonstrating": ["demo"],
    "workflows.evaluating": ["Evaluation", "evaluate"],
    "workflows.inspecting": ["inspect"],
    "workflows.results": ["Results", "report"],
    "workflows.running": ["compare", "reproduce", "run"],
    "workflows.tree_fitting": ["fit_tree"],
    "workflows.tuning": ["tune"],
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}

__all__ = [
    "Agent",
    "Choice",
    "Decision",
    "Decisions",
    "Environment",
    "Evaluation",
    "Example",
    "Finding",
    "InputError",
    "Inspection",
    "Lift",
    "Model",
    "Offer",
    "Policy",
    "PolicyTree",
    "Prediction",
    "Probe",
    "Problem",
    "Reading",
    "RemoteAgent",
    "Request",
    "Results",
    "Round",
    "Spending",
    "best_of",
    "capture_probability",
    "compare",
    "connect",
    "demo",
    "evaluate",
    "fit_tree",
    "inspect",
    "load_plugin",
    "models_needed",
    "parts",
    "register",
    "report",
    "reproduce",
    "run",
    "serve",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("sparsebandits.testing")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'sparsebandits' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"sparsebandits.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "testing"]
