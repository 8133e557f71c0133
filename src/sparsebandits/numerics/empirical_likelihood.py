"""Bounds on a mean by empirical likelihood (Owen 1988), with a control whose mean is known to be 0.

Beside the rows, the distribution may put mass on `unseen` points: what could have happened, and did not. So the bounds
stay true when a rare large weight is not in the sample (Karampatziakis, Langford and Mineiro 2020).
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from sparsebandits.core.types import Matrix, Vector

# In nats. An event that did not happen in n rows has a probability under log(40) / n, at this confidence.
_MOST_EVIDENCE = math.log(40)
_CELLS_A_DEVIATION = 32


def highest_mean(values: Vector, controls: Vector, unseen: Matrix, steepest: float) -> float:
    """The one-sided 97.5% bound for values that are centred. `unseen` has a value and a control in each row.

    No multiple of the control beyond `steepest` is tried, which can only loosen the bound.
    The evidence that is asked for is Student's, and grows as one row, seen or not, could carry the variance.
    """
    scale = float(max(np.abs(values).max(), np.abs(unseen[:, 0]).max()))
    if not scale:
        return 0.0
    values, far, far_controls, count = values / scale, unseen[:, 0] / scale, unseen[:, 1], len(values)
    squares = np.append(values, max(far.max(), 0.0)) ** 2 + 1e-150
    freedom = min(float(squares.sum() ** 2 / (squares @ squares)), count)
    evidence = min(float(stdtrit(freedom, 0.975)) ** 2 / 2, _MOST_EVIDENCE)
    values, controls, shares = _binned(values, controls)
    low, high = min(far_controls.min(), controls.min(), -1e-9), max(far_controls.max(), controls.max(), 1e-9)
    misfit = -_least(lambda tilt: -float(shares @ np.log1p(tilt * controls + 1e-12)), -1 / high, -1 / low)
    slack = evidence / count + max(misfit, 0.0)

    def bound(multiple: float) -> float:
        """The dual, for the values less this multiple of the controls."""
        left = values - multiple * controls
        top = max(left.max(), (far - multiple * far_controls).max())
        gaps = top - left

        def dual(log_room: float) -> float:
            room = math.exp(log_room)
            return -room * math.expm1(float(shares @ np.log1p(gaps / room)) - slack)

        return float(top + _least(dual, -40.0, math.log(1e3 * math.sqrt(count) * (gaps.max() + 1))))

    return scale * _least(bound, -steepest / scale, steepest / scale)


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    return float(minimize_scalar(function, bounds=(low, high), options={"xatol": 1e-6 * (high - low)}).fun)


def _binned(values: Vector, controls: Vector) -> tuple[Vector, Vector, Vector]:
    """The means and the shares of small cells of rows, so that a long log takes no longer than a short one."""
    first, second = (
        np.rint(np.arcsinh(v / (np.abs(v).mean() or 1.0)) * _CELLS_A_DEVIATION) for v in (values, controls)
    )
    cells = np.unique(first * 2**20 + second, return_inverse=True)[1]
    counts = np.bincount(cells)
    return np.bincount(cells, values) / counts, np.bincount(cells, controls) / counts, counts / len(values)
