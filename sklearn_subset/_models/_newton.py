"""Newton's method for one model, with a certificate of how it ended. See doc/theory.rst.

Columns have shape (n_coefs, n_rows), and coefficients (n_coefs,) or (n_predictors, n_coefs).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._data._rows import upper_factor
from .._families._loss import Expansion, Loss
from .._families._split import as_array, weighted_products
from .._heartbeat import beat
from .._tolerances import (
    CERTIFIED_GAP,
    EPS,
    FLAT,
    MAX_INFLATION,
    NEGLIGIBLE,
    NEWTON_PRECISION,
    ROUNDING,
    RUNAWAY_DRIFT,
    SETTLED_DRIFT,
)
from .._typing import Floats, Matrix
from ._fits import Outcome

# Under separation the deviance nears its limit by a factor of e a step, so this is ample.
_MAX_STEPS = 400
_MAX_HALVINGS = 60
_LONGEST_DRIFT = 30  # the furthest that is tried once the whole step has failed
_LONG_STEP = 1e3  # in coefficients; the rounding of a shorter one is not worth measuring
_MAX_ROUNDING_SHARE = 1e-4  # of a step's gain
_MAX_POLISHES = 8  # steps that gain nothing, after which their drift is rounding


class Hessian(NamedTuple):
    """The Hessian at one point, in a basis of the columns in which it is well conditioned."""

    columns: Matrix  # the basis
    to_original: Floats | None  # from its coefficients to the original columns'; None if the same
    root: Floats  # the upper Cholesky factor
    is_exact: bool  # false if a ridge had to be added

    @classmethod
    def at(cls, expansion: Expansion, original: Matrix, last: "Hessian | None" = None) -> "Hessian":
        """Keep the last basis if it will still do. A new one starts from the original columns."""
        columns, to_original = (original, None) if last is None else last[:2]
        matrix = expansion.hessian(columns)
        if (root := plain_root(matrix)) is not None:
            return cls(columns, to_original, root, True)
        if np.isfinite(matrix).all():
            columns, to_original = orthogonalise(original, expansion)
            matrix = expansion.hessian(columns)
        return cls(columns, to_original, *factorise(matrix))

    def damped(self, expansion: Expansion, weight: Floats) -> "Hessian":
        """Give every row a trace of curvature, so that rounding cannot move it far."""
        least = EPS * weight * np.max(expansion.row_curvature / weight)
        trace = weighted_products(self.columns, least)
        ridge = np.kron(np.eye(len(self.root) // len(trace)), trace)
        root, _ = factorise(expansion.hessian(self.columns) + ridge)
        return self._replace(root=root, is_exact=False)

    def solve(self, right: Floats) -> Floats:
        """Solve for one flat right-hand side, or for one in each column."""
        return lapack.dpotrs(self.root, right)[0] if right.size else right

    def step_for(self, score: Floats) -> "Step":
        gradient = (self.columns @ score.T).T
        step = self.solve(gradient.ravel()).reshape(gradient.shape)
        coef = step if self.to_original is None else step @ self.to_original
        return Step(coef, step @ self.columns, float(np.vdot(gradient, step)))

    def covariance(self, to_other: Floats | None = None) -> Floats:
        """Return the inverse Hessian for the original coefficients, or for a map of them."""
        size = len(self.root)
        change: Floats = np.eye(size)
        if self.to_original is not None:
            change = np.kron(np.eye(size // len(self.to_original)), self.to_original)
        change = change if to_other is None else change @ to_other.T
        half = lapack.dtrtrs(self.root, change, trans=1)[0] if size else change
        return half.T @ half


class Step(NamedTuple):
    coef: Floats
    shift: Floats  # of the linear predictor
    gain: float  # the fall in deviance that it promises


@dataclass(frozen=True)
class Solution:
    """A fit. All but `step` describe the point from which that last, tiny step starts."""

    outcome: Outcome
    coef: Floats
    eta: Floats
    deviance: float
    expansion: Expansion
    hessian: Hessian
    step: Step
    drift: float
    flat_directions: Floats  # under separation: by row, where the coefficients are free to run

    @property
    def bounds_moves(self) -> bool:
        """Whether its step is accurate enough to bound the fits one move away."""
        is_plain = self.hessian.to_original is None and self.drift <= RUNAWAY_DRIFT
        return self.outcome == Outcome.CONVERGED and is_plain


class Point(NamedTuple):
    coef: Floats
    eta: Floats
    deviance: float

    @classmethod
    def at(cls, columns: Matrix, loss: Loss, coef: Floats) -> "Point":
        eta = loss.offset + coef @ columns
        return cls(coef, eta, loss.deviance(eta))

    def moved(self, loss: Loss, step: Step, length: float) -> "Point":
        eta = self.eta + length * step.shift
        return Point(self.coef + length * step.coef, eta, loss.deviance(eta))

    def is_no_worse_than(self, other: "Point") -> bool:
        return self.deviance <= other.deviance * (1 + 8 * EPS)

    def least_gain(self, floor: float) -> float:
        """Return the fall in deviance below which a step is not worth taking."""
        return NEWTON_PRECISION * self.deviance + 0.01 * floor


def fit_model(columns: Matrix, loss: Loss, floor: float, guess: Floats, null: Floats) -> Solution:
    """Minimise the deviance, from an imitation of the predictor `guess` or from `null`."""
    with np.errstate(all="ignore"):  # a step that overflows is halved, and a NaN fails the fit
        return _iterate(columns, loss, floor, *_start(columns, loss, guess, null))


def polish(columns: Matrix, loss: Loss, floor: float, coef: Floats) -> Solution:
    """Minimise the deviance from coefficients that are nearly the best."""
    with np.errstate(all="ignore"):
        return _iterate(columns, loss, floor, Point.at(columns, loss, coef), None)


def _iterate(
    columns: Matrix, loss: Loss, floor: float, point: Point, hessian: Hessian | None
) -> Solution:
    outcome, n_polishes = Outcome.FAILED, 0
    flat: Floats = np.empty((0, point.coef.size))
    for _ in range(_MAX_STEPS):
        beat()
        at, expansion = point, loss.expand(point.eta)
        hessian = Hessian.at(expansion, columns, hessian)
        step = hessian.step_for(expansion.score)
        drift = float(expansion.drift(step.shift))
        enough = point.least_gain(floor)
        allowed = max(enough, _MAX_ROUNDING_SHARE * min(step.gain, point.deviance))
        if drift > RUNAWAY_DRIFT and is_rounding(columns, expansion, step.coef, allowed):
            hessian = hessian.damped(expansion, loss.weight)
            step = hessian.step_for(expansion.score)
            drift = float(expansion.drift(step.shift))
        is_spent = step.gain <= enough or drift <= ROUNDING
        if hessian.is_exact and drift <= RUNAWAY_DRIFT:  # a step so short is sure to help
            n_polishes += is_spent
            if is_spent and (drift <= SETTLED_DRIFT or n_polishes > _MAX_POLISHES):
                outcome = Outcome.CONVERGED
                break
            point = point.moved(loss, step, 1.0)
            continue
        if is_spent:
            limit = _look_at_limit(columns, expansion, step.shift)
            if limit.certifies(point, floor):
                flat = limit.flat_directions
                outcome = Outcome.SEPARATED if len(flat) else Outcome.CONVERGED
                step = limit.step
                break
            if limit.step.gain > enough:  # a few extreme rows were hiding this way down
                point = _search_line(loss, point, limit.step, 1.0) or point
        if point.deviance >= at.deviance - enough:
            moved = _search_line(loss, at, step, drift)
            if moved is None:
                break
            point = moved
    if not np.isfinite(at.deviance):
        outcome, at = Outcome.FAILED, at._replace(deviance=np.inf)
    assert hessian is not None
    return Solution(outcome, *at, expansion, hessian, step, drift, flat)


def orthogonalise(columns: Matrix, expansion: Expansion) -> tuple[Floats, Floats]:
    """Return columns that are orthonormal under the curvature, and the matrix that makes them."""
    columns = as_array(columns)
    triangle = upper_factor(expansion.weighted(columns, EPS**2).T)
    pivots = triangle.diagonal()
    least = EPS * np.abs(triangle).max(axis=0)
    np.fill_diagonal(triangle, np.where(np.abs(pivots) > least, pivots, least + 1e-200))
    solved = linalg.solve_triangular(
        triangle, np.hstack([np.eye(len(columns)), columns]), trans="T", check_finite=False
    )
    return np.ascontiguousarray(solved[:, len(columns) :]), solved[:, : len(columns)]


def plain_root(matrix: Floats) -> Floats | None:
    """Return the upper Cholesky factor, if the matrix is well conditioned."""
    root, failed = lapack.dpotrf(matrix)
    is_sound = not failed and (root.diagonal() ** 2 * MAX_INFLATION >= matrix.diagonal()).all()
    return root if is_sound else None


def factorise(matrix: Floats) -> tuple[Floats, bool]:
    """Return the upper Cholesky factor, and whether it is that of the matrix as it stands."""
    root, failed = lapack.dpotrf(matrix)
    is_exact, ridge = not failed, EPS * matrix.trace() + 1e-300
    while failed and ridge < np.inf:  # separation can leave a direction with no curvature
        root, failed = lapack.dpotrf(matrix + ridge * np.eye(len(matrix)))
        ridge *= 100
    return root, is_exact


def _start(columns: Matrix, loss: Loss, guess: Floats, null: Floats) -> tuple[Point, Hessian]:
    expansion = loss.expand(guess)
    hessian = Hessian.at(expansion, columns)
    imitation = hessian.step_for(expansion.score + expansion.times(guess - loss.offset))
    points = []
    for coef, shift in ((null, null @ columns), imitation[:2]):
        eta = loss.offset + shift
        points.append(Point(coef, eta, loss.deviance(eta)))
    return min(points, key=lambda point: point.deviance), hessian


def is_rounding(columns: Matrix, expansion: Expansion, coef: Floats, allowed: float) -> bool:
    """Whether a step is so long that it would leave the columns' span, and fit their rounding.

    That happens along a direction that only rows with next to no curvature can feel.
    """
    lengths = np.abs(coef)
    if not lengths.max(initial=0) > _LONG_STEP:
        return False
    error = EPS * np.vdot(lengths @ abs(columns), np.abs(expansion.score))
    return bool(error > allowed)


def _search_line(loss: Loss, point: Point, step: Step, drift: float) -> Point | None:
    """Shorten a step until it helps. Where there is hardly any curvature it is vastly too long."""
    length = 1.0
    for _ in range(_MAX_HALVINGS):
        moved = point.moved(loss, step, length)
        if moved.is_no_worse_than(point):
            return moved
        length = length / 2 if length * drift <= 2 * _LONGEST_DRIFT else _LONGEST_DRIFT / drift
    return None


class Limit(NamedTuple):
    gap: float  # the most by which any fit could have a lower deviance
    step: Step
    flat_directions: Floats

    def certifies(self, point: Point, floor: float) -> bool:
        return self.gap <= CERTIFIED_GAP * point.deviance + floor


def _look_at_limit(columns: Matrix, expansion: Expansion, shift: Floats) -> Limit:
    """Take a Newton step without the rows that are running away. They can only add deviance."""
    rest, left_out = expansion.without_runaways(shift)
    columns, n_predictors = as_array(columns), shift.size // shift.shape[-1]
    root = rest.weighted(columns)
    if not (np.isfinite(root).all() and np.isfinite(rest.score).all()):
        return Limit(np.inf, Step(np.zeros(0), shift, 0.0), np.empty((0, 0)))

    # First the combinations of columns that vanish on the other rows, which squaring would blur.
    scale = np.linalg.norm(root, axis=1)
    scale[scale == 0] = 1
    _, lengths, turn = np.linalg.svd(upper_factor(root.T) / scale)
    is_gone = np.append(lengths, np.zeros(len(turn) - len(lengths))) < NEGLIGIBLE / 100
    change = (turn / scale)[~is_gone] / lengths[~is_gone[: len(lengths)], None]
    basis, each = change @ columns, np.eye(n_predictors)
    # Then those that vanish only for some of the predictors.
    curvatures, directions = np.linalg.eigh(rest.hessian(basis))
    is_flat, along = curvatures < FLAT, (rest.score @ basis.T).ravel() @ directions
    flat = [np.kron(each, (turn / scale)[is_gone]), directions.T[is_flat] @ np.kron(each, change)]

    moves = along[~is_flat] / curvatures[~is_flat]
    coef = (directions[:, ~is_flat] @ moves).reshape(*shift.shape[:-1], len(basis))
    step = Step(coef @ change, coef @ basis, float(along[~is_flat] @ moves))
    # A slope with no curvature is no limit, but a fit that has lost its way.
    stray = rest.score @ ((turn / scale)[is_gone] @ columns).T
    slope = (np.sum(along[is_flat] ** 2) + np.sum(stray**2)) / FLAT
    is_feasible = rest.drift(step.shift) <= RUNAWAY_DRIFT
    return Limit(left_out + 2 * step.gain + slope if is_feasible else np.inf, step, np.vstack(flat))
