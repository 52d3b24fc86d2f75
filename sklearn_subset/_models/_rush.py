"""Newton's method for models with rare levels, which are nearly always separated.

It keeps to the columns as they are, since another basis would fill in the thin ones. Its
certificates are those of `_newton.py`, which takes over any fit that they do not pass.
"""

from dataclasses import replace

import numpy as np

from .._families._loss import Expansion, Loss
from .._heartbeat import beat
from .._tolerances import CERTIFIED_GAP, EPS, RUNAWAY_DRIFT, SETTLED_DRIFT
from .._typing import Floats, Matrix
from ._fits import Outcome
from ._flats import glance_at_limit
from ._newton import Hessian, Point, Solution, Step, factorise, is_rounding, plain_root, polish

_MAX_STEPS, _MAX_HALVINGS = 200, 30
_MAX_LOOKS = 4  # at fits whose steps gain nothing
_RIDGE = 1e-14  # of the Hessian's diagonal: just over its rounding
_FIRST_DRIFT = 8.0  # a longer step throws rare levels so far that it takes many to bring them back
_RUNAWAY_FALL = 1.15  # times a step's promise. The deviance of runaways alone falls by 1.26 times.
_STRIDES = (3.0, 9.0, 27.0)


def rush(columns: Matrix, loss: Loss, floor: float, coef: Floats) -> Solution:
    """Minimise the deviance, starting from some coefficients."""
    with np.errstate(all="ignore"):  # a step that overflows is halved, and a NaN fails the fit
        end = _approach(columns, loss, floor, Point.at(columns, loss, coef))
        solution = end if isinstance(end, Solution) else polish(columns, loss, floor, end.coef)
        # Runaway coefficients grow from one start to the next, and may come to fit their rounding.
        allowed = CERTIFIED_GAP / 10 * solution.deviance + floor
        if is_rounding(columns, solution.expansion, solution.coef, allowed):
            return replace(solution, outcome=Outcome.FAILED)
    return solution


def _approach(columns: Matrix, loss: Loss, floor: float, point: Point) -> Solution | Point:
    """Return a certified fit, or else the best point that was reached."""
    n_looks, longest = 0, _FIRST_DRIFT
    for _ in range(_MAX_STEPS):
        beat()
        expansion = loss.expand(point.eta)
        hessian = _steering(expansion, columns)
        step = hessian.step_for(expansion.score)
        drift = float(expansion.drift(step.shift))
        if step.gain <= point.least_gain(floor):
            if solution := _certify(point, expansion, hessian, step, drift, floor):
                return solution
            n_looks += 1
        moved, length = _shorten(loss, point, step, longest / max(drift, longest))
        if moved is None or n_looks >= _MAX_LOOKS:
            break
        if point.deviance - moved.deviance > _RUNAWAY_FALL * step.gain:
            moved = _stride(loss, point, step, moved, point.least_gain(floor))
        point = moved
        longest = 2 * longest if length == 1 else max(2 * length * drift, _FIRST_DRIFT)
    return point


def _steering(expansion: Expansion, columns: Matrix) -> Hessian:
    """Return the Hessian or, if that is ill conditioned, one that is only good for steps."""
    matrix = expansion.hessian(columns)
    if (root := plain_root(matrix)) is not None:
        return Hessian(columns, None, root, True)
    ridge = np.maximum(_RIDGE * matrix.diagonal(), EPS**1.5 * matrix.diagonal().max())
    return Hessian(columns, None, factorise(matrix + np.diag(ridge))[0], False)


def _certify(
    point: Point, expansion: Expansion, hessian: Hessian, step: Step, drift: float, floor: float
) -> Solution | None:
    if hessian.is_exact and drift <= RUNAWAY_DRIFT:
        none = np.empty((0, point.coef.size))
        solution = Solution(Outcome.CONVERGED, *point, expansion, hessian, step, drift, none)
        return solution if drift <= SETTLED_DRIFT else None
    limit = glance_at_limit(hessian.columns, expansion, step.shift)
    if limit is None or not limit.certifies(point, floor):
        return None
    flat = limit.flat_directions
    return Solution(Outcome.SEPARATED, *point, expansion, hessian, limit.step, drift, flat)


def _shorten(loss: Loss, point: Point, step: Step, length: float) -> tuple[Point | None, float]:
    """Halve a step until it helps. Return where it leads, and its length."""
    for _ in range(_MAX_HALVINGS):
        moved = point.moved(loss, step, length)
        if moved.is_no_worse_than(point):
            return moved, length
        length /= 2
    return None, 0.0


def _stride(loss: Loss, point: Point, step: Step, best: Point, least_gain: float) -> Point:
    """Lengthen a step while that helps. Runaway rows would near their limit by only e a step."""
    for length in _STRIDES:
        moved = point.moved(loss, step, length)
        if not moved.deviance < best.deviance - least_gain:
            break
        best = moved
    return best
