"""Firth's (1993) coefficients, which are finite where maximum likelihood's are not."""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from .._families._loss import Expansion, Loss
from .._families._split import SplitColumns
from .._heartbeat import beat
from .._typing import Floats, Matrix
from ._newton import factorise, orthogonalise, plain_root

# Steps in each round. Short rounds are quicker, but may stall if a column has huge values.
_SCHEDULES = (6, *[10] * 80), (6, 200, 200)
_POLISH = {"fatol": 1e-11, "ftol": 0, "maxfev": 40}
_NEAR = 0.1  # standard errors: a root that is further off is not the minimum's
_WILD_SLOPE = 1e10  # for each standard error: the inverse of a Hessian that is all rounding
_WALL = 100.0  # steep enough to cut a step to a fraction


def fit_firth(columns: Matrix, loss: Loss, null: Floats) -> tuple[Floats, Floats]:
    """Minimise the deviance less log det H, and return the coefficients and linear predictor."""
    start = loss.offset + null @ columns
    basis, to_original = _find_basis(columns, loss.expand(start))
    with np.errstate(all="ignore"):  # a trial step may overflow
        attempts = []
        for schedule in _SCHEDULES:
            attempts.append(_minimise(basis, loss, start, schedule))
            if attempts[-1].is_near:
                break
        _, coef, eta, _ = min(attempts, key=lambda attempt: attempt.value)
        # A minimiser sees only half of the digits, which the gradient's root has in full.
        objective = _Objective(basis, loss, eta)
        found = optimize.root(
            objective.gradient, objective.origin, method="df-sane", options=_POLISH
        )
        if np.abs(found.x).max(initial=0) < _NEAR:
            step = objective.step(found.x)
            coef, eta = coef + step, eta + step @ basis
    return null + coef @ to_original, eta


class _Attempt(NamedTuple):
    value: float
    coef: Floats
    eta: Floats
    is_near: bool  # to a minimum


def _minimise(basis: Matrix, loss: Loss, eta: Floats, schedule: tuple[int, ...]) -> _Attempt:
    """Each round scales by the Hessian where it starts, which soon makes the problem round."""
    coef: Floats = np.zeros((*eta.shape[:-1], basis.shape[0]))
    for n_steps in schedule:
        objective = _Objective(basis, loss, eta)
        options = {"maxiter": n_steps, "gtol": 1e-5, "ftol": 0}
        found = optimize.minimize(
            objective, objective.origin, method="L-BFGS-B", jac=True, options=options
        )
        step = objective.step(found.x)
        coef, eta = coef + step, eta + step @ basis
        # After a search that failed, the value and the gradient are those of its last trial.
        is_level = np.abs(found.jac).max(initial=0) < _NEAR / 10
        is_near = is_level and found.fun < objective.first_value + _WALL / 2
        if not found.nit or (is_near and found.nit < n_steps):
            break
    return _Attempt(min(found.fun, objective.first_value), coef, eta, is_near)


def _find_basis(columns: Matrix, expansion: Expansion) -> tuple[Matrix, Floats]:
    """Keep split columns if their condition allows, since any other basis would be dense."""
    if isinstance(columns, SplitColumns) and plain_root(expansion.hessian(columns)) is not None:
        return columns, np.eye(columns.shape[0])
    return orthogonalise(columns, expansion)


class _Objective:
    """Half the penalised deviance, in coordinates that make the Hessian at `start` round."""

    def __init__(self, basis: Matrix, loss: Loss, start: Floats) -> None:
        self.basis, self.loss, self.start = basis, loss, start
        root, _ = factorise(loss.expand(start).hessian(basis))
        self._whitening = lapack.dtrtri(root)[0]
        self.first_value = loss.deviance(start) / 2 - np.log(root.diagonal()).sum()
        self.origin = np.zeros(len(root))

    def step(self, point: Floats) -> Floats:
        return (self._whitening @ point).reshape(*self.start.shape[:-1], self.basis.shape[0])

    def gradient(self, point: Floats) -> Floats:
        return self(point)[1]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        beat()
        eta = self.start + self.step(point) @ self.basis
        expansion = self.loss.expand(eta)
        root, _ = factorise(expansion.hessian(self.basis))
        value = self.loss.deviance(eta) / 2 - np.log(root.diagonal()).sum()
        if not np.isfinite(value):
            return self._wall(point)
        upper = lapack.dpotri(root)[0]
        covariance = upper + np.triu(upper, 1).T
        score = expansion.score + expansion.jeffreys_score(self.basis, covariance)
        gradient = -(self.basis @ score.T).T.ravel() @ self._whitening
        is_wild = value > self.first_value and not np.abs(gradient).max() < _WILD_SLOPE
        return self._wall(point) if is_wild else (value, gradient)

    def _wall(self, point: Floats) -> tuple[float, Floats]:
        """Stand in for a point that is far too far. Its own numbers would shrink the step to 0."""
        height = _WALL * (1 + point @ point)
        return self.first_value + height, 2 * _WALL * point
