"""`auto`'s experts, by name. A new one is an `Expert`, or a `Regressor` in a `NonLinear`, and a line here."""

from collections.abc import Callable, Collection, Mapping

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.types import Random
from sparsebandits.models.expert import GLM, LATENT_CLASSES, SPARSE, Expert
from sparsebandits.models.foreign import check_regressor
from sparsebandits.models.glm.hierarchical_glm import HierarchicalGLM
from sparsebandits.models.mixture.ensemble import Ensemble
from sparsebandits.models.mixture.sparse_expert import SparseExpert
from sparsebandits.models.non_linear.expert import NonLinear
from sparsebandits.models.non_linear.foreign_regressor import ForeignMethod
from sparsebandits.models.non_linear.forest import Forest, MulticlassForest
from sparsebandits.models.non_linear.kernel_machine import KernelMachine, LongRunKernel
from sparsebandits.models.non_linear.multiclass import Multiclass
from sparsebandits.models.non_linear.subspace_process import SubspaceProcess
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.models.window import Window

Makers = dict[str, Callable[[], Expert]]

_FOR_ALL: Makers = {"forest": lambda: NonLinear(Forest())}
_FOR_ARM_FEATURES: Makers = {"subspace": lambda: NonLinear(SubspaceProcess())}
_FOR_A_SHARED_CONTEXT: Makers = {
    "kernel": lambda: NonLinear(LongRunKernel()),
    "multiclass-forest": lambda: Multiclass(MulticlassForest(), guide="multiclass-kernel"),
    "multiclass-kernel": lambda: Multiclass(KernelMachine()),
}
NAMES = (SPARSE, GLM, *_FOR_ALL, *_FOR_ARM_FEATURES, *_FOR_A_SHARED_CONTEXT, LATENT_CLASSES)
# The blends to weigh grow as the fourth power of the experts.
_MOST_REGRESSORS = 8


def check_choice(without: Collection[str], regressors: Mapping[str, object]) -> None:
    """Refuse to leave out what is not there or all that is, or to add what is no regressor."""
    for name in without:
        if name not in NAMES:
            raise unknown("expert", name, NAMES)
    if not regressors and {SPARSE, GLM, *_FOR_ALL} <= set(without):
        raise InputError(f"Keep an expert that serves every problem: {', '.join([SPARSE, GLM, *_FOR_ALL])}.")
    limits.at_most("regressors", len(regressors), _MOST_REGRESSORS)
    for name, regressor in regressors.items():
        if name in NAMES:
            raise InputError(f"The expert {quoted(name)} is built in. Give your regressor another name.")
        check_regressor(regressor)


def new_ensemble(
    learner: SparseLearner, rng: Random, is_joint: bool, without: Collection[str], regressors: Mapping[str, object]
) -> Ensemble:
    """The experts for arms with features, if it `is_joint`, or else for arms that share a context.

    Latent classes join where there are prices.
    """
    makers = _FOR_ALL | (_FOR_ARM_FEATURES if is_joint else _FOR_A_SHARED_CONTEXT)
    experts: dict[str, Expert] = {SPARSE: SparseExpert(learner), GLM: HierarchicalGLM(learner.problem)}
    experts |= {name: make() for name, make in makers.items() if name not in without}
    experts |= {name: NonLinear(ForeignMethod(regressor)) for name, regressor in regressors.items()}
    return Ensemble(Window(learner.problem, rng), experts, without)
