"""Fitting one model with a ridge, by Newton's method on whitened columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._families._loss import Canonical, Loss
from ..._heartbeat import beat
from ..._jit import kernel
from ..._models._compiled_newton import CURVATURE, SCORE, TRIAL, Workspace, evaluate, make_workspace
from ..._tolerances import EPS, NEWTON_PRECISION
from ..._typing import Floats

_MAX_STEPS = 200


class RidgeFit(NamedTuple):
    objective: float
    deviance: float
    intercept: float
    coef: Floats  # for each whitened column of the model's terms
    score: Floats
    has_converged: bool


@kernel
def score_rows(is_quadratic: bool, loss: Canonical, work: Workspace) -> float:
    """Fill in the score and the curvature at TRIAL, and return the deviance."""
    if not is_quadratic:
        return evaluate(loss, work)
    rows, deviance = work.rows, 0.0
    for i in range(rows.shape[1]):
        residual = loss.target[i] - rows[TRIAL, i]
        rows[SCORE, i], rows[CURVATURE, i] = residual, 1.0
        deviance += residual * residual
    return deviance


class Fitter:
    """A loss in the form that the kernels take, whose predictor is `form.sign` times the model's.

    Least squares has the roots of the weights in its rows, and y as its target.
    """

    def __init__(self, loss: Loss, has_intercept: bool) -> None:
        self._loss, self.has_intercept = loss, has_intercept
        canonical = loss.canonical
        self.is_quadratic = canonical is None
        if canonical is None:
            y = loss.y * np.sqrt(loss.weight)
            canonical = Canonical(False, y, y, y, np.zeros(len(y)), 1.0, float(y @ y))
        self.form = canonical.writable()
        self.null_intercept = self.form.sign * float(loss.null_intercept()) if has_intercept else 0
        self._work = make_workspace(0, len(loss.y))
        self._null_deviance = self._move_to(np.array(self.null_intercept))

    def fit(self, block: Floats, ridge: float, guess: Floats) -> RidgeFit:
        """Minimise the penalised deviance. The guess has the intercept last."""
        m, rows = len(block), self._work.rows
        matrix = np.vstack([block, np.ones(block.shape[1])]) if self.has_intercept else block
        penalty = np.zeros(len(matrix))
        penalty[:m] = ridge

        def move_to(coef: Floats) -> float:
            return self._move_to(coef @ matrix) + float(penalty @ coef**2)

        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is shortened
            coef = guess[: len(matrix)]
            objective = move_to(coef)
            if not objective < self._null_deviance:
                coef = np.append(np.zeros(m), self.null_intercept)[: len(matrix)]
                objective = move_to(coef)
            factor, is_spent = None, not len(matrix)
            for _ in range(_MAX_STEPS):
                if is_spent:
                    break
                beat()
                if factor is None or not self.is_quadratic:
                    factor = self._factorise(matrix, penalty)
                gradient = matrix @ rows[SCORE] - penalty * coef
                step = gradient if factor is None else lapack.dpotrs(factor, gradient)[0]
                is_spent = bool(gradient @ step <= NEWTON_PRECISION * objective)
                rounding = 0 if self.is_quadratic else 100 * EPS * self.form.magnitude
                highest = objective + NEWTON_PRECISION * abs(objective) + rounding
                while not (objective := move_to(coef + step)) <= highest and step.any():
                    step = np.nan_to_num(step) / 4
                coef = coef + step
            deviance = self._deviance(coef @ matrix)
        objective = deviance + float(penalty @ coef**2)
        return RidgeFit(objective, deviance, coef[m:].sum(), coef[:m], rows[SCORE].copy(), is_spent)

    def _move_to(self, eta: Floats) -> float:
        np.add(self.form.offset, eta, out=self._work.rows[TRIAL])
        return score_rows(self.is_quadratic, self.form, self._work)

    def _deviance(self, eta: Floats) -> float:
        """Return it to full precision, which the canonical form loses on large counts."""
        if self.is_quadratic:
            return self._move_to(eta)
        return self._loss.deviance(self._loss.offset + self.form.sign * eta)

    def _factorise(self, matrix: Floats, penalty: Floats) -> Floats | None:
        """Return the Hessian's Cholesky factor, or None if rounding leaves it with none."""
        weighted = matrix if self.is_quadratic else matrix * np.sqrt(self._work.rows[CURVATURE])
        factor, failed = lapack.dpotrf(weighted @ weighted.T + np.diag(penalty), clean=False)
        return None if failed else factor
