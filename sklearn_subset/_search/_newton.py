"""Newton's method for one GLM."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._data._tables import densify
from .._families import Family
from .._typing import Floats, Matrix

# Under separation the deviance nears its limit by a factor of e a step, so this is ample.
_MAX_STEPS = 200
_MAX_HALVINGS = 60
_PRECISION = 1e-12


class Response(NamedTuple):
    family: Family
    y: Floats
    weight: Floats
    offset: Floats
    floor: float

    def deviance(self, eta: Floats) -> float:
        return float(self.weight @ self.family.deviance(self.y, eta))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        score, curvature = self.family.derivatives(self.y, eta)
        return self.weight * score, self.weight * curvature


class Solution(NamedTuple):
    """A converged fit. All but `step` describe the point from which that last, tiny step starts."""

    coef: Floats
    step: Floats
    eta: Floats
    deviance: float
    score: Floats
    curvature: Floats
    root: Floats  # the upper Cholesky factor of the Hessian
    drift: float  # the most that the step moves any linear predictor

    @property
    def is_separated(self) -> bool:
        """Whether the predictor still moves though the deviance has stopped falling."""
        return self.drift > 0.1

    def solve(self, right: Floats) -> Floats:
        return solve(self.root, right)


def fit_glm(columns: Matrix, response: Response, guess: Floats, fallback: Floats) -> Solution:
    """Minimise the deviance. `columns` has one row per coefficient.

    The start is the best imitation of the linear predictor `guess`, or the coefficients `fallback`
    if they do better.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is halved
        score, curvature = response.derivatives(guess)
        working = columns @ (score + curvature * (guess - response.offset))
        starts = []
        for coef in (fallback, solve(factorise(columns, curvature), working)):
            eta = response.offset + coef @ columns
            starts.append((response.deviance(eta), coef, eta))
        deviance, coef, eta = min(starts, key=lambda start: start[0])

        for _ in range(_MAX_STEPS):
            score, curvature = response.derivatives(eta)
            gradient, root = columns @ score, factorise(columns, curvature)
            step = solve(root, gradient)
            shift = step @ columns
            if gradient @ step <= _PRECISION * deviance + 0.01 * response.floor:
                break
            for halvings in range(_MAX_HALVINGS):
                length = 0.5**halvings
                trial = response.deviance(eta + length * shift)
                if trial < deviance:
                    break
            else:  # rounding hides any further fall
                break
            deviance, coef, eta = trial, coef + length * step, eta + length * shift
    return Solution(coef, step, eta, deviance, score, curvature, root, np.abs(shift).max())


def factorise(columns: Matrix, curvature: Floats) -> Floats:
    scaled = columns * np.sqrt(curvature)
    hessian = densify(scaled @ scaled.T)
    root, failed = lapack.dpotrf(hessian)
    ridge = 1e-15 * hessian.trace() + 1e-300
    while failed and ridge < np.inf:  # separation can leave a direction with no curvature
        root, failed = lapack.dpotrf(hessian + ridge * np.eye(len(hessian)))
        ridge *= 100
    return root


def solve(root: Floats, right: Floats) -> Floats:
    return lapack.dpotrs(root, right)[0] if right.size else right
