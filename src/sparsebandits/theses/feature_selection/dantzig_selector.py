"""The Dantzig selector (Candès and Tao 2007)."""

import numpy as np
from scipy.optimize import LinearConstraint, milp

from sparsebandits.core.types import Matrix, Vector


def dantzig_selector(gram: Matrix, moment: Vector, bound: float) -> Vector | None:
    """The w of least ‖w‖₁ with ‖moment − gram · w‖∞ ≤ bound, or None if the solver finds none.

    As a linear program in w = u − v with u, v ≥ 0, whose rows HiGHS takes as ranges.
    """
    width = len(moment)
    size = float(np.abs(moment).max(initial=0.0))
    if size <= bound:
        return np.zeros(width)
    # The solver's tolerances are absolute, so the program is stated at unit size.
    unit = float(np.abs(gram).max()) or 1.0
    ranges = LinearConstraint(np.hstack([gram, -gram]) / unit, (moment - bound) / size, (moment + bound) / size)
    solved = milp(np.ones(2 * width), constraints=ranges, options={"presolve": False})
    if solved.status != 0:
        return None
    weights: Vector = (solved.x[:width] - solved.x[width:]) * size / unit
    return weights
