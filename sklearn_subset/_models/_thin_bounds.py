"""A close bound on the entry of a column that few rows have, for about one pass over the model.

Its Newton step is too long to bound anything. So its own coefficient is first fitted to those rows
alone. The whole model's step from there is short, and its Hessian differs only by those rows.
"""

import numpy as np

from .._families._loss import Loss, dual_cost_factor
from .._families._rowwise import RowExpansion
from .._families._split import at_rows
from .._tolerances import MAX_INFLATION, RUNAWAY_DRIFT
from .._typing import Floats, Ints
from ._newton import Hessian, Solution, plain_root

_MAX_STEPS = 5
_LONGEST_DRIFT = 2.0


def bound_thin_entry(solution: Solution, rows: Ints, values: Floats) -> float | None:
    """Return the most that a column could gain, given where it is not 0, if this way applies."""
    expansion = solution.expansion
    if not isinstance(expansion, RowExpansion):
        return None
    counts = (expansion.curvature[rows] > 0) | (expansion.score[rows] != 0)  # runaways do not
    if not counts.any():
        return None
    rows, values = rows[counts], values[counts]
    part, start = expansion.loss.on_rows(rows), solution.eta[rows]
    columns = solution.hessian.columns
    eta = _fit_alone(part, start, values)
    before, after = part.expand(start), part.expand(eta)
    old = at_rows(columns, rows)
    new = np.vstack([old, values])

    matrix, gradient = after.hessian(new), new @ after.score
    whole = solution.hessian.root.T @ solution.hessian.root
    matrix[:-1, :-1] += whole - before.hessian(old)
    gradient[:-1] += whole @ solution.step.coef - old @ before.score
    root = plain_root(matrix)
    if root is None or (root.diagonal()[:-1] ** 2 * MAX_INFLATION < whole.diagonal()).any():
        return np.inf

    step = Hessian(new, None, root, True).solve(gradient)
    shift = step[:-1] @ columns
    shift[rows] += step[-1] * values
    drift = np.maximum(expansion.drift(shift), np.abs(shift[rows]).max())
    if not drift <= 1:
        return np.inf
    fall = part.deviance(start) - part.deviance(eta)
    return fall + float(dual_cost_factor(drift) * (gradient @ step))


def _fit_alone(part: Loss, eta: Floats, values: Floats) -> Floats:
    """Move the linear predictor along the column. Any point will do, but the best bounds best."""
    for _ in range(_MAX_STEPS):
        expansion = part.expand(eta)
        shift = values * (values @ expansion.score) / (values @ expansion.times(values))
        drift = np.abs(shift).max()
        eta = eta + shift * min(1, _LONGEST_DRIFT / drift)
        if drift < RUNAWAY_DRIFT:
            break
    return eta
